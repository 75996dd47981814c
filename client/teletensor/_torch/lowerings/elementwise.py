"""Element-wise ops: PyTorch's promotion and strides around our functions."""

from collections.abc import Callable
from typing import Any, TypeVar

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Tensor
from teletensor._ops import activations
from teletensor._torch import dtypes, strides, variants
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.private import Overload, aten
from teletensor_protocol.dtypes import DType, is_inexact, widened
from teletensor_protocol.errors import InvalidType
from teletensor_protocol.ops.blas import AXPY
from teletensor_protocol.spec import broadcast_shapes

_Function = TypeVar("_Function", bound=Callable[..., Tensor])
_FULL_FLOATS = (xp.float32, xp.float64)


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


def composed(*ops: Overload, floats: bool = False, result: DType | None = None) -> Callable[[_Function], _Function]:
    """As `plain`, for a function of several steps. It gets only tensors, and half precision is rounded just once."""

    def register(function: _Function) -> _Function:
        @lowering(*ops, numbers_are_data=True)
        def lower(*operands: Any) -> Tensor:
            return in_steps(function, *operands, floats=floats, result=result)

        return function

    return register


def in_steps(
    function: Callable[..., Tensor], *operands: Any, floats: bool = False, result: DType | None = None
) -> Tensor:
    dtype = dtypes.result_type(*operands)
    dtype = dtypes.as_float(dtype) if floats else dtype
    device, wide = next(x.device for x in operands if type(x) is Tensor), widened(dtype)

    def steps(*operands: Any) -> Tensor:
        tensors = (convert(x, wide) if type(x) is Tensor else xp.full((), x, wide, device=device) for x in operands)
        return convert(function(*tensors), result or dtype)

    return strides.like_operands(steps, *operands)


plain(xp.multiply, aten.mul.Tensor, aten.mul.Scalar)
plain(xp.divide, aten.div.Tensor, aten.div.Scalar, floats=True)
plain(xp.negative, aten.neg.default)
plain(xp.bitwise_invert, aten.bitwise_not.default)
plain(xp.copysign, aten.copysign.Tensor, aten.copysign.Scalar, floats=True)
plain(activations.relu, aten.relu.default)
plain(activations.sigmoid, aten.sigmoid.default, floats=True)
for _name in ("ceil", "floor", "maximum", "minimum", "nextafter", "round", "trunc"):
    plain(getattr(xp, _name), getattr(aten, _name).default)
for _name in (
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "exp", "expm1", "hypot", "log"),
    *("log10", "log1p", "log2", "reciprocal", "rsqrt", "sin", "sinh", "sqrt", "tan", "tanh"),
):
    plain(getattr(xp, _name), getattr(aten, _name).default, floats=True)
for _name in ("isinf", "isnan", "logical_and", "logical_not", "logical_or", "logical_xor", "signbit"):
    plain(getattr(xp, _name), getattr(aten, _name).default, result=xp.bool)
for _name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    plain(getattr(xp, _name), getattr(aten, _name).Tensor, getattr(aten, _name).Scalar)
for _name, _operator in (("bitwise_left_shift", aten.__lshift__), ("bitwise_right_shift", aten.__rshift__)):
    plain(getattr(xp, _name), getattr(aten, _name).Tensor, _operator.Tensor, _operator.Scalar)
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
    dtype = dtypes.result_type(x, other)
    if isinstance(alpha, float) and not is_inexact(dtype):
        raise InvalidType("for integral input tensors, argument alpha must not be a floating point number")
    if alpha == 1:
        return compute(function, x, other, dtype=dtype, out=out)
    if function is xp.add and out is not None and type(other) is Tensor and out.dtype == other.dtype in _FULL_FLOATS:
        variants.check_fits(out, broadcast_shapes(out.shape, other.shape), dtype)
        if type(alpha) is not complex:
            return apply(AXPY, alpha, other, out)  # An optimizer's step, in one pass.

    def scaled(x: Any, other: Any, out: Tensor | None = None) -> Tensor:
        if type(other) is not Tensor:  # The product of two numbers would be packed as a constant.
            other = xp.full((), other, x.dtype, device=x.device)
        step = other * (xp.full((), alpha, dtype, device=other.device) if dtype == xp.bool else alpha)
        return convert(function(x, step), dtype) if out is None else function(x, step, out=out)

    return compute(scaled, x, other, dtype=widened(dtype), result=dtype, out=out)


def _sums(function: Callable[..., Tensor], packet: Any) -> None:
    @lowering(packet.Tensor, numbers_are_data=True)
    def of_tensors(x: Any, other: Any, *, alpha: Any, out: Tensor | None = None) -> Tensor:
        return _scaled_sum(function, x, other, alpha, out)

    @lowering(packet.Scalar, numbers_are_data=True)
    def with_number(x: Any, other: Any, alpha: Any, *, out: Tensor | None = None) -> Tensor:
        return _scaled_sum(function, x, other, alpha, out)


_sums(xp.add, aten.add)
_sums(xp.subtract, aten.sub)


@lowering(aten.rsub.Tensor, numbers_are_data=True)
def rsub(x: Any, other: Any, *, alpha: Any) -> Tensor:
    return _scaled_sum(xp.subtract, other, x, alpha, None)


@lowering(aten.fill_.Scalar, aten.fill_.Tensor, numbers_are_data=True)
def fill_(x: Tensor, value: Any) -> None:
    x[...] = value


@lowering(aten.zero_.default)
def zero_(x: Tensor) -> None:
    x[...] = False
