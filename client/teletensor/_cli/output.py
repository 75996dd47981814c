"""Tables for people, JSON for scripts. Text from users or from a server never reaches a terminal unescaped."""

import io
import json
import math
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer
from rich import progress as bars
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_BAR_BYTES = 16 * 2**20
_UNWRAPPED = 100_000


def escape(text: str) -> str:
    """`text` with control characters, and others that do not print, as in a Python string."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def escape_the_unencodable() -> None:
    """On Windows a pipe has a code page that lacks most letters."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def complain(message: str) -> None:
    typer.echo(f"teletensor: {escape(message)}", err=True)


def console() -> Console:
    """Standard output. In a pipe a row stays on one line, for grep."""
    return Console(width=None if sys.stdout.isatty() else _UNWRAPPED, highlight=False)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()) -> Table:
    """A table whose cells are plain text. The columns named in `right` hold numbers."""
    columns = (Column(header, justify="right" if header in right else "left", overflow="fold") for header in headers)
    result = Table(*columns, box=None, pad_edge=False, show_header=any(headers))
    for row in rows:
        result.add_row(*(Text(escape(str(cell))) for cell in row))
    return result


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()) -> None:
    console().print(table(headers, rows, right=right))


def print_json(value: object) -> None:
    """One line of strict JSON. NaN and the infinities are strings, as in protobuf's; a complex number is a pair."""
    typer.echo(json.dumps(_strict(value), allow_nan=False))


def _strict(value: object) -> Any:
    match value:
        case dict():
            return {key: _strict(item) for key, item in value.items()}
        case list() | tuple():
            return [_strict(item) for item in value]
        case complex():
            return _strict([value.real, value.imag])
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case _:
            return value


@contextmanager
def progress(label: str, total_bytes: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that counts bytes. A long transfer shows as a bar, if standard error is a terminal."""
    stderr = Console(stderr=True)
    if total_bytes < _BAR_BYTES or not stderr.is_terminal:
        yield lambda count: None
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.DownloadColumn(binary_units=True),
        bars.TransferSpeedColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=stderr, transient=True) as bar:
        task = bar.add_task(escape(label), total=total_bytes)
        yield lambda count: bar.advance(task, count)
