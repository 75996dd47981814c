"""Sums of products over named axes: what `einsum`, `tensordot` and `dot` all come down to."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from teletensor_protocol.errors import InvalidArgument, LimitExceeded, quote
from teletensor_protocol.spec import Shape, normalize_axes

MAX_FACTORS = 64
"""As in NumPy. It bounds the time to order the products."""
_MAX_SUBSCRIPTS = 4096


class Contraction(NamedTuple):
    """One letter for each axis of each operand, and of the result. The letters that it lacks are summed over."""

    inputs: tuple[str, ...]
    output: str

    def __str__(self) -> str:
        return f"{','.join(self.inputs)}->{self.output}"

    def lengths(self, shapes: Sequence[Shape]) -> dict[str, int]:
        """The length that each letter stands for. An axis of length 1 broadcasts between operands."""
        lengths: dict[str, int] = {}
        for term, shape in zip(self.inputs, shapes, strict=True):
            own = dict(zip(term, shape, strict=True))
            for letter, length in zip(term, shape, strict=True):
                known = lengths.setdefault(letter, length)
                if own[letter] != length or (known != length and 1 not in (known, length)):
                    raise InvalidArgument(
                        f"axes with one subscript have lengths {length} and {own[letter] if known == length else known}"
                        f" in shapes {quote(tuple(shapes))[1:-1].rstrip(',')}"
                    )
                lengths[letter] = known if length == 1 else length
        return lengths


def _unused_letters(taken: str = "") -> Iterator[str]:
    # Unicode has twenty thousand letters in a row from here.
    return (letter for letter in map(chr, itertools.count(0x4E00)) if letter not in taken)


def _letters_of(term: str) -> str:
    letters = term.replace("...", "", 1)
    if letters and not letters.isalpha():
        raise InvalidArgument(f"subscripts are letters and at most one '...', not {quote(term)}")
    return letters


def of_einsum(subscripts: str, shapes: Sequence[Shape]) -> Contraction:
    """Read NumPy's notation, and spell out `...` and a result that is left implicit."""
    if len(shapes) > MAX_FACTORS:
        raise LimitExceeded(f"{len(shapes):,} operands are more than the limit of {MAX_FACTORS}")
    if len(subscripts) > _MAX_SUBSCRIPTS:
        raise LimitExceeded(f"{len(subscripts):,} characters are more than the limit of {_MAX_SUBSCRIPTS:,}")
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise InvalidArgument(f"{quote(subscripts)} describes {len(terms)} operands, but {len(shapes)} came")
    unnamed = [len(shape) - len(_letters_of(term)) for term, shape in zip(terms, shapes, strict=True)]
    for term, shape, count in zip(terms, shapes, unnamed, strict=True):
        if count < 0 or (count and "..." not in term):
            raise InvalidArgument(f"the subscripts {quote(term)} do not fit shape {shape}")

    counts = Counter(left.replace(",", "").replace(".", ""))
    if not arrow:
        output = "..." + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    named = _letters_of(output)
    if len(set(named)) < len(named) or not counts.keys() >= set(named):
        raise InvalidArgument(f"each of the result's subscripts {quote(output)} must be an operand's, and come once")
    if max(unnamed) and "..." not in output:
        raise InvalidArgument(f"the result's subscripts {quote(output)} need '...' for the operands' unnamed axes")
    batch = "".join(itertools.islice(_unused_letters(left), max(unnamed)))
    inputs = (term.replace("...", batch[len(batch) - count :]) for term, count in zip(terms, unnamed, strict=True))
    return Contraction(tuple(inputs), output.replace("...", batch))


def of_tensordot(left: Shape, right: Shape, axes: Shape, x2_axes: Shape | None) -> Contraction:
    """`axes` of `left` meet `x2_axes` of `right`. Without those, `axes` holds the number of axes that meet."""
    if x2_axes is None:
        if len(axes) != 1 or not 0 <= axes[0] <= min(len(left), len(right)):
            count = quote(axes[0] if len(axes) == 1 else axes)
            raise InvalidArgument(f"cannot sum over {count} axes of shapes {left} and {right}")
        axes, x2_axes = tuple(range(-axes[0], 0)), tuple(range(axes[0]))
    axes, x2_axes = normalize_axes(axes, len(left)), normalize_axes(x2_axes, len(right))
    if [left[axis] for axis in axes] != [right[axis] for axis in x2_axes]:
        raise InvalidArgument(f"inner sizes differ: axes {axes} of {left} and axes {x2_axes} of {right}")
    letters = _unused_letters()
    first = "".join(next(letters) for _ in left)
    shared = {second: first[axis] for axis, second in zip(axes, x2_axes, strict=True)}
    second = "".join(shared.get(axis) or next(letters) for axis in range(len(right)))
    return Contraction((first, second), "".join(c for c in first + second if c not in shared.values()))


def of_dot(left: Shape, right: Shape) -> Contraction:
    if not left or not right:
        return of_tensordot(left, right, (), ())
    return of_tensordot(left, right, (-1,), (max(len(right) - 2, 0),))
