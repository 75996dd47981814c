"""The standard's questions about dtypes and devices. The client answers them itself."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from teletensor._core.handle import Device
from teletensor._core.session import current_session, resolve_device
from teletensor._core.tensor import DeviceLike, Tensor
from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.limits import MAX_RANK
from teletensor_protocol.ops import rules
from teletensor_protocol.spec import Spec, number_spec

Kind: TypeAlias = DTypeLike | tuple[DTypeLike, ...]

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's older name for `smallest_normal`."""
        return self.smallest_normal


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(x: Any) -> DType:
    return dtypes.canonical(x.dtype if isinstance(x, Tensor | np.ndarray | np.generic) else x)


def finfo(type: DTypeLike | Tensor, /) -> FloatInfo:
    """The `bits`, `eps`, `max`, `min` and `smallest_normal` of a float dtype, or of a complex one's parts."""
    dtype = dtypes.to_real(_dtype_of(type))
    if dtypes.kind(dtype) != "f":
        raise InvalidArgument(f"finfo: expected a float or complex dtype, not {dtype}")
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return FloatInfo(info.bits, float(info.eps), float(info.max), float(info.min), float(info.smallest_normal), dtype)


def iinfo(type: DTypeLike | Tensor, /) -> IntegerInfo:
    """The `bits`, `max` and `min` of an integer dtype."""
    dtype = _dtype_of(type)
    if dtype.kind not in "iu":
        raise InvalidArgument(f"iinfo: expected an integer dtype, not {dtype}")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def isdtype(dtype: DTypeLike, kind: Kind) -> bool:
    """Whether `dtype` is of a kind, or of any in a tuple.

    A kind is a dtype, `"bool"`, `"signed integer"`, `"unsigned integer"`, `"integral"`, `"real floating"`,
    `"complex floating"` or `"numeric"`.
    """
    dtype = dtypes.canonical(dtype)
    if isinstance(kind, tuple):
        return True in [isdtype(dtype, one) for one in kind]
    if not isinstance(kind, str):
        return dtype == dtypes.canonical(kind)
    if kind not in _KINDS:
        raise InvalidArgument(f"there is no kind of dtype {quote(kind)}; the kinds are {', '.join(_KINDS)}")
    return dtypes.kind(dtype) in _KINDS[kind]


def can_cast(from_: DTypeLike | Tensor, to: DTypeLike, /) -> bool:
    """Whether the two promote to `to`. For a tensor, its device must have that dtype too."""
    to = dtypes.canonical(to)
    supported = from_.device._dtypes if isinstance(from_, Tensor) else dtypes.ALL
    return to in supported and dtypes.promote([_dtype_of(from_), to]) == to


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that tensors, dtypes and numbers promote to. A Python number counts only by its kind."""
    if not arrays_and_dtypes:
        raise InvalidType("result_type: expected at least one tensor or dtype")
    return rules.result_type(*map(_as_spec, arrays_and_dtypes))


def _as_spec(x: Any) -> Spec:
    if isinstance(x, Tensor):
        return x._handle.kind.spec
    if isinstance(x, int | float | complex) and not isinstance(x, np.generic):
        return number_spec(x if isinstance(x, bool) or not isinstance(x, int) else 0)
    return Spec.new((), _dtype_of(x))


class NamespaceInfo:
    """Without a `device`, its answers are about the current session's default one."""

    def capabilities(self) -> dict[str, bool | int]:
        """Which of the standard's optional features there are."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Device:
        """Where new tensors go."""
        return current_session().device()

    def devices(self) -> tuple[Device, ...]:
        """The devices of the current session's server."""
        return tuple(current_session().devices())

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        """NumPy's defaults, on every device."""
        if device is not None:
            resolve_device(device)
        return {
            "real floating": dtypes.FLOAT64,
            "complex floating": dtypes.COMPLEX128,
            "integral": dtypes.INT64,
            "indexing": dtypes.INT64,
        }

    def dtypes(self, *, device: DeviceLike = None, kind: Kind | None = None) -> dict[str, DType]:
        """The standard's dtypes that the device computes in, by name. It has no place for the 16-bit floats."""
        standard = [dtype for dtype in resolve_device(device)._dtypes if dtype not in dtypes.HALVES]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> NamespaceInfo:
    """The standard's inspection API: `capabilities`, `devices`, `default_device`, `dtypes` and `default_dtypes`."""
    return NamespaceInfo()
