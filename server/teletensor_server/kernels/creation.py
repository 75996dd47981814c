"""Kernels for the standard's creation functions."""

from teletensor_protocol import dtypes
from teletensor_protocol.ops import creation as ops
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel


@kernel(ops.ZEROS, scratch=0)
def zeros(xp: Namespace, *, result: Spec) -> Array:
    return xp.zeros(result.shape, result.dtype)


@kernel(ops.ONES, scratch=0)
def ones(xp: Namespace, *, result: Spec) -> Array:
    return xp.ones(result.shape, result.dtype)


@kernel(ops.FULL, scratch=0, widen=False)
def full(xp: Namespace, fill_value: Array, *, result: Spec) -> Array:
    return xp.copy(xp.broadcast_to(fill_value, result.shape))


def _counted_wide(start: Spec, step: Spec, *, result: Spec) -> int:
    """The kernel counts in int64 or float64, and is converted afterwards unless that is the result's dtype."""
    counted = dtypes.FLOAT64 if "f" in (start.kind, step.kind) else dtypes.INT64
    return 0 if result.dtype == counted else result.size * counted.itemsize


@kernel(ops.ARANGE, scratch=_counted_wide)
def arange(xp: Namespace, start: Array, step: Array, *, size: int) -> Array:
    steps = xp.arange(size, dtype=start.dtype)
    steps *= step
    steps += start
    return steps


@kernel(ops.LINSPACE, scratch=lambda start, stop, *, result: result.size * (48 if result.kind == "c" else 24))
def linspace(xp: Namespace, start: Array, stop: Array, *, num: int, endpoint: bool, result: Spec) -> Array:
    if not result.size:
        return xp.zeros(result.shape, result.dtype)
    counts = xp.astype(xp.arange(num), start.dtype).reshape((num, *[1] * (result.ndim - 1)))
    gaps, width = max(num - endpoint, 1), stop - start
    underflows = (width / gaps == 0) & (result.kind == "f")
    points = counts * xp.where(underflows, width, width / gaps)
    if result.kind == "f":
        points /= xp.astype(underflows, points.dtype) * (gaps - 1) + 1
    points += start
    if endpoint and num > 1:
        points[-1] = stop
    return xp.floor(points) if result.kind in "iu" else points


@kernel(ops.EYE, scratch=0)
def eye(xp: Namespace, *, k: int, result: Spec) -> Array:
    return xp.eye(*result.shape, k=k, dtype=result.dtype)


def _mask(x: Spec) -> int:
    """NumPy compares the numbers of rows and columns to get one, and `triu` inverts it."""
    rows, columns = x.shape[-2:]
    return 2 * rows * columns + 8 * (rows + columns) if x.size else 0


@kernel(ops.TRIL, scratch=_mask, widen=False)
def tril(xp: Namespace, x: Array, *, k: int) -> Array:
    return x if 0 in x.shape else xp.tril(x, k)


@kernel(ops.TRIU, scratch=_mask, widen=False)
def triu(xp: Namespace, x: Array, *, k: int) -> Array:
    return x if 0 in x.shape else xp.triu(x, k)


@kernel(ops.MESHGRID, scratch=1, widen=False)
def meshgrid(xp: Namespace, *arrays: Array, axes: Shape, result: Spec) -> Array | tuple[Array, ...]:
    def spread(x: Array, axis: int) -> Array:
        line = x.reshape([length if position == axis else 1 for position, length in enumerate(result.shape)])
        return xp.copy(xp.broadcast_to(line, result.shape))

    grids = tuple(map(spread, arrays, axes))
    return grids if len(grids) > 1 else grids[0]
