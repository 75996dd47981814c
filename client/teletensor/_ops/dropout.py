"""Dropout of elements, and of whole examples."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply, is_number
from teletensor._core.tensor import Operand, Tensor
from teletensor._core.tracing import is_tracked
from teletensor._ops.gradients import gradient
from teletensor_protocol.op import Op
from teletensor_protocol.ops import dropout as ops
from teletensor_protocol.ops.nn_rules import check_probability


def dropout(
    x: Operand, /, ratio: Operand = ops.DROPOUT_RATIO, *, training: bool = True, out: Tensor | None = None
) -> Tensor:
    """In training, zero each element with the chance `ratio`, and scale the others by 1 / (1 - ratio).

    `ratio` may be a tensor, which a recorded program then follows; 1 gives zeros. Outside training it copies `x`.
    """
    return _drop(ops.DROPOUT, x, ratio, out, training=training)


def drop_path(
    x: Operand,
    /,
    ratio: Operand = ops.DROP_PATH_RATIO,
    *,
    training: bool = True,
    scale_by_keep: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """As `dropout`, but for whole examples along axis 0. The survivors are scaled only with `scale_by_keep`."""
    return _drop(ops.DROP_PATH, x, ratio, out, training=training, scale_by_keep=scale_by_keep)


def _drop(op: Op, x: Operand, ratio: Any, out: Tensor | None, **attrs: Any) -> Tensor:
    if is_number(ratio) and not isinstance(ratio, complex):
        check_probability(ratio, f"{op.name}: ratio")
    return apply(op, x, ratio, out=out, **attrs)


@gradient(ops.DROPOUT_KEEPING, ops.DROP_PATH_KEEPING, keeps={"x": "ratio", "ratio": "ratio result"})
def _drop_gradient(
    g: Tensor, out: Tensor, x: Any, ratio: Any, *, kept: tuple[Tensor], training: bool, scale_by_keep: bool = True
) -> Any:
    (factors,) = kept
    if not (training and scale_by_keep):
        return g * factors
    if is_tracked(ratio):
        ratio = ratio.reshape(())
        factors = xp.astype(factors != 0, factors.dtype) / xp.where(ratio == 1, 1, 1 - ratio)
    return lambda: g * factors, lambda: (g * out * factors).sum()
