"""Ops that draw from the session's generator.

`shape` is required, since with `out` a default of `()` would fill a whole tensor with one draw.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import DataType, Int, Ints
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, Overflow
from teletensor_protocol.op import Op
from teletensor_protocol.ops.rules import require_kind
from teletensor_protocol.plan import Pass, Plan
from teletensor_protocol.spec import Shape, Spec, broadcast_shapes, broadcasts_to


def _drawn_shape(shape: Shape, *parameters: Spec) -> Shape:
    """The shape `()` stands for that of the parameters."""
    for parameter in parameters:
        require_kind(parameter.dtype, "biuf", "parameters")
    common = broadcast_shapes(*(parameter.shape for parameter in parameters))
    if shape and not broadcasts_to(common, shape):
        raise InvalidArgument(f"parameters of shape {common} do not broadcast to {shape}")
    return shape or common


def _continuous(first: Spec, second: Spec, *, shape: Shape, dtype: DType) -> Plan:
    return Plan.new(_drawn_shape(shape, first, second), require_kind(dtype, "f", "elements"), dtype)


def _bernoulli(p: Spec, *, shape: Shape, dtype: DType) -> Plan:
    return Plan.new(_drawn_shape(shape, p), dtype, dtypes.FLOAT64)


def _check_integer(spec: Spec, name: str) -> None:
    require_kind(spec.dtype, "iu", name)
    if spec.shape:
        raise InvalidArgument(f"{name} must be a number or a 0-d tensor, not of shape {spec.shape}")


def _integers(low: Spec, high: Spec, *, shape: Shape, dtype: DType) -> Plan:
    _check_integer(low, "low")
    _check_integer(high, "high")
    return Plan.new(shape, require_kind(dtype, "iu", "elements"), [Pass.AS_NUMBER] * 2)


def _permutation(*, n: int) -> Plan:
    return Plan.new((n,), dtypes.INT64)


def _seed(n: Spec) -> Plan:
    _check_integer(n, "n")
    return Plan(casts=(Pass.AS_NUMBER,))


def _draw_seed() -> Plan:
    return Plan.new((), dtypes.INT64)


def _get_state() -> Plan:
    return Plan.new((STATE_BYTES,), dtypes.UINT8)


def _set_state(state: Spec) -> Plan:
    if state[:2] != ((STATE_BYTES,), dtypes.UINT8):
        raise InvalidArgument(f"a state is what get_state gives, uint8 ({STATE_BYTES},), not {state}")
    return Plan()


STATE_BYTES = 5120
"""Room for any engine's generator, so that the shape is known without a wait."""

BERNOULLI = Op("bernoulli", _bernoulli, "p", shape=Ints(), dtype=DataType(dtypes.FLOAT64))
INTEGERS = Op("integers", _integers, "low high", shape=Ints(), dtype=DataType(dtypes.INT64))
NORMAL = Op("normal", _continuous, "mean std", shape=Ints(), dtype=DataType(dtypes.FLOAT64))
PERMUTATION = Op("permutation", _permutation, "", n=Int())
UNIFORM = Op("uniform", _continuous, "low high", shape=Ints(), dtype=DataType(dtypes.FLOAT64))

DRAW_SEED = Op("_draw_seed", _draw_seed, "")
"""For an op that must be able to draw the same again. The server knows its value without waiting for a GPU."""
GET_STATE = Op("_get_state", _get_state, "")
SET_STATE = Op("_set_state", _set_state, "state")
SEED = Op("_seed", _seed, "n")
"""Not listed, since a generator lasts no longer than its `Execute` call."""


# The checks of values. The client runs them on numbers, and the server, with its own `require`, on arrays.

_Require: TypeAlias = Callable[[Any, str], object]


def _require(holds: Any, message: str) -> None:
    if not (holds if isinstance(holds, bool) else holds.all()):
        raise InvalidArgument(message)


def check_uniform(low: Any, high: Any, require: _Require = _require) -> None:
    require((low > -math.inf) & (low <= high) & (high < math.inf), "low and high must be finite, with low <= high")


def check_normal(mean: Any, std: Any, require: _Require = _require) -> None:
    require(std >= 0, "std must be 0 or more")


def check_bernoulli(p: Any, require: _Require = _require) -> None:
    require((p >= 0) & (p <= 1), "p must be from 0 to 1")


def check_integers(low: int, high: int, dtype: DType) -> None:
    _require(low < high, f"low must be less than high, but they are {low} and {high}")
    if dtype.kind in "iu" and not (np.iinfo(dtype).min <= low and high - 1 <= np.iinfo(dtype).max):
        raise Overflow(f"the integers from {low} to {high - 1} do not all fit {dtype}")


def check_seed(n: int) -> None:
    _require(n >= 0, f"a seed must be 0 or more, not {n}")
