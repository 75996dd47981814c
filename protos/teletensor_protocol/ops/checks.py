"""Ops that pass a tensor on if its values are valid, so that a client can refuse them without waiting."""

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Int, Text
from teletensor_protocol.op import Op
from teletensor_protocol.ops.rules import require_kind
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Spec


def _checked(x: Spec, valid: Spec, *, message: str) -> Plan:
    return Plan.new(x.shape, x.dtype, (None, dtypes.BOOL))


def _positions(indices: Spec, *, length: int) -> Plan:
    require_kind(indices.dtype, "iu", "indices")
    return Plan.new(indices.shape, dtypes.INT64)


CHECKED = Op("_checked", _checked, "x valid", message=Text())
POSITIONS = Op("_positions", _positions, "indices", length=Int())
