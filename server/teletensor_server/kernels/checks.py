"""How kernels check values without waiting for a GPU, and the kernels that do nothing else."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial

from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, OutOfRange, shorten
from teletensor_protocol.ops import checks as ops
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel
from teletensor_server.memory.checks import Check

_MAX_MESSAGE = 300

PUT_OFF: ContextVar[list[Check] | None] = ContextVar("checks that are put off", default=None)
"""Where the running kernel may leave its checks. None if they must be judged at once."""


def check(xp: Namespace, judge: Callable[..., None], *evidence: Array) -> bool:
    """Have `judge` look at some 0-d arrays. If that is put off it returns False, and the values may still be bad."""
    later = PUT_OFF.get()
    if later is None:
        judge(*xp.as_integers(*evidence))
    else:
        later.append(Check(judge, evidence))
    return later is None


def _judge_truth(message: str, holds: int) -> None:
    if not holds:
        raise InvalidArgument(message)


def require(xp: Namespace, valid: Array, message: str) -> bool:
    """A `check` that all of an array is true."""
    return check(xp, partial(_judge_truth, message), xp.all(valid))


def _judge_range(first: int, length: int, *extremes: int) -> None:
    for index in extremes:
        if not first <= index < length:
            raise OutOfRange(f"index {index} is out of range for an axis of length {length}")


def checked_indices(xp: Namespace, indices: Array, length: int, *, wrap: bool = True) -> Array:
    """The indices as int64, all of which fit an axis of `length`. One that did not would ruin a CUDA process."""
    first = -length if wrap else 0
    if 0 not in indices.shape:
        judge, extremes = partial(_judge_range, first, length), (xp.min(indices), xp.max(indices))
        if not length:
            judge(*xp.as_integers(*extremes))
        if not check(xp, judge, *extremes):
            return xp.astype(indices, dtypes.INT64).clip(first, length - 1)
    return xp.astype(indices, dtypes.INT64)


@kernel(ops.CHECKED, scratch=0, widen=False)
def checked(xp: Namespace, x: Array, valid: Array, *, message: str) -> Array:
    require(xp, valid, shorten(message, _MAX_MESSAGE))
    return x


@kernel(ops.POSITIONS, scratch=1)
def positions(xp: Namespace, indices: Array, *, length: int) -> Array:
    return checked_indices(xp, indices, length, wrap=False)
