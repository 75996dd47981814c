"""One optimizer's update of one parameter, as a single op, so that it happens wholly or not at all."""

from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Bool, Float
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.ops.nn_rules import require_one_number
from teletensor_protocol.ops.rules import require_kind
from teletensor_protocol.plan import Pass, Plan
from teletensor_protocol.spec import Spec


def _check(parameter: Spec, gradient: Spec, lr: Spec, *moments: Spec | None) -> dtypes.DType:
    dtype = dtypes.widened(require_kind(parameter.dtype, "f", "parameters"))
    require_kind(gradient.dtype, "f", "gradients")
    if gradient.shape != parameter.shape or lr.shape:
        raise InvalidArgument(f"a parameter of {parameter} got a gradient of {gradient} and a rate of {lr}")
    if any(moment is not None and moment[:2] != (parameter.shape, dtype) for moment in moments):
        raise InvalidArgument(f"the optimizer's state does not fit a parameter of {parameter}")
    return dtype


def _sgd(parameter: Spec, gradient: Spec, lr: Spec, velocity: Spec | None, **_: float) -> Plan:
    dtype = _check(parameter, gradient, lr, velocity)
    return Plan(casts=(None, dtype, dtype))


def _adam(parameter: Spec, gradient: Spec, lr: Spec, mean: Spec, square: Spec, step: Spec, **_: float) -> Plan:
    if step[:2] != ((), dtypes.INT64):
        raise InvalidArgument(f"the count of steps must be a 0-d int64 tensor, not {step}")
    return Plan(casts=(None, _check(parameter, gradient, lr, mean, square), dtypes.FLOAT64))


def _fused_adam(
    parameter: Spec, gradient: Spec, mean: Spec, square: Spec, peak: Spec | None, *rest: Any, **_: Any
) -> Plan:
    """As PyTorch has it: the caller counts the steps, and with `skip` nothing changes."""
    dtype = require_kind(parameter.dtype, "f", "parameters")
    if any(x is not None and x[:2] != (parameter.shape, dtype) for x in (gradient, mean, square, peak)):
        raise InvalidArgument(f"the gradient and the optimizer's state must be like the parameter, {parameter}")
    for number in rest:
        require_one_number(number, "each setting")
    return Plan(casts=(*[None] * 5, dtypes.FLOAT32, dtypes.FLOAT32, *[Pass.AS_NUMBER] * 5))


ADAM = Op(
    "_adam",
    _adam,
    "parameter! gradient lr mean! square! step!",
    beta1=Float(),
    beta2=Float(),
    eps=Float(),
    weight_decay=Float(),
    decoupled=Bool(),
)
SGD = Op("_sgd", _sgd, "parameter! gradient lr velocity!?", momentum=Float(), weight_decay=Float())
FUSED_ADAM = Op(
    "_fused_adam",
    _fused_adam,
    "parameter! gradient mean! square! peak!? step skip? lr beta1 beta2 weight_decay eps",
    decoupled=Bool(),
    maximize=Bool(),
)
