"""Products of vectors, matrices and tensors."""

from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.dispatch import shape_of
from teletensor._core.tensor import Tensor
from teletensor._numpy.common import deliver, tensor, tensors
from teletensor._ops import linalg, products
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.spec import normalize_axis

__all__ = ["cross", "dot", "einsum", "einsum_path", "inner", "kron", "outer", "tensordot", "trace", "vdot"]


def dot(a: Any, b: Any, out: Tensor | None = None) -> Tensor:
    """Sum products over the last axis of `a` and the last but one of `b`, or its only one. Numbers scale."""
    result = xp.dot(a, b)
    if type(out) is Tensor and out.dtype != result.dtype:
        raise InvalidArgument(f"dot: the result is {result.dtype}, but out is {out.dtype}")
    return deliver(result, out)


def vdot(a: Any, b: Any, /) -> Tensor:
    """The dot product of the flattened elements, with those of `a` conjugated."""
    a, b = tensors(a, b)
    return xp.vecdot(a.reshape(-1), b.reshape(-1))


def inner(a: Any, b: Any, /) -> Tensor:
    """Sum products over the last axis of both. Numbers scale."""
    a, b = tensors(a, b)
    return xp.tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else xp.multiply(a, b)


def outer(a: Any, b: Any, out: Tensor | None = None) -> Tensor:
    """The matrix of each element of `a` times each element of `b`."""
    a, b = tensors(a, b)
    return deliver(a.reshape(a.size, 1) * b.reshape(b.size), out)


def kron(a: Any, b: Any) -> Tensor:
    """The Kronecker product: a block for each element of `a`, which holds `b` times that element."""
    a, b = tensors(a, b)
    rank = max(a.ndim, b.ndim)
    blocks, block = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    product: Tensor = a.reshape([n for count in blocks for n in (count, 1)]) * b.reshape(
        [n for length in block for n in (1, length)]
    )
    return product.reshape([count * length for count, length in zip(blocks, block, strict=True)])


def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Tensor:
    """The cross products of vectors of length 3. One of length 2 lies in a plane, and two such give just z."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = (xp.moveaxis(x, source, -1) for x, source in zip(tensors(a, b), (axisa, axisb), strict=True))
    if not {a.shape[-1], b.shape[-1]} <= {2, 3}:
        raise InvalidArgument(f"cross: expected vectors of length 2 or 3, not {a.shape[-1]} and {b.shape[-1]}")
    if a.shape[-1] == b.shape[-1] == 3:
        return xp.ascontiguousarray(xp.moveaxis(products.cross(a, b), -1, axisc))
    z: Tensor = a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    if a.shape[-1] == b.shape[-1]:
        return z
    if a.shape[-1] == 2:
        return xp.stack([a[..., 1] * b[..., 2], -(a[..., 0] * b[..., 2]), z], axisc)
    return xp.stack([-(a[..., 2] * b[..., 1]), a[..., 2] * b[..., 0], z], axisc)


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None, out: Tensor | None = None
) -> Tensor:
    """The sum of a diagonal of the matrices that lie in `axis1` and `axis2`."""
    a = tensor(a, beside=out)
    if a.ndim < 2 or normalize_axis(axis1, a.ndim) == normalize_axis(axis2, a.ndim):
        raise InvalidArgument(f"trace: {axis1} and {axis2} are not two axes of shape {a.shape}")
    matrices = xp.moveaxis(a, (axis1, axis2), (-2, -1))
    return deliver(linalg.trace(matrices, offset=offset, dtype=dtype), out, casting="unsafe")


def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    """Sum products over the last `axes` axes of `a` and the first of `b`, or over a pair of lists of axes."""
    return xp.tensordot(a, b, axes.tolist() if isinstance(axes, np.ndarray) else axes)


def _factor_positions(operands: tuple[Any, ...]) -> range:
    """The factors follow a string of subscripts, or take turns with lists of them."""
    return range(1, len(operands)) if isinstance(operands[0], str) else range(0, len(operands) - 1, 2)


def _check_cast(source: np.dtype[Any], target: np.dtype[Any], casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise InvalidType(f"einsum: {source} cannot be cast to {target} by the rule {quote(casting)}")


def _cast_factors(operands: tuple[Any, ...], dtype: DTypeLike | None, casting: str, out: Tensor | None) -> list[Any]:
    """An `out` takes part in choosing the dtype that the products are summed in."""
    positions, cast = _factor_positions(operands), list(operands)
    factors = [tensor(operands[position], beside=(operands, out)) for position in positions]
    outs = [out] if type(out) is Tensor else []
    dtype = xp.result_type(*factors, *outs) if dtype is None else dtypes.canonical(dtype)
    for position, x in zip(positions, factors, strict=True):
        _check_cast(x.dtype, dtype, casting)
        cast[position] = xp.astype(x, dtype, copy=False)
    for x in outs:
        _check_cast(dtype, x.dtype, casting)
    return cast


def einsum(
    *operands: Any,
    out: Tensor | None = None,
    dtype: DTypeLike | None = None,
    order: Literal["C", "F", "A", "K"] | None = "K",
    casting: str = "safe",
    optimize: object = True,
) -> Tensor:
    """Sum products over named axes, as in `einsum("bij,bjk->bik", a, b)`, in either of NumPy's notations.

    The server always picks the order of the products, whatever `optimize` says. The result is never a view.
    """
    if not operands:
        raise InvalidArgument("einsum: expected subscripts and operands")
    if order is not None and str(order).upper() not in ("K", "C", "F", "A"):
        raise InvalidArgument(f"einsum: order must be C, F, A or K, not {quote(order)}")
    if not isinstance(operands[0], str):
        factors = _factor_positions(operands)
        operands = tuple(
            x.tolist() if at not in factors and isinstance(x, Tensor | np.ndarray) else x
            for at, x in enumerate(operands)
        )
    if dtype is None and out is None and casting == "safe":
        result = xp.einsum(*operands)
    else:
        result = xp.einsum(*_cast_factors(operands, dtype, casting, out))
    if order in ("F", "f") and out is None:
        backwards = tuple(reversed(range(result.ndim)))
        return xp.permute_dims(xp.copy(xp.permute_dims(result, backwards)), backwards)
    return deliver(result, out, casting="unsafe")


def einsum_path(*operands: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    """NumPy's order for the products of an `einsum`, and its report on them. Only the shapes are read."""
    stand_ins = (np.broadcast_to(0.0, shape_of(x)) if type(x) is Tensor else x for x in operands)
    return np.einsum_path(*stand_ins, optimize=optimize)
