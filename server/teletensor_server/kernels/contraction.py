"""The kernel of `einsum` and its special cases: a chain of matrix products, in the order that opt_einsum finds."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import opt_einsum

from teletensor_protocol.contraction import Contraction
from teletensor_protocol.ops import products as ops
from teletensor_protocol.spec import Shape, Spec, row_major
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.scratch import allocated_by
from teletensor_server.kernels.registry import kernel


class _Step(NamedTuple):
    """One product, with its axes in the four groups of a batched matrix product."""

    left: int
    right: int
    """Factors are numbered from the operands on, and each step makes the next."""
    batch: str
    rows: str
    inner: str
    columns: str

    @property
    def term(self) -> str:
        return self.batch + self.rows + self.columns

    @property
    def matrices(self) -> tuple[tuple[str, ...], ...]:
        return (self.batch, self.rows, self.inner), (self.batch, self.inner, self.columns)


class _Schedule(NamedTuple):
    """Axes of length 1 play no part, which is how they broadcast."""

    lengths: dict[str, int]
    terms: list[str]
    """The axes of each factor. An operand has lost its repeated ones, and those that nothing else has."""
    steps: list[_Step]

    def shape(self, letters: Iterable[str]) -> Shape:
        return tuple(self.lengths[letter] for letter in letters)

    def size(self, letters: Iterable[str]) -> int:
        return math.prod(self.shape(letters))


def _long_axes(term: str, shape: Shape) -> str:
    return "".join(letter for letter, length in zip(term, shape, strict=True) if length != 1)


@functools.lru_cache(maxsize=256)
def _schedule(contraction: Contraction, shapes: tuple[Shape, ...]) -> _Schedule:
    terms = [dict.fromkeys(_long_axes(term, shape)) for term, shape in zip(contraction.inputs, shapes, strict=True)]
    uses = Counter(itertools.chain(contraction.output, *terms))
    schedule = _Schedule(contraction.lengths(shapes), ["".join(c for c in t if uses[c] > 1) for t in terms], [])
    if len(terms) == 1:
        return schedule
    # It searches less as the factors get more, down to a greedy choice from 15 on.
    path = opt_einsum.paths.auto([*map(frozenset, schedule.terms)], frozenset(contraction.output), schedule.lengths)
    live = list(range(len(terms)))
    for places in path:
        first, second = (live[place] for place in sorted(places))
        left, right = schedule.terms[first], schedule.terms[second]
        step = _Step(
            first,
            second,
            batch="".join(letter for letter in left if letter in right and uses[letter] > 2),
            rows="".join(letter for letter in left if letter not in right),
            inner="".join(letter for letter in left if letter in right and uses[letter] == 2),
            columns="".join(letter for letter in right if letter not in left),
        )
        uses.subtract(step.batch)
        live = [factor for factor in live if factor not in (first, second)] + [len(schedule.terms)]
        schedule.terms.append(step.term)
        schedule.steps.append(step)
    return schedule


def _peak_bytes(*specs: Spec, contraction: Contraction, result: Spec, xp: Namespace) -> int:
    """The most that is held at one step: the live factors, packed copies of two of them, and their product."""
    if any(0 in spec.shape for spec in specs):
        return 0
    schedule = _schedule(contraction, tuple(spec.shape for spec in specs))
    sizes = list(map(schedule.size, schedule.terms))
    held = [0 if size == spec.size else size for spec, size in zip(specs, sizes, strict=False)]
    packed = [spec.ndim <= 2 and 1 in spec.strides and 0 not in spec.strides for spec in specs]
    dtype, peak = specs[0].dtype, sum(held) * specs[0].dtype.itemsize
    for spec, term, kept in zip(specs, contraction.inputs, schedule.terms, strict=False):
        peak += allocated_by(xp.sum, spec, tuple(axis for axis, letter in enumerate(term) if letter not in kept), dtype)
    for step in schedule.steps:
        copies = sum(sizes[i] for i in (step.left, step.right) if step.batch or i >= len(specs) or not packed[i])
        held.append(sizes[len(held)])
        shapes = [tuple(map(schedule.size, groups)) for groups in step.matrices]
        own = allocated_by(xp.matmul, *(Spec(shape, dtype, row_major(shape)) for shape in shapes)) if step.inner else 0
        peak = max(peak, (sum(held) + copies) * dtype.itemsize + own)
        held[step.left] = held[step.right] = 0
    if schedule.steps and schedule.terms[-1] == _long_axes(contraction.output, result.shape):
        peak -= result.size * dtype.itemsize * (len(specs) == 2)  # The one product is the result.
    return min(peak, 2**62)


def _simplified(xp: Namespace, x: Array, term: str, kept: str) -> Array:
    """Drop the axes of length 1, take diagonals of repeated ones, and sum those that are not `kept`."""
    term = _long_axes(term, x.shape)
    x = x.reshape([length for length in x.shape if length != 1])
    order = list(dict.fromkeys(term))
    for letter in order:
        while term.count(letter) > 1:
            x = xp.diagonal(x, 0, term.index(letter), term.index(letter, term.index(letter) + 1))
            term = term.replace(letter, "", 2) + letter
    x = _arranged(xp, x, term, order)
    summed = tuple(axis for axis, letter in enumerate(order) if letter not in kept)
    return xp.sum(x, axis=summed, dtype=x.dtype) if summed else x


def _arranged(xp: Namespace, x: Array, term: str, order: Iterable[str]) -> Array:
    return xp.permute_dims(x, tuple(map(term.index, order)))


@kernel(ops.DOT, ops.EINSUM, ops.OUTER, ops.TENSORDOT, scratch=_peak_bytes, calls_blas=True)
def contract(xp: Namespace, *arrays: Array, contraction: Contraction, result: Spec) -> Array:
    if any(0 in x.shape for x in arrays):
        return xp.zeros(result.shape, dtype=result.dtype)
    schedule = _schedule(contraction, tuple(tuple(x.shape) for x in arrays))
    terms = schedule.terms
    factors = {i: _simplified(xp, x, contraction.inputs[i], terms[i]) for i, x in enumerate(arrays)}

    def matrices(factor: int, groups: tuple[str, ...]) -> Array:
        x = _arranged(xp, factors.pop(factor), terms[factor], "".join(groups))
        return x.reshape([schedule.size(group) for group in groups])

    for number, step in enumerate(schedule.steps, len(arrays)):
        multiply = xp.matmul if step.inner else xp.multiply
        factors[number] = multiply(*map(matrices, step[:2], step.matrices)).reshape(schedule.shape(step.term))
    order = _long_axes(contraction.output, result.shape)
    return _arranged(xp, factors[len(terms) - 1], terms[-1], order).reshape(result.shape)
