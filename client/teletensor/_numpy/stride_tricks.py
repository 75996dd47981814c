"""Views with overlapping elements."""

from collections.abc import Sequence

import teletensor._ops as xp
from teletensor._core.tensor import Axes, Operand, Tensor
from teletensor._numpy.common import tensor
from teletensor._numpy.layouts import strided
from teletensor_protocol.attributes import Ints
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.spec import normalize_axis

__all__ = ["sliding_window_view"]

_INTS = Ints()


def sliding_window_view(
    x: Operand, window_shape: int | Sequence[int], axis: Axes = None, *, subok: bool = False, writeable: bool = False
) -> Tensor:
    """A view of every window that fits along `axis`, by default all axes. The windows' own axes come last."""
    x, windows = tensor(x), _INTS.canonical("window_shape", window_shape)
    axes = range(x.ndim) if axis is None else [normalize_axis(one, x.ndim) for one in _INTS.canonical("axis", axis)]
    if len(windows) != len(axes):
        raise InvalidArgument(f"sliding_window_view: window_shape {windows} must have a length for {len(axes)} axes")
    shape = list(x.shape)
    for along, window in zip(axes, windows, strict=True):
        if not 0 <= window <= shape[along]:
            raise InvalidArgument(f"sliding_window_view: windows of {windows} do not fit shape {x.shape}")
        shape[along] -= window - 1
    view = strided(x, (*shape, *windows), lambda strides: (*strides, *(strides[along] for along in axes)))
    return view if writeable else xp.broadcast_to(view, view.shape)
