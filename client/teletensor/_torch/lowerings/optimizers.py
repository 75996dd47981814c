"""The optimizers' `fused=True`. With a `found_inf` of 1, from `GradScaler`, they change nothing and do not wait."""

from typing import Any

import torch

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Tensor
from teletensor._torch.lowering import lowering, recipe
from teletensor._torch.private import aten
from teletensor_protocol.dtypes import widened
from teletensor_protocol.ops.optimizers import FUSED_ADAM


def _write(target: Tensor, values: Tensor, skip: Tensor | None) -> None:
    target[...] = values if skip is None else xp.where(skip.reshape(()) == 1, target, values)


def _unscaled(gradients: list[Tensor], scale: Tensor | None, skip: Tensor | None) -> list[Tensor]:
    if scale is not None:
        for g in gradients:
            _write(g, g / scale.reshape(()), skip)
    return gradients


def _with_rate_as_data(packet: Any) -> None:
    """A schedule changes the rate at each step. As a tensor it does not make the call a new one."""

    @recipe(packet.default)
    def step(parameters: list[torch.Tensor], *lists: Any, lr: float, **settings: Any) -> None:
        rate = torch.full((), lr, dtype=torch.float64, device=parameters[0].device)
        packet.tensor_lr(parameters, *lists, lr=rate, **settings)


def _adam(packet: Any, decoupled: bool) -> None:
    _with_rate_as_data(packet)

    @lowering(packet.tensor_lr)
    def step(
        parameters: list[Tensor],
        gradients: list[Tensor],
        *state: list[Tensor],
        lr: Tensor,
        beta1: float,
        beta2: float,
        weight_decay: float,
        eps: float,
        amsgrad: bool,
        maximize: bool,
        grad_scale: Tensor | None,
        found_inf: Tensor | None,
    ) -> None:
        means, squares, peaks, steps = state
        lists = _unscaled(gradients, grad_scale, found_inf), means, squares, peaks if amsgrad else [None] * len(steps)
        for tensors in zip(parameters, *lists, steps, strict=True):
            numbers = found_inf, lr, beta1, beta2, weight_decay, eps
            apply(FUSED_ADAM, *tensors, *numbers, decoupled=decoupled, maximize=maximize)


_adam(aten._fused_adam_, decoupled=False)
_adam(aten._fused_adamw_, decoupled=True)
_with_rate_as_data(aten._fused_sgd_)
_with_rate_as_data(aten._fused_adagrad_)


def _descent(parameter: Tensor, g: Tensor, maximize: bool, weight_decay: float) -> Tensor:
    g = -g if maximize else g
    return g + weight_decay * parameter if weight_decay else g


@lowering(aten._fused_sgd_.tensor_lr)
def sgd(
    parameters: list[Tensor],
    gradients: list[Tensor],
    velocities: list[Tensor],
    *,
    weight_decay: float,
    momentum: float,
    lr: Tensor,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    is_first_step: bool,
    grad_scale: Tensor | None,
    found_inf: Tensor | None,
) -> None:
    for position, g in enumerate(_unscaled(gradients, grad_scale, found_inf)):
        g = _descent(parameter := parameters[position], g, maximize, weight_decay)
        if momentum:
            velocity = g if is_first_step else momentum * velocities[position] + (1 - dampening) * g
            _write(velocities[position], velocity, found_inf)
            g = g + momentum * velocity if nesterov else velocity
        _write(parameter, parameter - xp.astype(lr.reshape(()), widened(g.dtype)) * g, found_inf)


@lowering(aten._fused_adagrad_.tensor_lr)
def adagrad(
    parameters: list[Tensor],
    gradients: list[Tensor],
    *state: list[Tensor],
    lr: Tensor,
    lr_decay: float,
    weight_decay: float,
    eps: float,
    maximize: bool,
    grad_scale: Tensor | None,
    found_inf: Tensor | None,
) -> None:
    for parameter, g, total, step in zip(parameters, _unscaled(gradients, grad_scale, found_inf), *state, strict=True):
        g = _descent(parameter, g, maximize, weight_decay)
        rate = xp.astype(lr.reshape(()) / (1 + (step - 1) * lr_decay), widened(g.dtype))
        _write(total, total + g * g, found_inf)
        _write(parameter, parameter - rate * g / (xp.sqrt(total) + eps), found_inf)
