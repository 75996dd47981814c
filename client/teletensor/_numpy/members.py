"""The methods and attributes of NumPy's arrays that are not just its functions of the same names."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core import tracing
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Operand, Tensor
from teletensor._numpy.common import tensor
from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, InvalidType, NotFound, quote
from teletensor_protocol.ops.storage import AS_STRIDED
from teletensor_protocol.spec import Shape


def _reinterpreted(x: Tensor, dtype: DType, offset: int, last: tuple[int, int] | None) -> Tensor:
    """A view of the same bytes. `last` is a new length and stride for the last axis."""
    backwards = tuple(axis for axis, stride in enumerate(x._handle.kind.spec.strides) if stride < 0)
    x = xp.flip(x, backwards) if backwards else x
    axes = [
        (length, step * x.dtype.itemsize) for length, step in zip(x.shape, x._handle.kind.spec.strides, strict=True)
    ]
    if last is not None:
        axes[-1] = last
    if any(length > 1 and step % dtype.itemsize for length, step in axes):
        raise InvalidArgument(f"the rows of this tensor do not start where a {dtype} could; view a copy")
    shape, strides = [length for length, _ in axes], [step // dtype.itemsize for _, step in axes]
    view = apply(AS_STRIDED, x, offset if x.size else 0, shape=shape, strides=strides, dtype=dtype)
    return xp.flip(view, backwards) if backwards else view


def view(self: Tensor, dtype: DTypeLike | None = None) -> Tensor:
    """The same bytes as another dtype. One of another size changes the length of the last axis."""
    if dtype is None or (wanted := dtypes.canonical(dtype)) == self.dtype:
        return self[...]
    if wanted.itemsize == self.dtype.itemsize:
        return _reinterpreted(self, wanted, 0, None)
    if not self.shape or (self.shape[-1] > 1 and self.size and self._handle.kind.spec.strides[-1] != 1):
        raise InvalidArgument("for a dtype of another size, the last axis must exist and be contiguous")
    length, rest = divmod(self.shape[-1] * self.dtype.itemsize, wanted.itemsize)
    if rest:
        raise InvalidArgument(f"the bytes of the last axis are not a whole number of {wanted} values")
    return _reinterpreted(self, wanted, 0, (length, wanted.itemsize))


def _frozen(x: Tensor) -> Tensor:
    return xp.broadcast_to(x, x.shape)


def real(self: Tensor) -> Tensor:
    """A view of the real parts. While `grad` or `jit` watches, it is a copy that cannot be written to."""
    if self.dtype.kind != "c":
        return self
    return _frozen(xp.real(self)) if tracing.thread.stack else _reinterpreted(self, dtypes.to_real(self.dtype), 0, None)


def imag(self: Tensor) -> Tensor:
    """As `real`, for the imaginary parts. Those of real numbers are zeros that cannot be written to."""
    if self.dtype.kind != "c":
        return xp.broadcast_to(xp.zeros((), self.dtype, device=self.device), self.shape)
    return _frozen(xp.imag(self)) if tracing.thread.stack else _reinterpreted(self, dtypes.to_real(self.dtype), 1, None)


def set_real(self: Tensor, value: Operand) -> None:
    real(self)[...] = value


def set_imag(self: Tensor, value: Operand) -> None:
    imag(self)[...] = value


def strides(self: Tensor) -> Shape:
    """The bytes from one element to the next along each axis."""
    return tuple(step * self.dtype.itemsize for step in self._handle.kind.spec.strides)


class Flags(NamedTuple):
    c_contiguous: bool
    f_contiguous: bool
    writeable: bool
    owndata: bool

    def __getitem__(self, name: Any) -> Any:
        for field, value in zip(self._fields, self, strict=True):
            if name in (field.upper(), field[0].upper()):
                return value
        raise NotFound(f"there is no flag {quote(name)}")


def flags(self: Tensor) -> Flags:
    """Whether it is row-major, column-major, writeable, and no view of another tensor."""
    spec = self._handle.kind.spec
    backwards = spec.view(spec.shape[::-1], spec.strides[::-1])
    owns = self._handle.storage.first_id == self._handle.id
    return Flags(spec.is_row_major or not spec.size, backwards.is_row_major or not spec.size, not spec.readonly, owns)


class Flat:
    """A tensor's elements in row-major order, to iterate over, read or write."""

    def __init__(self, base: Tensor) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.base.reshape(-1))

    def __getitem__(self, index: Any) -> Tensor:
        return xp.copy(self.base.reshape(-1)[index])

    def __setitem__(self, index: Any, value: Operand) -> None:
        """Too few values are repeated."""
        x, values = self.base, tensor(value, self.base.dtype, beside=self.base)
        if isinstance(index, tuple):
            raise InvalidType("flat takes one index")
        flat = x.reshape(-1)
        if values.size > 1:
            values = xp.resize(values, flat[index].shape)
        if values.size:
            flat[index] = values if values.size > 1 else values.reshape(())
        if flat._handle.storage is not x._handle.storage:
            x[...] = flat.reshape(x.shape)


def set_flat(self: Tensor, value: Operand) -> None:
    Flat(self)[:] = value


def resize(self: Tensor, *new_shape: Any, refcheck: bool = True) -> None:
    """Give it a new shape in place, cut off or filled up with zeros. Views of it keep the old elements."""
    if not self._handle.kind.spec.is_row_major or self._handle.storage.named:
        raise InvalidArgument("only a row-major tensor that has no name can be resized in place")
    grown = xp.zeros(new_shape[0] if len(new_shape) == 1 else new_shape, self.dtype, device=self.device)
    if grown.size == self.size:
        grown = self.reshape(grown.shape)
    else:
        xp.copy_data(grown, self, min(grown.size, self.size))
    self._handle = grown._handle


def tobytes(self: Tensor, order: Any = "C") -> bytes:
    """Download the values as bytes."""
    is_column_major = flags(self).f_contiguous and not flags(self).c_contiguous
    return self._download().tobytes("F" if order == "A" and is_column_major else order)


def tofile(self: Tensor, fid: Any, /, sep: str = "", format: str = "%s") -> None:
    """Download the values, and write them to a local file as NumPy does."""
    self._download().tofile(fid, sep, format)
