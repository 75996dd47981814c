"""Tensors to and from messages and local files."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from teletensor._core.host_data import from_host, host_array
from teletensor._core.session import resolve_device
from teletensor._core.tensor import DeviceLike, Tensor
from teletensor._interop import formats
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
    either. A dtype that the format cannot hold is refused before anything is downloaded.
    """
    if isinstance(tensors, Mapping):
        formats.write(path, {name: _source(x) for name, x in tensors.items()})
    else:
        formats.write(path, _source(tensors))


def load(path: str | PathLike[str], /, device: DeviceLike = None) -> Any:
    """Upload what a `.npy`, `.npz`, `.safetensors` or `.pb` file holds: a tensor, or a dict of them.

    It is whichever `save` was given; another program's `.npz` or `.safetensors` is a dict. Nothing is ever unpickled.
    """
    arrays = formats.read(path)
    place = resolve_device(device)
    if isinstance(arrays, dict):
        return {name: from_host(array, None, place) for name, array in arrays.items()}
    return from_host(arrays, None, place)


def _source(x: object) -> formats.Source:
    if isinstance(x, Tensor):
        return formats.Source(x.dtype, x.nbytes, x.numpy)
    return formats.Source.of(host_array(x))
