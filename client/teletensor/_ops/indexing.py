"""`x[index]` and its relatives. Integers and the starts of slices travel as data, not in the signature."""

import operator
from typing import Any

import numpy as np

import teletensor._ops as xp
from teletensor._core import tracing
from teletensor._core.dispatch import apply
from teletensor._core.host_data import host_array, is_torch
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops import slices
from teletensor._ops.gradients import Sparse, gradient
from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import Error, InvalidArgument, InvalidType, OutOfRange, quote
from teletensor_protocol.index import shift_operands
from teletensor_protocol.limits import FUSED_ELEMENTS
from teletensor_protocol.op import Op
from teletensor_protocol.ops import indexing as ops


def getitem(self: Tensor, index: Any) -> Tensor:
    key = slices.key_of(index)
    if key is not None and (view := slices.kept(self._handle, key)) is not None:
        return view
    text, operands = slices.encoded(encode_index, self, index, key, 1)
    result = apply(ops.GETITEM, self, *operands, index=text)
    if key is not None:
        slices.keep(self._handle, key, result._handle)
    return result


def setitem(self: Tensor, index: Any, value: Operand) -> None:
    if type(value) is Tensor and _may_fuse(self, index, value) and (view := getitem(self, index)).shape == value.shape:
        xp.positive(value, out=view)
    else:
        write_at(ops.SETITEM, self, index, value)


def _may_fuse(x: Tensor, index: Any, value: Tensor) -> bool:
    """Whether to write with an element-wise op, which a chain can end in, and which takes all the threads."""
    if value.size < FUSED_ELEMENTS or value._handle.storage is x._handle.storage or tracing.thread.stack:
        return False
    is_plain = value.dtype == x.dtype != dtypes.BOOL and not x._handle.kind.spec.readonly
    return is_plain and value.device is x.device and x.device.name == "cpu" and slices.key_of(index) is not None


def write_at(op: Op, x: Tensor, index: Any, value: Operand) -> Tensor:
    """Apply one of the ops that take a tensor, a value and an index."""
    text, operands = slices.encoded(encode_index, x, index, slices.key_of(index), 2)
    if isinstance(value, list | tuple | np.ndarray) and op is not ops.INCR_SUBTENSOR:
        value = xp.asarray(value, x.dtype, device=x.device)
    return apply(op, x, value, *operands, index=text)


@gradient(ops.GETITEM, keeps="indices", takes_complex=True)
def _getitem_gradient(g: Tensor, out: Tensor, x: Tensor, *indices: Any, index: str) -> Sparse:
    return Sparse(g, shift_operands(index, 1), indices)


@gradient(ops.INCR_SUBTENSOR, ops.ADD_AT, keeps="indices", takes_complex=True)
def _incr_subtensor_gradient(g: Tensor, out: Tensor, x: Tensor, value: Any, *indices: Any, index: str) -> Any:
    return g, lambda: apply(ops.GETITEM, g, *indices, index=shift_operands(index, -1))


@gradient(ops.SET_SUBTENSOR, keeps="indices", takes_complex=True)
def _set_subtensor_gradient(g: Tensor, out: Tensor, x: Tensor, value: Any, *indices: Any, index: str) -> Any:
    def read(source: Tensor) -> Tensor:
        return apply(ops.GETITEM, source, *indices, index=shift_operands(index, -1))

    def by_value() -> Tensor:
        picked = read(g)
        if not any(isinstance(i, Tensor) and i.ndim and i.dtype != dtypes.BOOL for i in indices):
            return picked
        # Of repeated indices only the last one's value got through. Writing numbers shows which that was.
        numbers = xp.arange(picked.size, device=g.device).reshape(picked.shape)
        written = apply(ops.SET_SUBTENSOR, xp.zeros_like(g, dtypes.INT64), numbers, *indices, index=index)
        return xp.where(read(written) == numbers, picked, 0)

    return lambda: apply(ops.SET_SUBTENSOR, g, 0, *indices, index=index), by_value


