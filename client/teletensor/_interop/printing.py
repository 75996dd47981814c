"""Tensors as text."""

import math

import numpy as np

from teletensor._core import tracing
from teletensor._core.tensor import Tensor
from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray

_MAX_CORNER_ELEMENTS = 20_000
"""The corners grow exponentially with the rank. This many still show rank 5 as NumPy does."""


def to_str(self: Tensor) -> str:
    return _text(self, separator=" ") if self.shape else str(self._download())


def to_repr(self: Tensor) -> str:
    values = _text(self, separator=", ", prefix="Tensor(")
    return f"Tensor({values}, shape={self.shape}, dtype={self.dtype}, device={self.device.name!r})"


def _text(x: Tensor, *, separator: str, prefix: str = "") -> str:
    """As NumPy prints an array. Of a large tensor, only the corners that are shown are fetched."""
    options = np.get_printoptions()
    summarize = x.size > options["threshold"]
    with tracing.without_gradients():
        values, edge = _corners(x, options["edgeitems"]) if summarize and x.shape else (x.numpy(), None)
    if values.dtype == dtypes.BFLOAT16:
        values = values.astype(np.float32)
    return np.array2string(
        values, separator=separator, prefix=prefix, threshold=0 if summarize else x.size, edgeitems=edge
    )


def _ends(length: int, edge: int) -> HostArray:
    """The positions that are shown of an axis, and between them one more, for which NumPy writes its dots."""
    return np.r_[: edge + 1, length - edge : length] if length > 2 * edge else np.arange(length)


def _corners(x: Tensor, edge: int) -> tuple[HostArray, int]:
    """The corners, and how many items each has along an axis. One gather, so that no larger part is copied."""
    limit = max(_MAX_CORNER_ELEMENTS, (2 * edge + 1) ** 2)
    for fewer in range(edge, 0, -1):
        if math.prod(min(length, 2 * fewer + 1) for length in x.shape) <= limit:
            return x[np.ix_(*(_ends(length, fewer) for length in x.shape))].numpy(), fewer
    # Too many axes to show both ends of each: the first elements and the last, as if in one row.
    row = x[np.unravel_index(_ends(x.size, edge), x.shape)].numpy()
    return row.reshape(*[1] * (x.ndim - 1), -1), edge
