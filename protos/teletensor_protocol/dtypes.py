"""The fifteen dtypes, their numbers on the wire, and how they promote."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.v1.tensor_pb2 import DataType

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool)
INT8: DType = np.dtype(np.int8)
INT16: DType = np.dtype(np.int16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT8: DType = np.dtype(np.uint8)
UINT16: DType = np.dtype(np.uint16)
UINT32: DType = np.dtype(np.uint32)
UINT64: DType = np.dtype(np.uint64)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)

SIGNED = (INT8, INT16, INT32, INT64)
UNSIGNED = (UINT8, UINT16, UINT32, UINT64)
HALVES = (FLOAT16, BFLOAT16)
ALL = (BOOL, *SIGNED, *UNSIGNED, *HALVES, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128)

_BY_NAME = {dtype.name: dtype for dtype in ALL}
_CANONICAL = {dtype: dtype for dtype in ALL}
_TO_WIRE = {dtype: DataType.Value(dtype.name.upper()) for dtype in ALL}
_FROM_WIRE = {number: dtype for dtype, number in _TO_WIRE.items()}
_WIDENED = dict.fromkeys(HALVES, FLOAT32)
_KIND_ORDER = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def canonical(value: Any) -> DType:
    """Return the one dtype object for a dtype, a scalar type or a name, in the host's byte order."""
    try:
        if isinstance(value, np.dtype) and value in _CANONICAL:
            return _CANONICAL[value]
        # NumPy reads None as float64, and evaluates parts of a string such as "(2,3)f4".
        if value is not None and (not isinstance(value, str) or value.lstrip("<>=|").isalnum() or value == "?"):
            return _BY_NAME[np.dtype(value).name]
    except (TypeError, ValueError, KeyError):
        pass
    raise InvalidType(f"{quote(value)} is not one of the dtypes {', '.join(_BY_NAME)}")


def to_wire(dtype: DType) -> Any:
    return _TO_WIRE[dtype]


def from_wire(number: int) -> DType:
    if number not in _FROM_WIRE:
        raise InvalidArgument(f"data_type {number} is not a known dtype")
    return _FROM_WIRE[number]


def kind(dtype: DType) -> str:
    """One of `b`, `i`, `u`, `f` and `c`, as `dtype.kind`, which does not count bfloat16 as a float."""
    return "f" if dtype == BFLOAT16 else dtype.kind


def is_inexact(dtype: DType) -> bool:
    return kind(dtype) in "fc"


def promote(strong: Iterable[DType], weak: Iterable[DType] = ()) -> DType:
    """NumPy's promotion. A weak dtype, that of a Python number, counts only if it is of a higher kind."""
    return _promote(frozenset(strong), frozenset(weak))


@lru_cache(maxsize=1024)
def _promote(dtypes: frozenset[DType], weak: frozenset[DType]) -> DType:
    if not dtypes:
        return promote(INT64 if dtype == UINT64 and len(weak) > 1 else dtype for dtype in weak)
    result = canonical(np.result_type(*(FLOAT16 if dtype == BFLOAT16 else dtype for dtype in dtypes)))
    if result == FLOAT16 and BFLOAT16 in dtypes:
        result = FLOAT32 if FLOAT16 in dtypes else BFLOAT16
    highest = max(weak, key=lambda dtype: (_KIND_ORDER[kind(dtype)], dtype == INT64), default=result)
    if _KIND_ORDER[kind(highest)] <= _KIND_ORDER[kind(result)]:
        return result
    return to_complex(result) if kind(result) == "f" else canonical(highest)


def can_cast_same_kind(source: DType, target: DType) -> bool:
    """Whether NumPy lets a result of `source` be written to `out=` of `target`."""
    return "buifc".index(kind(source)) <= "buifc".index(kind(target))


def to_inexact(dtype: DType) -> DType:
    """The dtype of `exp(x)`: the smallest float that holds an integer dtype."""
    return dtype if is_inexact(dtype) else promote([dtype, FLOAT16])


def to_complex(dtype: DType) -> DType:
    return promote([dtype, COMPLEX64])


def to_real(dtype: DType) -> DType:
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def widened(dtype: DType) -> DType:
    """The dtype to compute in: float16 and bfloat16 accumulate in float32."""
    return _WIDENED.get(dtype, dtype)
