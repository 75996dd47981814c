"""`numpy.fft`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from teletensor._core.dispatch import shape_of
from teletensor._core.tensor import DeviceLike, Tensor
from teletensor._numpy.common import deliver
from teletensor._ops import fft as ops
from teletensor_protocol.errors import InvalidArgument, quote
from teletensor_protocol.spec import normalize_axis

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Norm: TypeAlias = ops.Norm | None
Ints: TypeAlias = Sequence[int] | int | None


def _scaling(norm: Norm) -> ops.Norm:
    return "backward" if norm is None else norm


def _along_many(transform: Callable[..., Tensor], a: Any, s: Any, axes: Any, norm: Norm, out: Tensor | None) -> Tensor:
    if axes is None and shape_of(s):
        axes = tuple(range(-len(s), 0))
    if isinstance(axes, Sequence) and len({normalize_axis(axis, len(shape_of(a))) for axis in axes}) < len(axes):
        return deliver(_one_by_one(transform, a, s, axes, _scaling(norm)), out)
    return deliver(transform(a, s, axes, _scaling(norm)), out)


def _one_by_one(transform: Callable[..., Tensor], a: Any, s: Any, axes: Sequence[int], norm: ops.Norm) -> Tensor:
    """An axis that is named twice is transformed twice. The real side belongs to the last one named."""
    if s is not None and len(s) != len(axes):
        raise InvalidArgument(f"s needs axes of the same length, but s is {quote(s)} and axes {quote(axes)}")
    *others, last = zip([shape_of(a)[axis] for axis in axes] if s is None else s, axes, strict=True)
    if transform is ops.irfftn:
        for length, axis in others:
            a = ops.ifftn(a, (length,), (axis,), norm)
        return transform(a, None if s is None else last[0], last[1], norm)
    result = transform(a, *last, norm)
    for length, axis in reversed(others):
        result = (ops.ifftn if transform is ops.ifftn else ops.fftn)(result, (length,), (axis,), norm)
    return result


def fft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """The transform along `axis`, which is first cut or padded with zeros to `n` points."""
    return deliver(ops.fft(a, n, axis, _scaling(norm)), out)


def ifft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """The inverse of `fft`."""
    return deliver(ops.ifft(a, n, axis, _scaling(norm)), out)


def rfft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """The transform of a real signal: its `n // 2 + 1` frequencies that are not negative."""
    return deliver(ops.rfft(a, n, axis, _scaling(norm)), out)


def irfft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """The inverse of `rfft`: a real signal of `n` points, by default an even number."""
    return deliver(ops.irfft(a, n, axis, _scaling(norm)), out)


def hfft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """The real transform, of `n` points, of a Hermitian signal of which `a` is the first half."""
    return deliver(ops.hfft(a, n, axis, _scaling(norm)), out)


def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """The inverse of `hfft`."""
    return deliver(ops.ihfft(a, n, axis, _scaling(norm)), out)


def fftn(a: Any, s: Ints = None, axes: Ints = None, norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """The transform along `axes`, by default all, which are first cut or padded with zeros to the lengths `s`."""
    return _along_many(ops.fftn, a, s, axes, norm, out)


def ifftn(a: Any, s: Ints = None, axes: Ints = None, norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """The inverse of `fftn`."""
    return _along_many(ops.ifftn, a, s, axes, norm, out)


def rfftn(a: Any, s: Ints = None, axes: Ints = None, norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """`fftn` of a real signal, without the negative frequencies of the last of `axes`."""
    return _along_many(ops.rfftn, a, s, axes, norm, out)


def irfftn(a: Any, s: Ints = None, axes: Ints = None, norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """The inverse of `rfftn`: a real signal with the lengths `s`, the last by default an even number."""
    return _along_many(ops.irfftn, a, s, axes, norm, out)


def fft2(a: Any, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """`fftn`, by default along the last two axes."""
    return _along_many(ops.fftn, a, s, axes, norm, out)


def ifft2(a: Any, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """`ifftn`, by default along the last two axes."""
    return _along_many(ops.ifftn, a, s, axes, norm, out)


def rfft2(a: Any, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """`rfftn`, by default along the last two axes."""
    return _along_many(ops.rfftn, a, s, axes, norm, out)


def irfft2(a: Any, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = None, out: Tensor | None = None) -> Tensor:
    """`irfftn`, by default along the last two axes."""
    return _along_many(ops.irfftn, a, s, axes, norm, out)


def fftfreq(n: int, d: Any = 1.0, device: DeviceLike = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """The frequencies that `fft` gives for `n` samples taken `d` apart, in cycles per unit of `d`."""
    return ops.fftfreq(n, d, dtype=dtype, device=device)


def rfftfreq(n: int, d: Any = 1.0, device: DeviceLike = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """The frequencies that `rfft` gives for `n` samples taken `d` apart, in cycles per unit of `d`."""
    return ops.rfftfreq(n, d, dtype=dtype, device=device)


def fftshift(x: Any, axes: Ints = None) -> Tensor:
    """Roll frequency zero to the middle of `axes`, by default all."""
    return ops.fftshift(x, axes)


def ifftshift(x: Any, axes: Ints = None) -> Tensor:
    """The inverse of `fftshift`, from which it differs for odd lengths."""
    return ops.ifftshift(x, axes)
