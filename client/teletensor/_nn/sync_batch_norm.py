"""Batch norm with statistics over all members of a group."""

import math
from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import spec_of
from teletensor._core.tensor import DeviceLike, Operand, Tensor
from teletensor._nn.collectives import all_gather
from teletensor._nn.group import Group, current_member
from teletensor._nn.layers import BatchNorm
from teletensor._ops.normalization import batch_norm
from teletensor._transforms.grad import stop_gradient
from teletensor_protocol import dtypes
from teletensor_protocol.errors import Error
from teletensor_protocol.ops.normalization import DEFAULT_MOMENTUM, plan_batch_norm


def sync_batch_norm(
    x: Operand,
    running_mean: Operand | None,
    running_var: Operand | None,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    training: bool = False,
    momentum: Operand = DEFAULT_MOMENTUM,
    eps: float = 1e-5,
    axis: int = 1,
    unbiased: bool = True,
    group: Group | None = None,
) -> Tensor:
    """`nn.batch_norm` as if on the members' joined batch, which they may share unequally.

    Each member's gradient for `weight` and `bias` is its own share; their sum is that of the joined batch.
    """
    if not training and running_mean is not None and running_var is not None:
        return batch_norm(x, running_mean, running_var, weight, bias, eps=eps, axis=axis)
    x = xp.asarray(x)
    vectors = [None if v is None else xp.asarray(v, device=x.device) for v in (running_mean, running_var, weight, bias)]
    specs: list[Any] = [spec_of(operand) for operand in (x, *vectors, None)]
    try:
        dtype = plan_batch_norm(*specs, eps=eps, axis=axis).results[0].dtype
    except Error as error:
        raise type(error)(f"sync_batch_norm: {error}") from None
    x = x.astype(dtypes.widened(dtype), copy=False)
    others = tuple(position for position in range(x.ndim) if position != axis % x.ndim)
    centred, offset, mean, variance, count = _statistics(x, others, group)

    scale = 1 / xp.sqrt(variance + eps)
    *running, weight, bias = (None if vector is None else vector.reshape(mean.shape) for vector in vectors)
    scale = scale if weight is None else scale * weight
    shift = -offset * scale if bias is None else bias - offset * scale
    if training and running[0] is not None:
        batch = stop_gradient([mean, variance * count / (count - 1) if unbiased else variance])
        kept: Any = momentum
        for target, value in zip(vectors[:2], batch, strict=True):
            assert target is not None
            xp.add_update(target, value.reshape(target.shape), alpha=kept, beta=1 - kept)
    return (centred * scale.astype(x.dtype) + shift.astype(x.dtype)).astype(dtype, copy=False)


def _statistics(x: Tensor, axes: tuple[int, ...], group: Group | None) -> tuple[Tensor, ...]:
    """`x` less a local pivot; and in float64 the joined mean less that pivot, the mean, the variance and the count.

    Sums of raw squares would lose the variance when the mean dwarfs the spread.
    """
    own = math.prod(x.shape[axis] for axis in axes)
    pivot = stop_gradient(x).sum(axes, keepdims=True) / max(own, 1)
    centred = x - pivot
    residue = centred.sum(axes, keepdims=True).astype(dtypes.FLOAT64) / max(own, 1)
    squares = (centred * centred).sum(axes, keepdims=True).astype(dtypes.FLOAT64) - own * residue * residue
    local = xp.stack([xp.full_like(residue, own), pivot + residue, squares])
    counts, means, spreads = xp.unstack(all_gather(local[None], group=group), axis=1)
    count = counts.sum(0)
    mean = (counts * means).sum(0) / count
    variance = (spreads + counts * (means - mean) ** 2).sum(0) / count
    return centred, mean - pivot, mean, variance, count


class SyncBatchNorm(BatchNorm):
    """`BatchNorm` with statistics over `process_group`, by default the group whose `map` is running.

    Outside any group it is `BatchNorm`.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Group | None = None,
        device: DeviceLike = None,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device)
        self.process_group = process_group

    def _normalize(self, *tensors: Any, **options: Any) -> Tensor:
        if not self.training or (self.process_group is None and current_member() is None):
            return super()._normalize(*tensors, **options)
        return sync_batch_norm(*tensors, **options, group=self.process_group)
