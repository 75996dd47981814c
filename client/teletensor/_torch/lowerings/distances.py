"""Distances between all pairs of points."""

import math

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._ops.norms import vector_norm
from teletensor._torch.checks import require, same_dtype
from teletensor._torch.lowering import lowering
from teletensor._torch.private import aten

_BLOCK = 2**24
"""The differences of so many coordinates are held at once."""


def _blocks(x: Tensor, y: Tensor) -> list[slice]:
    """Of the points of `x`."""
    per_point = math.prod(xp.broadcast_shapes(x.shape[:-2], y.shape[:-2]) + y.shape[-2:])
    step = max(_BLOCK // max(per_point, 1), 1)
    return [slice(start, start + step) for start in range(0, max(x.shape[-2], 1), step)]


def _differences(x: Tensor, y: Tensor, block: slice) -> Tensor:
    return x[..., block, None, :] - y[..., None, :, :]


@lowering(aten._cdist_forward.default)
def cdist(x: Tensor, y: Tensor, p: float, mode: int | None = None) -> Tensor:
    same_dtype(x, y)
    require(min(x.ndim, y.ndim) > 1 and x.shape[-1] == y.shape[-1], "expected matrices with equally long rows")
    require(p >= 0 and x.dtype.kind not in "biu", "distances are of floats, and of an order that is not negative")
    return xp.concat([vector_norm(_differences(x, y, block), axis=-1, ord=p) for block in _blocks(x, y)], -2)


@lowering(aten._cdist_backward.default)
def cdist_backward(g: Tensor, x: Tensor, y: Tensor, p: float, distances: Tensor) -> Tensor:
    def part(block: slice) -> Tensor:
        steps, whole = _differences(x, y, block), distances[..., block, :, None]
        shares = xp.abs(steps) == whole if p == math.inf else (xp.abs(steps) / whole) ** (p - 1)
        slopes = xp.where((steps == 0) | (p == 0), 0, xp.sign(steps) * shares)
        return xp.sum(g[..., block, :, None] * slopes, -2)

    return xp.concat(list(map(part, _blocks(x, y))), -2)


def _pairs(x: Tensor) -> tuple[Tensor, Tensor]:
    """The two rows of each pair, in the order of a matrix's upper triangle."""
    n, rows = len(x), xp.arange(len(x), device=x.device)
    starts, pairs = rows * (2 * n - rows - 1) // 2, xp.arange(n * (n - 1) // 2, device=x.device)
    first = xp.searchsorted(starts, pairs, side="right") - 1
    return first, pairs - starts[first] + first + 1


@lowering(aten._pdist_forward.default)
def pdist(x: Tensor, p: float) -> Tensor:
    return cdist(x, x, p)[_pairs(x)]


@lowering(aten._pdist_backward.default)
def pdist_backward(g: Tensor, x: Tensor, p: float, distances: Tensor) -> Tensor:
    pairs = _pairs(x)

    def square(values: Tensor) -> Tensor:
        upper = xp.zeros((len(x), len(x)), x.dtype, device=x.device)
        upper[pairs] = values
        return upper + upper.T

    return cdist_backward(square(g), x, x, p, square(distances))
