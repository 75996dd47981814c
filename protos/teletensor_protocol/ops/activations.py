"""Activations and encodings for neural networks."""

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Bool, Choice, DataType, Float, Int
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.ops.nn_rules import require_shape
from teletensor_protocol.ops.rules import elementwise, inexact_or_float64, require_kind, result_type
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Spec, normalize_axis


def _float_along_axis(x: Spec, *, axis: int) -> Plan:
    dtype = inexact_or_float64(require_kind(x.dtype, "biuf"))
    return Plan.new(x.shape, dtype, dtype, axis=normalize_axis(axis, x.ndim or 1))


def _softmax_gradient(g: Spec, out: Spec, *, axis: int) -> Plan:
    require_shape(g, out.shape, "g")
    dtype = require_kind(result_type(g, out), "f")
    return Plan.new(g.shape, dtype, dtype, axis=normalize_axis(axis, g.ndim or 1))


def _bias_add(x: Spec, bias: Spec, *, data_format: str) -> Plan:
    if x.ndim < 2:
        raise InvalidArgument(f"x needs a batch axis and a channel axis, but has shape {x.shape}")
    axis = 1 if data_format == "NCHW" else x.ndim - 1
    if bias.shape != (x.shape[axis],):
        raise InvalidArgument(f"bias must have shape {(x.shape[axis],)} for {data_format} {x.shape}, not {bias.shape}")
    dtype = require_kind(result_type(x, bias), "iufc")
    return Plan.new(x.shape, dtype, dtype, axis=axis)


def _one_hot(x: Spec, *, num_classes: int, dtype: DType) -> Plan:
    require_kind(x.dtype, "iu", "indices")
    return Plan.new((*x.shape, num_classes), dtype)


def _embedding(indices: Spec, weight: Spec, *, padding_idx: int | None) -> Plan:
    require_kind(indices.dtype, "iu", "indices")
    if weight.ndim != 2:
        raise InvalidArgument(f"weight must be a matrix with a row for each index, not of shape {weight.shape}")
    rows, width = weight.shape
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise InvalidArgument(f"padding_idx {padding_idx} is not one of the {rows} rows of weight")
    return Plan.new((*indices.shape, width), weight.dtype)


_real = elementwise("biuf", dtypes.to_inexact)

BIAS_ADD = Op("bias_add", _bias_add, "x bias", data_format=Choice("NCHW", "NHWC", default="NCHW"))
EMBEDDING = Op("embedding", _embedding, "indices weight", padding_idx=Int(None))
GELU = Op("gelu", _real, approximate=Bool(False))
LOG_SOFTMAX = Op("log_softmax", _float_along_axis, axis=Int(-1))
ONE_HOT = Op("one_hot", _one_hot, num_classes=Int(), dtype=DataType(dtypes.INT32))
RELU = Op("relu", elementwise("iuf"))
SIGMOID = Op("sigmoid", _real)
SOFTMAX = Op("softmax", _float_along_axis, axis=Int(-1))
SWISH = Op("swish", _real)

GELU_GRADIENT = Op("_gelu_gradient", elementwise("f"), "g x", approximate=Bool(False))
LOG_SOFTMAX_GRADIENT = Op("_log_softmax_gradient", _softmax_gradient, "g out", axis=Int())
SOFTMAX_GRADIENT = Op("_softmax_gradient", _softmax_gradient, "g out", axis=Int())
THRESHOLD_GRADIENT = Op("_threshold_gradient", elementwise("f"), "g x", threshold=Float())
RELU_GRADIENT = Op("_relu_gradient", elementwise("f"), "g out")

GELU_CUBIC = 0.044715
"""The weight of x³ in the approximate form of `gelu`."""
