"""MegEngine's element-wise modes, as functions. Most are other names for functions of the standard."""

# One name a line would make this list of names several screens long.
# ruff: noqa: I001
# fmt: off
from teletensor._ops import (
    abs, acos, add, asin, atan2, bitwise_left_shift as shl, bitwise_right_shift as shr, ceil, cos, divide as true_div,
    equal as eq, exp, expm1, floor, floor_divide as floor_div, less as lt, less_equal as leq, log, log1p,
    logaddexp as log_sum_exp, maximum as max, minimum as min, multiply as mul, negative as negate, pow,
    remainder as mod, round, sin, subtract as sub, tanh,
)
from teletensor._ops.activations import relu, sigmoid
from teletensor._ops.elem import (
    abs_grad, cond_leq_mov, fast_tanh, fast_tanh_grad, fuse_add_h_swish, fuse_add_relu, fuse_add_sigmoid, fuse_add_tanh,
    fuse_mul_add3, fuse_mul_add4, h_swish, h_swish_grad, rmulh, sigmoid_grad, switch_gt0, tanh_grad,
)
from teletensor._ops.special import erf, erfc, erfcinv, erfinv

__all__ = [
    "abs", "abs_grad", "acos", "add", "asin", "atan2", "ceil", "cond_leq_mov", "cos", "eq", "erf", "erfc", "erfcinv",
    "erfinv", "exp", "expm1", "fast_tanh", "fast_tanh_grad", "floor", "floor_div", "fuse_add_h_swish", "fuse_add_relu",
    "fuse_add_sigmoid", "fuse_add_tanh", "fuse_mul_add3", "fuse_mul_add4", "h_swish", "h_swish_grad", "leq", "log",
    "log1p", "log_sum_exp", "lt", "max", "min", "mod", "mul", "negate", "pow", "relu", "rmulh", "round", "shl", "shr",
    "sigmoid", "sigmoid_grad", "sin", "sub", "switch_gt0", "tanh", "tanh_grad", "true_div",
]
