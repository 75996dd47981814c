"""Host data to tensors, and tensors to host arrays."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from teletensor._core import tracing
from teletensor._core.handle import Device, Handle
from teletensor._core.tensor import Tensor
from teletensor._wire import downloads, sites, uploads
from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import Error, InvalidArgument, InvalidType, Overflow, quote
from teletensor_protocol.files import needs_conversion
from teletensor_protocol.spec import Shape, Spec

_PLAIN = {bool, int, float, complex}
_NUMBERS = (int, float, complex, np.number, np.bool)

converters: list[Callable[[Any], Tensor | None]] = []
"""Each gives our tensor for those of another library that are on a server."""


def as_tensor(x: object) -> Tensor | None:
    """The tensor on a server that `x` is, if it is one."""
    if isinstance(x, Tensor):
        return x
    return next((tensor for convert in converters if (tensor := convert(x)) is not None), None)


def is_torch(x: object) -> bool:
    return isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ()))


def from_torch(x: Any) -> HostArray:
    """It shares the memory of a tensor on the CPU. PyTorch's own conversion lacks the dtypes of `ml_dtypes`."""
    dtype = getattr(ml_dtypes, str(x.dtype).removeprefix("torch."), None)
    bits = x if dtype is None else x.detach().view(getattr(sys.modules["torch"], f"int{8 * x.itemsize}"))
    array: HostArray = bits.numpy(force=True)
    return array if dtype is None else array.view(dtype)


def _unwrapped(data: Any) -> Any:
    """`data` in a form from which `numpy.asarray` drops nothing."""
    if isinstance(data, list | tuple):
        return data if set(map(type, data)) <= _PLAIN else list(map(_unwrapped, data))
    if isinstance(data, _NUMBERS):
        return data
    array = from_torch(data) if is_torch(data) else np.asanyarray(data)
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        raise InvalidType("a tensor has no mask; say what the masked elements are to be, as in array.filled(numpy.nan)")
    # Pandas makes such an array of mixed columns. Its items decide the dtype, as those of a list do.
    is_mixed = array.dtype == object and array.size and all(isinstance(item, _NUMBERS) for item in array.flat)
    return array.tolist() if is_mixed else array


def host_array(data: Any, dtype: DType | None = None) -> HostArray:
    """`data` as an array of numbers. Python's own numbers are converted to `dtype`, and must fit it."""
    try:
        plain = _unwrapped(data)
        array = np.asarray(plain)
        if array.dtype == object and all(isinstance(item, _NUMBERS) for item in array.flat):
            # Some integer is beyond 64 bits.
            others = [np.result_type(item) for item in array.flat if not isinstance(item, int)]
            array = array.astype(np.result_type(dtypes.INT64, *others) if dtype is None else dtype)
        if needs_conversion(array.dtype):
            if dtype is None:
                raise InvalidType(f"a tensor cannot hold {array.dtype}; name a dtype to convert it to")
            return array.astype(np.float32 if array.itemsize == 1 else array.dtype).astype(dtype)
        if dtypes.kind(array.dtype) not in "biufc":
            raise InvalidType(f"a tensor holds numbers, not {quote(data)}")
        if dtype is not None and dtype.kind in "iu" and isinstance(plain, int | float | list | tuple):
            array = np.asarray(plain, dtype)
    except Error:
        raise
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        kind = {ValueError: InvalidArgument, OverflowError: Overflow}.get(type(error), InvalidType)
        raise kind(f"cannot make a tensor of this {type(data).__name__}: {error}") from None
    return array


def from_host(data: Any, dtype: DType | None, device: Device) -> Tensor:
    """Upload a copy of `data`. While a program is recorded, it becomes a constant of that program."""
    array = host_array(data, dtype)
    spec = Spec.new(array.shape, dtypes.canonical(array.dtype) if dtype is None else dtype)
    handle = new_handle(spec, device)
    uploads.upload(device._link, handle.id, device.name, spec, array)
    return Tensor._of(handle)


def new_handle(spec: Spec, device: Device) -> Handle:
    if spec.dtype not in device._dtypes:
        raise InvalidType(f"the device {device} cannot hold {spec.dtype}")
    return Handle.new(device._kind(spec))


def to_host(self: Tensor) -> HostArray:
    warn_if_tracked(self)
    return download(self)


def warn_if_tracked(x: Tensor) -> None:
    if tracing.thread.stack and tracing.is_tracked(x) and not tracing.is_recording():
        warnings.warn(
            "the gradient does not follow a tensor's values into Python; compute with teletensor's functions, or "
            "read stop_gradient(x) if that is meant",
            stacklevel=sites.stacklevel(),
        )


def write_back(target: Any, x: Tensor) -> None:
    """Let a host array have the values that its uploaded copy has by now."""
    if is_torch(target) and target.device.type == "cpu":
        target = from_torch(target)
    if not isinstance(target, np.ndarray):
        raise InvalidType(f"this {type(target).__name__} cannot be changed in place; work on a copy of it")
    if target.flags.writeable:
        target[...] = download(x)


def download(self: Tensor, allocate: Callable[[Shape, DType], HostArray] = np.empty) -> HostArray:
    check_readable(self)
    kind = self._handle.kind
    return downloads.download(kind.device._link, self._handle.id, kind.spec, allocate)


def check_readable(x: Tensor) -> None:
    x._handle.kind.check_usable()
    tracing.refuse_while_recording("reading a value", "return it, or choose with where() and while_loop()")
