"""Kernels that ask whether two tensors are equal, or nearly so."""

from teletensor_protocol import dtypes
from teletensor_protocol.ops import closeness as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.scratch import allocated_by, copies
from teletensor_server.kernels.registry import kernel

_distances = copies(3, plus=4)
"""Arrays of floats and of bools in the common shape, which may dwarf operands and result."""


@kernel(ops.ISCLOSE, scratch=_distances, elementwise=True)
def isclose(xp: Namespace, x1: Array, x2: Array, *, rtol: float, atol: float, equal_nan: bool) -> Array:
    close = ((xp.abs(x1 - x2) <= atol + rtol * xp.abs(x2)) & xp.isfinite(x2)) | (x1 == x2)
    return close | (xp.isnan(x1) & xp.isnan(x2)) if equal_nan else close


@kernel(ops.ALLCLOSE, scratch=_distances)
def allclose(xp: Namespace, x1: Array, x2: Array, *, rtol: float, atol: float, equal_nan: bool) -> Array:
    return xp.all(isclose(xp, x1, x2, rtol=rtol, atol=atol, equal_nan=equal_nan))


def _comparisons(x1: Spec, x2: Spec, *, xp: Namespace) -> int:
    return 4 * x1.size + allocated_by(xp.equal, x1, x2) if x1.shape == x2.shape else 0


@kernel(ops.ARRAY_EQUAL, scratch=_comparisons)
def array_equal(xp: Namespace, x1: Array, x2: Array, *, equal_nan: bool) -> Array:
    if x1.shape != x2.shape:
        return xp.zeros((), dtypes.BOOL)
    same = xp.equal(x1, x2)
    return xp.all(same | (xp.isnan(x1) & xp.isnan(x2)) if equal_nan else same)
