"""SINGA's BLAS-style updates and averaged norms. An absent `alpha` is 1, and so is `beta` but for `gemm`'s 0."""

from collections.abc import Callable
from functools import partial

from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.op import Op
from teletensor_protocol.ops.rules import inexact_or_float64, require_kind, result_type, same
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Shape, Spec, broadcasts_to


def _update(shape: Shape, dtype: DType, target: Spec | None, name: str, **factors: Spec | None) -> Plan:
    """Values of `shape` and `dtype`, which go to `target`, or without one to a new tensor."""
    require_kind(dtype, "iufc")
    for label, factor in factors.items():
        if factor is not None and factor.shape:
            raise InvalidArgument(f"{label} must be a number or a 0-d tensor, not of shape {factor.shape}")
    if target is None:
        return Plan.new(shape, dtype, dtype)
    if not broadcasts_to(shape, target.shape):
        raise InvalidArgument(f"shape {shape} does not broadcast to that of {name}, {target.shape}")
    if not dtypes.can_cast_same_kind(dtype, target.dtype):
        raise InvalidType(f"the result is {dtype}, which cannot be written to {name} of {target.dtype}")
    return Plan(casts=dtype)


def _axpby(x: Spec, y: Spec | None, alpha: Spec | None, beta: Spec | None) -> Plan:
    dtype = result_type(x, y, alpha, None if y is None else beta)
    return _ignoring_beta(_update(x.shape, dtype, y, "y", alpha=alpha, beta=beta), 3)


def _axpy(alpha: Spec, x: Spec, y: Spec) -> Plan:
    return _axpby(x, y, alpha, None)


def _gemm(a: Spec, b: Spec, c: Spec | None, alpha: Spec | None, beta: Spec | None) -> Plan:
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise InvalidArgument(f"expected a matrix times a matrix or a vector: {a.shape} @ {b.shape}")
    if a.shape[1] != b.shape[0]:
        raise InvalidArgument(f"inner sizes differ: {a.shape} @ {b.shape}")
    shape = (a.shape[0], *b.shape[1:])
    if c is not None and c.shape != shape:
        raise InvalidArgument(f"the product has shape {shape}, but c has shape {c.shape}")
    dtype = result_type(a, b, c, alpha, None if c is None else beta)
    return _ignoring_beta(_update(shape, dtype, c, "c", alpha=alpha, beta=beta), 4)


def _ignoring_beta(plan: Plan, position: int) -> Plan:
    """With a new result, `beta` weighs nothing, and so need not fit its dtype."""
    return plan._replace(casts=(plan.cast(0),) * position) if plan.results else plan


def _along(
    axis: int, compute: Callable[[DType], DType], v: Spec, m: Spec, alpha: Spec | None = None, beta: Spec | None = None
) -> Plan:
    """`v` has an element for each position along `axis` of `m`. The kernel gets the shape that lines it up."""
    if m.ndim != 2:
        raise InvalidArgument(f"m must be a matrix, not of shape {m.shape}")
    shape = (1, m.shape[1]) if axis else (m.shape[0], 1)
    if v.shape not in (shape, (m.shape[axis],)):
        raise InvalidArgument(f"v must have shape {(m.shape[axis],)} for m of shape {m.shape}, not {v.shape}")
    plan = _update(shape, compute(result_type(v, m, alpha, beta)), m, "m", alpha=alpha, beta=beta)
    return plan._replace(attrs={"shape": shape})


def _norm(x: Spec) -> Plan:
    dtype = inexact_or_float64(x.dtype)
    return Plan.new((), dtypes.to_real(dtype), dtype)


AXPBY = Op("axpby", _axpby, "x y!? alpha? beta?")
AXPY = Op("axpy", _axpy, "alpha x y!")
GEMM = Op("gemm", _gemm, "a b c!? alpha? beta?")

ADD_ROW = Op("add_row", partial(_along, 1, same), "v m! alpha? beta?")
SUB_ROW = Op("sub_row", partial(_along, 1, same), "v m!")
MULT_ROW = Op("mult_row", partial(_along, 1, same), "v m!")
DIV_ROW = Op("div_row", partial(_along, 1, inexact_or_float64), "v m!")

ADD_COLUMN = Op("add_column", partial(_along, 0, same), "v m! alpha? beta?")
SUB_COLUMN = Op("sub_column", partial(_along, 0, same), "v m!")
MULT_COLUMN = Op("mult_column", partial(_along, 0, same), "v m!")
DIV_COLUMN = Op("div_column", partial(_along, 0, inexact_or_float64), "v m!")

L1 = Op("l1", _norm)
L2 = Op("l2", _norm)
