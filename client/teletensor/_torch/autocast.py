"""`torch.autocast` on the device. Each op is in the class that it has on CUDA."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch

from teletensor._torch import private, storage
from teletensor._torch.lowering import recipe
from teletensor._torch.private import Overload, aten

_LOWER = """
    _convolution addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc conv_transpose1d
    conv_transpose2d conv_transpose3d convolution einsum gru gru_cell linalg_multi_dot linalg_vecdot linear lstm
    lstm_cell matmul mm mv prelu rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell scaled_dot_product_attention
"""
_FLOAT32 = """
    acos asin binary_cross_entropy binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss cosine_similarity
    dist erfinv exp expm1 frobenius_norm group_norm hinge_embedding_loss huber_loss kl_div l1_loss layer_norm log log10
    log1p log2 logsumexp margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss native_layer_norm
    nll_loss nll_loss2d nuclear_norm pdist poisson_nll_loss pow reciprocal renorm rms_norm rsqrt sinh smooth_l1_loss
    soft_margin_loss softplus tan triplet_margin_loss upsample_bicubic2d upsample_bilinear2d upsample_linear1d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d _upsample_bicubic2d_aa
    _upsample_bilinear2d_aa _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
"""
_FLOAT32_UNLESS_TOLD = "cumprod cumsum linalg_matrix_norm linalg_vector_norm log_softmax norm prod softmax sum"
_WIDEST = "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot"


def _is_eligible(x: object) -> bool:
    return isinstance(x, torch.Tensor) and x.is_floating_point() and x.dtype is not torch.float64 and storage.is_ours(x)


def _cast(x: Any, dtype: torch.dtype) -> Any:
    if isinstance(x, list | tuple):
        return [_cast(item, dtype) for item in x]
    return x.to(dtype) if _is_eligible(x) else x


def _widest(arguments: list[Any]) -> torch.dtype:
    found = [x.dtype for x in private.tree_leaves(arguments) if _is_eligible(x)]
    return reduce(torch.promote_types, found) if found else torch.float32


def _unless_told(arguments: list[Any]) -> torch.dtype | None:
    return None if any(isinstance(x, torch.dtype) for x in arguments) else torch.float32


def _register(op: Overload, choose: Callable[[list[Any]], torch.dtype | None]) -> None:
    @recipe(op, key=private.AUTOCAST_KEY)
    def cast_and_call(*args: Any, **kwargs: Any) -> Any:
        with private.below_autocast():
            if (dtype := choose([*args, *kwargs.values()])) is None:
                return op(*args, **kwargs)
            return op(*_cast(args, dtype), **{name: _cast(x, dtype) for name, x in kwargs.items()})


_CLASSES: dict[str, Callable[[list[Any]], torch.dtype | None]] = {
    _LOWER: lambda _: torch.get_autocast_dtype(private.NAME),
    _FLOAT32: lambda _: torch.float32,
    _FLOAT32_UNLESS_TOLD: _unless_told,
    _WIDEST: _widest,
}
_CHOICES = {getattr(aten, name): choose for names, choose in _CLASSES.items() for name in names.split()}
for _op in private.overloads():
    if _op.overloadpacket in _CHOICES and not private.schema(_op).is_mutable:
        _register(_op, _CHOICES[_op.overloadpacket])
