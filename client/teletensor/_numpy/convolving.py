"""Convolution and correlation of vectors, as products with blocks of shifted copies. Any dtype will do."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._numpy.common import tensors
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote

__all__ = ["convolve", "correlate"]

_BLOCK = 2**22
"""About the most elements that are copied out at a time."""


def _shifted(x: Tensor, rows: int, columns: int) -> Tensor:
    """The matrix of `x[row + column]`: copies of `x`, cut into rows that are one element longer."""
    length = rows + columns - 1
    if rows == 1:
        return x[None, :length]
    return xp.tile(x[:length], rows + 1)[: rows * (length + 1)].reshape(rows, length + 1)[:, :columns]


def _slide(x: Tensor, taps: Tensor, inside: Tensor | None = None) -> Tensor:
    """The product of `taps` with each window of `x`. Only places that are `inside` count, even for a NaN tap."""
    count, step = x.size - taps.size + 1, max(1, _BLOCK // x.size)
    if inside is None and count < taps.size:
        return xp.concat([_shifted(x[i:], min(step, count - i), taps.size) @ taps for i in range(0, count, step)])

    def share(start: int) -> Tensor:
        some = taps[start : start + step]
        windows = _shifted(x[start:], some.size, count)
        if inside is None:
            return some @ windows
        terms = xp.where(_shifted(inside[start:], some.size, count), some[:, None], False) * windows
        return xp.any(terms, 0) if x.dtype == xp.bool else xp.sum(terms, 0, dtype=x.dtype)

    return sum(map(share, range(step, taps.size, step)), share(0))


def _overhang(x: Tensor, taps: Tensor, margins: tuple[int, int]) -> list[Tensor]:
    """The products in which the taps reach past one end of `x`."""
    if not any(margins):
        return []
    padded, inside = xp.pad(x, margins), xp.pad(xp.ones_like(x, xp.bool), margins)
    return [_slide(padded, taps, inside if taps.dtype.kind not in "biu" else None)]


def _correlation(x: Tensor, taps: Tensor, mode: str | int) -> Tensor:
    """`x` is no shorter than `taps`."""
    reach = taps.size - 1
    if mode in ("valid", 0):
        before = after = 0
    elif mode in ("same", 1):
        before, after = taps.size // 2, reach // 2
    elif mode in ("full", 2):
        before = after = reach
    else:
        error = InvalidArgument if isinstance(mode, str | int) else InvalidType
        raise error(f"mode must be valid, same or full, not {quote(mode)}")
    head, tail = _overhang(x[:reach], taps, (before, 0)), _overhang(x[x.size - reach :], taps, (0, after))
    return xp.concat([*head, _slide(x, taps), *tail])


def _vectors(a: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    if (a.ndim, v.ndim) != (1, 1) or not a.size or not v.size:
        raise InvalidArgument(f"expected two vectors that are not empty, not shapes {a.shape} and {v.shape}")
    dtype = xp.result_type(a, v)
    return xp.astype(a, dtype, copy=False), xp.astype(v, dtype, copy=False)


def convolve(a: Any, v: Any, mode: str = "full") -> Tensor:
    """The convolution of two vectors: wherever they overlap, as long as the longer (`same`), or where `valid`."""
    a, v = _vectors(*(x if x.ndim else x[None] for x in tensors(a, v)))
    longer, shorter = (v, a) if v.size > a.size else (a, v)
    return _correlation(longer, xp.flip(shorter), mode)


def correlate(a: Any, v: Any, mode: str = "valid") -> Tensor:
    """The sums of `a[n + k] * conj(v[n])` for each shift `k`. The modes are those of `convolve`."""
    a, v = _vectors(*tensors(a, v))
    v = xp.conj(v) if v.dtype.kind == "c" else v
    return xp.copy(xp.flip(_correlation(v, a, mode))) if v.size > a.size else _correlation(a, v, mode)
