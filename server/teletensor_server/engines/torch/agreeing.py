"""PyTorch's functions that are primitives as they are. No other is let through, since many differ from NumPy's."""

# ruff: noqa: F401
from torch import (
    acos,
    acosh,
    add,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    bincount,
    bitwise_and,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    broadcast_to,
    copysign,
    cos,
    cosh,
    diagonal,
    divide,
    erf,
    erfc,
    erfinv,
    exp,
    expm1,
    hypot,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    moveaxis,
    multiply,
    negative,
    nextafter,
    ones_like,
    reciprocal,
    rsqrt,
    sigmoid,
    signbit,
    sin,
    sinh,
    sqrt,
    square,
    stack,
    subtract,
    swapaxes,
    tan,
    tanh,
    tril,
    triu,
    where,
    zeros_like,
)
from torch import bitwise_not as bitwise_invert
from torch import complex as complex_of
from torch import lgamma as gammaln
from torch import permute as permute_dims
from torch import pow as power
from torch import sigmoid as expit
from torch import unsqueeze as expand_dims
from torch.linalg import eig, eigh, eigvals, eigvalsh, qr, svd, svdvals
from torch.special import zeta
