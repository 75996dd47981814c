"""The functions of the session's own stream that NumPy has too, with its keywords beside ours."""

import secrets
from typing import Any

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.tensor import DeviceLike, Operand, Tensor
from teletensor._numpy.common import tensor
from teletensor._numpy.random.distributions import Size
from teletensor._numpy.random.generators import SessionGenerator
from teletensor._ops import random
from teletensor._ops.creation import ShapeLike
from teletensor_protocol.errors import InvalidType

stream = SessionGenerator()


def _either(ours: Any, default: Any, theirs: Any, names: str) -> Any:
    if theirs is None:
        return default if ours is None else ours
    if type(ours) is not type(default) or ours != default:
        raise InvalidType(f"give {names}, not both")
    return theirs


def seed(n: int | Tensor | None = None, *, seed: int | None = None) -> None:
    """Restart the current session's generators, so that what follows repeats on the same kind of device."""
    chosen = _either(n, None, seed, "n or seed")
    random.seed(secrets.randbits(63) if chosen is None else chosen)


def uniform(
    low: Operand = 0,
    high: Operand = 1,
    shape: ShapeLike = (),
    *,
    size: Size = None,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    out: Tensor | None = None,
) -> Tensor:
    """Floats spread evenly from `low` up to, but never at, `high`; float64 by default. `size` is NumPy's `shape`."""
    return random.uniform(low, high, _either(shape, (), size, "shape or size"), dtype=dtype, device=device, out=out)


def normal(
    mean: Operand = 0,
    std: Operand = 1,
    shape: ShapeLike = (),
    *,
    loc: Operand | None = None,
    scale: Operand | None = None,
    size: Size = None,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    out: Tensor | None = None,
) -> Tensor:
    """Floats from a normal distribution; float64 by default. `loc`, `scale` and `size` are NumPy's names."""
    mean, std = _either(mean, 0, loc, "mean or loc"), _either(std, 1, scale, "std or scale")
    return random.normal(mean, std, _either(shape, (), size, "shape or size"), dtype=dtype, device=device, out=out)


def permutation(n: Any, *, device: DeviceLike = None) -> Tensor:
    """The integers from 0 to `n - 1`, or the rows of an array, in a random order."""
    if not isinstance(n, list | tuple | range) and not getattr(n, "shape", ()):
        return random.permutation(n, device=device)
    rows = tensor(n) if device is None else xp.asarray(n, device=device)
    return xp.take(rows, random.permutation(len(rows), device=rows.device), 0)
