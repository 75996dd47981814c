"""Questions about shapes, dtypes and storage, and those of NumPy's names that have nothing to do with a server."""

import math
from typing import Any

import numpy as np
from numpy import (
    bool_,
    cdouble,
    complexfloating,
    csingle,
    double,
    dtype,
    errstate,
    euler_gamma,
    exceptions,
    floating,
    generic,
    get_printoptions,
    geterr,
    half,
    index_exp,
    inexact,
    int_,
    intc,
    integer,
    intp,
    issubdtype,
    iterable,
    ndindex,
    number,
    printoptions,
    promote_types,
    s_,
    set_printoptions,
    seterr,
    signedinteger,
    single,
    uint,
    unsignedinteger,
)
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.tensor import Axes, Tensor
from teletensor._core.tensor import Tensor as ndarray
from teletensor._numpy.common import device_of, tensor
from teletensor._numpy.layouts import is_column_major
from teletensor_protocol.attributes import Ints
from teletensor_protocol.dtypes import DType
from teletensor_protocol.spec import normalize_axes

__all__ = [
    "bool_", "can_cast", "cdouble", "common_type", "complexfloating", "csingle", "double", "dtype", "errstate",
    "euler_gamma", "exceptions", "floating", "generic", "get_printoptions", "geterr", "half", "index_exp", "inexact",
    "int_", "intc", "integer", "intp", "iscomplexobj", "isfortran", "isrealobj", "isscalar", "issubdtype", "iterable",
    "may_share_memory", "min_scalar_type", "ndarray", "ndim", "ndindex", "number", "printoptions", "promote_types",
    "s_", "set_printoptions", "seterr", "shape", "shares_memory", "signedinteger", "single", "size", "uint",
    "unsignedinteger",
]  # fmt: skip


def described(a: Any) -> Any:
    """Something with the shape and the dtype of `a`, for which nothing is downloaded."""
    return np.asarray(a) if device_of(a) is None else tensor(a)


def shape(a: Any) -> tuple[int, ...]:
    """The length of each axis."""
    return tuple(a.shape if hasattr(a, "shape") else described(a).shape)


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: Axes = None) -> int:
    """The number of elements along the given axes, by default all of them."""
    lengths = shape(a)
    return math.prod(lengths[one] for one in normalize_axes(Ints(None).canonical("axis", axis), len(lengths)))


def iscomplexobj(x: Any) -> bool:
    """Whether the dtype is complex, whatever the values are."""
    return bool(described(x).dtype.kind == "c")


def isrealobj(x: Any) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def isfortran(a: Tensor) -> bool:
    """Whether the layout is column-major and not row-major too."""
    return is_column_major(a)


def isscalar(element: Any) -> bool:
    """Whether it is a number or a string on the host. No tensor is, not even a 0-d one."""
    return np.isscalar(element)


def can_cast(from_: DTypeLike | Tensor, to: DTypeLike, casting: Any = "safe") -> bool:
    """Whether the rule `casting` allows the conversion. For a tensor, a safe one needs a dtype that its device has."""
    if casting == "safe":
        return xp.can_cast(from_, to)
    return np.can_cast(from_.dtype if isinstance(from_, Tensor) else from_, to, casting)


def common_type(*arrays: Any) -> Any:
    """The float or complex scalar type that holds all their values. Integers count as float64."""
    return np.common_type(*(np.empty(0, x.dtype) for x in arrays))


def min_scalar_type(a: Any, /) -> DType:
    """The smallest dtype that holds a number, or a 0-d tensor, which is read. For any other tensor, its dtype."""
    if device_of(a) is None:
        return np.min_scalar_type(a)
    x = tensor(a)
    return x.dtype if x.ndim else np.min_scalar_type(x._download())


def may_share_memory(a: Any, b: Any, /, max_work: int | None = None) -> bool:
    """Whether two tensors with elements may be views of one storage, in which they need not overlap."""
    if not isinstance(a, Tensor) or not isinstance(b, Tensor):
        return device_of(a, b) is None and np.may_share_memory(a, b)
    first, second = a._handle.storage, b._handle.storage
    return bool(a.size and b.size) and (first is second or (first.named and second.named))


def shares_memory(a: Any, b: Any, /, max_work: int | None = None) -> bool:
    """Whether two tensors have an element in common.

    Only the server knows where views start, so for two views of a third tensor this raises NumPy's `TooHardError`.
    """
    if device_of(a, b) is None:
        return np.shares_memory(a, b)
    if not may_share_memory(a, b):
        return False
    storage = a._handle.storage
    has_owner = storage is b._handle.storage and storage.first_id in (a._handle.id, b._handle.id)
    if has_owner or a._handle is b._handle or max_work == 0:
        return True
    raise exceptions.TooHardError("the client cannot tell whether two views overlap; use may_share_memory")
