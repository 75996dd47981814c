"""Convolution and pooling, on images (N, C, H, W) or one image (C, H, W). Kernels get the setting `window`.

The private ops also take volumes, which have a third axis of places.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Bool, Int, Ints
from teletensor_protocol.errors import InvalidArgument, LimitExceeded, quote
from teletensor_protocol.op import Op
from teletensor_protocol.ops.keeping import Keeping
from teletensor_protocol.ops.nn_rules import float_type, require_shape
from teletensor_protocol.ops.rules import require_kind
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Shape, Spec

MAX_EXTENT = 2**31 - 1
"""PyTorch's kernels count places along an axis in 32 bits."""


class Window(NamedTuple):
    """How a window slides over an image. Each shape has an entry for each axis of places."""

    image: Shape
    size: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    ceil_mode: bool
    """A last window may reach past the padding, as long as it starts before it."""

    @property
    def rank(self) -> int:
        return len(self.image)

    def span(self, axis: int) -> int:
        """The distance from a window's first tap to its last, both included."""
        return self.dilation[axis] * (self.size[axis] - 1) + 1

    def count(self, axis: int) -> int:
        stride, room = self.stride[axis], self.image[axis] + 2 * self.padding[axis] - self.span(axis)
        count = (room + (stride - 1) * self.ceil_mode) // stride + 1
        return count - (self.ceil_mode and (count - 1) * stride >= self.image[axis] + self.padding[axis])

    @property
    def counts(self) -> Shape:
        """The height and width of the result."""
        return tuple(map(self.count, range(self.rank)))

    @property
    def padded(self) -> Shape:
        """The height and width of the image with its padding and all that a window reaches."""
        reach = [(self.count(axis) - 1) * self.stride[axis] + self.span(axis) for axis in range(self.rank)]
        return tuple(max(reach[axis], self.image[axis] + 2 * self.padding[axis]) for axis in range(self.rank))

    def unfolded_size(self, channels: int) -> int:
        """The elements that it takes to pad one example, and to copy out each of its windows."""
        return channels * (math.prod(self.padded) + math.prod(self.size) * math.prod(self.counts))

    @property
    def leaps(self) -> bool:
        """Whether it is so sparse that oneDNN, PyTorch's library for the host, may spend minutes on preparing."""
        return max(*self.stride, *self.dilation, *self.padding) > 64


