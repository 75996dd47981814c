"""What Dask's arrays need to know of tensors, and how host chunks become tensors.

An array's `_meta` stays NumPy's, so that building a graph needs no session, in the client or in the scheduler.
"""

import functools
import secrets
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array import core, dispatch
from dask.sizeof import sizeof
from dask.tokenize import normalize_token
from distributed import get_worker

import teletensor._ops as xp
from teletensor import _numpy
from teletensor._core.tensor import DeviceLike, Tensor
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument

PLUGIN = "teletensor"

_FEW_COUNTS = 512


def to_remote(x: Any, /) -> da.Array:
    """The same Dask array, with each chunk a tensor on the server of the worker that makes it.

    Without a cluster, the chunks go to the current session.
    """
    array = da.asarray(x)
    dtype = dtypes.canonical(array.dtype)
    remote: da.Array = array.map_blocks(upload, token="to_remote", meta=np.empty((0,) * array.ndim, dtype))
    return remote


def check_worker() -> None:
    """Or a worker would start a private server, and nobody would know."""
    try:
        worker = get_worker()
    except ValueError:
        return
    if PLUGIN not in worker.plugins:
        raise InvalidArgument(
            "this Dask worker has no server; call client.register_plugin(teletensor.dask.Plugin(...))"
        )


def upload(chunk: Any, device: DeviceLike = None) -> Tensor:
    """Along an axis that only repeats its values, as those of `dask.array.ones` do, they are sent once."""
    check_worker()
    if type(chunk) is np.ndarray and chunk.size and 0 in chunk.strides:
        once = chunk[tuple(slice(None if stride else 1) for stride in chunk.strides)]
        return xp.copy(xp.broadcast_to(xp.asarray(once, device=device), chunk.shape))
    return xp.asarray(chunk, device=device)


def _token(x: Tensor) -> object:
    """It reads no values. Others may write to named storage unseen, so that never has the same token twice."""
    handle = x._handle
    state = secrets.token_hex(16) if handle.storage.named else handle.storage.version
    return x.device._link.session, handle.id, state


def _numel(x: Tensor, **options: Any) -> Any:
    """The counts of a mean are as many as its sums, so unless they are few they stay beside them."""
    counts = dispatch.numel_lookup.dispatch(np.ndarray)(x, **options)
    return upload(counts, x.device) if counts.size > _FEW_COUNTS else counts


_store = core.load_store_chunk


@functools.wraps(_store)
def _store_values(x: Any, out: Any, *args: Any, **options: Any) -> Any:
    """Dask hands a chunk to a store as it is, and has no lookup for that. Zarr and the like need NumPy's arrays."""
    return _store(x.numpy() if isinstance(x, Tensor) and not isinstance(out, Tensor) else x, out, *args, **options)


core.load_store_chunk = _store_values
da.register_chunk_type(Tensor)
sizeof.register(Tensor, lambda x: x.nbytes)
normalize_token.register(Tensor, _token)
dispatch.concatenate_lookup.register(Tensor, _numpy.concatenate)
dispatch.tensordot_lookup.register(Tensor, _numpy.tensordot)
dispatch.einsum_lookup.register(Tensor, _numpy.einsum)
dispatch.take_lookup.register(Tensor, _numpy.take)
dispatch.numel_lookup.register(Tensor, _numel)
dispatch.percentile_lookup.register(Tensor, lambda x, *args: dispatch.percentile_lookup(x.numpy(), *args))
dispatch.to_numpy_dispatch.register(Tensor, lambda x, **_: x.numpy())

# The other method, "p2p", writes the pieces to the workers' disks, and knows only NumPy's arrays.
if dask.config.get("array.rechunk.method", None) is None:
    dask.config.set({"array.rechunk.method": "tasks"})
