"""NumPy's protocols: what its functions and ufuncs do with a tensor."""

import warnings
from collections import UserList, deque
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from teletensor._core.tensor import Tensor
from teletensor._interop import numpy_functions
from teletensor._interop.dlpack import download, refuse_sharing
from teletensor._wire import sites
from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.limits import format_size

_QUIET_DOWNLOAD_BYTES = 16 * 2**20
_warned_of_download = False

_WRITE_TO_FIRST = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}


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


def call_ufunc(self: Tensor, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
    ours = numpy_functions.UFUNCS.get(ufunc) if method == "__call__" else None
    if ours is not None and all(map(_is_plain, inputs)):
        if not kwargs:
            return ours(*inputs)
        if kwargs.keys() == {"out"} and isinstance(kwargs["out"][0], Tensor):
            return ours(*inputs, out=kwargs["out"][0])
    return _on_host(getattr(ufunc, method), inputs, kwargs, writes_first=method == "at")


def call_function(
    self: Tensor, function: Callable[..., Any], types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    ours = numpy_functions.FUNCTIONS.get(function)
    if ours is not None and set(types) <= {Tensor, np.ndarray}:
        # NumPy's users, and NumPy itself, often spell out defaults that our functions have no keyword for.
        given = {name: value for name, value in kwargs.items() if value is not None or name not in ("out", "dtype")}
        fits = isinstance(given.get("out"), Tensor | None) and numpy_functions.accepts(ours, args, given)
        if fits and (result := ours(*args, **given)) is not NotImplemented:
            return result
    return _on_host(function, args, kwargs, writes_first=function in _WRITE_TO_FIRST)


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
