"""NumPy's protocols: what its functions and ufuncs do with a tensor."""

import inspect
import warnings
from collections import UserList, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from teletensor import _numpy
from teletensor._core import fallbacks, tracing
from teletensor._core.tensor import Tensor
from teletensor._interop.dlpack import download, refuse_sharing
from teletensor._numpy import emath, fft, linalg, stride_tricks
from teletensor._numpy.common import NeedsHost
from teletensor._wire import sites
from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import InvalidType
from teletensor_protocol.limits import format_size

_QUIET_DOWNLOAD_BYTES = 16 * 2**20
_warned_of_download = False

_NAMESPACES = {
    "numpy": _numpy,
    "numpy.fft": fft,
    "numpy.lib.scimath": emath,
    "numpy.lib.stride_tricks": stride_tricks,
    "numpy.linalg": linalg,
}
_WRITE_TO_FIRST = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}


def _real_if_all_are(result: Any, a: Tensor) -> Any:
    values = result[0] if isinstance(result, tuple) else result
    if a.dtype.kind == "c" or np.linalg.eigvals([[1.0]]).dtype.kind == "c" or values.imag.any():
        return result
    return type(result)(*map(_numpy.real, result)) if isinstance(result, tuple) else _numpy.real(result)


_AS_NUMPYS: dict[object, Callable[..., Any]] = {
    **dict.fromkeys((np.allclose, np.array_equal, np.array_equiv), lambda result, *_, **__: bool(result)),
    **dict.fromkeys((np.linalg.eig, np.linalg.eigvals), _real_if_all_are),
}
"""Where the type that a released function of ours gives is not the one that NumPy's callers expect."""


def export_array(self: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
    global _warned_of_download
    refuse_sharing(copy)
    if self.nbytes > _QUIET_DOWNLOAD_BYTES and not _warned_of_download:
        _warned_of_download = True
        warnings.warn(
            f"NumPy is downloading a tensor of {format_size(self.nbytes)}. To stay on the server use "
            "teletensor's function of the same name; to download on purpose call .numpy()",
            stacklevel=sites.stacklevel(),
        )
    return np.asarray(download(self), dtype)


@cache
def namesake(theirs: Any) -> Any:
    """Our function of the same name in the same module, or None. Other libraries' ufuncs have none."""
    name = theirs.__name__
    if isinstance(theirs, np.ufunc):
        namespace = _numpy if theirs is getattr(np, name, None) else None
    else:
        namespace = _NAMESPACES.get(theirs.__module__)
    return getattr(namespace, name) if name in getattr(namespace, "__all__", ()) else None


@cache
def _takes_like(ours: Callable[..., Any]) -> bool:
    return "like" in inspect.signature(ours).parameters


@contextmanager
def _or_on_host() -> Iterator[None]:
    """NumPy has dtypes that tensors lack, and ways with them. Whether such a call is valid is left for it to say."""
    try:
        yield
    except NeedsHost:
        pass
    except InvalidType:
        if tracing.thread.stack or fallbacks.are_forbidden():
            raise


def call_ufunc(self: Tensor, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
    ours, operands = namesake(ufunc), inputs[::2] if method == "at" else inputs
    targets = [*kwargs.get("out", ()), *inputs[: method == "at"]]
    if ours is not None and all(map(_is_plain, operands)) and all(isinstance(x, Tensor | None) for x in targets):
        with _or_on_host():
            return getattr(ours, method)(*inputs, **kwargs)
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    fallbacks.count(self.device.session, f"numpy.{name}" if ours else name, warn=False)
    return _on_host(getattr(ufunc, method), inputs, kwargs, writes_first=method == "at")


def call_function(
    self: Tensor, function: Callable[..., Any], types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    ours, writes_first = namesake(function), function in _WRITE_TO_FIRST
    targets = [kwargs.get("out"), *args[:writes_first]]
    if ours is not None and set(types) <= {Tensor, np.ndarray} and not any(type(x) is np.ndarray for x in targets):
        with _or_on_host():
            # NumPy takes `like` out of the call, and makes it the receiver.
            result = ours(*args, **kwargs, like=self) if _takes_like(ours) else ours(*args, **kwargs)
            return _AS_NUMPYS[function](result, *args, **kwargs) if function in _AS_NUMPYS else result
    fallbacks.count(self.device.session, f"{function.__module__}.{function.__name__}", warn=False)
    return _on_host(function, args, kwargs, writes_first=writes_first)


def _is_plain(operand: object) -> bool:
    """Whether an operand means no more than its numbers, unlike a masked array or a data frame."""
    if type(operand) is np.ndarray:
        return dtypes.kind(operand.dtype) in "biufc"
    return isinstance(operand, Tensor | int | float | complex | np.number | np.bool | list | tuple)


def _on_host(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], *, writes_first: bool) -> Any:
    """Run one of NumPy's functions on downloaded copies, and send back those that it is known to write to.

    The other copies are read-only meanwhile, so that a write which nobody foresaw fails and is not lost.
    """
    out = kwargs.get("out")
    targets = [*(out if isinstance(out, tuple) else [out]), *args[:writes_first]]
    written = {id(x): x for x in targets if isinstance(x, Tensor)}
    copies: dict[int, HostArray] = {}

    def fetch(item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(fetch, item))
        if isinstance(item, list | deque | UserList):
            return list(map(fetch, item))
        if not isinstance(item, Tensor):
            return item
        if id(item) not in copies:
            copies[id(item)] = array = export_array(item)
            array.flags.writeable = id(item) in written
        return copies[id(item)]

    def hand_over(result: Any) -> Any:
        if type(result) in (list, tuple):
            return type(result)(map(hand_over, result))
        for key, array in copies.items():
            if result is array and key in written:
                return written[key]
            if type(result) is np.ndarray and not result.flags.writeable and np.may_share_memory(result, array):
                return result.copy()
        return result

    results = function(*fetch(args), **{name: fetch(value) for name, value in kwargs.items()})
    for key, target in written.items():
        target[...] = copies[key]
    return hand_over(results)
