"""Evenly spaced values, and window functions."""

import math
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.tensor import DeviceLike, Operand, Tensor
from teletensor._numpy.common import device_of, tensor, tensors
from teletensor._numpy.layouts import device_for
from teletensor._numpy.positions import checked
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType

__all__ = ["arange", "bartlett", "blackman", "geomspace", "hamming", "hanning", "kaiser", "linspace", "logspace"]


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = 1,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Tensor:
    """Values from `start` up to, but not including, `stop`. A bound may be a tensor of one element, which is read."""
    if start is None and stop is None:
        raise InvalidType("arange: expected a stop")
    start, step = 0 if start is None else start, 1 if step is None else step
    return xp.arange(start, stop, step, dtype, device=device_for(like, device))


@overload
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    retstep: Literal[False] = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Tensor: ...
@overload
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Any: ...
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Any:
    """`num` evenly spaced values along `axis`, from `start` to `stop`, which is the last of them if `endpoint` holds.

    With `retstep`, the values and their spacing.
    """
    points = xp.linspace(start, stop, num, dtype=dtype, device=device, endpoint=endpoint)
    gaps = len(points) - bool(endpoint)
    if axis:
        points = xp.moveaxis(points, 0, axis)
    if not retstep:
        return points
    if gaps <= 0:
        return points, math.nan
    ends = xp.linspace(start, stop, 2, device=points.device)
    return points, (ends[1] - ends[0]) / gaps


def logspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    base: Operand = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """`base` to the powers that `linspace` gives."""
    exponents = xp.linspace(start, stop, num, device=device_of(start, stop, base), endpoint=endpoint)
    if not isinstance(base, int | float):
        base = tensor(base, beside=exponents)
        exponents = exponents[(slice(None), *[None] * (base.ndim + 1 - exponents.ndim))]
    powers = xp.asarray(xp.pow(base, exponents), dtype)
    return xp.moveaxis(powers, 0, axis) if axis else powers


def geomspace(
    start: Operand, stop: Operand, num: int = 50, endpoint: bool = True, dtype: DTypeLike | None = None, axis: int = 0
) -> Tensor:
    """`num` values from `start` to `stop`, each a constant multiple of the one before."""
    message = "geomspace: a bound is zero"
    if any(device_of(bound) is None and not np.all(bound) for bound in (start, stop)):
        raise InvalidArgument(message)
    first, last = tensors(start, stop)
    exact = xp.result_type(first, last, xp.float64 if dtype is None else dtype, 1.0)
    first, last = xp.broadcast_arrays(xp.astype(first, exact), xp.astype(last, exact))
    # Turned so that the first is positive, negative and complex bounds have logarithms that lie on one line.
    turn = xp.sign(first) * checked(xp.ones((), exact, device=first.device), (first != 0) & (last != 0), message)
    points = logspace(xp.log10(first / turn), xp.log10(last / turn), num, endpoint) * turn
    if len(points) > 1 and endpoint:
        points = xp.concat([points[:-1], last[None]])
    if len(points):
        points = xp.concat([first[None], points[1:]])
    points = xp.astype(points, exact if dtype is None else dtypes.canonical(dtype), copy=False)
    return xp.moveaxis(points, 0, axis) if axis else points


def bartlett(M: int) -> Tensor:
    """The triangular window of `M` points."""
    return xp.asarray(np.bartlett(M))


def blackman(M: int) -> Tensor:
    """Blackman's window of `M` points."""
    return xp.asarray(np.blackman(M))


def hamming(M: int) -> Tensor:
    """Hamming's window of `M` points."""
    return xp.asarray(np.hamming(M))


def hanning(M: int) -> Tensor:
    """Hann's window of `M` points."""
    return xp.asarray(np.hanning(M))


def kaiser(M: int, beta: float) -> Tensor:
    """Kaiser's window of `M` points, which narrows as `beta` grows."""
    return xp.asarray(np.kaiser(M, float(beta)))
