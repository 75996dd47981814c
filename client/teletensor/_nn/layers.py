"""Layers, with PyTorch's arguments, weight layouts, key names and first values. Parameters are float32."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import teletensor._ops as xp
from teletensor._core.handle import Device
from teletensor._core.tensor import DeviceLike, Operand, Tensor
from teletensor._nn.module import Module
from teletensor._nn.settings import Fixed
from teletensor._ops import random
from teletensor._ops.activations import embedding, gelu, relu
from teletensor._ops.convolution import conv2d, max_pool2d
from teletensor._ops.dropout import drop_path, dropout
from teletensor._ops.normalization import batch_norm, layer_norm
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.spec import normalize_axis

_Pair: TypeAlias = int | Sequence[int]


def uniform(shape: Sequence[int], fan_in: int, device: DeviceLike) -> Tensor:
    bound = 1 / math.sqrt(fan_in) if fan_in > 0 else 0.0
    return random.uniform(-bound, bound, tuple(shape), dtype=dtypes.FLOAT32, device=device)


def checked_input(layer: Module, x: Operand, weight: Tensor | None) -> Tensor:
    """A float64 input would otherwise turn the whole network into float64, at half the speed."""
    x = x if type(x) is Tensor else xp.asarray(x, device=None if weight is None else weight.device)
    if weight is None or x.dtype == weight.dtype:
        return x
    if dtypes.is_inexact(x.dtype):
        raise InvalidType(
            f"{type(layer).__name__}: the input is {x.dtype}, but the parameters are {weight.dtype}; "
            f"convert it with x.astype({weight.dtype.name!r})"
        )
    return x.astype(weight.dtype)


def _sizes(size: _Pair, repeat: int) -> tuple[int, ...]:
    return tuple(size) if isinstance(size, Sequence) else (operator.index(size),) * repeat


class Layer(Module):
    """The arguments of a layer's constructor are its attributes. A change of one takes effect, or raises."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "bias" and isinstance(value, bool) and name in vars(self):
            raise InvalidType(f"{type(self).__name__}.bias is a tensor, or None for no bias; it cannot be {value}")
        super().__setattr__(name, value)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__(_released_settings(self, attributes) | attributes)


def _released_settings(layer: Layer, attributes: dict[str, Any]) -> dict[str, Any]:
    """The settings of a layer that release 0.1.0 has pickled, which kept them under private names."""
    names = {f"_{name}": name for name in ("p", "eps", "momentum", "padding_idx", "scale_by_keep", "batch_first")}
    names |= {"_shape": "normalized_shape", "_group": "process_group"}
    settings = {name: attributes[private] for private, name in names.items() if private in attributes}
    if isinstance(layer, Conv2d):
        settings |= attributes.get("_options", {})
    if isinstance(layer, MaxPool2d):
        order = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")
        settings |= zip(order, attributes.get("_options", ()), strict=False)
    settings |= zip(("start_dim", "end_dim"), attributes.get("_axes", ()), strict=False)
    if "_approximate" in attributes:
        settings["approximate"] = "tanh" if attributes["_approximate"] else "none"
    return settings


def _device_of(layer: Module) -> Device:
    for _, x, _ in layer._tensors():
        return x.device
    raise AttributeError("a layer without tensors has no device")


def _device_named(layer: Module, name: DeviceLike) -> object:
    device = _device_of(layer)
    return device if name is None or name == device.name else name


def fixed_device() -> Fixed[Device]:
    return Fixed(_device_of, _device_named)


class Linear(Layer):
    """`x @ weight.T + bias` along the last axis. `weight` has shape (out_features, in_features)."""

    in_features = Fixed(lambda self: self.weight.shape[1])
    out_features = Fixed(lambda self: self.weight.shape[0])
    device = fixed_device()

    def __init__(self, in_features: int, out_features: int, bias: bool = True, device: DeviceLike = None) -> None:
        self.weight = uniform((out_features, in_features), in_features, device)
        self.bias = uniform((out_features,), in_features, device) if bias else None

    def forward(self, x: Operand) -> Tensor:
        y = xp.matmul(checked_input(self, x, self.weight), self.weight, transpose_x2=True)
        return y if self.bias is None else y + self.bias


