"""Kernels for the rearrangements that cannot be views."""

from functools import partial

from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.index import along
from teletensor_protocol.ops import manipulation as ops
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.checks import check
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope


@kernel(ops.RESHAPE, scratch=0, widen=False)
def reshape(xp: Namespace, x: Array, *, shape: Shape) -> Array:
    return xp.copy(x).reshape(shape)


@kernel(ops.CONCAT, scratch=0, widen=False)
def concat(xp: Namespace, *arrays: Array, axis: int | None) -> Array:
    return xp.concat(arrays, axis=axis)


@kernel(ops.STACK, scratch=0, widen=False)
def stack(xp: Namespace, *arrays: Array, axis: int) -> Array:
    return xp.stack(arrays, axis=axis)


@kernel(ops.UNSTACK, scratch=0, widen=False)
def unstack(xp: Namespace, x: Array) -> tuple[()]:
    """Runs only for an empty axis. Along any other the results are views."""
    return ()


@kernel(ops.ROLL, scratch=1, widen=False)
def roll(xp: Namespace, x: Array, *, layout: Shape, shifts: Shape, result: Spec) -> Array:
    """One axis at a time: NumPy's own copies 2ⁿ blocks, in a Python loop, for n axes."""
    x = x.reshape(layout)
    for axis, shift in enumerate(shifts):
        if shift:
            x = xp.concat([x[along(axis, slice(-shift, None))], x[along(axis, slice(-shift))]], axis=axis)
    return x.reshape(result.shape)


@kernel(ops.TILE, scratch=0, widen=False)
def tile(xp: Namespace, x: Array, *, tiles: list[tuple[int, int]], result: Spec) -> Array:
    if not result.size:
        return xp.zeros(result.shape, result.dtype)
    # Each axis splits in two, for the tile and the place in it. Without those of length 1, the libraries take them.
    pairs = [pair for count, length in tiles for pair in ((1, count), (length, length)) if pair[1] > 1]
    spread = xp.broadcast_to(x.reshape([own for own, _ in pairs]), [full for _, full in pairs])
    return xp.copy(spread).reshape(result.shape)


def _judge_counts(size: int | None, least: int, total: int) -> None:
    if ops.repeated_length(least, total) != size is not None:
        raise InvalidArgument(f"the counts add up to {total}, but size is {size}")


def _repeated_length(xp: Namespace, repeats: Array, slices: int, size: int | None) -> int:
    """With a `size` that they could fit, the counts may turn out to be wrong only later."""
    if 0 in repeats.shape:
        _judge_counts(size, 0, 0)
        return 0
    is_single = repeats.shape != (slices,)
    total = xp.sum(repeats, dtype=dtypes.FLOAT64) * (slices if is_single else 1)
    evidence = xp.min(repeats), xp.astype(total.clip(-(2**62), 2**62), dtypes.INT64)
    if size is not None and slices and not (is_single and size % slices):
        check(xp, partial(_judge_counts, size), *evidence)
        return size
    _judge_counts(size, *(numbers := xp.as_integers(*evidence)))
    return int(numbers[1])


@kernel(ops.REPEAT, scratch=lambda x, repeats: x.nbytes * (not x.is_row_major) + 16 * repeats.size, widen=False)
def repeat(
    xp: Namespace, x: Array, repeats: Array, *, axis: int, size: int | None, layout: Shape, scope: Scope
) -> Array:
    """Made of a broadcast copy or a gather, since NumPy's own holds the GIL throughout."""
    before, slices, after = layout[:axis], layout[axis], layout[axis + 1 :]
    length = _repeated_length(xp, repeats, slices, size)
    result = Spec.new((*before, length, *after), xp.dtype_of(x))
    scope.reserve(result.nbytes if size is None else 0)
    if not result.size:
        return xp.zeros(result.shape, result.dtype)
    x = x.reshape(layout)
    if repeats.shape in ((), (1,)):
        spread = xp.broadcast_to(xp.expand_dims(x, axis + 1), (*before, slices, length // slices, *after))
        return xp.copy(spread).reshape(result.shape)
    # A gather along a later axis, or from another layout, is not row-major, and is copied once more.
    scope.reserve(16 * length + result.nbytes * (axis > 0 or not scope.operands[0].spec.is_row_major))
    ends = xp.cumsum(repeats, dtype=dtypes.INT64)
    return x[along(axis, xp.searchsorted(ends[:-1], xp.arange(length), side="right"))]
