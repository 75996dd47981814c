"""Dask's setting `array.backend`, with the value "teletensor"."""

import functools
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.backends import ArrayBackendEntrypoint, array_creation_dispatch
from dask.utils import Dispatch

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._dask.chunks import check_worker, to_remote, upload
from teletensor._numpy.random.generators import RandomState

_to_tensor = Dispatch("to_teletensor")
_to_tensor.register(object, lambda chunk, **_: upload(chunk))


class Source(RandomState):
    """The random numbers of one chunk. To Dask it is both a bit generator and a `RandomState`."""

    @property
    def _seed_seq(self) -> np.random.SeedSequence:
        return self._sequence


def _drawing(name: str) -> Callable[..., Any]:
    ours = getattr(RandomState, name)

    @functools.wraps(ours)
    def draw(self: Source, *args: Any, **options: Any) -> Any:
        size = options.get("size")
        if isinstance(size, tuple) and not any(size):
            # This is how Dask learns the dtype, in the client, which may have no session.
            kind = np.random.Generator if hasattr(np.random.Generator, name) else np.random.RandomState
            return getattr(kind(np.random.PCG64(self._sequence)), name)(*args, **options)
        check_worker()
        return ours(self, *args, **options)

    return draw


for _name in {*dir(np.random.Generator), *dir(np.random.RandomState)} & {*dir(RandomState)}:
    if not _name.startswith("_"):
        setattr(Source, _name, _drawing(_name))


def _on_host(name: str, *args: Any, **options: Any) -> da.Array:
    with dask.config.set({"array.backend": "numpy"}):
        array: da.Array = getattr(da, name)(*args, **options)
    return array


def _filled(name: str, *args: Any, **options: Any) -> da.Array:
    """Such a chunk is one number on the host. Dask also makes some of dtypes that tensors lack."""
    array = _on_host(name, *args, **options)
    return to_remote(array) if array.dtype.kind in "biufc" else array


def _steps(start: float, step: float, block_info: Any = None) -> Tensor:
    check_worker()
    chunk = block_info[None]
    return xp.astype(xp.arange(*chunk["array-location"][0]) * step + start, chunk["dtype"], copy=False)


class Backend(ArrayBackendEntrypoint):
    RandomState = default_bit_generator = Source

    @classmethod
    def to_backend_dispatch(cls) -> Dispatch:
        return _to_tensor

    @classmethod
    def to_backend(cls, data: da.Array, **_: Any) -> da.Array:
        return to_remote(data)

    ones = staticmethod(functools.partial(_filled, "ones"))
    zeros = empty = staticmethod(functools.partial(_filled, "zeros"))
    full = staticmethod(functools.partial(_filled, "full"))

    @staticmethod
    def arange(start: Any, /, stop: Any = None, step: Any = 1, **options: Any) -> da.Array:
        start, stop = (0, start) if stop is None else (start, stop)
        array = _on_host("arange", start, stop, step, **options)
        kinds = {"i": (int,), "f": (int, float)}.get(array.dtype.kind, ())
        if not all(type(number) in kinds and abs(number) < 2**53 for number in (start, stop, step)):
            return to_remote(array)  # NumPy has rules of its own for the rest.
        remote: da.Array = da.map_blocks(_steps, start, step, chunks=array.chunks, dtype=array.dtype, meta=array._meta)
        return remote


array_creation_dispatch.register_backend("teletensor", Backend())