class Conv2d(Layer):
    """`conv2d` over (N, C, H, W). `weight` has shape (out_channels, in_channels / groups, height, width)."""

    in_channels = Fixed(lambda self: self.weight.shape[1] * self.groups)
    out_channels = Fixed(lambda self: self.weight.shape[0])
    kernel_size = Fixed(lambda self: self.weight.shape[2:], lambda _, size: _sizes(size, 2))
    device = fixed_device()

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Pair,
        stride: _Pair = 1,
        padding: _Pair | str = 0,
        dilation: _Pair = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        device: DeviceLike = None,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise InvalidArgument(f"Conv2d: {in_channels} and {out_channels} channels do not form {groups} groups")
        shape = (out_channels, in_channels // groups, *_sizes(kernel_size, 2))
        self.weight = uniform(shape, math.prod(shape[1:]), device)
        self.bias = uniform((out_channels,), math.prod(shape[1:]), device) if bias else None
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups

    def forward(self, x: Operand) -> Tensor:
        x = checked_input(self, x, self.weight)
        return conv2d(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)


class BatchNorm(Layer):
    """`batch_norm` over axis 1 of an input of any rank.

    As in PyTorch, and unlike the function, `momentum` weighs the new value, and None gives a plain average.
    """

    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None
    num_features = Fixed(lambda self: (self.running_mean if self.weight is None else self.weight).size)
    affine = Fixed(lambda self: self.weight is not None)
    track_running_stats = Fixed(lambda self: self.running_mean is not None)
    device = fixed_device()

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
    ) -> None:
        def vector(value: int, wanted: bool) -> Tensor | None:
            return xp.full(num_features, value, dtypes.FLOAT32, device=device) if wanted else None

        self.weight, self.bias = vector(1, affine), vector(0, affine)
        self.register_buffer("running_mean", vector(0, track_running_stats))
        self.register_buffer("running_var", vector(1, track_running_stats))
        count = xp.zeros((), dtypes.INT64, device=device) if track_running_stats else None
        self.register_buffer("num_batches_tracked", count)
        self.eps, self.momentum = eps, momentum

    def forward(self, x: Operand) -> Tensor:
        x = checked_input(self, x, self.running_mean if self.weight is None else self.weight)
        count = self.num_batches_tracked if self.training else None
        momentum: Any = 1 - (self.momentum or 0.0)
        if count is not None and self.momentum is None:
            momentum = (count / (count + 1)).astype(x.dtype)
        tensors = (x, self.running_mean, self.running_var, self.weight, self.bias)
        y = self._normalize(*tensors, training=self.training, momentum=momentum, eps=self.eps)
        if count is not None:
            count += 1
        return y

    def _normalize(self, *tensors: Any, **options: Any) -> Tensor:
        return batch_norm(*tensors, **options)


class LayerNorm(Layer):
    """`layer_norm` over the last axes, which have `normalized_shape`."""

    elementwise_affine = Fixed(lambda self: self.weight is not None)
    device = fixed_device()

    def __init__(
        self,
        normalized_shape: _Pair,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike = None,
    ) -> None:
        shape = _sizes(normalized_shape, 1)
        self.normalized_shape, self.eps = shape, eps
        self.weight = xp.ones(shape, dtypes.FLOAT32, device=device) if elementwise_affine else None
        self.bias = xp.zeros(shape, dtypes.FLOAT32, device=device) if elementwise_affine and bias else None

    def forward(self, x: Operand) -> Tensor:
        return layer_norm(checked_input(self, x, self.weight), self.normalized_shape, self.weight, self.bias, self.eps)


class Embedding(Layer):
    """A row of `weight` for each index. The row at `padding_idx` starts as zeros and is not trained."""

    num_embeddings = Fixed(lambda self: self.weight.shape[0])
    embedding_dim = Fixed(lambda self: self.weight.shape[1])
    device = fixed_device()

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None, *, device: DeviceLike = None
    ) -> None:
        self.weight = random.normal(shape=(num_embeddings, embedding_dim), dtype=dtypes.FLOAT32, device=device)
        self.padding_idx = padding_idx
        if padding_idx is not None:
            self.weight[padding_idx] = 0

    def forward(self, x: Operand) -> Tensor:
        return embedding(x, self.weight, padding_idx=self.padding_idx)


class Dropout(Layer):
    """In training, zeroes each element with probability `p`, and scales up the others."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = p

    def forward(self, x: Operand) -> Tensor:
        return dropout(x, self.p, training=self.training)


class DropPath(Layer):
    """In training, zeroes each whole example with probability `p`."""

    def __init__(self, p: float = 0.2, scale_by_keep: bool = True) -> None:
        self.p, self.scale_by_keep = p, scale_by_keep

    def forward(self, x: Operand) -> Tensor:
        return drop_path(x, self.p, training=self.training, scale_by_keep=self.scale_by_keep)


class ReLU(Layer):
    """`relu` as a layer."""

    def forward(self, x: Operand) -> Tensor:
        return relu(x)


class GELU(Layer):
    """`gelu` as a layer. `approximate` is `"none"` or `"tanh"`."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate
        self._is_approximate()

    def _is_approximate(self) -> bool:
        if self.approximate not in ("none", "tanh"):
            raise InvalidArgument(f"GELU: approximate must be 'none' or 'tanh', not {quote(self.approximate)}")
        return self.approximate == "tanh"

    def forward(self, x: Operand) -> Tensor:
        return gelu(x, approximate=self._is_approximate())


class MaxPool2d(Layer):
    """`max_pool2d` as a layer. The stride is by default the kernel's size."""

    def __init__(
        self,
        kernel_size: _Pair,
        stride: _Pair | None = None,
        padding: _Pair = 0,
        dilation: _Pair = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.dilation, self.ceil_mode = dilation, ceil_mode

    def forward(self, x: Operand) -> Tensor:
        return max_pool2d(x, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)


class Flatten(Layer):
    """Joins the axes from `start_dim` to `end_dim` into one."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Operand) -> Tensor:
        x = xp.asarray(x)
        start, end = (normalize_axis(axis, x.ndim) for axis in (self.start_dim, self.end_dim))
        if start > end:
            raise InvalidArgument(f"Flatten: axis {start} comes after axis {end}")
        return x.reshape(*x.shape[:start], math.prod(x.shape[start : end + 1]), *x.shape[end + 1 :])
