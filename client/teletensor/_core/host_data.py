"""Host data to tensors, and tensors to host arrays."""

from typing import Any

import numpy as np

from teletensor._core import tracing
from teletensor._core.handle import Device, Handle
from teletensor._core.tensor import Tensor
from teletensor._wire import transfer
from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import Error, InvalidArgument, InvalidType, Overflow, quote
from teletensor_protocol.spec import Spec


def host_array(data: Any, dtype: DType | None = None) -> HostArray:
    """`data` as an array of numbers. Python's own numbers are converted to `dtype`, and must fit it."""
    try:
        array = np.asarray(data)
        if array.dtype == object and all(isinstance(item, int | float | complex) for item in array.flat):
            array = np.asarray(data, dtypes.INT64 if dtype is None else dtype)
        if dtypes.kind(array.dtype) not in "biufc":
            raise InvalidType(f"a tensor holds numbers, not {quote(data)}")
        if dtype is not None and dtype.kind in "iu" and isinstance(data, int | float | list | tuple):
            array = np.asarray(data, dtype)
    except Error:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        kind = {ValueError: InvalidArgument, OverflowError: Overflow}.get(type(error), InvalidType)
        raise kind(f"cannot make a tensor of this {type(data).__name__}: {error}") from None
    return array


def from_host(data: Any, dtype: DType | None, device: Device) -> Tensor:
    """Upload a copy of `data`. While a program is recorded, it becomes a constant of that program."""
    array = host_array(data, dtype)
    spec = Spec.new(array.shape, dtypes.canonical(array.dtype) if dtype is None else dtype)
    if spec.dtype not in device._dtypes:
        raise InvalidType(f"the device {device} cannot hold {spec.dtype}")
    handle = Handle.new(device._kind(spec))
    transfer.upload(device._link, handle.id, device.name, spec, array)
    return Tensor._of(handle)


def to_host(self: Tensor) -> HostArray:
    kind = self._handle.kind
    kind.check_usable()
    tracing.refuse_while_recording("reading a value", "return it, or choose with where() and while_loop()")
    return transfer.download(kind.device._link, self._handle.id, kind.spec)
