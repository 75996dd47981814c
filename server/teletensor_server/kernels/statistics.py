"""Kernels for spreads, running totals and differences."""

from collections.abc import Callable

from teletensor_protocol import dtypes
from teletensor_protocol.index import along
from teletensor_protocol.ops import statistics as ops
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope


@kernel(ops.VAR, scratch=2)
def var(xp: Namespace, x: Array, *, axis: Shape, keepdims: bool, divisor: float) -> Array:
    """Two passes, which stay accurate when the mean dwarfs the spread."""
    deviations = x - xp.mean(x, axis=axis, keepdims=True)
    if xp.dtype_of(x).kind == "c":
        deviations = xp.abs(deviations)
    deviations *= deviations
    return xp.sum(deviations, axis=axis, keepdims=keepdims) / divisor


@kernel(ops.STD, scratch=2)
def std(xp: Namespace, x: Array, *, axis: Shape, keepdims: bool, divisor: float) -> Array:
    return xp.sqrt(var(xp, x, axis=axis, keepdims=keepdims, divisor=divisor))


def _running(xp: Namespace, scan: Callable[..., Array], x: Array, axis: int, initial: int | None) -> Array:
    totals = scan(x if x.ndim else x[None], axis=axis, dtype=x.dtype)
    if initial is None:
        return totals
    first = xp.full((*totals.shape[:axis], 1, *totals.shape[axis + 1 :]), initial, x.dtype)
    return xp.concat([first, totals], axis=axis)


@kernel(ops.CUMULATIVE_SUM, scratch=1)
def cumulative_sum(xp: Namespace, x: Array, *, axis: int, include_initial: bool) -> Array:
    return _running(xp, xp.cumsum, x, axis, 0 if include_initial else None)


@kernel(ops.CUMULATIVE_PROD, scratch=1)
def cumulative_prod(xp: Namespace, x: Array, *, axis: int, include_initial: bool) -> Array:
    return _running(xp, xp.cumprod, x, axis, 1 if include_initial else None)


def _joined_twice(x: Spec, prepend: Spec | None, append: Spec | None, *, axis: int, n: int, result: Spec) -> int:
    """The joined operands and their first differences, unless those are the operand and the result."""
    if not result.size or (n == 1 and prepend is None and append is None):
        return 0
    length = result.shape[axis]
    return 2 * result.size // length * (length + n) * dtypes.widened(result.dtype).itemsize


@kernel(ops.DIFF, scratch=_joined_twice)
def diff(
    xp: Namespace,
    x: Array,
    prepend: Array | None,
    append: Array | None,
    *,
    axis: int,
    n: int,
    result: Spec,
    scope: Scope,
) -> Array:
    if not result.size:
        return xp.zeros(result.shape, result.dtype)
    if prepend is not None or append is not None:
        layer = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = [part for part in (prepend, x, append) if part is not None]
        x = xp.concat([part if part.ndim else xp.broadcast_to(part, layer) for part in parts], axis=axis)
    subtract = xp.not_equal if result.dtype == dtypes.BOOL else xp.subtract
    for _ in range(n):
        scope.check_cancelled()
        x = subtract(x[along(axis, slice(1, None))], x[along(axis, slice(-1))])
    return x
