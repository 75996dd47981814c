"""Parts of rules that several families share."""

from collections.abc import Callable, Collection

from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidType
from teletensor_protocol.plan import Cast, Plan
from teletensor_protocol.spec import Shape, Spec, broadcast_shapes, normalize_axes

_KIND_NAMES = {"b": "bool", "i": "integer", "u": "integer", "f": "float", "c": "complex"}


def result_type(*specs: Spec | None) -> DType:
    """The dtype that the operands promote to."""
    strong: list[DType] = []
    weak: list[DType] = []
    for spec in specs:
        if spec is not None:
            (weak if spec.weak else strong).append(spec.dtype)
    return dtypes.promote(strong, weak)


def require_kind(dtype: DType, kinds: str, what: str = "operands") -> DType:
    """Refuse a dtype that is not of one of `kinds`, which are letters of `biufc`."""
    if dtypes.kind(dtype) not in kinds:
        names = " or ".join(dict.fromkeys(_KIND_NAMES[kind] for kind in kinds))
        raise InvalidType(f"expected {names} {what}, not {dtype}")
    return dtype


def same(dtype: DType) -> DType:
    return dtype


def inexact_or_float64(dtype: DType) -> DType:
    """The dtype of a quotient or a mean."""
    return dtype if dtypes.is_inexact(dtype) else dtypes.FLOAT64


def accumulator(dtype: DType, supported: Collection[DType]) -> DType:
    """The dtype of a sum or a product."""
    if dtypes.is_inexact(dtype):
        return dtype
    return dtypes.UINT64 if dtype.kind == "u" and dtypes.UINT64 in supported else dtypes.INT64


def elementwise(
    kinds: str = "biufc", compute: Callable[[DType], DType] = same, result: Callable[[DType], DType] = same
) -> Callable[..., Plan]:
    """A rule whose operands broadcast and promote to one of `kinds`.

    `compute` turns that dtype into the one that the kernel gets, and `result` turns that into the result's.
    """

    def rule(*specs: Spec | None, **_: object) -> Plan:
        dtype = compute(require_kind(result_type(*specs), kinds))
        return broadcast_plan(specs, result(dtype), dtype)

    return rule


def broadcast_plan(specs: Collection[Spec | None], dtype: DType, casts: tuple[Cast, ...] | DType) -> Plan:
    """One fresh result, of the operands' common shape."""
    present = [spec for spec in specs if spec is not None]
    result = Spec.new(broadcast_shapes(*[spec.shape for spec in present]), dtype)
    # Arithmetic on the number arguments of a recorded function gives numbers, as it does in Python.
    if not result.shape and all(spec.weak for spec in present) and not all(spec.number for spec in present):
        result = result._replace(weak=True)
    return Plan((result,), casts)


def reduced_axes(axis: Shape | None, ndim: int) -> Shape:
    """As in NumPy and PyTorch, the first or last axis of a 0-d tensor may be reduced, which changes nothing."""
    return () if not ndim and axis in ((0,), (-1,)) else normalize_axes(axis, ndim)


def reduced_shape(shape: Shape, axes: Collection[int], keepdims: bool) -> Shape:
    return tuple(1 if axis in axes else n for axis, n in enumerate(shape) if keepdims or axis not in axes)
