"""Files, buffers and text. NumPy reads or writes them on the client, and the values travel."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.tensor import Operand, Tensor
from teletensor._numpy.layouts import device_for

__all__ = [
    "array2string", "array_repr", "array_str", "frombuffer", "fromfile", "fromiter", "fromstring", "genfromtxt",
    "loadtxt", "savetxt", "savez", "savez_compressed",
]  # fmt: skip


def frombuffer(buffer: Any, dtype: DTypeLike = float, count: int = -1, offset: int = 0, *, like: Any = None) -> Tensor:
    """A vector of a copy of the bytes in `buffer`."""
    return xp.asarray(np.frombuffer(buffer, dtype, count, offset), device=device_for(like))


def fromiter(iter: Iterable[Any], dtype: DTypeLike, count: int = -1, *, like: Any = None) -> Tensor:
    """A vector of the first `count` items, by default all. Items that are tensors are read, one by one."""
    return xp.asarray(np.fromiter(iter, dtype, count), device=device_for(like))


def fromstring(string: str | bytes, dtype: DTypeLike = float, count: int = -1, *, sep: str, like: Any = None) -> Tensor:
    """A vector of the numbers in a text, between which stands `sep`."""
    return xp.asarray(np.fromstring(string, dtype, count, sep=sep), device=device_for(like))


def fromfile(
    file: Any, dtype: DTypeLike = float, count: int = -1, sep: str = "", offset: int = 0, *, like: Any = None
) -> Tensor:
    """A vector of the bytes in one of the client's files, or with `sep` of the numbers in its text."""
    return xp.asarray(np.fromfile(file, dtype, count, sep, offset), device=device_for(like))


def loadtxt(fname: Any, *args: Any, like: Any = None, **options: Any) -> Tensor:
    """The table of numbers in one of the client's files. It takes the options of `numpy.loadtxt`."""
    return xp.asarray(np.loadtxt(fname, *args, **options), device=device_for(like))


def genfromtxt(fname: Any, *args: Any, like: Any = None, **options: Any) -> Tensor:
    """`loadtxt` for a table with gaps. It takes the options of `numpy.genfromtxt`."""
    return xp.asarray(np.genfromtxt(fname, *args, **options), device=device_for(like))


def _values(x: Any) -> Any:
    return x.numpy() if isinstance(x, Tensor) else list(map(_values, x)) if isinstance(x, list | tuple) else x


def savetxt(fname: Any, X: Operand, *args: Any, **options: Any) -> None:
    """Download a vector or a matrix, and write it as text. It takes the options of `numpy.savetxt`."""
    np.savetxt(fname, _values(X), *args, **options)


def savez(file: Any, *args: Operand, **kwds: Any) -> None:
    """Download the tensors into one `.npz` file, under their keywords or as `arr_0`, `arr_1` and so on."""
    np.savez(file, *map(_values, args), **{name: _values(x) for name, x in kwds.items()})


def savez_compressed(file: Any, *args: Operand, **kwds: Any) -> None:
    """`savez` with compression."""
    np.savez_compressed(file, *map(_values, args), **{name: _values(x) for name, x in kwds.items()})


def _shown(x: Any) -> Any:
    return x._download() if isinstance(x, Tensor) else x


def array2string(a: Operand, *args: Any, **options: Any) -> str:
    """Download the values, and give their text. It takes the options of `numpy.array2string`."""
    return np.array2string(_shown(a), *args, **options)


def array_repr(
    arr: Operand, max_line_width: int | None = None, precision: int | None = None, suppress_small: bool | None = None
) -> str:
    """Download the values, and give the `repr` of a NumPy array of them."""
    return np.array_repr(_shown(arr), max_line_width, precision, suppress_small)


def array_str(
    a: Operand, max_line_width: int | None = None, precision: int | None = None, suppress_small: bool | None = None
) -> str:
    """Download the values, and give the `str` of a NumPy array of them."""
    return np.array_str(_shown(a), max_line_width, precision, suppress_small)
