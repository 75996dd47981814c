"""Tensors to and from messages and local files."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from teletensor._core.host_data import from_host, host_array
from teletensor._core.session import resolve_device
from teletensor._core.tensor import DeviceLike, Tensor
from teletensor._interop import formats
from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.v1.tensor_pb2 import TensorProto


def to_proto(self: Tensor) -> TensorProto:
    return formats.to_message(_source(self))


def from_proto(message: Any, /, device: DeviceLike = None) -> Tensor:
    """A tensor from a TensorProto, ours or Apache SINGA's, or from its serialized bytes."""
    return from_host(formats.from_message(message), None, resolve_device(device))


def save(path: str | PathLike[str], tensors: Tensor | HostArray | Mapping[str, Tensor | HostArray], /) -> None:
    """Write one tensor, or a dict of them, to a local file, which is replaced whole or not at all.

    The suffix picks the format: `.npy` or `.pb` (a TensorProto) for one tensor, `.npz` or `.safetensors` for
    either. A dtype that the format cannot hold is refused before anything is downloaded. An `.npz` also takes
    NumPy arrays of strings, dates and records.
    """
    if isinstance(tensors, Mapping):
        formats.write(path, {name: _source(x) for name, x in tensors.items()})
    else:
        formats.write(path, _source(tensors))


def load(path: str | PathLike[str], /, device: DeviceLike = None, *, dtype: DTypeLike | None = None) -> Any:
    """Upload what a `.npy`, `.npz`, `.safetensors` or `.pb` file holds: a tensor, or a dict of them.

    It is whichever `save` was given; another program's `.npz` or `.safetensors` is a dict. `dtype` converts the one
    tensor, or those of a dict that are floats; 8-bit floats need it. An entry that holds no numbers, such as one of
    strings, stays a NumPy array. Nothing is ever unpickled.
    """
    wanted = None if dtype is None else dtypes.canonical(dtype)
    arrays = formats.read(path, converts=wanted is not None, keeps_others=True)
    place = resolve_device(device)

    def upload(array: HostArray) -> Tensor | HostArray:
        if not formats.holds_numbers(array):
            return array
        return from_host(array, None if array.dtype.kind in "biuc" else wanted, place)

    if isinstance(arrays, dict):
        return {name: upload(array) for name, array in arrays.items()}
    return from_host(arrays, wanted, place)


def _source(x: object) -> formats.Source:
    if isinstance(x, Tensor):
        return formats.Source(x.dtype, x.nbytes, x.numpy)
    if type(x) is np.ndarray and not (formats.holds_numbers(x) or x.dtype.hasobject):
        return formats.Source(x.dtype, x.nbytes, lambda: x)
    return formats.Source.of(host_array(x))
