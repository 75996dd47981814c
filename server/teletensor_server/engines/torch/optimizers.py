"""PyTorch's fused kernel for Adam."""

from typing import Any

import torch

from teletensor_server.engines.base import Array

__all__ = ["fused_adam"]


def fused_adam(parameter: Array, gradient: Array, mean: Array, square: Array, peak: Array | None, *rest: Any) -> None:
    step, skip, *numbers, decoupled, maximize = rest
    settings = dict(zip(("lr", "beta1", "beta2", "weight_decay", "eps"), map(float, numbers), strict=True))
    tensors = [parameter], [gradient], [mean], [square], [] if peak is None else [peak], [step]
    op = torch.ops.aten._fused_adamw_ if decoupled else torch.ops.aten._fused_adam_
    op.default(*tensors, **settings, amsgrad=peak is not None, maximize=maximize, found_inf=skip)
