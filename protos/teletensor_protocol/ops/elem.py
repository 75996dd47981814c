"""MegEngine's element-wise modes: those that are ops of their own, and `elemwise`, which picks one by name."""

from teletensor_protocol.attributes import Choice
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.op import Op
from teletensor_protocol.ops import activations, special
from teletensor_protocol.ops import elementwise as standard
from teletensor_protocol.ops.rules import elementwise, inexact_or_float64
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Spec


def _narrow(dtype: DType) -> DType:
    if dtype.itemsize > 4:
        raise InvalidType(f"expected integers of up to 32 bits, not {dtype}")
    return dtype


_real = elementwise("iuf")
_floating = elementwise("biuf", inexact_or_float64)

ABS_GRAD = Op("abs_grad", _real, "x y")
COND_LEQ_MOV = Op("cond_leq_mov", _real, "x y z")
FAST_TANH = Op("fast_tanh", _floating)
FAST_TANH_GRAD = Op("fast_tanh_grad", _floating, "x y")
FUSE_ADD_H_SWISH = Op("fuse_add_h_swish", _floating, "x y")
FUSE_ADD_RELU = Op("fuse_add_relu", _real, "x y")
FUSE_ADD_SIGMOID = Op("fuse_add_sigmoid", _floating, "x y")
FUSE_ADD_TANH = Op("fuse_add_tanh", _floating, "x y")
FUSE_MUL_ADD3 = Op("fuse_mul_add3", _real, "a b c")
FUSE_MUL_ADD4 = Op("fuse_mul_add4", _real, "a b c d")
H_SWISH = Op("h_swish", _floating)
H_SWISH_GRAD = Op("h_swish_grad", _floating, "x y")
RMULH = Op("rmulh", elementwise("iu", _narrow), "x y")
SIGMOID_GRAD = Op("sigmoid_grad", _real, "x y")
SWITCH_GT0 = Op("switch_gt0", _real, "x y")
TANH_GRAD = Op("tanh_grad", _real, "x y")

MODES = {
    "abs": standard.ABS,
    "abs_grad": ABS_GRAD,
    "acos": standard.ACOS,
    "add": standard.ADD,
    "asin": standard.ASIN,
    "atan2": standard.ATAN2,
    "ceil": standard.CEIL,
    "cond_leq_mov": COND_LEQ_MOV,
    "cos": standard.COS,
    "eq": standard.EQUAL,
    "erf": special.ERF,
    "erfc": special.ERFC,
    "erfcinv": special.ERFCINV,
    "erfinv": special.ERFINV,
    "exp": standard.EXP,
    "expm1": standard.EXPM1,
    "fast_tanh": FAST_TANH,
    "fast_tanh_grad": FAST_TANH_GRAD,
    "floor": standard.FLOOR,
    "floor_div": standard.FLOOR_DIVIDE,
    "fuse_add_h_swish": FUSE_ADD_H_SWISH,
    "fuse_add_relu": FUSE_ADD_RELU,
    "fuse_add_sigmoid": FUSE_ADD_SIGMOID,
    "fuse_add_tanh": FUSE_ADD_TANH,
    "fuse_mul_add3": FUSE_MUL_ADD3,
    "fuse_mul_add4": FUSE_MUL_ADD4,
    "h_swish": H_SWISH,
    "h_swish_grad": H_SWISH_GRAD,
    "leq": standard.LESS_EQUAL,
    "log": standard.LOG,
    "log1p": standard.LOG1P,
    "log_sum_exp": standard.LOGADDEXP,
    "lt": standard.LESS,
    "max": standard.MAXIMUM,
    "min": standard.MINIMUM,
    "mod": standard.REMAINDER,
    "mul": standard.MULTIPLY,
    "negate": standard.NEGATIVE,
    "pow": standard.POW,
    "relu": activations.RELU,
    "rmulh": RMULH,
    "round": standard.ROUND,
    "shl": standard.BITWISE_LEFT_SHIFT,
    "shr": standard.BITWISE_RIGHT_SHIFT,
    "sigmoid": activations.SIGMOID,
    "sigmoid_grad": SIGMOID_GRAD,
    "sin": standard.SIN,
    "sub": standard.SUBTRACT,
    "switch_gt0": SWITCH_GT0,
    "tanh": standard.TANH,
    "tanh_grad": TANH_GRAD,
    "true_div": standard.DIVIDE,
}


def op_of_mode(mode: str, inputs: int) -> Op:
    """The op that a canonical `mode` stands for, if it takes that many inputs."""
    op = MODES[mode]
    if inputs != len(op.operands):
        raise InvalidArgument(f"the number of inputs for the mode {mode} is {len(op.operands)}, not {inputs}")
    return op


def _elemwise(*inputs: Spec, mode: str) -> Plan:
    op = op_of_mode(mode, len(inputs))
    return op.rule(*inputs)._replace(attrs={"computed_as": op})


ELEMWISE = Op("elemwise", _elemwise, "*inputs", mode=Choice(*MODES))
