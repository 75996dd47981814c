"""Convolution and pooling, on images (N, C, H, W) or one image (C, H, W). A size is one int, or one per axis."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, overload

import teletensor._ops as xp
from teletensor._core.dispatch import apply, shape_of
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor_protocol.errors import InvalidArgument, quote
from teletensor_protocol.ops import convolution as ops

Size: TypeAlias = int | Sequence[int]


def conv2d(
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate `x` with the filters in `weight` (out, in / groups, height, width), as PyTorch does.

    `padding` counts the zeros on each side; or it is `"valid"` for none, or `"same"` to keep the image's size.
    """
    attrs: dict[str, Any] = {"stride": stride, "dilation": dilation, "groups": groups}
    if not isinstance(padding, str):
        return apply(ops.CONV2D, x, weight, bias, padding=padding, **attrs)
    if padding == "valid":
        return apply(ops.CONV2D, x, weight, bias, **attrs)
    attrs = ops.CONV2D.canonical(attrs)
    if padding != "same" or set(attrs["stride"]) != {1}:
        raise InvalidArgument(
            f"conv2d: padding must be ints, 'valid', or 'same' with stride 1, not {quote(padding)} with stride {stride}"
        )
    size = (1, 1, *shape_of(weight))[-2:]
    rows, columns = (
        gap * (taps - 1) for gap, taps in zip(ops.per_axis(attrs["dilation"], "dilation"), size, strict=True)
    )
    attrs["padding"] = (rows + 1) // 2, (columns + 1) // 2
    y = apply(ops.CONV2D, x, weight, bias, **attrs)
    # Where the padding cannot be even, PyTorch puts the odd row and column at the end.
    return y[..., rows % 2 :, columns % 2 :].copy() if rows % 2 or columns % 2 else y


# Each of the three ops is linear in both operands, and its gradients are the other two.
@gradient(ops.CONV2D, keeps={"x": "weight", "weight": "x"})
def _conv2d_gradient(g: Tensor, out: Tensor, x: Tensor, weight: Tensor, bias: Any, **attrs: Any) -> Any:
    return (
        lambda: apply(ops.CONV2D_INPUT_GRADIENT, g, weight, shape=x.shape, **attrs),
        lambda: apply(ops.CONV2D_WEIGHT_GRADIENT, g, x, shape=weight.shape, **attrs),
        lambda: g.sum((0, 2, 3) if g.ndim == 4 else (1, 2)),
    )


@gradient(ops.CONV2D_INPUT_GRADIENT, keeps="others")
def _conv2d_input_second_gradient(gg: Tensor, _: Tensor, g: Tensor, weight: Tensor, *, shape: Any, **attrs: Any) -> Any:
    return (
        lambda: apply(ops.CONV2D, gg, weight, **attrs),
        lambda: apply(ops.CONV2D_WEIGHT_GRADIENT, g, gg, shape=weight.shape, **attrs),
    )


@gradient(ops.CONV2D_WEIGHT_GRADIENT, keeps="others")
def _conv2d_weight_second_gradient(gg: Tensor, _: Tensor, g: Tensor, x: Tensor, *, shape: Any, **attrs: Any) -> Any:
    return (
        lambda: apply(ops.CONV2D, x, gg, **attrs),
        lambda: apply(ops.CONV2D_INPUT_GRADIENT, g, gg, shape=x.shape, **attrs),
    )


@overload
def max_pool2d(
    x: Operand,
    /,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor: ...
@overload
def max_pool2d(
    x: Operand,
    /,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def max_pool2d(
    x: Operand,
    /,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window. `stride` defaults to `kernel_size`, and NaN spreads.

    With `ceil_mode` a last window may reach past the padding. With `return_indices` there is a second result: the
    place of each largest element in its flattened H × W plane.
    """
    return apply(
        ops.MAX_POOL2D,
        x,
        kernel_size=kernel_size,
        stride=stride,
        padding=padding,
        dilation=dilation,
        ceil_mode=ceil_mode,
        return_indices=return_indices,
    )


@gradient(ops.MAX_POOL2D_KEEPING)
def _max_pool2d_gradient(g: Any, _: Any, x: Tensor, *, kept: tuple[Tensor], return_indices: bool, **attrs: Any) -> Any:
    return apply(ops.MAX_POOL2D_GRADIENT, g[0] if return_indices else g, *kept, shape=x.shape, **attrs)


@gradient(ops.MAX_POOL2D_GRADIENT, keeps="indices")
def _max_pool2d_second_gradient(gg: Tensor, out: Tensor, g: Tensor, indices: Tensor, **_: Any) -> Tensor:
    starts = xp.arange(0, gg.size, math.prod(gg.shape[-2:]), device=gg.device)
    return gg.reshape(gg.size)[indices + starts.reshape((*gg.shape[:-2], 1, 1))]


def avg_pool2d(
    x: Operand,
    /,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window. `stride` defaults to `kernel_size`.

    With `ceil_mode` a last window may reach past the padding. The sum is divided by `divisor_override`, or else by
    the number of elements that it covers, those of the padding too if `count_include_pad`.
    """
    return apply(
        ops.AVG_POOL2D,
        x,
        kernel_size=kernel_size,
        stride=stride,
        padding=padding,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        divisor_override=divisor_override,
    )


@gradient(ops.AVG_POOL2D)
def _avg_pool2d_gradient(g: Tensor, out: Tensor, x: Tensor, **attrs: Any) -> Tensor:
    return apply(ops.AVG_POOL2D_GRADIENT, g, shape=x.shape, **attrs)


@gradient(ops.AVG_POOL2D_GRADIENT)
def _avg_pool2d_second_gradient(gg: Tensor, _: Tensor, g: Tensor, *, shape: Any, **attrs: Any) -> Tensor:
    return apply(ops.AVG_POOL2D, gg, **attrs)