def per_axis(values: Shape, name: str, least: int = 1, rank: int = 2) -> Shape:
    if len(values) not in (1, rank) or min(values) < least:
        count = "two" if rank == 2 else "three"
        raise InvalidArgument(f"{name} must be one or {count} ints of at least {least}, not {quote(values)}")
    if max(values) > MAX_EXTENT:
        raise LimitExceeded(f"{name} {values} is more than the limit of {MAX_EXTENT:,}")
    return values * (rank // len(values))


def _window(
    shape: Shape, size: Shape, stride: Shape, padding: Shape, dilation: Shape, ceil_mode: bool, rank: int
) -> Window:
    if len(shape) - rank not in (1, 2) or 0 in shape[-rank - 1 :]:
        axes = "C, H, W" if rank == 2 else "C, D, H, W"
        raise InvalidArgument(f"x must have shape (N, {axes}) or ({axes}), where only N may be 0, not {shape}")
    each = partial(per_axis, rank=rank)
    size, stride, dilation = each(size, "the kernel's size"), each(stride, "stride"), each(dilation, "dilation")
    window = Window(shape[-rank:], size, stride, each(padding, "padding", 0), dilation, ceil_mode)
    if min(window.counts) < 1:
        spans = tuple(map(window.span, range(rank)))
        raise InvalidArgument(f"a kernel that spans {spans} does not fit {window.image} with padding {window.padding}")
    if max(window.padded) > MAX_EXTENT:
        raise LimitExceeded(f"the padded image {window.padded} is longer than the limit of {MAX_EXTENT:,}")
    # A step past the image, or a gap in a kernel of one tap, changes nothing; but PyTorch allocates by it, and dies.
    stride = tuple(map(min, stride, window.padded))
    dilation = tuple(gap if taps > 1 else 1 for gap, taps in zip(dilation, size, strict=True))
    return window._replace(stride=stride, dilation=dilation)


def _conv(
    x: Spec,
    weight: Spec,
    bias: Spec | None,
    *,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
    rank: int = 2,
) -> Plan:
    if weight.ndim != 2 + rank or not weight.size:
        raise InvalidArgument(f"weight must have shape (out, in / groups, height, width), not {weight.shape}")
    window = _window(x.shape, weight.shape[2:], stride, padding, dilation, False, rank)
    filters, depth = weight.shape[:2]
    if groups < 1 or filters % groups:
        raise InvalidArgument(f"groups must divide the {filters} filters, but is {groups}")
    if x.shape[-rank - 1] != depth * groups:
        raise InvalidArgument(
            f"weight {weight.shape} with groups={groups} needs {depth * groups} channels, but x has shape {x.shape}"
        )
    require_shape(bias, (filters,), "bias")
    dtype = float_type(x, weight, bias)
    return Plan.new((*x.shape[: -rank - 1], filters, *window.counts), dtype, dtype, window=window)


def _pooling_window(
    x: Spec, kernel_size: Shape, stride: Shape | None, padding: Shape, dilation: Shape, ceil_mode: bool, rank: int = 2
) -> Window:
    stride = kernel_size if stride is None else stride
    window = _window(x.shape, kernel_size, stride, padding, dilation, ceil_mode, rank)
    for length, size, margin, gap in zip(window.image, window.size, window.padding, window.dilation, strict=True):
        if margin > size // 2:
            raise InvalidArgument(f"padding {window.padding} is more than half of the kernel's size {window.size}")
        if margin and gap > length:
            raise InvalidArgument(f"with dilation {window.dilation} a window could miss the image {window.image}")
    return window


def _max_pool(x: Spec, *, return_indices: bool, **sliding: Any) -> Plan:
    window = _pooling_window(x, **sliding)
    result = Spec.new((*x.shape[: -window.rank], *window.counts), float_type(x))
    return Plan((result, *[result._replace(dtype=dtypes.INT64)] * return_indices), result.dtype, {"window": window})


def _avg_pool(x: Spec, *, count_include_pad: bool, divisor_override: int | None, **sliding: Any) -> Plan:
    if divisor_override is not None and not 0 < abs(divisor_override) <= MAX_EXTENT:
        raise InvalidArgument(f"divisor_override must fit 32 bits and not be 0, but is {divisor_override}")
    window = _pooling_window(x, dilation=(1,), **sliding)
    if window.rank == 3 and any(taps > length for taps, length in zip(window.size, window.image, strict=True)):
        raise InvalidArgument(f"the volume {window.image} is smaller than the kernel {window.size}")
    return Plan.new((*x.shape[: -window.rank], *window.counts), float_type(x), float_type(x), window=window)


def _back_to(shape: Shape, g: Spec, forward: Plan) -> Plan:
    """The plan for a gradient of `shape`, if `g` fits the result of `forward`."""
    (result,) = forward.results
    require_shape(g, result.shape, "g")
    return Plan.new(shape, result.dtype, [result.dtype] * 2, **forward.attrs)


def _conv_input_gradient(g: Spec, weight: Spec, *, shape: Shape, **attrs: Any) -> Plan:
    return _back_to(shape, g, _conv(Spec.new(shape, g.dtype), weight, None, **attrs))


def _conv_weight_gradient(g: Spec, x: Spec, *, shape: Shape, **attrs: Any) -> Plan:
    return _back_to(shape, g, _conv(x, Spec.new(shape, g.dtype), None, **attrs))


def _avg_pool_gradient(g: Spec, *, shape: Shape, **attrs: Any) -> Plan:
    return _back_to(shape, g, _avg_pool(Spec.new(shape, g.dtype), **attrs))


def _max_pool_gradient(g: Spec, indices: Spec, *, shape: Shape, **sliding: Any) -> Plan:
    forward = _max_pool(Spec.new(shape, require_kind(g.dtype, "f")), return_indices=False, **sliding)
    require_shape(g, forward.results[0].shape, "g")
    require_shape(indices, g.shape, "indices")
    return Plan.new(shape, g.dtype, [None, dtypes.INT64], **forward.attrs)


def _of_batches(rule: Callable[..., Plan]) -> Callable[..., Plan]:
    """For batches of images or of volumes. With `channels_last` the result's axis 1 is moved to the end."""

    def plan(first: Spec, *rest: Spec | None, channels_last: bool, **attrs: Any) -> Plan:
        if first.ndim not in (4, 5) or len(attrs.get("shape", first.shape)) != first.ndim:
            raise InvalidArgument(f"expected a batch of images or of volumes, not shape {first.shape}")
        found = rule(first, *rest, rank=first.ndim - 2, **attrs)
        (batch, channels, *places), dtype = found.results[0][:2]
        return found._replace(results=(Spec.new((batch, *places, channels), dtype),)) if channels_last else found

    return plan


_CONVOLVING: dict[str, Any] = {"stride": Ints(1), "padding": Ints(0), "dilation": Ints(1), "groups": Int(1)}
_POOLING: dict[str, Any] = {"kernel_size": Ints(), "stride": Ints(None), "padding": Ints(0), "ceil_mode": Bool(False)}
_AVERAGING: dict[str, Any] = {**_POOLING, "count_include_pad": Bool(True), "divisor_override": Int(None)}

AVG_POOL2D = Op("avg_pool2d", _avg_pool, **_AVERAGING)
CONV2D = Op("conv2d", _conv, "x weight bias?", **_CONVOLVING)
MAX_POOL2D = Op("max_pool2d", _max_pool, **_POOLING, dilation=Ints(1), return_indices=Bool(False))

AVG_POOL2D_GRADIENT = Op("_avg_pool2d_gradient", _avg_pool_gradient, "g", shape=Ints(), **_AVERAGING)
CONV2D_INPUT_GRADIENT = Op("_conv2d_input_gradient", _conv_input_gradient, "g weight", shape=Ints(), **_CONVOLVING)
CONV2D_WEIGHT_GRADIENT = Op("_conv2d_weight_gradient", _conv_weight_gradient, "g x", shape=Ints(), **_CONVOLVING)
MAX_POOL2D_KEEPING = Keeping(MAX_POOL2D, lambda plan, x: plan.results[0]._replace(dtype=dtypes.INT64))
MAX_POOL2D_GRADIENT = Op(
    "_max_pool2d_gradient", _max_pool_gradient, "g indices", shape=Ints(), **_POOLING, dilation=Ints(1)
)

_BATCHES: dict[str, Any] = {**_CONVOLVING, "channels_last": Bool(False)}
CONV = Op("_conv", _of_batches(_conv), "x weight bias?", **_BATCHES)
CONV_INPUT_GRADIENT = Op(
    "_conv_input_gradient", _of_batches(_conv_input_gradient), "g weight", shape=Ints(), **_BATCHES
)
CONV_WEIGHT_GRADIENT = Op("_conv_weight_gradient", _of_batches(_conv_weight_gradient), "g x", shape=Ints(), **_BATCHES)

AVG_POOL3D = Op("_avg_pool3d", partial(_avg_pool, rank=3), **_AVERAGING)
AVG_POOL3D_GRADIENT = Op("_avg_pool3d_gradient", partial(_avg_pool_gradient, rank=3), "g", shape=Ints(), **_AVERAGING)
MAX_POOL3D = Op("_max_pool3d", partial(_max_pool, rank=3), **_POOLING, dilation=Ints(1), return_indices=Bool(False))
MAX_POOL3D_GRADIENT = Op(
    "_max_pool3d_gradient", partial(_max_pool_gradient, rank=3), "g indices", shape=Ints(), **_POOLING, dilation=Ints(1)
)
