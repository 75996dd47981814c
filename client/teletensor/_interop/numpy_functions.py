"""Which of NumPy's functions stay on the server when they are given a tensor, and what stands in for each."""

import inspect
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import cache, wraps
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

import teletensor._ops as xp
from teletensor._ops import decompositions, fft, linalg, norms, products

Function: TypeAlias = Callable[..., Any]

# NumPy 2 knows each of these by the standard's name too.
_UFUNCS = """
    abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_invert bitwise_left_shift bitwise_or
    bitwise_right_shift bitwise_xor ceil conj copysign cos cosh divide equal exp expm1 floor floor_divide greater
    greater_equal hypot isfinite isinf isnan less less_equal log log10 log1p log2 logaddexp logical_and logical_not
    logical_or logical_xor matmul maximum minimum multiply negative nextafter not_equal positive pow reciprocal
    remainder sign signbit sin sinh sqrt square subtract tan tanh trunc
"""

# Whatever arguments ours accept, they mean by them what NumPy's do.
_FUNCTIONS = """
    all any argmax argmin astype bincount broadcast_arrays broadcast_to can_cast clip concat copy count_nonzero cumsum
    cumulative_prod cumulative_sum diag diff dot empty_like expand_dims flip full_like imag isclose isin linspace
    matrix_transpose max mean median meshgrid min moveaxis nonzero ones_like prod ravel real repeat reshape resize
    result_type roll round searchsorted split squeeze stack sum swapaxes take take_along_axis tensordot tile tril triu
    unique_all unique_counts unique_inverse unique_values unstack zeros_like
"""
_LINALG = """
    cholesky cross det diagonal eigh eigvalsh inv matmul matrix_norm matrix_power matrix_rank matrix_transpose outer
    pinv slogdet solve svd svdvals tensordot trace vecdot vector_norm
"""
_FFT = "fft fftn fftshift hfft ifft ifftn ifftshift ihfft irfft irfftn rfft rfftn"


def _namesakes(theirs: ModuleType, names: str, *ours: ModuleType) -> dict[Any, Function]:
    known = ChainMap(*map(vars, ours))
    return {getattr(theirs, name): known[name] for name in names.split()}


def _answered(question: Function) -> Function:
    """NumPy's callers get a plain bool."""

    @wraps(question)
    def call(*args: Any, **kwargs: Any) -> bool:
        return bool(question(*args, **kwargs))

    return call


def _of_any_kind(order: Function) -> Function:
    """A stable sort serves for every kind that NumPy has."""

    def call(x: Any, /, axis: Any = -1, kind: str | None = None, *, stable: bool | None = None) -> Any:
        return order(x, axis)

    return call


def _with_ddof(spread: Function) -> Function:
    def call(x: Any, /, axis: Any = None, *, ddof: float = 0, correction: float = 0, keepdims: bool = False) -> Any:
        return spread(x, axis, correction=ddof or correction, keepdims=keepdims)

    return call


def _einsum(subscripts: Any, /, *operands: Any, optimize: Any = False) -> Any:
    return xp.einsum(subscripts, *operands) if isinstance(subscripts, str) else NotImplemented


def _norm(x: Any, /, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if axis is None and ord is not None and x.ndim == 2:
        return norms.matrix_norm(x, ord=ord, keepdims=keepdims)
    if isinstance(axis, int) or (axis is None and (ord is None or x.ndim == 1)):
        return norms.vector_norm(x, axis=axis, ord=2 if ord is None else ord, keepdims=keepdims)
    return NotImplemented


def _qr(x: Any, /, mode: Any = "reduced") -> Any:
    return decompositions.qr(x, mode=mode) if mode in ("reduced", "complete") else NotImplemented


def _where(condition: Any, /, *choices: Any) -> Any:
    return xp.where(condition, *choices) if choices else xp.nonzero(condition)


UFUNCS = _namesakes(np, _UFUNCS, xp)
FUNCTIONS: dict[Function, Function] = {
    **_namesakes(np, _FUNCTIONS, xp),
    **_namesakes(np.linalg, _LINALG, xp, decompositions, linalg, norms, products),
    **_namesakes(np.fft, _FFT, fft),
    np.allclose: _answered(xp.allclose),
    np.amax: xp.max,
    np.amin: xp.min,
    np.argsort: _of_any_kind(xp.argsort),
    np.array_equal: _answered(xp.array_equal),
    np.einsum: _einsum,
    np.linalg.norm: _norm,
    np.linalg.qr: _qr,
    np.sort: _of_any_kind(xp.sort),
    np.std: _with_ddof(xp.std),
    np.transpose: lambda x, /, axes=None: x.transpose(axes),
    np.var: _with_ddof(xp.var),
    np.where: _where,
    # These need no values.
    np.iscomplexobj: lambda x, /: x.dtype.kind == "c",
    np.isrealobj: lambda x, /: x.dtype.kind != "c",
    np.ndim: lambda x, /: x.ndim,
    np.shape: lambda x, /: x.shape,
    np.size: lambda x, /, axis=None: np.size(np.broadcast_to(False, x.shape), axis),
}
"""One of ours may still decline a call, by returning NotImplemented."""

_signature = cache(inspect.signature)


def accepts(function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True
