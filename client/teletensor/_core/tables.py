"""Tables in plain text."""

from collections.abc import Iterable, Sequence


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Its lines. Each head starts with `<` or `>`, for the side that its column is aligned to."""
    cells = [[head[1:] for head in heads], *rows]
    formats = [f"{head[0]}{max(len(row[at]) for row in cells)}" for at, head in enumerate(heads)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in cells]
