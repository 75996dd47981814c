"""The operators of `Tensor`, and the methods that it only declares. Importing this module attaches them."""

import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core import host_data
from teletensor._core.dispatch import apply
from teletensor._core.tensor import API_VERSIONS, Axes, DeviceLike, Operand, Tensor
from teletensor._interop import dlpack, files, numpy_protocols, printing
from teletensor._ops import indexing
from teletensor_protocol.errors import InvalidArgument, quote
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


def _attach_reduction(function: Callable[..., Tensor]) -> None:
    def plain(self: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return function(self, axis, keepdims=keepdims)

    def total(self: Tensor, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
        return function(self, axis, dtype=dtype, keepdims=keepdims)

    def spread(self: Tensor, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        return function(self, axis, correction=ddof, keepdims=keepdims)

    name = function.__name__
    _attach(name, total if name in ("sum", "prod") else spread if name in ("var", "std") else plain)


for _function in (xp.sum, xp.prod, xp.mean, xp.var, xp.std, xp.max, xp.min, xp.any, xp.all, xp.argmax, xp.argmin):
    _attach_reduction(_function)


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

    def __array_namespace__(self: Any, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise InvalidArgument(f"the Array API versions are {', '.join(API_VERSIONS)}, not {quote(api_version)}")
        return sys.modules["teletensor"]

    def _download(self: Any) -> Any:
        return host_data.download(self)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return xp.asarray, (self.numpy(),)

    def copy(self: Any, device: DeviceLike = None) -> Tensor:
        return xp.asarray(self, device=device, copy=True)

    def to_device(self: Any, device: DeviceLike, /, *, stream: None = None) -> Tensor:
        if stream is not None:
            raise InvalidArgument("to_device takes no stream")
        return xp.asarray(self, device=device)

    def astype(self: Any, dtype: DTypeLike, *, copy: bool = True) -> Tensor:
        return xp.astype(self, dtype, copy=copy)

    def reshape(self: Any, *shape: Any) -> Tensor:
        return xp.reshape(self, shape[0] if len(shape) == 1 else shape)

    def flatten(self: Any) -> Tensor:
        return xp.reshape(self, -1, copy=True)

    def transpose(self: Any, *axes: Any) -> Tensor:
        order = axes[0] if len(axes) == 1 else axes or None
        return xp.permute_dims(self, tuple(reversed(range(self.ndim))) if order is None else order)

    def squeeze(self: Any, axis: Axes = None) -> Tensor:
        return xp.squeeze(self, axis)

    def clip(self: Any, min: Operand | None = None, max: Operand | None = None, *, out: Tensor | None = None) -> Tensor:
        return xp.clip(self, min, max, out=out)


for _name, _member in vars(_Methods).items():
    if isinstance(_member, FunctionType) and _name != "__annotate_func__":
        _attach(_name, _member)
Tensor.mT = property(xp.matrix_transpose)  # type: ignore[assignment, method-assign]
