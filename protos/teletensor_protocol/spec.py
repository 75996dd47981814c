"""What is known of a tensor without its values, and the arithmetic of shapes and strides."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, InvalidAxis, LimitExceeded, Overflow, quote
from teletensor_protocol.limits import MAX_ELEMENTS, MAX_RANK

Shape: TypeAlias = tuple[int, ...]
Number: TypeAlias = bool | int | float | complex


class Spec(NamedTuple):
    """An operand's dtype and layout. The offset into its storage is data, and so not part of it.

    Build one with `new`, `view` or `number_spec`. They give equal layouts equal strides.
    """

    shape: Shape
    dtype: DType
    strides: Shape
    """In elements."""
    readonly: bool = False
    weak: bool = False
    """It takes the precision of the tensors beside it, as a Python number does."""
    number: bool = False
    """It is a number that travels with the call, and has no storage."""

    @staticmethod
    def new(shape: Iterable[int], dtype: DType) -> "Spec":
        """A fresh row-major tensor."""
        shape = check_shape(shape)
        return Spec(shape, dtype, row_major(shape))

    def view(self, shape: Iterable[int], strides: Iterable[int], *, readonly: bool = False) -> "Spec":
        """Another layout over the same storage."""
        shape = check_shape(shape)
        dense, empty = row_major(shape), 0 in shape
        steps = tuple([d if n == 1 or empty else s for n, s, d in zip(shape, strides, dense, strict=True)])
        return Spec(shape, self.dtype, steps, self.readonly or readonly)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def kind(self) -> str:
        return dtypes.kind(self.dtype)

    @property
    def is_row_major(self) -> bool:
        return self.strides == row_major(self.shape)

    def blocks(self, limit: int) -> Iterator[tuple[int, "Spec"]]:
        """Cut into views of at most `limit` elements, in row-major order, each with its offset."""
        if self.size <= limit:
            yield 0, self
            return
        shape, strides = ((self.size,), (1,)) if self.is_row_major else (self.shape, self.strides)
        axis = next(a for a in range(len(shape)) if math.prod(shape[a + 1 :]) <= limit)
        rows = limit // math.prod(shape[axis + 1 :])
        for outer in np.ndindex(shape[:axis]):
            base = sum(i * stride for i, stride in zip(outer, strides, strict=False))
            for start in range(0, shape[axis], rows):
                block = (min(rows, shape[axis] - start), *shape[axis + 1 :])
                yield base + start * strides[axis], self.view(block, strides[axis:])

    def __str__(self) -> str:
        return f"{self.dtype} {self.shape}"


def number_spec(value: Number) -> Spec:
    """The spec of a Python number. An integer past 64 bits has none."""
    if isinstance(value, bool):
        dtype = dtypes.BOOL
    elif isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise Overflow(f"an integer of {value.bit_length()} bits does not fit any integer dtype")
        dtype = dtypes.INT64 if value < 2**63 else dtypes.UINT64
    else:
        dtype = dtypes.FLOAT64 if isinstance(value, float) else dtypes.COMPLEX128
    return Spec((), dtype, (), weak=True, number=True)


def check_shape(lengths: Iterable[int]) -> Shape:
    shape = tuple(lengths)
    if len(shape) > MAX_RANK:
        raise LimitExceeded(f"{len(shape)} axes are more than the limit of {MAX_RANK}")
    if shape and min(shape) < 0:
        raise InvalidArgument(f"shape {shape} has a negative length")
    # Empty axes count as one, or the strides of the others could overflow.
    if (math.prod(shape) or math.prod(filter(None, shape))) > MAX_ELEMENTS:
        raise LimitExceeded(f"shape {shape} has more elements than the limit of {MAX_ELEMENTS:,}")
    return shape


def row_major(shape: Shape) -> Shape:
    return _row_major(*shape)


@lru_cache(maxsize=1024, typed=True)
def _row_major(*shape: int) -> Shape:
    strides, step = [], 1
    for length in reversed(shape):
        strides.append(step)
        step *= length or 1
    return tuple(reversed(strides))


def broadcast_shapes(*shapes: Shape) -> Shape:
    if shapes and shapes.count(shapes[0]) == len(shapes):
        return tuple(shapes[0])
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, length in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = length
            elif length not in (1, result[axis]):
                raise InvalidArgument(f"shapes do not broadcast: {quote(shapes)[1:-1]}")
    return tuple(result)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(length in (1, wanted) for length, wanted in pairs)


def broadcast_view(spec: Spec, shape: Shape) -> Spec:
    if not broadcasts_to(spec.shape, shape):
        raise InvalidArgument(f"shape {spec.shape} does not broadcast to {quote(shape)}")
    kept = [0 if length == 1 else stride for length, stride in zip(spec.shape, spec.strides, strict=True)]
    return spec.view(shape, [0] * (len(shape) - spec.ndim) + kept, readonly=True)


def permuted_view(spec: Spec, axes: Sequence[int]) -> Spec:
    return spec.view([spec.shape[axis] for axis in axes], [spec.strides[axis] for axis in axes])


def reshaped_view(spec: Spec, shape: Shape) -> Spec | None:
    """The view of `spec` in another shape of the same size, or None where that needs a copy."""
    if spec.is_row_major:
        return spec.view(shape, row_major(shape))
    # Axes that follow each other evenly in memory form a run; each new axis must lie within one run.
    runs: list[tuple[int, int]] = []
    for length, stride in zip(spec.shape, spec.strides, strict=True):
        if runs and length > 1 and runs[-1][1] == length * stride:
            runs[-1] = (runs[-1][0] * length, stride)
        elif length > 1:
            runs.append((length, stride))
    strides, left, step = [], 1, 0
    for length in reversed(shape):
        if length > 1 and left == 1:
            left, step = runs.pop()
        if left % length:
            return None
        strides.append(step)
        left, step = left // length, step * length
    return spec.view(shape, reversed(strides))


def normalize_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise InvalidAxis(f"axis {axis} is out of range for a tensor of rank {ndim}")
    return axis % ndim


def normalize_axes(axes: Sequence[int] | None, ndim: int) -> Shape:
    """The axes counted from zero, in the order given. None means all of them."""
    if axes is None:
        return tuple(range(ndim))
    result = tuple([normalize_axis(axis, ndim) for axis in axes])
    if len(set(result)) < len(result):
        raise InvalidArgument(f"axes {quote(tuple(axes))} repeat an axis")
    return result
