"""Turns any exception into an error that a client may see."""

import logging
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message

from teletensor_protocol.errors import Error, InternalError, InvalidArgument, LinAlgError, OutOfMemory, shorten

log = logging.getLogger("teletensor")

_Message = TypeVar("_Message", bound=Message)

EXPLAINERS: list[Callable[[Exception], Error | None]] = []
"""Each knows the errors of one library that are the user's to mend."""


def parse(kind: type[_Message], data: bytes) -> _Message:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise InvalidArgument(f"the request is not a valid {kind.DESCRIPTOR.name}") from None


def typed(error: Exception) -> Error:
    """Anything unforeseen is the server's fault, and is logged."""
    if isinstance(error, Error):
        return error
    if isinstance(error, MemoryError):
        return OutOfMemory("the machine has run out of memory")
    if isinstance(error, np.linalg.LinAlgError):
        return LinAlgError(str(error))
    for explain in EXPLAINERS:
        if explained := explain(error):
            return explained
    log.error("unexpected failure", exc_info=error)
    return InternalError(f"unexpected {type(error).__name__} in the server: {shorten(str(error), 500)}")
