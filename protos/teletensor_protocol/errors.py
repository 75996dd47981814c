"""The errors that users see, each with its reason and status code on the wire."""

from typing import ClassVar

import numpy as np
from grpc import StatusCode

REASON_KEY = "teletensor-reason"

_BY_REASON: dict[str, type["Error"]] = {}


class Error(Exception):
    """The base of every Teletensor error. Each also derives from the built-in that NumPy would raise."""

    reason: ClassVar[str] = "INTERNAL"
    _status: ClassVar[StatusCode] = StatusCode.INTERNAL

    def __init_subclass__(cls, reason: str | None = None, status: StatusCode | None = None) -> None:
        if reason is not None and status is not None:
            cls.reason, cls._status = reason, status
            cls.__module__ = "teletensor.errors"
            _BY_REASON[reason] = cls

    def __str__(self) -> str:
        # KeyError would quote the message, and AxisError would rewrite it.
        return Exception.__str__(self)


Error.__module__ = "teletensor"


class InvalidArgument(Error, ValueError, reason="INVALID_ARGUMENT", status=StatusCode.INVALID_ARGUMENT):
    """A shape, a value or a setting is wrong."""


class InvalidType(Error, TypeError, reason="INVALID_TYPE", status=StatusCode.INVALID_ARGUMENT):
    """A dtype, or the type of an argument, is wrong."""


class InvalidAxis(InvalidArgument, np.exceptions.AxisError, reason="INVALID_AXIS", status=StatusCode.INVALID_ARGUMENT):
    """The tensor has no such axis."""


class OutOfRange(Error, IndexError, reason="OUT_OF_RANGE", status=StatusCode.OUT_OF_RANGE):
    """An index does not fit the tensor."""


class Overflow(Error, OverflowError, reason="OVERFLOW", status=StatusCode.INVALID_ARGUMENT):
    """A number does not fit its dtype."""


class LinAlgError(Error, np.linalg.LinAlgError, reason="LINALG", status=StatusCode.INVALID_ARGUMENT):
    """A matrix is singular, not finite, or otherwise unfit."""


class NotANumber(Error, FloatingPointError, reason="NOT_A_NUMBER", status=StatusCode.INVALID_ARGUMENT):
    """Under `debug_nans`, an op has made a NaN from operands that had none."""


class OutOfMemory(Error, MemoryError, reason="OUT_OF_MEMORY", status=StatusCode.RESOURCE_EXHAUSTED):
    """The device's memory limit, or the user's, would be passed."""

    def __reduce__(self) -> tuple[object, ...]:
        # Dask pickles errors with tblib, whose own way fails for a subclass of MemoryError.
        return type(self), self.args, vars(self)


class LimitExceeded(Error, ValueError, reason="LIMIT_EXCEEDED", status=StatusCode.RESOURCE_EXHAUSTED):
    """One of the server's stated limits would be passed."""


class NotFound(Error, KeyError, reason="NOT_FOUND", status=StatusCode.NOT_FOUND):
    """There is nothing of that name."""


class Unavailable(Error, ConnectionError, reason="UNAVAILABLE", status=StatusCode.UNAVAILABLE):
    """The server cannot be reached."""


class SessionLost(Error, ConnectionError, reason="SESSION_LOST", status=StatusCode.NOT_FOUND):
    """The session has ended, and its tensors with it."""


class Timeout(Error, TimeoutError, reason="TIMEOUT", status=StatusCode.DEADLINE_EXCEEDED):
    """Something took longer than it may."""


class Unauthenticated(Error, PermissionError, reason="UNAUTHENTICATED", status=StatusCode.UNAUTHENTICATED):
    """The server does not know the caller."""


class PermissionDenied(Error, PermissionError, reason="PERMISSION_DENIED", status=StatusCode.PERMISSION_DENIED):
    """The caller may not do this."""


class StorageError(Error, OSError, reason="STORAGE", status=StatusCode.FAILED_PRECONDITION):
    """A file could not be read or written."""


class Cancelled(Error, RuntimeError, reason="CANCELLED", status=StatusCode.CANCELLED):
    """The work was cancelled before it ran."""


class InternalError(Error, RuntimeError, reason="INTERNAL", status=StatusCode.INTERNAL):
    """A fault in Teletensor itself."""


def from_reason(reason: str, message: str) -> Error:
    """Rebuild an error. A newer server may give a reason that this release does not know."""
    return _BY_REASON.get(reason, Error)(message)


def status_of(error: Error) -> StatusCode:
    return error._status


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text):,} characters)"


def quote(value: object) -> str:
    """Show a user's value in a message: escaped, and short whatever its size."""
    return shorten(repr(value), 120)
