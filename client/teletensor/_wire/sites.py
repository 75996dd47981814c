"""The places in the user's code that issue ops. A call carries a small number, which a failure echoes."""

import itertools
import os
import sys
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import PurePath
from types import CodeType, FrameType
from typing import Any, TypeVar

from teletensor_protocol import errors, holders
from teletensor_protocol.errors import Error, from_reason
from teletensor_protocol.v1.session_pb2 import Failure

_T = TypeVar("_T")

_PACKAGES = tuple(os.path.dirname(file) + os.sep for file in (os.path.dirname(__file__), errors.__file__))
_PYTHON = (os.path.dirname(os.__file__) + os.sep, "<frozen ", "<eval_with_key>")  # The last is torch.fx's.
_OURS = 0

# Keyed by the code's address, since hashing code is slow. `_codes` keeps that address from being reused.
_lines: dict[tuple[int, int], int] = {}
"""Positive for the user's own code, and negative for an installed library's."""
_codes: list[CodeType] = []
_not_users: set[str] = set()
_through: dict[tuple[int, int], int] = {}
_places: dict[int, str] = {}
_gradients: dict[int, int] = {}
_numbers = itertools.count(1)


def current(skip: int = 1) -> int:
    """The nearest line of the user's own, and the library's line that it led to, if any.

    The `skip` innermost frames are known to be ours. Looking at a frame builds it, which takes time.
    """
    try:
        frame: FrameType | None = sys._getframe(skip + 1)
    except ValueError:  # A public function is all that this thread runs.
        return _OURS
    library = 0
    while frame is not None:
        line = _lines.get((id(frame.f_code), frame.f_lasti))
        if line is None:
            line = _enter(frame)
        if line > 0:
            return _through.get((line, library)) or _join(line, library) if library else line
        library, frame = library or -line, frame.f_back
        # A model's forward pass is dozens of frames deep.
        while library and frame is not None and frame.f_code.co_filename in _not_users:
            frame = frame.f_back
    return library


@cache
def owner(file: str) -> int:
    """1 for the user's code, -1 for a library's, and 0 for ours."""
    if file.startswith(_PACKAGES):
        return _OURS
    return -1 if file.startswith(_PYTHON) or {"site-packages", "dist-packages"} & set(PurePath(file).parts) else 1


def _enter(frame: FrameType) -> int:
    if (code := frame.f_code) is run_as.__code__:
        given: int = frame.f_locals["site"]
        return given
    _places[site := next(_numbers)] = f"{_cell(code.co_filename) or code.co_filename}, line {frame.f_lineno}"
    _codes.append(code)
    if owner(code.co_filename) <= 0:
        _not_users.add(code.co_filename)
    return _lines.setdefault((id(code), frame.f_lasti), site * owner(code.co_filename))


def _cell(file: str) -> str | None:
    """What IPython's tracebacks call the code, if it is a cell's. Its own name for that is a temporary file."""
    ipython: Any = sys.modules.get("IPython")
    shell = getattr(ipython, "get_ipython", lambda: None)()
    name = getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(file)
    return " ".join(name) if name else None


def _join(line: int, library: int) -> int:
    site = next(_numbers)
    _places[site] = f"{_places[line]}, through {_places[library]}"
    return _through.setdefault((line, library), site)


def run_as(site: int, function: Callable[..., _T], *args: Any) -> _T:
    """Call a function, whose ops get this site unless a line of the user's is nearer.

    `current` finds the site in this frame, so that other ops pay nothing. It must lie beyond those that are skipped.
    """
    return function(*args)


def of_gradient(site: int) -> int:
    """The site for the ops that carry a gradient back through those of `site`."""
    if site and site not in _gradients:
        _places[derived := next(_numbers)] = f"{_places[site]}, in its gradient"
        _gradients[site] = _gradients[derived] = derived
    return _gradients.get(site, _OURS)


def of_stack(frames: Iterable[tuple[str, int]]) -> int:
    """As `current`, for the files and line numbers of a stack that is gone, from the innermost on."""
    library = 0
    for file, number in frames:
        if owner(file) > 0:
            line = _of_line(file, number, _cell(file))
            return _through.get((line, library)) or _join(line, library) if library else line
        if owner(file) < 0 and not library:
            library = _of_line(file, number, None)
    return library


@cache
def _of_line(file: str, number: int, cell: str | None) -> int:
    _places[site := next(_numbers)] = f"{cell or file}, line {number}"
    return site


def stacklevel() -> int:
    """For a warning of the function that calls this one: the level of the user's own nearest line."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and owner(frame.f_code.co_filename) <= 0:
        level, frame = level + 1, frame.f_back
    return level


def place(site: int) -> str:
    return _places.get(site, "teletensor itself")


def describe(site: int) -> str:
    """A note for the end of a message."""
    return f" (issued at {_places[site]})" if site in _places else ""


def to_error(failure: Failure) -> Error:
    return from_reason(failure.reason, failure.message + holders.note(failure.holders, place) + describe(failure.site))
