"""Indexes as text, and what they select.

An index is written as in Python, with `$k` for operand k: `0, ::-1, None, ..., $1`. The SDK also writes a
slice as `$k#count:step`, whose start is operand k, so that a slice that moves keeps its signature. It writes
`int($k)` for a 0-d tensor that is to act as an integer, and so gives a view where `$k` would give a copy.
"""

import re
from collections.abc import Sequence
from types import EllipsisType
from typing import NamedTuple, TypeAlias

from teletensor_protocol.errors import InvalidArgument, OutOfRange, quote
from teletensor_protocol.limits import MAX_RANK
from teletensor_protocol.plan import Term, View
from teletensor_protocol.spec import Shape, Spec, broadcast_shapes


class _Operand(NamedTuple):
    position: int
    spec: Spec
    is_integer: bool


class _Window(NamedTuple):
    position: int
    length: int
    step: int


_Item: TypeAlias = int | slice | EllipsisType | _Operand | _Window | None

_INT = r"[+-]?[0-9]{1,19}"
_SLICE = re.compile(rf"({_INT})? ?: ?({_INT})? ?(?:: ?({_INT})?)?")
_OPERAND = re.compile(rf"\$([0-9]{{1,7}})(?:#([0-9]{{1,19}}):({_INT}))?")


class Selection(NamedTuple):
    """An index in two steps: a view for its integers and slices, then arrays that pick from that view."""

    view: View
    """The axes that the arrays pick along come first."""
    arrays: tuple[int, ...]
    """The operands that are integer arrays or masks."""
    position: int
    """Where the arrays' common shape stands in the result."""
    shape: Shape
    """The result's. A mask counts as picking one element."""
    masked: bool
    is_element: bool
    """The index is nothing but one integer for each axis."""


def select(x: Spec, index: str, operands: Sequence[Spec | None], first: int) -> Selection:
    """Work out what `index` selects from `x`. It must use each operand from `first` on."""
    items = _parse(index, operands, first)
    is_element = len(items) == x.ndim and all(map(_is_integer, items))
    picked: list[tuple[int, int]] = []  # (length, stride) of the axes that arrays pick along
    kept: list[tuple[int, int]] = []  # and of the others
    terms: list[Term] = []
    arrays: list[_Operand] = []
    places: list[tuple[int, int]] = []
    offset = axis = 0
    spare = _spare_axes(items, x)
    for place, item in enumerate(items if ... in items else [*items, ...]):
        used = spare if item is ... else _axes_used(item)
        axes = list(zip(x.shape[axis : axis + used], x.strides[axis : axis + used], strict=True))
        length, stride = axes[0] if axes else (1, 0)
        if isinstance(item, int | _Operand):
            places.append((place, len(kept)))
        if item is None:
            kept.append((1, 0))
        elif item is ...:
            kept += axes
        elif isinstance(item, int):
            offset += Term(0, stride, -length, length - 1, length).offset(item)
        elif isinstance(item, slice):
            steps = range(length)[item]
            offset += steps.start * stride if steps else 0
            kept.append((len(steps), steps.step * stride))
        elif isinstance(item, _Window):
            reach = (item.length - 1) * item.step
            terms.append(Term(item.position, stride, max(0, -reach), length - 1 - max(0, reach), length))
            kept.append((item.length, item.step * stride))
        elif item.is_integer:
            terms.append(Term(item.position, stride, -length, length - 1, length))
        else:
            _check_array(item.spec, x.shape[axis : axis + used])
            arrays.append(item)
            picked += axes or [(1, 0)]
        axis += used
    view = x.view([length for length, _ in picked + kept], [stride for _, stride in picked + kept])
    # As in NumPy, arrays and integers that stand side by side keep their place; else they go first.
    adjacent = bool(arrays) and places[-1][0] - places[0][0] == len(places) - 1
    position = places[0][1] if adjacent else 0
    rest = tuple(length for length, _ in kept)
    return Selection(
        view=View(view, offset, tuple(terms)),
        arrays=tuple(array.position for array in arrays),
        position=position,
        shape=(*rest[:position], *_common_shape(arrays), *rest[position:]),
        masked=any(array.spec.kind == "b" for array in arrays),
        is_element=is_element,
    )


