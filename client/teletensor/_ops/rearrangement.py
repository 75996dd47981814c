"""Functions beyond the standard that cut tensors up, pad them or lay them out anew."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor._ops.indexing import write_at
from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Int, Ints
from teletensor_protocol.errors import Error, InvalidArgument, InvalidType, quote
from teletensor_protocol.index import along
from teletensor_protocol.ops import rearrangement as ops
from teletensor_protocol.ops.indexing import INCR_SUBTENSOR
from teletensor_protocol.spec import Shape, normalize_axis

_INT, _INTS = Int(), Ints()


def ravel(x: Operand, /) -> Tensor:
    """The elements in row-major order: a view of a row-major tensor, and a copy of any other."""
    return xp.reshape(xp.ascontiguousarray(x), -1)


def swapaxes(x: Operand, /, axis1: int, axis2: int) -> Tensor:
    """A view with two axes swapped."""
    x = xp.asarray(x)
    try:
        first, second = (normalize_axis(_INT.canonical("an axis", axis), x.ndim) for axis in (axis1, axis2))
    except Error as error:
        raise type(error)(f"swapaxes: {error}") from None
    axes = list(range(x.ndim))
    axes[first], axes[second] = second, first
    return xp.permute_dims(x, axes)


def dimshuffle(x: Operand, pattern: Sequence[int | str]) -> Tensor:
    """A view whose axes are those that `pattern` lists, with a new one of length 1 for each `"x"`.

    An axis that is left out must have length 1, and none may repeat.
    """
    if not isinstance(pattern, Sequence | np.ndarray):
        raise InvalidType(f"dimshuffle: the pattern must be a list, not {quote(pattern)}")
    for entry in pattern:
        if isinstance(entry, str) and entry != "x":
            raise InvalidArgument(f"dimshuffle: {quote(entry)} in the pattern is neither an axis nor 'x'")
    words = [entry if isinstance(entry, str) else _INT.canonical("dimshuffle: an axis", entry) for entry in pattern]
    return apply(ops.DIMSHUFFLE, xp.asarray(x), pattern=",".join(map(str, words)))


@gradient(ops.DIMSHUFFLE, takes_complex=True)
def _dimshuffle_gradient(g: Tensor, out: Tensor, x: Tensor, *, pattern: str) -> Tensor:
    places = {axis % x.ndim: place for place, axis in enumerate(ops.shuffled_axes(pattern)) if axis is not None}
    return dimshuffle(g, [places.get(axis, "x") for axis in range(x.ndim)])


def concatenate(arrays: Sequence[Operand], /, axis: int | None = 0) -> Tensor:
    """NumPy's name for `concat`."""
    return xp.concat(arrays, axis=axis)


