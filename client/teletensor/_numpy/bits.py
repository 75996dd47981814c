"""Bits to bytes and back."""

import teletensor._ops as xp
from teletensor._core.tensor import Operand, Tensor
from teletensor._numpy.common import tensor
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote

__all__ = ["packbits", "unpackbits"]


def _lines(x: Tensor, axis: int | None) -> Tensor:
    return xp.moveaxis(xp.reshape(x, -1) if axis is None or not x.ndim else x, axis or 0, -1)


def _shifts(bitorder: str, x: Tensor) -> Tensor:
    if bitorder not in ("big", "little"):
        error = InvalidArgument if isinstance(bitorder, str) else InvalidType
        raise error(f"bitorder must be big or little, not {quote(bitorder)}")
    shifts = xp.arange(8, dtype=xp.uint8, device=x.device)
    return 7 - shifts if bitorder == "big" else shifts


def _widened(lines: Tensor, extra: int) -> Tensor:
    return xp.pad(lines, [(0, 0)] * (lines.ndim - 1) + [(0, extra)])


def packbits(a: Operand, /, axis: int | None = None, bitorder: str = "big") -> Tensor:
    """A byte for every eight elements along `axis`, with a bit set for each that is not zero."""
    x = tensor(a)
    if x.dtype.kind not in "biu":
        raise InvalidType(f"packbits: expected bools or integers, not {x.dtype}")
    bits = _lines(x != 0, axis)
    *others, length = bits.shape
    groups = xp.reshape(_widened(bits, -length % 8), (*others, -(-length // 8), 8))
    packed = xp.sum(xp.astype(groups, xp.uint8) << _shifts(bitorder, x), -1, dtype=xp.uint8)
    return xp.ascontiguousarray(xp.moveaxis(packed, -1, axis or 0))


def unpackbits(a: Operand, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Tensor:
    """The bits of the bytes along `axis`: all, the first `count`, or all but the last `-count`."""
    x = tensor(a)
    if x.dtype != xp.uint8:
        raise InvalidType(f"unpackbits: expected uint8, not {x.dtype}")
    lines = _lines(x, axis)
    length = 8 * lines.shape[-1]
    bits = xp.reshape((lines[..., None] >> _shifts(bitorder, x)) & 1, (*lines.shape[:-1], length))
    if count is not None:
        if count < -length:
            raise InvalidArgument(f"unpackbits: cannot leave out {-count} of {length} bits")
        bits = _widened(bits, count - length) if count > length else bits[..., :count]
    return xp.ascontiguousarray(xp.moveaxis(bits, -1, axis or 0))
