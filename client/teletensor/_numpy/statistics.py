"""Weighted means, covariances and correlations."""

from typing import Any

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Axes, Operand, Tensor
from teletensor._numpy.common import tensor
from teletensor._numpy.elementwise import by_parts
from teletensor._numpy.ufunc_operands import axes_of
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.ops.checks import CHECKED

__all__ = ["average", "corrcoef", "cov"]


def aligned_weights(weights: Operand, x: Tensor, axis: Axes) -> Tensor:
    """Weights of the shape of `x`, or of its axes `axis` in that order, laid out to broadcast against it."""
    weights = tensor(weights, beside=x)
    if weights.shape == x.shape:
        return weights
    if axis is None:
        raise InvalidType(f"weights of shape {weights.shape} need an axis of the shape {x.shape}")
    axes = [axes_of(one, x)[0] for one in (axis if isinstance(axis, tuple | list) else [axis])]
    if weights.shape != tuple(x.shape[one] for one in axes):
        raise InvalidArgument(f"weights of shape {weights.shape} do not fit axis {axis} of shape {x.shape}")
    ordered = xp.permute_dims(weights, sorted(range(len(axes)), key=axes.__getitem__))
    return ordered.reshape([length if one in axes else 1 for one, length in enumerate(x.shape)])


def _checked(x: Tensor, valid: Tensor, message: str) -> Tensor:
    """`x`, which raises when it is read unless all of `valid` holds. Gradients pass, as they do not through the op."""
    return xp.where(apply(CHECKED, xp.all(valid), valid, message=message), x, x)


def average(
    a: Operand, axis: Axes = None, weights: Operand | None = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """The weighted mean, and with `returned` also the sum of the weights. If that is zero, reading them raises."""
    x = tensor(a, beside=weights)
    if weights is None:
        result = xp.mean(x, axis, keepdims=keepdims)
        return (result, xp.full_like(result, x.size / (result.size or 1))) if returned else result
    weights = aligned_weights(weights, x, axis)
    dtype = xp.result_type(x, weights, *([] if dtypes.is_inexact(x.dtype) else [xp.float64]))
    total = xp.sum(weights, axis, dtype=dtype, keepdims=keepdims)
    total = _checked(total, total != 0, "average: the weights add up to zero")
    result = xp.sum(tensor(x, dtype) * weights, axis, keepdims=keepdims) / total
    return (result, xp.copy(xp.broadcast_to(total, result.shape))) if returned else result


def _variables(x: Tensor, transpose: bool) -> Tensor:
    if x.ndim > 2:
        raise InvalidArgument(f"cov: expected at most two axes, not shape {x.shape}")
    return x.reshape(1, x.size) if x.ndim < 2 else x.T if transpose else x


def _observation_weights(given: Operand, rows: Tensor, name: str) -> Tensor:
    weights = tensor(given, xp.float64, beside=rows)
    if weights.shape != rows.shape[1:]:
        raise InvalidArgument(f"cov: {name} must have shape {rows.shape[1:]}, not {weights.shape}")
    if name == "fweights":
        weights = _checked(weights, weights == xp.round(weights), "cov: fweights must be whole numbers")
    return _checked(weights, ~(weights < 0), f"cov: {name} cannot be negative")


def cov(
    m: Operand,
    y: Operand | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Operand | None = None,
    aweights: Operand | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The covariance matrix of the variables in the rows of `m` and `y`, or without `rowvar` in their columns.

    `fweights` says how often each observation was made, and `aweights` how much it matters.
    """
    if ddof is not None and ddof != int(ddof):
        raise InvalidArgument(f"cov: ddof must be a whole number, not {ddof}")
    ddof = int(not bias) if ddof is None else ddof
    given = [tensor(x, beside=[m, y, fweights, aweights]) for x in (m, y) if x is not None]
    dtype = xp.result_type(*given, xp.float64) if dtype is None else dtype
    # As in NumPy, a `y` of one row is one variable either way.
    parts = [_variables(given[0], not rowvar), *(_variables(x, not rowvar and x.shape[:1] != (1,)) for x in given[1:])]
    if not len(parts[0]):
        return xp.zeros((0, 0), device=given[0].device)
    rows = tensor(parts[0] if y is None else xp.concat(parts), dtype)
    weights = None if fweights is None else _observation_weights(fweights, rows, "fweights")
    importance = None if aweights is None else _observation_weights(aweights, rows, "aweights")
    if importance is not None:
        weights = importance if weights is None else weights * importance
    rows = rows - tensor(average(rows, 1, weights, keepdims=True), dtype)
    if weights is None:
        weighted, freedom = rows, xp.asarray(float(rows.shape[1] - ddof), device=rows.device)
    else:
        weighted, total = rows * weights, xp.sum(weights)
        freedom = total - (ddof if importance is None else ddof * xp.sum(weights * importance) / total)
    products = xp.matmul(rows, xp.conj(weighted) if rows.dtype.kind == "c" else weighted, transpose_x2=True)
    return xp.squeeze(tensor(products * (1 / xp.maximum(freedom, 0)), products.dtype), None)


def corrcoef(x: Operand, y: Operand | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None) -> Tensor:
    """The matrix of Pearson's correlations of the variables, which are laid out as for `cov`."""
    covariances = cov(x, y, rowvar, dtype=dtype)
    if not covariances.ndim:
        return covariances / covariances
    spreads = xp.sqrt(xp.real(xp.diag(covariances)))
    return by_parts(lambda part: xp.clip(part, -1, 1), covariances / spreads[:, None] / spreads)