def split(x: Operand, /, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Views of the parts of `x` along `axis`: so many equal ones, or those between the given positions."""
    listed = isinstance(indices_or_sections, Sequence) or getattr(indices_or_sections, "ndim", 0) > 0
    sections, indices = (None, indices_or_sections) if listed else (indices_or_sections, None)
    return list(apply_many(ops.SPLIT, xp.asarray(x), sections=sections, indices=indices, axis=axis))


@gradient(ops.SPLIT, takes_complex=True)
def _split_gradient(g: Any, out: Any, x: Tensor, *, sections: int | None, indices: Shape | None, axis: int) -> Tensor:
    if isinstance(g, Tensor):
        return g
    joined = xp.concat(g, axis=axis)
    if joined.shape == x.shape:
        return joined
    # Some parts overlap.
    places = xp.concat(apply_many(ops.SPLIT, xp.arange(x.shape[axis], device=x.device), indices=indices))
    return write_at(INCR_SUBTENSOR, xp.zeros_like(x), along(axis % x.ndim, places), joined)


def param_pack_split(x: Operand, /, shapes: Sequence[int | Sequence[int]]) -> list[Tensor]:
    """Consecutive views of a flat tensor in the given shapes, whose sizes must add up to its size."""
    if not isinstance(shapes, Sequence | np.ndarray):
        raise InvalidType(f"param_pack_split: shapes must be a list, not {quote(shapes)}")
    parts = [_INTS.canonical("param_pack_split: a shape", shape) for shape in shapes]
    ranks, lengths = [len(shape) for shape in parts], [length for shape in parts for length in shape]
    return list(apply_many(ops.PARAM_PACK_SPLIT, xp.asarray(x), ranks=ranks, lengths=lengths))


@gradient(ops.PARAM_PACK_SPLIT, takes_complex=True)
def _param_pack_split_gradient(g: Any, out: Any, x: Tensor, **_: Any) -> Tensor:
    return param_pack_concat([g] if isinstance(g, Tensor) else g)


def param_pack_concat(tensors: Sequence[Operand], /) -> Tensor:
    """One flat tensor of all the tensors' elements: the inverse of `param_pack_split`."""
    return xp.concat(tensors, axis=None)


def pad(x: Operand, /, pad_width: Any, mode: str = "constant", *, constant_values: Operand | None = None) -> Tensor:
    """A copy with margins. `pad_width` is one width, a pair (before, after), or such a pair for each axis.

    `mode` is `constant`, `edge`, `reflect`, `symmetric` or `wrap`. `constant_values`, zero by default, has
    the same forms as `pad_width`.
    """
    x = xp.asarray(x)
    try:
        widths = np.broadcast_to(np.asarray(pad_width), (x.ndim, 2)).ravel().tolist()
    except ValueError:
        raise InvalidArgument(f"pad: pad_width {quote(pad_width)} does not fit shape {x.shape}") from None
    return apply(ops.PAD, x, constant_values, pad_width=widths, mode=mode)


@gradient(ops.PAD, takes_complex=True)
def _pad_gradient(g: Tensor, out: Tensor, x: Tensor, constants: Any, *, pad_width: Shape, mode: str) -> Any:
    def numbered(like: Tensor) -> Tensor:
        return xp.arange(like.size, device=g.device).reshape(like.shape)

    def gathered(sources: Tensor, like: Tensor) -> Tensor:
        """Padding the elements' numbers shows where each one went. The number -1 collects what is left."""
        sums = write_at(INCR_SUBTENSOR, xp.zeros(like.size + 1, g.dtype, device=g.device), sources, g)
        return sums[:-1].reshape(like.shape)

    def by_constants() -> Tensor:
        blank = xp.full_like(x, -1, dtypes.INT64)
        return gathered(apply(ops.PAD, blank, numbered(constants), pad_width=pad_width), constants)

    if mode != "constant":
        return gathered(apply(ops.PAD, numbered(x), pad_width=pad_width, mode=mode), x)
    inner = [slice(before, before + length) for before, length in zip(pad_width[::2], x.shape, strict=True)]
    return g[(*inner, ...)], by_constants


def resize(x: Operand, /, shape: int | Sequence[int]) -> Tensor:
    """A new tensor of `shape`, filled with the elements of `x` over and over; with zeros if there are none."""
    return apply(ops.RESIZE, x, shape=shape)


@gradient(ops.RESIZE, takes_complex=True)
def _resize_gradient(g: Tensor, out: Tensor, x: Tensor, **_: Any) -> Tensor | None:
    if not x.size:
        return None
    rounds = -(-g.size // x.size)
    return xp.sum(pad(g.reshape(-1), (0, rounds * x.size - g.size)).reshape(rounds, *x.shape), axis=0)


def diag(x: Operand, /, k: int = 0) -> Tensor:
    """A matrix with a vector on its `k`-th diagonal, or a copy of that diagonal of a matrix. Positive is above."""
    return apply(ops.DIAG, x, k=k)


@gradient(ops.DIAG, takes_complex=True)
def _diag_gradient(g: Tensor, out: Tensor, x: Tensor, *, k: int) -> Tensor | None:
    if x.ndim == 1:
        return diag(g, k)
    if not g.size:
        return None
    steps = xp.arange(g.size, device=g.device)
    return write_at(INCR_SUBTENSOR, xp.zeros_like(x), (steps + max(-k, 0), steps + max(k, 0)), g)
