"""Products of vectors, matrices and tensors."""

from collections.abc import Sequence

from teletensor_protocol.attributes import Bool, Float, Int, Ints, Text
from teletensor_protocol.contraction import Contraction, of_dot, of_einsum, of_tensordot
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.ops.rules import require_kind, result_type
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Shape, Spec, broadcast_shapes, broadcasts_to, normalize_axis


def _swapped(shape: Shape, transpose: bool) -> Shape:
    return (*shape[:-2], *reversed(shape[-2:])) if transpose else shape


def _matmul(x1: Spec, x2: Spec, *, transpose_x1: bool, transpose_x2: bool) -> Plan:
    left, right = _swapped(x1.shape, transpose_x1), _swapped(x2.shape, transpose_x2)
    if not left or not right:
        raise InvalidArgument(f"expected vectors or matrices: {left} @ {right}")
    if left[-1] != right[max(len(right) - 2, 0)]:
        raise InvalidArgument(f"inner sizes differ: {left} @ {right}")
    columns = right[-1:] if len(right) > 1 else ()
    dtype = result_type(x1, x2)
    return Plan.new((*broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *columns), dtype, dtype)


def _addmm(bias: Spec, x1: Spec, x2: Spec, *, beta: float, alpha: float) -> Plan:
    if not (x1.ndim == x2.ndim in (2, 3) and x1.shape[:-2] == x2.shape[:-2] and x1.shape[-1] == x2.shape[-2]):
        raise InvalidArgument(f"expected matrices, or equal batches of them, that fit: {x1.shape} @ {x2.shape}")
    shape, dtype = (*x1.shape[:-1], x2.shape[-1]), require_kind(result_type(bias, x1, x2), "f")
    if not broadcasts_to(bias.shape, shape):
        raise InvalidArgument(f"cannot add shape {bias.shape} to a product of shape {shape}")
    return Plan.new(shape, dtype, dtype)


def _contract(contraction: Contraction, specs: Sequence[Spec]) -> Plan:
    lengths, dtype = contraction.lengths([spec.shape for spec in specs]), result_type(*specs)
    return Plan.new([lengths[letter] for letter in contraction.output], dtype, dtype, contraction=contraction)


def _einsum(*operands: Spec, subscripts: str) -> Plan:
    return _contract(of_einsum(subscripts, [spec.shape for spec in operands]), operands)


def _tensordot(x1: Spec, x2: Spec, *, axes: Shape, x2_axes: Shape | None) -> Plan:
    return _contract(of_tensordot(x1.shape, x2.shape, axes, x2_axes), (x1, x2))


def _dot(x1: Spec, x2: Spec) -> Plan:
    return _contract(of_dot(x1.shape, x2.shape), (x1, x2))


def _outer(x1: Spec, x2: Spec) -> Plan:
    if (x1.ndim, x2.ndim) != (1, 1):
        raise InvalidArgument(f"expected two vectors, not shapes {x1.shape} and {x2.shape}")
    return _contract(Contraction(("i", "j"), "ij"), (x1, x2))


def _paired_vectors(x1: Spec, x2: Spec, axis: int) -> tuple[Shape, int]:
    """The operands' common shape, and the axis of their vectors, counted from the end."""
    rank = min(x1.ndim, x2.ndim)
    if axis >= 0 and x1.ndim != x2.ndim:
        raise InvalidArgument(f"shapes {x1.shape} and {x2.shape} differ in rank, so axis must be negative")
    axis = normalize_axis(axis, rank) - rank
    if x1.shape[axis] != x2.shape[axis]:
        raise InvalidArgument(f"the vectors along axis {axis} differ in length: {x1.shape} and {x2.shape}")
    return broadcast_shapes(x1.shape, x2.shape), axis


def _vecdot(x1: Spec, x2: Spec, *, axis: int) -> Plan:
    (shape, axis), dtype = _paired_vectors(x1, x2, axis), result_type(x1, x2)
    return Plan.new((*shape[:axis], *shape[axis:][1:]), dtype, dtype, axis=axis)


def _cross(x1: Spec, x2: Spec, *, axis: int) -> Plan:
    (shape, axis), dtype = _paired_vectors(x1, x2, axis), require_kind(result_type(x1, x2), "iufc")
    if shape[axis] != 3:
        raise InvalidArgument(f"expected vectors of length 3 along axis {axis}, not shapes {x1.shape} and {x2.shape}")
    return Plan.new(shape, dtype, dtype, axis=axis)


ADDMM = Op("_addmm", _addmm, "bias x1 x2", beta=Float(1.0), alpha=Float(1.0))
"""`beta * bias + alpha * (x1 @ x2)`, with one rounding of halves. With a `beta` of 0, `bias` is not read."""
CROSS = Op("cross", _cross, "x1 x2", axis=Int(-1))
DOT = Op("dot", _dot, "x1 x2")
EINSUM = Op("einsum", _einsum, "*operands", subscripts=Text())
MATMUL = Op("matmul", _matmul, "x1 x2", transpose_x1=Bool(False), transpose_x2=Bool(False))
OUTER = Op("outer", _outer, "x1 x2")
TENSORDOT = Op("tensordot", _tensordot, "x1 x2", axes=Ints(2), x2_axes=Ints(None))
VECDOT = Op("vecdot", _vecdot, "x1 x2", axis=Int(-1))
