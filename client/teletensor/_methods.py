"""The operators of `Tensor`, and the methods that it only declares. Importing this module attaches them."""

import operator
import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor import _numpy
from teletensor._core import host_data
from teletensor._core.dispatch import apply
from teletensor._core.tensor import API_VERSIONS, Axes, DeviceLike, Operand, Tensor
from teletensor._interop import dlpack, files, numpy_protocols, printing
from teletensor._numpy import members
from teletensor._ops import indexing
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.ops import elementwise as ops


def _attach(name: str, function: Callable[..., Any]) -> None:
    function.__name__, function.__qualname__ = name, f"Tensor.{name}"
    function.__doc__ = getattr(vars(Tensor).get(name, function), "__doc__", None)
    setattr(Tensor, name, function)


def _attach_unary(name: str, function: Callable[..., Tensor]) -> None:
    _attach(f"__{name}__", lambda self: function(self))


def _attach_binary(name: str, function: Callable[..., Any], forms: str = "ri") -> None:
    """`forms` has `r` for a reflected form, and `i` for one that works in place, as `+=` does."""
    _attach(f"__{name}__", lambda self, other: function(self, other))
    if "r" in forms:
        _attach(f"__r{name}__", lambda self, other: function(other, self))
    if "i" in forms:
        _attach(f"__i{name}__", lambda self, other: function(self, other, out=self))


def _equality(compare: Callable[..., Tensor], x: Tensor, other: Any) -> Any:
    return NotImplemented if other is None or isinstance(other, str) else compare(x, other)


_attach_unary("abs", xp.abs)
_attach_unary("invert", xp.bitwise_invert)
_attach_unary("neg", xp.negative)
_attach_unary("pos", xp.positive)
_attach_binary("add", partial(apply, ops.ADD))
_attach_binary("sub", partial(apply, ops.SUBTRACT))
_attach_binary("mul", partial(apply, ops.MULTIPLY))
_attach_binary("truediv", partial(apply, ops.DIVIDE))
_attach_binary("floordiv", xp.floor_divide)
_attach_binary("mod", xp.remainder)
_attach_binary("divmod", lambda x1, x2: (xp.floor_divide(x1, x2), xp.remainder(x1, x2)), "r")
_attach_binary("pow", xp.pow)
_attach_binary("matmul", xp.matmul)
_attach_binary("and", xp.bitwise_and)
_attach_binary("or", xp.bitwise_or)
_attach_binary("xor", xp.bitwise_xor)
_attach_binary("lshift", xp.bitwise_left_shift)
_attach_binary("rshift", xp.bitwise_right_shift)
_attach_binary("lt", xp.less, "")
_attach_binary("le", xp.less_equal, "")
_attach_binary("gt", xp.greater, "")
_attach_binary("ge", xp.greater_equal, "")
_attach_binary("eq", partial(_equality, xp.equal), "")
_attach_binary("ne", partial(_equality, xp.not_equal), "")


_FUNCTIONS = """
    all any argmax argmin argpartition argsort choose clip cumprod cumsum diagonal dot max mean min nonzero prod put
    ravel repeat round searchsorted std sum swapaxes take trace var
"""
for _name in _FUNCTIONS.split():
    setattr(Tensor, _name, getattr(_numpy, _name))
for _name, _property in {
    "flags": property(members.flags),
    "flat": property(members.Flat, members.set_flat),
    "imag": property(members.imag, members.set_imag),
    "mT": property(xp.matrix_transpose),
    "real": property(members.real, members.set_real),
    "strides": property(members.strides),
}.items():
    setattr(Tensor, _name, _property)


class _Methods:
    __array__ = numpy_protocols.export_array
    __array_function__ = numpy_protocols.call_function
    __array_ufunc__ = numpy_protocols.call_ufunc
    __dlpack__ = dlpack.export
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    __repr__ = printing.to_repr
    __str__ = printing.to_str
    numpy = host_data.to_host
    to_proto = files.to_proto
    resize, tobytes, tofile, view = members.resize, members.tobytes, members.tofile, members.view

    def __array_namespace__(self: Any, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise InvalidArgument(f"the Array API versions are {', '.join(API_VERSIONS)}, not {quote(api_version)}")
        return sys.modules["teletensor"]

    def _download(self: Any) -> Any:
        return host_data.download(self)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return _numpy.asarray, (self.numpy(),)

    def copy(self: Any, device: DeviceLike = None, *, order: str = "C") -> Tensor:
        if isinstance(device, str) and device in ("A", "C", "F", "K"):
            return self.copy(order=device)  # type: ignore[no-any-return]
        copy = xp.asarray(self, device=device, copy=True)
        return copy if order == "C" else _numpy.copy(copy if device else self, order=order)

    def to_device(self: Any, device: DeviceLike, /, *, stream: None = None) -> Tensor:
        if stream is not None:
            raise InvalidArgument("to_device takes no stream")
        return xp.asarray(self, device=device)

    def astype(
        self: Any, dtype: DTypeLike, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Tensor:
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise InvalidType(f"{self.dtype} cannot be cast to {np.dtype(dtype)} by the rule {quote(casting)}")
        converted = xp.astype(self, dtype, copy=copy)
        return converted if order == "K" else _numpy.asarray(converted, order=order)

    def reshape(self: Any, *shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
        lengths = shape[0] if len(shape) == 1 else shape
        return xp.reshape(self, lengths, copy=copy) if order == "C" else _numpy.reshape(self, lengths, order, copy=copy)

    def flatten(self: Any, order: str = "C") -> Tensor:
        return xp.reshape(self, -1, copy=True) if order == "C" else xp.copy(_numpy.ravel(self, order))

    def sort(self: Any, axis: int = -1, kind: Any = None, order: None = None, *, stable: bool | None = None) -> None:
        self[...] = _numpy.sort(self, operator.index(axis), kind, order, stable=stable)

    def partition(self: Any, kth: Operand, axis: int = -1, kind: Any = "introselect", order: None = None) -> None:
        self[...] = _numpy.partition(self, kth, operator.index(axis), kind, order)

    def compress(self: Any, condition: Operand, axis: int | None = None, out: Tensor | None = None) -> Tensor:
        return _numpy.compress(condition, self, axis, out)

    def conj(self: Any) -> Tensor:
        return xp.conj(self) if self.dtype.kind == "c" else self

    def transpose(self: Any, *axes: Any) -> Tensor:
        order = axes[0] if len(axes) == 1 else axes or None
        return xp.permute_dims(self, tuple(reversed(range(self.ndim))) if order is None else order)

    def squeeze(self: Any, axis: Axes = None) -> Tensor:
        return xp.squeeze(self, axis)


for _name, _member in vars(_Methods).items():
    if isinstance(_member, FunctionType) and _name != "__annotate_func__":
        _attach(_name, _member)
Tensor.conjugate = Tensor.conj