def encode_index(x: Tensor, index: Any, first: int) -> tuple[str, list[Any]]:
    """The index as text, and the operands that it refers to, numbered from `first`."""
    items = [index_item(x, item) for item in (index if isinstance(index, tuple) else (index,))]
    widths = [_width(item) for item in items]
    words: list[str] = []
    operands: list[Any] = []
    axis, shape = 0, x.shape
    for item, width in zip(items, widths, strict=True):
        if item is None or item is ...:
            words.append("None" if item is None else "...")
            axis += 0 if item is None else max(len(shape) - sum(widths), 0)
        elif type(item) is slice:
            # With too many axes any length will do, since the rule is about to refuse the index.
            length = shape[axis] if axis < len(shape) else 0
            steps = slice_steps(item, length)
            if not steps or (len(steps) == length and steps.step == 1):
                words.append(":" if steps else ":0")
            else:
                words.append(f"${first + len(operands)}#{len(steps)}:{steps.step if len(steps) > 1 else 1}")
                operands.append(steps.start)
        elif type(item) is Tensor and not item.shape and item.dtype.kind in "iu":
            words.append(f"int(${first + len(operands)})")
            operands.append(item)
        else:
            if isinstance(item, np.ndarray):
                if axis < len(shape) and all(map(_picks_something, items)):
                    check_range(item, shape[axis])
                item = xp.asarray(item, device=x.device)
            words.append(f"${first + len(operands)}")
            operands.append(item)
        axis += width
    return ",".join(words), operands


def index_item(x: Tensor, item: Any) -> Any:
    """An entry of an index as None, `...`, an int, a slice, a tensor or a host array."""
    if type(item) is int and abs(item) >= 2**63:
        raise OutOfRange(f"index {quote(item)} is out of range for any axis")
    if item is None or item is ... or type(item) in (int, slice, Tensor):
        return item
    if isinstance(item, list | tuple) and any(isinstance(part, Tensor) for part in item):
        return xp.asarray(item, device=x.device)
    if isinstance(item, bool | np.bool | np.ndarray | list | tuple | range) or hasattr(item, "__len__"):
        try:
            array = host_array(item)
        except InvalidType:
            raise _not_an_index(item) from None
        if array.dtype.kind == "u" or (not array.size and not isinstance(item, np.ndarray)):
            array = np.minimum(array.astype(np.uint64), 2**63 - 1).astype(np.int64)
        return int(array) if is_torch(item) and not array.shape and array.dtype.kind == "i" else array
    if hasattr(item, "__index__"):
        return index_item(x, int(operator.index(item)))
    raise _not_an_index(item)


def _picks_something(item: Any) -> bool:
    """False for an array that may be empty. Beside one, NumPy looks at no index."""
    return not isinstance(item, Tensor | np.ndarray) or (item.size > 0 and item.dtype.kind in "iu")


def check_range(indices: HostArray, length: int) -> None:
    """Indices that are on the host need not wait for the server to refuse them."""
    for index in (int(indices.min()), int(indices.max())):
        if not -length <= index < length:
            raise OutOfRange(f"index {index} is out of range for an axis of length {length}")


def _not_an_index(item: object) -> OutOfRange:
    return OutOfRange(f"an index holds integers, slices, None, ... and integer or bool arrays, not {quote(item)}")


def _width(item: Any) -> int:
    """How many axes of the tensor an item stands for."""
    if isinstance(item, Tensor | np.ndarray) and item.dtype == dtypes.BOOL:
        return item.ndim
    return 0 if item is None or item is ... else 1


def slice_steps(item: slice, length: int) -> range:
    try:
        return range(length)[item]
    except Error as error:
        if isinstance(error, InvalidArgument):
            raise InvalidArgument(f"{error}; for a slice whose start is a tensor, use dynamic_slice") from None
        raise
    except TypeError:
        raise InvalidType(f"the bounds of a slice must be integers or None: {quote(item)}") from None
    except ValueError:
        raise InvalidArgument("a slice's step cannot be zero") from None
