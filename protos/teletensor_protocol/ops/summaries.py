"""Reductions as other frameworks offer them. Their kernels get `axis` as a tuple, counted from zero."""

from collections.abc import Collection

from teletensor_protocol.attributes import Bool, Choice, Ints
from teletensor_protocol.dtypes import DType
from teletensor_protocol.op import Op
from teletensor_protocol.ops.reductions import MAX, MEAN, MIN, PROD, SUM, reduction
from teletensor_protocol.ops.rules import accumulator, inexact_or_float64, require_kind
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Shape, Spec

MODES = {"sum": SUM, "product": PROD, "min": MIN, "max": MAX, "mean": MEAN}
"""The op that each mode of `reduce` stands for, but for `sum_sqr`."""


def _reduce(x: Spec, *, mode: str, axis: Shape | None, keepdims: bool, supported: Collection[DType]) -> Plan:
    if mode in ("min", "max", "mean"):
        plan = MODES[mode].rule(x, axis=axis, keepdims=keepdims)
    else:
        plan = reduction(x, axis, keepdims, accumulator(x.dtype, supported))
    return plan._replace(attrs={**plan.attrs, "computed_as": MODES[mode]}) if mode in MODES else plan


def _moments(x: Spec, *, axis: Shape | None, keepdims: bool) -> Plan:
    dtype = inexact_or_float64(require_kind(x.dtype, "biuf"))
    plan = reduction(x, axis, keepdims, dtype, dtype)
    return plan._replace(results=plan.results * 2)


MOMENTS = Op("moments", _moments, axis=Ints(None), keepdims=Bool(False))
REDUCE = Op("reduce", _reduce, mode=Choice(*MODES, "sum_sqr"), axis=Ints(None), keepdims=Bool(False))
