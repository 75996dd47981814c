"""DLPack, by which array libraries hand each other their memory. A server's can only be copied."""

from typing import Any

import numpy as np

from teletensor._core import tracing
from teletensor._core.host_data import is_torch
from teletensor._core.tensor import DLPACK_HOST, DeviceLike, Tensor
from teletensor._ops import asarray
from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote


class CannotShare(InvalidArgument, BufferError):
    """DLPack's consumers expect a `BufferError`, and NumPy's a `ValueError`."""


def refuse_sharing(copy: bool | None) -> None:
    if copy is not None and not copy:
        raise CannotShare("a server's memory cannot be shared with this process, so copy=False is not possible")


def download(x: Tensor) -> HostArray:
    """The values, for a library that the user may not expect to read them."""
    if tracing.is_tracked(x):
        raise InvalidArgument(
            "a gradient cannot follow a tensor into another library; use teletensor's functions, or stop_gradient"
        )
    return x.numpy()


def export(
    self: Tensor,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    refuse_sharing(copy)
    if stream is not None or dl_device not in (None, DLPACK_HOST):
        raise CannotShare("a tensor is exported to the client's host memory, with no stream")
    if self.dtype == dtypes.BFLOAT16:
        raise CannotShare("bfloat16 cannot be exported through DLPack; convert it with astype first")
    return download(self).__dlpack__(max_version=max_version)


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """A tensor from any array that offers DLPack. Other libraries' arrays are uploaded, which `copy=False` forbids."""
    if isinstance(x, Tensor):
        return asarray(x, device=device, copy=copy)
    if not hasattr(x, "__dlpack__"):
        raise InvalidType(f"from_dlpack: expected an array with __dlpack__, not {quote(type(x))}")
    refuse_sharing(copy)
    if is_torch(x) or isinstance(x, np.ndarray):  # NumPy's DLPack knows neither bfloat16 nor masks.
        return asarray(x, device=device)
    try:
        array = np.from_dlpack(x, device="cpu")
    except (BufferError, RuntimeError) as error:
        raise CannotShare(f"from_dlpack: cannot read this {type(x).__name__}: {error}") from None
    return asarray(array, device=device)
