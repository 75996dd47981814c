"""The primitives that need to know their device, since they have no operand to take it from."""

from typing import Any

import numpy as np
import torch

from teletensor_protocol import dtypes
from teletensor_protocol.spec import Number, Shape
from teletensor_server.engines.base import Array
from teletensor_server.engines.torch.storage import native


class Creation:
    def __init__(self, engine: Any) -> None:
        self.device, self._from_host = engine.device, engine.from_host

    def asarray(self, values: Any, dtype: Any) -> Array:
        return self._from_host(np.array(values)).to(native(dtype))

    def zeros(self, shape: Shape, dtype: Any) -> Array:
        return torch.zeros(shape, dtype=native(dtype), device=self.device)

    def ones(self, shape: Shape, dtype: Any) -> Array:
        return torch.ones(shape, dtype=native(dtype), device=self.device)

    def full(self, shape: Shape, value: Number, dtype: Any) -> Array:
        return torch.full(shape, value, dtype=native(dtype), device=self.device)

    def arange(self, *bounds: int, dtype: Any = dtypes.INT64) -> Array:
        return torch.arange(*bounds, dtype=native(dtype), device=self.device)

    def eye(self, rows: int, columns: int | None = None, k: int = 0, dtype: Any = dtypes.FLOAT64) -> Array:
        matrix = self.zeros((rows, rows if columns is None else columns), dtype)
        matrix.diagonal(k).fill_(1)
        return matrix
