"""Kernels that pad tensors or lay them out anew."""

from collections.abc import Sequence

from teletensor_protocol.index import along
from teletensor_protocol.ops import rearrangement as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.scratch import packed
from teletensor_server.kernels.registry import kernel


def _sources(xp: Namespace, positions: Array, length: int, mode: str) -> Array:
    """The element that each position repeats, for positions counted from the first one of the unpadded axis."""
    if mode == "wrap" or length == 1:
        return positions % length
    if mode == "edge":
        return (positions >= length) * (length - 1)
    # A reflection repeats neither end, and so has a period that is two shorter.
    period, mirror = (2 * length - 2,) * 2 if mode == "reflect" else (2 * length, 2 * length - 1)
    phase = positions % period
    return xp.minimum(phase, mirror - phase)


def _pad_scratch(x: Spec, _: Spec | None, *, widths: Sequence[tuple[int, int]], mode: str, result: Spec) -> int:
    """A margin is gathered, by a few arrays of positions, from a part of the result that may have to be copied."""
    return 0 if mode == "constant" else result.nbytes + 32 * max(map(max, widths), default=0)


@kernel(ops.PAD, scratch=_pad_scratch, widen=False)
def pad(
    xp: Namespace, x: Array, constants: Array | None, *, widths: Sequence[tuple[int, int]], mode: str, result: Spec
) -> Array:
    padded = xp.zeros(result.shape, x.dtype)
    inner = [slice(before, before + length) for (before, _), length in zip(widths, x.shape, strict=True)]
    xp.copyto(padded[(*inner, ...)], x)
    if not result.size or (mode == "constant" and constants is None):
        return padded
    # Each axis fills its margins in full, so the corners end up as the last one leaves them, as in NumPy.
    for axis, part in enumerate(inner):
        for side, (start, stop) in enumerate([(0, part.start), (part.stop, result.shape[axis])]):
            if start == stop:
                continue
            if constants is None:
                sources = _sources(xp, xp.arange(start - part.start, stop - part.start), x.shape[axis], mode)
                margin = xp.take(padded, sources + part.start, axis)
            else:
                margin = xp.broadcast_to(constants, (x.ndim, 2))[axis, side]
            xp.copyto(padded[along(axis, slice(start, stop))], margin)
    return padded


@kernel(ops.RESIZE, scratch=packed, widen=False)
def resize(xp: Namespace, x: Array, *, result: Spec) -> Array:
    resized = xp.zeros((result.size,), x.dtype)
    if 0 not in x.shape:
        flat = x.reshape(-1)
        rounds, rest = divmod(result.size, len(flat))
        xp.copyto(resized[: result.size - rest].reshape(rounds, len(flat)), flat)
        xp.copyto(resized[result.size - rest :], flat[:rest])
    return resized.reshape(result.shape)


@kernel(ops.DIAG, scratch=0, widen=False)
def diag(xp: Namespace, x: Array, *, k: int, result: Spec) -> Array:
    """Of a matrix, the plan has picked the diagonal already."""
    if result.ndim == 1:
        return x
    side = result.shape[0]
    flat = xp.zeros((result.size,), x.dtype)
    xp.copyto(flat[k if k >= 0 else -k * side :: side + 1][: len(x)], x)
    return flat.reshape(result.shape)
