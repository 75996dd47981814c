"""Differences, integrals and interpolation of sampled functions."""

from typing import Any

import teletensor._ops as ops  # `xp` is a parameter of `interp`.
from teletensor._core.dispatch import shape_of
from teletensor._core.tensor import Axes, Tensor
from teletensor._numpy.common import complex_of, tensor
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.index import along
from teletensor_protocol.spec import normalize_axes, normalize_axis

__all__ = ["diff", "ediff1d", "gradient", "interp", "trapezoid"]


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times, after joining `prepend` and `append` to `a`."""
    return ops.diff(a, n, axis, prepend=prepend, append=append)


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tensor:
    """The differences of the flattened elements, between `to_begin` and `to_end`."""
    x = tensor(ary, beside=(to_end, to_begin)).reshape(-1)

    def margin(values: Any) -> list[Tensor]:
        if values is None:
            return []
        values = tensor(values, beside=x)
        if not dtypes.can_cast_same_kind(values.dtype, x.dtype):
            raise InvalidType(f"ediff1d: {values.dtype} values cannot be joined to differences of {x.dtype}")
        return [ops.astype(values, x.dtype, copy=False)]

    parts = [*margin(to_begin), x[1:] - x[:-1], *margin(to_end)]
    return ops.concat(parts, axis=None) if len(parts) > 1 else parts[0]


def _fractional(x: Tensor) -> Tensor:
    return ops.astype(x, ops.float64) if x.dtype.kind in "iu" else x


def _even_slopes(f: Tensor, step: Any, edge_order: int) -> list[Tensor]:
    """At the first place along the last axis, the inner ones, and the last."""
    inner = (f[..., 2:] - f[..., :-2]) / (2.0 * step)
    if edge_order == 1:
        return [(f[..., 1:2] - f[..., :1]) / step, inner, (f[..., -1:] - f[..., -2:-1]) / step]
    first = (2.0 * f[..., 1:2] - 1.5 * f[..., :1] - 0.5 * f[..., 2:3]) / step
    last = (1.5 * f[..., -1:] - 2.0 * f[..., -2:-1] + 0.5 * f[..., -3:-2]) / step
    return [first, inner, last]


def _parabola_slopes(f: Tensor, steps: Tensor, at: int) -> Tensor:
    """The slope of the parabola through each three neighbours, at the one numbered `at`."""
    before, after = steps[:-1], steps[1:]
    span = before + after
    # The slopes of Lagrange's basis polynomials, over their denominators.
    tops = [(-before - span, span, -before), (-after, after - before, before), (after, -span, after + span)][at]
    return (
        tops[0] / (before * span) * f[..., :-2]
        + tops[1] / (before * after) * f[..., 1:-1]
        + tops[2] / (after * span) * f[..., 2:]
    )


def _uneven_slopes(f: Tensor, steps: Tensor, edge_order: int) -> list[Tensor]:
    # Equal steps give the middle value no weight, and then it must not count even if it is NaN.
    central = (f[..., 2:] - f[..., :-2]) / (2.0 * steps[0])
    inner = ops.where(ops.all(steps == steps[0]), central, _parabola_slopes(f, steps, 1))
    if edge_order == 1:
        return [(f[..., 1:2] - f[..., :1]) / steps[0], inner, (f[..., -1:] - f[..., -2:-1]) / steps[-1]]
    return [_parabola_slopes(f[..., :3], steps[:2], 0), inner, _parabola_slopes(f[..., -3:], steps[-2:], 2)]


def _derivative(f: Tensor, axis: int, spacing: Any, edge_order: int) -> Tensor:
    length, lines = f.shape[axis], ops.moveaxis(f, axis, -1)
    if length <= edge_order:
        raise InvalidArgument(f"gradient: edge_order {edge_order} needs more than {length} elements along axis {axis}")
    if not isinstance(spacing, int | float):
        spacing = _fractional(tensor(spacing, beside=f))
    if not shape_of(spacing):
        parts = _even_slopes(lines, spacing, edge_order)
    elif spacing.shape == (length,):
        parts = _uneven_slopes(lines, ops.diff(spacing), edge_order)
    else:
        raise InvalidArgument(f"gradient: expected a step or {length} coordinates, not shape {spacing.shape}")
    return ops.astype(ops.concat([ops.moveaxis(part, -1, axis) for part in parts], axis), f.dtype, copy=False)


def gradient(f: Any, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    """The derivative along each axis, by central differences; a tuple unless there is just one.

    `varargs` is one step for all axes, or for each a step or its coordinates.
    """
    f = _fractional(tensor(f, beside=varargs))
    axes = normalize_axes(axis if axis is None else tuple(axis) if shape_of(axis) else (axis,), f.ndim)  # type: ignore[arg-type]
    if edge_order not in (1, 2):
        raise InvalidArgument(f"gradient: edge_order must be 1 or 2, not {quote(edge_order)}")
    if not varargs or (len(varargs) == 1 and not shape_of(varargs[0])):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise InvalidType(f"gradient: {len(varargs)} spacings were given for {len(axes)} axes")
    results = tuple(_derivative(f, *pair, edge_order) for pair in zip(axes, varargs, strict=True))
    return results[0] if len(results) == 1 else results


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    """The integral along `axis` by the trapezoidal rule, of samples at `x` or `dx` apart."""
    y = tensor(y, beside=(x, dx))
    position = normalize_axis(axis, y.ndim)
    if x is not None:
        x = tensor(x, beside=y)
        dx = ops.diff(x)[(..., *[None] * (y.ndim - 1 - position))] if x.ndim == 1 else ops.diff(x, axis=axis)
    sums = y[along(position, slice(1, None))] + y[along(position, slice(-1))]
    return ops.sum(ops.multiply(dx, sums) / 2.0, axis)


def _between(x: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    """Real values on the straight lines between the knots, and the last value from the last knot on."""
    if knots.size == 1:
        return ops.broadcast_to(values[0], x.shape)
    lower = ops.searchsorted(knots[1:-1], x, "right")
    x0, x1, y0, y1 = (ops.take(part, lower) for part in (knots[:-1], knots[1:], values[:-1], values[1:]))
    slope = (y1 - y0) / ops.where(x1 == x0, 1, x1 - x0)
    # An infinite value spoils the line from its own end, but may not from the other.
    result = y0 + slope * (x - x0)
    result = ops.where(ops.isnan(result), y1 + slope * (x - x1), result)
    spoilt = ops.isnan(result)
    result = ops.where(spoilt & ((y0 == y1) | (x == x0)), y0, result)
    return ops.where(ops.isnan(x), x, ops.where(x >= x1, y1, result))


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Tensor:
    """The piecewise linear function through the points (`xp`, `fp`), at `x`. `xp` must rise, unless with `period`.

    Beyond the ends it is `left` and `right`, by default the first and the last of `fp`.
    """
    x, xp, fp = (tensor(part, beside=(x, xp, fp, left, right)) for part in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise InvalidArgument(f"interp: xp and fp must be vectors of one length, not 0: {xp.shape} and {fp.shape}")
    if "c" in (x.dtype.kind, xp.dtype.kind):
        raise InvalidType("interp: x and xp must be real")
    x, xp = tensor(x, ops.float64), tensor(xp, ops.float64)
    fp = tensor(fp, ops.complex128 if fp.dtype.kind == "c" else ops.float64)
    if period is not None and type(period) is not Tensor and period == 0:
        raise InvalidArgument("interp: period must not be 0")
    if period is not None:
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = ops.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp, fp = ops.concat([xp[-1:] - period, xp, xp[:1] + period]), ops.concat([fp[-1:], fp, fp[:1]])
    result = _between(x, xp, ops.real(fp))
    if fp.dtype.kind == "c":
        result = complex_of(result, _between(x, xp, ops.imag(fp)))
    left, right = (
        fp[end] if given is None else tensor(given, fp.dtype, beside=x) for end, given in ((0, left), (-1, right))
    )
    return ops.where(x > xp[-1], right, ops.where(x < xp[0], left, result))
