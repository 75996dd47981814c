"""The standard's element-wise functions."""

from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import BOOL, DType, to_inexact, to_real
from teletensor_protocol.op import Op
from teletensor_protocol.ops.rules import broadcast_plan, elementwise, inexact_or_float64, require_kind, result_type
from teletensor_protocol.plan import Cast, Pass, Plan
from teletensor_protocol.spec import Spec


def _counting(dtype: DType) -> DType:
    return dtypes.INT8 if dtype == BOOL else dtype


def _truth(dtype: DType) -> DType:
    return BOOL


def _comparison(x1: Spec, x2: Spec) -> Plan:
    if {x1.kind, x2.kind} <= set("biu") and {x1.kind, x2.kind} != {"b"}:
        # Integers compare exactly, even where no dtype holds both, so each side stays as it is.
        casts: list[Cast] = [dtypes.UINT8 if x.dtype == BOOL else None for x in (x1, x2)]
        if x1.number or x2.number:
            casts[x2.number] = Pass.AS_NUMBER
        return broadcast_plan((x1, x2), BOOL, tuple(casts))
    return broadcast_plan((x1, x2), BOOL, result_type(x1, x2))


def _ordering(x1: Spec, x2: Spec) -> Plan:
    require_kind(result_type(x1, x2), "biuf")
    return _comparison(x1, x2)


def _where(condition: Spec, x1: Spec, x2: Spec) -> Plan:
    dtype = result_type(x1, x2)
    return broadcast_plan((condition, x1, x2), dtype, (BOOL, dtype, dtype))


_any = elementwise()
_numeric = elementwise("iufc")
_floating = elementwise(compute=to_inexact)
_real = elementwise("biuf")
_real_floating = elementwise("biuf", to_inexact)
_bits = elementwise("biu")
_logical = elementwise(compute=_truth)

ABS = Op("abs", elementwise(result=to_real))
ACOS = Op("acos", _floating)
ACOSH = Op("acosh", _floating)
ADD = Op("add", _any, "x1 x2")
ASIN = Op("asin", _floating)
ASINH = Op("asinh", _floating)
ATAN = Op("atan", _floating)
ATAN2 = Op("atan2", _real_floating, "x1 x2")
ATANH = Op("atanh", _floating)
BITWISE_AND = Op("bitwise_and", _bits, "x1 x2")
BITWISE_INVERT = Op("bitwise_invert", _bits)
BITWISE_LEFT_SHIFT = Op("bitwise_left_shift", elementwise("biu", _counting), "x1 x2")
BITWISE_OR = Op("bitwise_or", _bits, "x1 x2")
BITWISE_RIGHT_SHIFT = Op("bitwise_right_shift", elementwise("biu", _counting), "x1 x2")
BITWISE_XOR = Op("bitwise_xor", _bits, "x1 x2")
CEIL = Op("ceil", _real)
CLIP = Op("clip", _real, "x min? max?")
CONJ = Op("conj", elementwise(compute=_counting))
COPYSIGN = Op("copysign", _real_floating, "x1 x2")
COS = Op("cos", _floating)
COSH = Op("cosh", _floating)
DIVIDE = Op("divide", elementwise(compute=inexact_or_float64), "x1 x2")
EQUAL = Op("equal", _comparison, "x1 x2")
EXP = Op("exp", _floating)
EXPM1 = Op("expm1", _floating)
FLOOR = Op("floor", _real)
FLOOR_DIVIDE = Op("floor_divide", elementwise("biuf", _counting), "x1 x2")
GREATER = Op("greater", _ordering, "x1 x2")
GREATER_EQUAL = Op("greater_equal", _ordering, "x1 x2")
HYPOT = Op("hypot", _real_floating, "x1 x2")
IMAG = Op("imag", elementwise(result=to_real))
ISFINITE = Op("isfinite", elementwise(result=_truth))
ISINF = Op("isinf", elementwise(result=_truth))
ISNAN = Op("isnan", elementwise(result=_truth))
LESS = Op("less", _ordering, "x1 x2")
LESS_EQUAL = Op("less_equal", _ordering, "x1 x2")
LOG = Op("log", _floating)
LOG10 = Op("log10", _floating)
LOG1P = Op("log1p", _floating)
LOG2 = Op("log2", _floating)
LOGADDEXP = Op("logaddexp", _real_floating, "x1 x2")
LOGICAL_AND = Op("logical_and", _logical, "x1 x2")
LOGICAL_NOT = Op("logical_not", _logical)
LOGICAL_OR = Op("logical_or", _logical, "x1 x2")
LOGICAL_XOR = Op("logical_xor", _logical, "x1 x2")
MAXIMUM = Op("maximum", _real, "x1 x2")
MINIMUM = Op("minimum", _real, "x1 x2")
MULTIPLY = Op("multiply", _any, "x1 x2")
NEGATIVE = Op("negative", _numeric)
NEXTAFTER = Op("nextafter", _real_floating, "x1 x2")
NOT_EQUAL = Op("not_equal", _comparison, "x1 x2")
POSITIVE = Op("positive", _numeric)
POW = Op("pow", elementwise(compute=_counting), "x1 x2")
REAL = Op("real", elementwise(result=to_real))
RECIPROCAL = Op("reciprocal", elementwise(compute=inexact_or_float64))
REMAINDER = Op("remainder", elementwise("biuf", _counting), "x1 x2")
ROUND = Op("round", _numeric)
RSQRT = Op("rsqrt", _floating)
SIGN = Op("sign", _numeric)
SIGNBIT = Op("signbit", elementwise("biuf", to_inexact, _truth))
SIN = Op("sin", _floating)
SINH = Op("sinh", _floating)
SQRT = Op("sqrt", _floating)
SQUARE = Op("square", elementwise(compute=_counting))
SUBTRACT = Op("subtract", _numeric, "x1 x2")
TAN = Op("tan", _floating)
TANH = Op("tanh", _floating)
TRUNC = Op("trunc", _real)
WHERE = Op("where", _where, "condition x1 x2")
