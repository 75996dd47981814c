"""MegEngine's element-wise modes that the standard has no counterpart for."""

from collections.abc import Sequence
from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor_protocol.errors import Error
from teletensor_protocol.ops import elem as ops


def elemwise(inputs: Sequence[Operand] | Operand, mode: str, *, out: Tensor | None = None) -> Tensor:
    """Apply the function of `tt.elem` that `mode` names, in any case, to a list or a tuple of inputs, or to one."""
    operands = inputs if isinstance(inputs, list | tuple) else [inputs]
    mode = ops.ELEMWISE.canonical({"mode": mode})["mode"]
    try:
        op = ops.op_of_mode(mode, len(operands))
    except Error as error:
        raise ops.ELEMWISE.blame(error) from None
    return apply(op, *operands, out=out)


def fast_tanh(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x * (27 + x²) / (27 + 9x²)`, which is close to `tanh(x)` from -3 to 3."""
    return apply(ops.FAST_TANH, x, out=out)


@gradient(ops.FAST_TANH, keeps="x")
def _fast_tanh_gradient(g: Tensor, out: Tensor, x: Any) -> Any:
    return fast_tanh_grad(x, g)


def fast_tanh_grad(x: Operand, y: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`y` times the derivative of `fast_tanh` at `x`."""
    return apply(ops.FAST_TANH_GRAD, x, y, out=out)


@gradient(ops.FAST_TANH_GRAD, keeps="x y")
def _fast_tanh_grad_gradient(g: Tensor, out: Tensor, x: Any, y: Any) -> Any:
    def by_x() -> Any:
        inverse = 1 / (3 + x * x)
        return g * y * (1 / 3 - 4 * inverse) * (16 * x * inverse * inverse)

    return by_x, lambda: fast_tanh_grad(x, g)


def h_swish(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x * clip(x + 3, 0, 6) / 6`."""
    return apply(ops.H_SWISH, x, out=out)


@gradient(ops.H_SWISH, keeps="x")
def _h_swish_gradient(g: Tensor, out: Tensor, x: Any) -> Any:
    return h_swish_grad(x, g)


def h_swish_grad(x: Operand, y: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`y` times the derivative of `h_swish` at `x`: 0 below -3, 1 above 3, and else `(2x + 3) / 6`."""
    return apply(ops.H_SWISH_GRAD, x, y, out=out)


@gradient(ops.H_SWISH_GRAD, keeps="x y")
def _h_swish_grad_gradient(g: Tensor, out: Tensor, x: Any, y: Any) -> Any:
    return lambda: xp.where(xp.abs(x) > 3, 0, g * y / 3), lambda: h_swish_grad(x, g)


def abs_grad(x: Operand, y: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`y` where `x > 0`, and `-y` elsewhere."""
    return apply(ops.ABS_GRAD, x, y, out=out)


@gradient(ops.ABS_GRAD, keeps="x")
def _abs_grad_gradient(g: Tensor, out: Tensor, x: Any, y: Any) -> Any:
    return None, lambda: abs_grad(x, g)


def switch_gt0(x: Operand, y: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`y` where `x > 0`, and 0 elsewhere."""
    return apply(ops.SWITCH_GT0, x, y, out=out)


@gradient(ops.SWITCH_GT0, keeps="x")
def _switch_gt0_gradient(g: Tensor, out: Tensor, x: Any, y: Any) -> Any:
    return None, lambda: switch_gt0(x, g)


def sigmoid_grad(x: Operand, y: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x * (1 - x) * y`: the gradient of `sigmoid`, given its result `x`."""
    return apply(ops.SIGMOID_GRAD, x, y, out=out)


@gradient(ops.SIGMOID_GRAD, keeps="x y")
def _sigmoid_grad_gradient(g: Tensor, out: Tensor, x: Any, y: Any) -> Any:
    return lambda: g * y * (1 - 2 * x), lambda: sigmoid_grad(x, g)


def tanh_grad(x: Operand, y: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`(1 - x²) * y`: the gradient of `tanh`, given its result `x`."""
    return apply(ops.TANH_GRAD, x, y, out=out)


@gradient(ops.TANH_GRAD, keeps="x y")
def _tanh_grad_gradient(g: Tensor, out: Tensor, x: Any, y: Any) -> Any:
    return lambda: -2 * g * y * x, lambda: tanh_grad(x, g)


def fuse_add_relu(x: Operand, y: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`relu(x + y)`."""
    return apply(ops.FUSE_ADD_RELU, x, y, out=out)


@gradient(ops.FUSE_ADD_RELU, keeps="result")
def _fuse_add_relu_gradient(g: Tensor, out: Tensor, x: Any, y: Any) -> Any:
    return (switch_gt0(out, g),) * 2


def fuse_add_sigmoid(x: Operand, y: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`sigmoid(x + y)`."""
    return apply(ops.FUSE_ADD_SIGMOID, x, y, out=out)


@gradient(ops.FUSE_ADD_SIGMOID, keeps="result")
def _fuse_add_sigmoid_gradient(g: Tensor, out: Tensor, x: Any, y: Any) -> Any:
    return (sigmoid_grad(out, g),) * 2


def fuse_add_tanh(x: Operand, y: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`tanh(x + y)`."""
    return apply(ops.FUSE_ADD_TANH, x, y, out=out)


@gradient(ops.FUSE_ADD_TANH, keeps="result")
def _fuse_add_tanh_gradient(g: Tensor, out: Tensor, x: Any, y: Any) -> Any:
    return (tanh_grad(out, g),) * 2


def fuse_add_h_swish(x: Operand, y: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`h_swish(x + y)`."""
    return apply(ops.FUSE_ADD_H_SWISH, x, y, out=out)


@gradient(ops.FUSE_ADD_H_SWISH, keeps="x y")
def _fuse_add_h_swish_gradient(g: Tensor, out: Tensor, x: Any, y: Any) -> Any:
    return (h_swish_grad(x + y, g),) * 2


def cond_leq_mov(x: Operand, y: Operand, z: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`z` where `x <= y`, and 0 elsewhere."""
    return apply(ops.COND_LEQ_MOV, x, y, z, out=out)


@gradient(ops.COND_LEQ_MOV, keeps="x y")
def _cond_leq_mov_gradient(g: Tensor, out: Tensor, x: Any, y: Any, z: Any) -> Any:
    return None, None, lambda: cond_leq_mov(x, y, g)


def fuse_mul_add3(a: Operand, b: Operand, c: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`a * b + c`."""
    return apply(ops.FUSE_MUL_ADD3, a, b, c, out=out)


@gradient(ops.FUSE_MUL_ADD3, keeps={"a": "b", "b": "a"})
def _fuse_mul_add3_gradient(g: Tensor, out: Tensor, a: Any, b: Any, c: Any) -> Any:
    return lambda: g * b, lambda: g * a, g


def fuse_mul_add4(a: Operand, b: Operand, c: Operand, d: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`a * b + c * d`."""
    return apply(ops.FUSE_MUL_ADD4, a, b, c, d, out=out)


@gradient(ops.FUSE_MUL_ADD4, keeps="others")
def _fuse_mul_add4_gradient(g: Tensor, out: Tensor, a: Any, b: Any, c: Any, d: Any) -> Any:
    return lambda: g * b, lambda: g * a, lambda: g * d, lambda: g * c


def rmulh(x: Operand, y: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x * y / 2**d`, rounded half up and saturated, for integers of up to 32 bits, `d` of them besides the sign."""
    return apply(ops.RMULH, x, y, out=out)