def along(axis: int, item: object) -> tuple[object, ...]:
    """The index that applies `item` to one axis, counted from zero."""
    return (*[slice(None)] * axis, item)


def shift_operands(index: str, by: int) -> str:
    """The same index for an op whose index operands stand `by` places later."""
    return re.sub(r"\$([0-9]+)", lambda match: f"${int(match[1]) + by}", index)


def _parse(index: str, operands: Sequence[Spec | None], first: int) -> list[_Item]:
    words = index.split(",", 3 * MAX_RANK)
    if len(words) > 3 * MAX_RANK:
        raise OutOfRange(f"the index has more than {3 * MAX_RANK} parts")
    if not words[-1].strip():
        words.pop()
    items = [_parse_item(" ".join(word.split()), operands, first) for word in words]
    used = {item.position for item in items if isinstance(item, _Operand | _Window)}
    if len(used) < len(operands) - first:
        unused = min(set(range(first, len(operands))) - used)
        raise InvalidArgument(f"the index {quote(index)} does not use input {unused}; write ${unused} for it")
    return items


def _parse_item(word: str, operands: Sequence[Spec | None], first: int) -> _Item:
    if word in ("None", "..."):
        return None if word == "None" else ...
    if re.fullmatch(_INT, word):
        return int(word)
    if match := _SLICE.fullmatch(word):
        item = slice(*(None if part is None else int(part) for part in match.groups()))
        if item.step == 0:
            raise InvalidArgument("a slice's step cannot be zero")
        return item
    as_integer = word.startswith("int(") and word.endswith(")")
    if not (match := _OPERAND.fullmatch(word[4:-1] if as_integer else word)):
        raise InvalidArgument(f"{quote(word)} in the index is not an integer, a slice, None, ... or $k")
    position = int(match[1])
    if not first <= position < len(operands) or (spec := operands[position]) is None:
        raise InvalidArgument(f"the index uses ${position}, but that is not one of the inputs for it")
    if as_integer and (spec.shape or spec.kind not in "iu"):
        raise InvalidArgument(f"{word} needs one integer, not {spec}")
    if match[2] is None:
        return _Operand(position, spec, as_integer or (spec.kind in "iu" and (spec.number or spec.weak)))
    if spec.shape or spec.kind not in "iu" or not int(match[2]) or not int(match[3]):
        raise InvalidArgument(f"the slice {word} needs one integer to start at, a count and a step")
    return _Window(position, int(match[2]), int(match[3]))


def _is_integer(item: _Item) -> bool:
    return isinstance(item, int) or (isinstance(item, _Operand) and item.is_integer)


def _axes_used(item: _Item) -> int:
    if isinstance(item, _Operand) and item.spec.kind == "b":
        return item.spec.ndim
    return 0 if item is None or item is ... else 1


def _spare_axes(items: Sequence[_Item], x: Spec) -> int:
    if items.count(...) > 1:
        raise OutOfRange("an index can have only one ellipsis")
    used = sum(map(_axes_used, items))
    if used > x.ndim:
        raise OutOfRange(f"the index needs {used} axes, but the tensor has shape {x.shape}")
    return x.ndim - used


def _check_array(array: Spec, lengths: Shape) -> None:
    if array.kind not in "biu":
        raise OutOfRange(f"an index must hold integers or bools, not {array.dtype}")
    # NumPy lets an empty axis of a mask stand for any length.
    if array.kind == "b" and any(own not in (0, n) for own, n in zip(array.shape, lengths, strict=True)):
        raise OutOfRange(f"a mask of shape {array.shape} does not fit axes of shape {lengths}")


def _common_shape(arrays: Sequence[_Operand]) -> Shape:
    try:
        return broadcast_shapes(*((1,) if a.spec.kind == "b" else a.spec.shape for a in arrays))
    except InvalidArgument as error:
        raise OutOfRange(f"the index arrays' {error}") from None
