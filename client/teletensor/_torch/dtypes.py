"""PyTorch's dtypes, and its rules for promoting them, which are not NumPy's."""

from functools import reduce
from typing import Any

import torch

from teletensor._core.tensor import Tensor
from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidType

THEIRS: dict[DType, torch.dtype] = {dtype: getattr(torch, dtype.name) for dtype in dtypes.ALL}
_OURS = {theirs: ours for ours, theirs in THEIRS.items()}
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def ours(dtype: torch.dtype) -> DType:
    if dtype not in _OURS:
        raise InvalidType(f"the teletensor device cannot hold {dtype}")
    return _OURS[dtype]


def default_float() -> DType:
    return ours(torch.get_default_dtype())


def as_float(dtype: DType) -> DType:
    """The dtype of `sin(x)`."""
    return dtype if dtypes.is_inexact(dtype) else default_float()


def _of_number(number: Any) -> DType:
    if isinstance(number, int):
        return dtypes.BOOL if isinstance(number, bool) else dtypes.INT64
    return default_float() if isinstance(number, float) else dtypes.to_complex(default_float())


def promote(first: DType, second: DType) -> DType:
    return first if first == second else ours(torch.promote_types(THEIRS[first], THEIRS[second]))


def result_type(*operands: Any) -> DType:
    """Tensors with axes decide, then 0-d ones, then numbers. A later group counts only if it is of a higher kind."""
    groups: list[list[DType]] = [[], [], []]
    for x in operands:
        if type(x) is Tensor:
            groups[not x.shape].append(x.dtype)
        elif x is not None:
            groups[2].append(_of_number(x))
    result, *later = (reduce(promote, group) for group in groups if group)
    for dtype in later:
        if _RANKS[dtypes.kind(dtype)] > _RANKS[dtypes.kind(result)]:
            result = dtypes.to_complex(result) if dtypes.kind(result) == "f" else dtype
    return result


def can_cast(source: DType, target: DType) -> bool:
    """Whether PyTorch writes a result of `source` into a tensor of `target`."""
    return _RANKS[dtypes.kind(source)] <= _RANKS[dtypes.kind(target)]
