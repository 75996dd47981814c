"""Tensors to and from messages and local files."""

from collections.abc import Iterator, Mapping
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from teletensor._core import host_data, reading, structures, weights
from teletensor._core.host_data import from_host, host_array
from teletensor._core.session import resolve_device
from teletensor._core.tensor import DeviceLike, Tensor
from teletensor._interop import formats
from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1.tensor_pb2 import TensorProto


def to_proto(self: Tensor) -> TensorProto:
    return formats.to_message(formats.Source(self.dtype, self.nbytes, self.numpy))


def from_proto(message: Any, /, device: DeviceLike = None) -> Tensor:
    """A tensor from a TensorProto, ours or Apache SINGA's, or from its serialized bytes."""
    return from_host(formats.from_message(message), None, resolve_device(device))


def save(path: str | PathLike[str], tensors: Any, /) -> None:
    """Write one tensor, or a tree of them as `Session.publish` takes it, to a local file.

    The suffix picks the format: `.npy` or `.pb` (a TensorProto) for one tensor, `.npz` or `.safetensors` for
    either. The file is replaced whole or not at all, and a dtype that it cannot hold is refused before anything is
    downloaded. An `.npz` also takes NumPy arrays of strings, dates and records.
    """
    if not structures.is_tree(tensors):
        write(path, {"": tensors}, is_lone=True)
    elif isinstance(tensors, Mapping) and all(map(_is_entry, tensors, tensors.values())):
        write(path, tensors)
    else:
        write(path, *structures.flatten(tensors))


def _is_entry(key: object, x: object) -> bool:
    """Whether it can stand in a file without a structure, as other programs read them."""
    return isinstance(key, str) and not (x is None or isinstance(x, str) or structures.is_tree(x))


def write(path: formats.FilePath, leaves: Mapping[str, Any], structure: str = "", *, is_lone: bool = False) -> None:
    remote = {key: x for key, leaf in leaves.items() if (x := host_data.as_tensor(leaf)) is not None}
    for x in remote.values():
        host_data.warn_if_tracked(x)
    with reading.in_turn(list(remote.values())) as arrays:
        sources = {key: _remote(remote[key], arrays) if key in remote else _local(x) for key, x in leaves.items()}
        formats.write(path, sources[""] if is_lone else sources, structure)


def _remote(x: Tensor, arrays: Iterator[HostArray]) -> formats.Source:
    return formats.Source(x.dtype, x.nbytes, arrays.__next__)


def _local(x: object) -> formats.Source:
    if type(x) is np.ndarray and not (formats.holds_numbers(x) or x.dtype.hasobject):
        return formats.Source(x.dtype, x.nbytes, lambda: x)
    return formats.Source.of(host_array(x))


def load(path: str | PathLike[str], /, device: DeviceLike = None, *, dtype: DTypeLike | None = None) -> Any:
    """Upload what a `.npy`, `.npz`, `.safetensors` or `.pb` file holds: a tensor, or a tree of them.

    It is whichever `save` was given; another program's `.npz` or `.safetensors` is a dict. `dtype` converts the one
    tensor, or those of a tree that are floats; 8-bit floats need it. An entry that holds no numbers, such as one of
    strings, stays a NumPy array. Nothing is ever unpickled.
    """
    wanted = None if dtype is None else dtypes.canonical(dtype)
    contents, structure = formats.read(path, converts=wanted is not None, keeps_others=True)
    place = resolve_device(device)
    if not isinstance(contents, dict):
        return weights.upload([_weight(contents, wanted)], place)[0]
    numeric = {key: x for key, x in contents.items() if formats.holds_numbers(x)}
    tensors = weights.upload([_weight(x, None if x.dtype.kind in "biuc" else wanted) for x in numeric.values()], place)
    leaves = contents | dict(zip(numeric, tensors, strict=True))
    return structures.unflatten(leaves, structure) if structure else leaves


def _weight(array: HostArray, dtype: dtypes.DType | None) -> weights.Weight:
    spec = Spec.new(array.shape, dtypes.canonical(array.dtype) if dtype is None else dtype)
    return weights.Weight(spec, partial(host_array, array, dtype))
