"""How a ufunc of two operands is repeated: along an axis, over segments of one, and at indices."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Tensor
from teletensor._numpy.common import NeedsHost, tensor
from teletensor._numpy.ufunc_operands import weak_or_tensors
from teletensor._ops.indexing import write_at
from teletensor_protocol import dtypes
from teletensor_protocol.ops.checks import POSITIONS
from teletensor_protocol.ops.indexing import ACCUMULATE
from teletensor_protocol.ops.selection import REDUCE_AT
from teletensor_protocol.spec import Shape

_MAX_STEPS = 4096
"""Where the order matters each step is an op, and beyond this many the host is far quicker."""


def _skipping_nan(extreme: Callable[..., Tensor], worst: float, x: Tensor, axes: Shape) -> Tensor:
    if not dtypes.is_inexact(x.dtype):
        return extreme(x, axes)
    missing = xp.isnan(x)
    return xp.where(xp.all(missing, axes), xp.nan, extreme(xp.where(missing, worst, x), axes))


_NATIVE: dict[str, Callable[[Tensor, Shape], Tensor]] = {
    "add": lambda x, axes: xp.sum(x, axes, dtype=x.dtype),
    "multiply": lambda x, axes: xp.prod(x, axes, dtype=x.dtype),
    "maximum": xp.max,
    "minimum": xp.min,
    "fmax": partial(_skipping_nan, xp.max, -math.inf),
    "fmin": partial(_skipping_nan, xp.min, math.inf),
    "logical_and": xp.all,
    "logical_or": xp.any,
    "logical_xor": lambda x, axes: (xp.count_nonzero(x, axes) & 1) == 1,
}
_IN_ANY_ORDER = {*_NATIVE, "bitwise_and", "bitwise_or", "bitwise_xor", "gcd", "hypot", "lcm", "logaddexp", "logaddexp2"}
_CUMULATIVE = {"add": xp.cumulative_sum, "multiply": xp.cumulative_prod}
_SCATTERED = {"multiply": "prod", "maximum": "max", "minimum": "min"}


class Fold(NamedTuple):
    """The methods get operands that are valid, and of the dtype to compute in."""

    name: str
    function: Callable[..., Any]
    identity: Any

    def combine(self, total: Tensor, *others: Any) -> Tensor:
        return tensor(self.function(total, *others), total.dtype)

    def reduce(self, x: Tensor, axes: Shape, initial: Tensor | None, mask: Tensor | None) -> Tensor:
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        shape, length = [x.shape[axis] for axis in kept], math.prod(x.shape[axis] for axis in axes)
        neutral = None if self.identity is None else np.array(self.identity).astype(x.dtype)[()]
        start: Any = neutral if initial is None else initial
        if not length:
            return xp.full(shape, start, x.dtype, device=x.device)

        def as_rows(y: Tensor) -> Tensor:
            return xp.permute_dims(y, (*axes, *kept)).reshape(length, *shape)

        if self.name not in _IN_ANY_ORDER:
            return self._in_order(as_rows(x), initial, None if mask is None else as_rows(mask))
        if mask is not None:
            # Those that have no identity give the same however often they meet `initial`.
            x = xp.where(mask, x, start if neutral is None else neutral)
        if self.name in _NATIVE:
            total = _NATIVE[self.name](x, axes)
            return total if initial is None else self.combine(initial, total)
        rows = as_rows(x)
        while half := len(rows) // 2:
            pairs = self.combine(rows[:half], rows[half : 2 * half])
            rows = xp.concat([pairs, rows[-1:]]) if len(rows) % 2 else pairs
        return xp.copy(rows[0]) if start is None else self.combine(rows[0], start)

    def _in_order(self, rows: Tensor, total: Tensor | None, mask: Tensor | None) -> Tensor:
        if total is None:
            total, rows = xp.copy(rows[0]), rows[1:]
        if self.name == "subtract":
            return total - xp.sum(rows if mask is None else xp.where(mask, rows, 0), 0, dtype=rows.dtype)
        for step, row in enumerate(self._steps(rows)):
            total = self.combine(total, row) if mask is None else xp.where(mask[step], self.combine(total, row), total)
        return total

    def _steps(self, rows: Tensor) -> list[Tensor]:
        if len(rows) > _MAX_STEPS:
            raise NeedsHost(f"{self.name} must go in order, which it does for at most {_MAX_STEPS} steps")
        return [rows[step] for step in range(len(rows))]

    def accumulate(self, x: Tensor, axis: int) -> Tensor:
        if self.name in _CUMULATIVE and x.dtype != dtypes.BOOL:
            return _CUMULATIVE[self.name](x, axis, dtype=x.dtype)
        rows = xp.moveaxis(x, axis, 0)
        if self.name in _IN_ANY_ORDER or len(rows) < 2:
            totals = self._scan(rows)
        elif self.name == "subtract":
            totals = xp.cumulative_sum(xp.concat([rows[:1], -rows[1:]]), 0, dtype=x.dtype)
        else:
            running = list(itertools.accumulate(self._steps(rows), self.combine))
            totals = xp.stack(running)
        return xp.copy(xp.moveaxis(totals, 0, axis))

    def _scan(self, rows: Tensor) -> Tensor:
        """The running totals of the pairs are every second result, and the others are one step further."""
        half, odd = divmod(len(rows), 2)
        if not half:
            return rows
        seconds = self._scan(self.combine(rows[:-1:2], rows[1::2]))
        firsts = xp.concat([rows[:1], self.combine(seconds[: half + odd - 1], rows[2::2])])
        woven = xp.stack([firsts[:half], seconds], axis=1).reshape(2 * half, *rows.shape[1:])
        return xp.concat([woven, firsts[half:]]) if odd else woven

    def reduceat(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        rows = xp.moveaxis(x, axis, 0)
        if not indices.size:
            return xp.copy(xp.moveaxis(rows[:0], 0, axis))
        starts = apply(POSITIONS, indices, length=len(rows))
        stops = xp.concat([starts[1:], xp.full(1, len(rows), device=x.device)])
        return xp.copy(xp.moveaxis(self._segments(rows, starts, stops), 0, axis))

    def _segments(self, rows: Tensor, starts: Tensor, stops: Tensor) -> Tensor:
        """The total of each `rows[start:stop]`, or the row at `start` if that is empty."""
        total, starts = xp.take(rows, starts, 0), starts + 1

        def with_rows(total: Tensor, source: Tensor, places: Tensor, wanted: Tensor) -> Tensor:
            more = self.combine(total, xp.take(source, xp.where(wanted, places, 0), 0))
            return xp.where(wanted.reshape(len(wanted), *[1] * (source.ndim - 1)), more, total)

        if self.name not in _IN_ANY_ORDER:
            for step in range(len(self._steps(rows[: max(int(xp.max(stops - starts)), 0)]))):
                total = with_rows(total, rows, starts + step, starts + step < stops)
            return total
        # A segment gives up its unpaired ends, and the rest of it is a segment of the totals of pairs.
        while len(rows):
            total = with_rows(total, rows, starts, (starts < stops) & ((starts & 1) == 1))
            total = with_rows(total, rows, stops - 1, (starts < stops) & ((stops & 1) == 1))
            starts, stops, rows = (starts + 1) >> 1, stops >> 1, self.combine(rows[:-1:2], rows[1::2])
        return total

    def at(self, x: Tensor, index: Any, *operands: Any) -> None:
        operands = tuple(weak_or_tensors(x, *operands)[1:])
        common = xp.result_type(x, *operands)
        fits = bool(operands) and dtypes.can_cast_same_kind(common, x.dtype)
        if fits and self.name in ("add", "subtract") and x.dtype != dtypes.BOOL:
            value = operands[0] if self.name == "add" else -tensor(operands[0], x.dtype, beside=x)
            write_at(ACCUMULATE, x, index, value)
            return
        chosen = xp.arange(x.size, device=x.device).reshape(x.shape)[index]
        places = chosen.reshape(-1)
        values = [xp.broadcast_to(tensor(y, common, beside=x), chosen.shape).reshape(-1) for y in operands]
        if not places.size:
            return
        if common == x.dtype and self.name in _SCATTERED:
            x[...] = apply(REDUCE_AT, x.reshape(-1), places, *values, reduce=_SCATTERED[self.name]).reshape(x.shape)
            return
        # Every mention of a place works out the same result, so it does not matter which is written last.
        order = xp.argsort(places)
        starts, stops = (xp.searchsorted(places[order], places, side=side) for side in ("left", "right"))
        current, values = x[index].reshape(-1), [y[order] for y in values]
        if self.name in _IN_ANY_ORDER and common == x.dtype:
            current = self.combine(current, self._segments(values[0], starts, stops))
        else:
            for step in range(len(self._steps(places[: int(xp.max(stops - starts))]))):
                more = self.combine(current, *(y[xp.minimum(starts + step, stops - 1)] for y in values))
                current = xp.where(starts + step < stops, more, current)
        x[index] = current.reshape(chosen.shape)
