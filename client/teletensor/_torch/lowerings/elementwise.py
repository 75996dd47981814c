"""Element-wise ops: PyTorch's promotion and strides around our functions."""

from collections.abc import Callable
from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._ops import activations
from teletensor._torch import dtypes, strides, variants
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.private import Overload, aten
from teletensor_protocol.dtypes import DType
from teletensor_protocol.spec import broadcast_shapes


def compute(
    function: Callable[..., Tensor],
    *operands: Any,
    dtype: DType | None = None,
    result: DType | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Apply a function that takes `out` to operands in `dtype`, by default the one that PyTorch promotes them to.

    `result` is the dtype that the function gives, if that is another.
    """
    common = dtypes.result_type(*operands) if dtype is None else dtype

    def promoted(*operands: Any, **out: Any) -> Tensor:
        return function(*(convert(x, common) if type(x) is Tensor else x for x in operands), **out)

    if out is None:
        return strides.like_operands(promoted, *operands)
    result = common if result is None else result
    variants.check_fits(out, broadcast_shapes(*(x.shape for x in operands if type(x) is Tensor)), result)
    if result == out.dtype:
        return promoted(*operands, out=out)
    out[...] = promoted(*operands)
    return out


def plain(function: Callable[..., Tensor], *ops: Overload, floats: bool = False, result: DType | None = None) -> None:
    """Lower ops whose arguments are just their operands. With `floats`, integers become the default float first."""

    @lowering(*ops, numbers_are_data=True)
    def lower(*operands: Any, out: Tensor | None = None) -> Tensor:
        dtype = dtypes.result_type(*operands)
        return compute(function, *operands, dtype=dtypes.as_float(dtype) if floats else dtype, result=result, out=out)


plain(xp.multiply, aten.mul.Tensor, aten.mul.Scalar)
plain(xp.divide, aten.div.Tensor, aten.div.Scalar, floats=True)
plain(xp.negative, aten.neg.default)
plain(activations.relu, aten.relu.default)
plain(activations.sigmoid, aten.sigmoid.default, floats=True)
for _name in ("cos", "exp", "log", "rsqrt", "sin", "sqrt", "tanh"):
    plain(getattr(xp, _name), getattr(aten, _name).default, floats=True)
for _name, _function in {
    "eq": xp.equal,
    "ne": xp.not_equal,
    "lt": xp.less,
    "le": xp.less_equal,
    "gt": xp.greater,
    "ge": xp.greater_equal,
}.items():
    plain(_function, getattr(aten, _name).Tensor, getattr(aten, _name).Scalar, result=xp.bool)


def _scaled_sum(function: Callable[..., Tensor], x: Any, other: Any, alpha: Any, out: Tensor | None) -> Tensor:
    def scaled(x: Any, other: Any, out: Tensor | None = None) -> Tensor:
        return function(x, other if alpha == 1 else other * alpha, out=out)

    return compute(scaled, x, other, out=out)


@lowering(aten.add.Tensor, numbers_are_data=True)
def add(x: Any, other: Any, *, alpha: Any, out: Tensor | None = None) -> Tensor:
    return _scaled_sum(xp.add, x, other, alpha, out)


@lowering(aten.sub.Tensor, numbers_are_data=True)
def sub(x: Any, other: Any, *, alpha: Any, out: Tensor | None = None) -> Tensor:
    return _scaled_sum(xp.subtract, x, other, alpha, out)


@lowering(aten.fill_.Scalar, aten.fill_.Tensor, numbers_are_data=True)
def fill_(x: Tensor, value: Any) -> None:
    x[...] = value


@lowering(aten.zero_.default)
def zero_(x: Tensor) -> None:
    x[...] = False
