"""Kernels for the optimizers, with PyTorch's equations."""

from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.ops import optimizers as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel


@kernel(ops.SGD, scratch=2)
def sgd(
    xp: Namespace,
    parameter: Array,
    gradient: Array,
    lr: Array,
    velocity: Array | None,
    *,
    momentum: float,
    weight_decay: float,
) -> None:
    if weight_decay:
        gradient = gradient + weight_decay * parameter
    if velocity is not None:
        velocity *= momentum
        velocity += gradient
        gradient = velocity
    parameter -= lr * gradient


@kernel(ops.ADAM, scratch=4)
def adam(
    xp: Namespace,
    parameter: Array,
    gradient: Array,
    lr: Array,
    mean: Array,
    square: Array,
    step: Array,
    *,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    decoupled: bool,
) -> None:
    if weight_decay and decoupled:
        parameter *= xp.astype(1 - lr * weight_decay, parameter.dtype)
    elif weight_decay:
        gradient = gradient + weight_decay * parameter
    step += 1
    steps = xp.astype(step, dtypes.FLOAT64)
    mean += (1 - beta1) * (gradient - mean)
    square *= beta2
    square += (1 - beta2) * gradient * gradient
    scale = xp.sqrt(square) / xp.astype(xp.sqrt(1 - beta2**steps), parameter.dtype) + eps
    parameter -= xp.astype(lr / (1 - beta1**steps), parameter.dtype) * mean / scale


@kernel(ops.FUSED_ADAM, scratch=9)
def fused_adam(xp: Namespace, parameter: Array, gradient: Array, *rest: Any, decoupled: bool, maximize: bool) -> None:
    mean, square, peak, step, skip, lr, beta1, beta2, weight_decay, eps = rest
    steps, old = xp.astype(step.reshape(()), dtypes.FLOAT64), parameter
    gradient = -gradient if maximize else gradient
    if weight_decay and decoupled:
        old = parameter * (1 - lr * weight_decay)
    elif weight_decay:
        gradient = gradient + weight_decay * parameter
    new_mean, new_square = mean + (1 - beta1) * (gradient - mean), beta2 * square + (1 - beta2) * gradient * gradient
    new_peak = new_square if peak is None else xp.maximum(peak, new_square)
    scale = xp.sqrt(new_peak) / xp.astype(xp.sqrt(1 - beta2**steps), parameter.dtype) + eps
    new = old - xp.astype(lr / (1 - beta1**steps), parameter.dtype) * new_mean / scale
    for target, values in ((parameter, new), (mean, new_mean), (square, new_square), (peak, new_peak)):
        if target is not None:
            xp.copyto(target, values if skip is None else xp.where(skip.reshape(()) == 1, target, values))


def _is_flat(*specs: Spec | None) -> bool:
    """PyTorch's kernel walks through all five as they lie in memory."""
    return all(spec is None or (spec.is_row_major and not spec.number) for spec in specs[:5])


@kernel(ops.FUSED_ADAM, library="torch", when=_is_flat, scratch=0, widen=False)
def native_adam(xp: Namespace, *operands: Any, decoupled: bool, maximize: bool) -> None:
    xp.fused_adam(*operands, decoupled, maximize)
