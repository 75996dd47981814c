"""Discrete Fourier transforms."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Axes, DeviceLike, Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor_protocol.index import along
from teletensor_protocol.op import Op
from teletensor_protocol.ops import fft as ops
from teletensor_protocol.spec import Spec

Norm: TypeAlias = Literal["backward", "ortho", "forward"]
"""Which direction divides by the number of points. With `"ortho"` both divide by its root."""
Lengths: TypeAlias = Sequence[int] | None


def fft(x: Operand, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The transform along `axis`, which is first cut or padded with zeros to `n` points."""
    return apply(ops.FFT, x, n=n, axis=axis, norm=norm)


def ifft(x: Operand, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`."""
    return apply(ops.IFFT, x, n=n, axis=axis, norm=norm)


def rfft(x: Operand, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The transform of a real signal: its `n // 2 + 1` frequencies that are not negative."""
    return apply(ops.RFFT, x, n=n, axis=axis, norm=norm)


def irfft(x: Operand, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfft`: a real signal of `n` points, by default an even number."""
    return apply(ops.IRFFT, x, n=n, axis=axis, norm=norm)


def hfft(x: Operand, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The real transform, of `n` points, of a Hermitian signal of which `x` is the first half."""
    return apply(ops.HFFT, x, n=n, axis=axis, norm=norm)


def ihfft(x: Operand, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `hfft`."""
    return apply(ops.IHFFT, x, n=n, axis=axis, norm=norm)


def fftn(x: Operand, /, s: Lengths = None, axes: Axes = None, norm: Norm = "backward") -> Tensor:
    """The transform along `axes`, by default all, which are first cut or padded with zeros to the lengths `s`."""
    return apply(ops.FFTN, x, s=s, axes=axes, norm=norm)


def ifftn(x: Operand, /, s: Lengths = None, axes: Axes = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `fftn`."""
    return apply(ops.IFFTN, x, s=s, axes=axes, norm=norm)


def rfftn(x: Operand, /, s: Lengths = None, axes: Axes = None, norm: Norm = "backward") -> Tensor:
    """`fftn` of a real signal, without the negative frequencies of the last of `axes`."""
    return apply(ops.RFFTN, x, s=s, axes=axes, norm=norm)


def irfftn(x: Operand, /, s: Lengths = None, axes: Axes = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfftn`: a real signal with the lengths `s`, the last by default an even number."""
    return apply(ops.IRFFTN, x, s=s, axes=axes, norm=norm)


def _transform_gradient(op: Op, g: Tensor, out: Tensor, x: Tensor, **attrs: Any) -> Tensor:
    """A transform's matrix is symmetric, so its gradient is the same transform, of the whole signal."""
    axes, lengths, inverse, real = op.rule(Spec.new(x.shape, x.dtype), **attrs).attrs["transform"]
    g = (ifftn if inverse else fftn)(g, lengths, axes, attrs["norm"])
    if real == "output":
        # Each frequency that has a mirror image stood for that too.
        axis, length = axes[-1], lengths[-1]
        frequency = xp.arange(length // 2 + 1, device=g.device).reshape(-1, *[1] * (g.ndim - 1 - axis))
        g = _cut_or_padded(g, axis, length // 2 + 1)
        g = xp.where((frequency > 0) & (frequency < (length + 1) // 2), 2 * g, g)
    for axis in axes:
        g = _cut_or_padded(g, axis, x.shape[axis])
    return g if x.dtype.kind == "c" else xp.real(g)


for _op in ops.TRANSFORMS:
    gradient(_op, takes_complex=True)(functools.partial(_transform_gradient, _op))


def _cut_or_padded(x: Tensor, axis: int, length: int) -> Tensor:
    if length <= x.shape[axis]:
        return x[along(axis, slice(length))]
    shape = (*x.shape[:axis], length - x.shape[axis], *x.shape[axis + 1 :])
    return xp.concat([x, xp.zeros(shape, dtype=x.dtype, device=x.device)], axis=axis)


def fftfreq(n: int, /, d: Operand = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike = None) -> Tensor:
    """The frequencies that `fft` gives for `n` samples taken `d` apart, in cycles per unit of `d`."""
    return apply(ops.FFTFREQ, d, n=n, dtype=xp.float64 if dtype is None else dtype, device=device)


def rfftfreq(n: int, /, d: Operand = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike = None) -> Tensor:
    """The frequencies that `rfft` gives for `n` samples taken `d` apart, in cycles per unit of `d`."""
    return apply(ops.RFFTFREQ, d, n=n, dtype=xp.float64 if dtype is None else dtype, device=device)


@gradient(ops.FFTFREQ, ops.RFFTFREQ, keeps="d result")
def _frequencies_gradient(g: Tensor, out: Tensor, d: Tensor, **_: Any) -> Tensor:
    return -xp.sum(g * out) / d


def fftshift(x: Operand, /, axes: Axes = None) -> Tensor:
    """Roll frequency zero to the middle of `axes`, by default all."""
    return apply(ops.FFTSHIFT, x, axes=axes)


@gradient(ops.FFTSHIFT, takes_complex=True)
def _fftshift_gradient(g: Tensor, out: Tensor, x: Tensor, *, axes: Axes) -> Tensor:
    return ifftshift(g, axes)


def ifftshift(x: Operand, /, axes: Axes = None) -> Tensor:
    """The inverse of `fftshift`, from which it differs for odd lengths."""
    return apply(ops.IFFTSHIFT, x, axes=axes)


@gradient(ops.IFFTSHIFT, takes_complex=True)
def _ifftshift_gradient(g: Tensor, out: Tensor, x: Tensor, *, axes: Axes) -> Tensor:
    return fftshift(g, axes)
