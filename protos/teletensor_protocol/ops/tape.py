"""Ops that only the client's gradient tape uses."""

from teletensor_protocol import dtypes
from teletensor_protocol.op import Op
from teletensor_protocol.plan import Pass, Plan
from teletensor_protocol.spec import Spec


def _alias(x: Spec, *checks: Spec) -> Plan:
    """A second handle to `x`, which is spoiled if any of `checks` is."""
    return Plan.of_views(x)


def _version(x: Spec, expected: Spec | None) -> Plan:
    """How often the storage of `x` has been written. It fails unless that is as `expected`."""
    return Plan.new((), dtypes.INT64, (None, Pass.AS_NUMBER))


ALIAS = Op("_alias", _alias, "x *checks")
VERSION = Op("_version", _version, "x expected?")
