"""Convolutions. One of sequences is one of flat images, and a transposed one is the gradient of an ordinary one."""

from typing import Any, NamedTuple

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Tensor
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.images import is_channels_last
from teletensor._torch.private import aten
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.op import Op
from teletensor_protocol.ops import convolution as ops
from teletensor_protocol.spec import Shape


class _Convolution(NamedTuple):
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    groups: int
    channels_last: bool

    @staticmethod
    def of(x: Tensor, weight: Tensor, sliding: list[list[int]], groups: int) -> "_Convolution":
        if x.ndim != weight.ndim or not 3 <= x.ndim <= 5:
            raise InvalidArgument(f"a convolution with a weight of shape {weight.shape} cannot take shape {x.shape}")
        stride, padding, dilation = (values * (x.ndim - 2) if len(values) == 1 else values for values in sliding)
        return _Convolution(stride, padding, dilation, groups, is_channels_last(x) or is_channels_last(weight))

    def run(self, op: Op, first: Tensor, second: Tensor, *bias: Tensor | None, shape: Shape | None = None) -> Tensor:
        if first.ndim == 3:
            flat = self._replace(stride=[1, *self.stride], padding=[0, *self.padding], dilation=[1, *self.dilation])
            shape = shape and (*shape[:2], 1, shape[2])
            return flat.run(op, first[:, :, None], second[:, :, None], *bias, shape=shape)[:, :, 0]
        settings: dict[str, Any] = self._asdict() | ({} if shape is None else {"shape": shape})
        y = apply(op, first, second, *bias, **settings)
        return xp.moveaxis(y, -1, 1) if self.channels_last else y

    def transposed_shape(self, x: Tensor, weight: Tensor, output_padding: list[int]) -> Shape:
        extras = output_padding * (x.ndim - 2) if len(output_padding) == 1 else output_padding
        lengths = []
        for n, taps, step, margin, gap, extra in zip(x.shape[2:], weight.shape[2:], *self[:3], extras, strict=True):
            if not 0 <= extra < max(step, gap):
                raise InvalidArgument(f"output padding must be smaller than either stride or dilation, not {extras}")
            lengths.append((n - 1) * step - 2 * margin + gap * (taps - 1) + extra + 1)
        return len(x), weight.shape[1] * self.groups, *lengths

    def filled_up(self, x: Tensor, output_padding: list[int]) -> Tensor:
        """Output padding of a stride or more makes room for further windows, whose inputs count as zeros."""
        extras = output_padding * (x.ndim - 2) if len(output_padding) == 1 else output_padding
        more = [(0, extra // step) for extra, step in zip(extras, self.stride, strict=True)]
        return xp.pad(x, [(0, 0), (0, 0), *more]) if any(after for _, after in more) else x


@lowering(aten.convolution.default, aten._convolution.default)
def convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    *sliding, transposed, output_padding, groups = settings[:6]
    if any(other is not None and other.dtype != x.dtype for other in (weight, bias)):
        raise InvalidType(
            f"Input type ({x.dtype}) and the types of weight ({weight.dtype}) and bias should be the same"
        )
    conv = _Convolution.of(x, weight, sliding, groups)
    if not transposed:
        return xp.asarray(conv.run(ops.CONV, x, weight, bias), x.dtype)
    shape = conv.transposed_shape(x, weight, output_padding)
    y = conv.run(ops.CONV_INPUT_GRADIENT, conv.filled_up(x, output_padding), weight, shape=shape)
    if bias is not None:
        y += bias.reshape((shape[1], *[1] * (x.ndim - 2)))
    return xp.asarray(y, x.dtype)


@lowering(aten.convolution_backward.default)
def convolution_backward(g: Tensor, x: Tensor, weight: Tensor, bias_sizes: Any, *settings: Any) -> Any:
    *sliding, transposed, output_padding, groups, wanted = settings
    conv, by_x, by_weight = _Convolution.of(x, weight, sliding, groups), None, None
    if wanted[0] and transposed:
        by_x = conv.run(ops.CONV, g, weight, None)
        by_x = by_x if by_x.shape == x.shape else by_x[tuple(map(slice, x.shape))]
    elif wanted[0]:
        by_x = conv.run(ops.CONV_INPUT_GRADIENT, g, weight, shape=x.shape)
    if wanted[1]:
        operands = (conv.filled_up(x, output_padding), g) if transposed else (g, x)
        by_weight = conv.run(ops.CONV_WEIGHT_GRADIENT, *operands, shape=weight.shape)
    return by_x, by_weight, xp.sum(g, (0, *range(2, g.ndim))) if wanted[2] else None
