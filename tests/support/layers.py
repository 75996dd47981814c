"""PyTorch's layers, each with arguments. Every float tensor among those gets a gradient."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


def x(*shape):
    return torch.randn(shape)


def last(*shape):
    return x(*shape).contiguous(memory_format=torch.channels_last if len(shape) == 4 else torch.channels_last_3d)


def trained(module):
    """With weights and statistics that are not 0 or 1."""
    for t in module.state_dict().values():
        if t.is_floating_point():
            t.uniform_(0.5, 1.5)
    return module


def calling(function, *args, **kwargs):
    return lambda *tensors: function(*tensors, *args, **kwargs)


def with_constant(function, constant, **kwargs):
    return lambda t: function(t, constant.to(t.device, t.dtype if constant.is_floating_point() else None), **kwargs)


def packed(network, padded):
    sequence = nn.utils.rnn.pack_padded_sequence(padded, [5, 3, 3, 1])
    y, state = network(sequence)
    return nn.utils.rnn.pad_packed_sequence(y)[0], state


def resized(mode, *shape, **settings):
    return calling(F.interpolate, mode=mode, **settings), x(2, 3, *shape)


def adam(parameter):
    parameter.grad = parameter.detach().cos()
    torch.optim.AdamW([parameter], amsgrad=True, maximize=True, fused=True).step()
    return parameter


def unpooled(t):
    return F.max_unpool2d(*F.max_pool2d(t, 2, return_indices=True), 2)


def fractional(kind, rank):
    samples = torch.rand(2, 3, rank)
    return lambda t: kind(t, 2, (3, 4, 2)[:rank], return_indices=True, _random_samples=samples.to(t.device, t.dtype))


attend = F.scaled_dot_product_attention
QKV = x(2, 4, 5, 8), x(2, 4, 6, 8), x(2, 4, 6, 8)
SEEN = x(2, 1, 5, 6) > -0.3
SEEN[0, 0, 1] = False
LABELS = torch.tensor([1, 0, -100, 3, 3])
WORDS = torch.tensor([1, 2, 4, 2, 0, 3, 2])
LOGS = x(9, 3, 5).log_softmax(2)

TWICE = {
    "conv1d": (nn.Conv1d(4, 6, 3, 2, 1, groups=2), x(2, 4, 9)),
    "conv2d": (nn.Conv2d(3, 4, (3, 2), (2, 1), 1, (1, 2)), x(2, 3, 7, 6)),
    "conv2d channels last": (nn.Conv2d(3, 4, 3), last(2, 3, 7, 6)),
    "conv2d same": (nn.Conv2d(3, 4, 3, padding="same", bias=False), x(3, 7, 6)),
    "conv3d": (nn.Conv3d(2, 4, (2, 3, 2), (1, 2, 1), 1, groups=2), x(2, 2, 4, 5, 3)),
    "conv3d channels last": (nn.Conv3d(2, 3, 2), last(2, 2, 4, 5, 3)),
    "transposed 1d": (nn.ConvTranspose1d(4, 6, 3, 2, 1, 1, groups=2), x(2, 4, 5)),
    "transposed 2d": (nn.ConvTranspose2d(3, 2, 3, (1, 2), 1, (2, 1), dilation=3), x(2, 3, 4, 5)),
    "transposed 3d": (nn.ConvTranspose3d(2, 3, 2, 2), x(1, 2, 3, 2, 3)),
    "max pool 1d": (nn.MaxPool1d(3, 2, 1), x(2, 3, 9)),
    "max pool 2d": (nn.MaxPool2d(3, 2, 1, return_indices=True, ceil_mode=True), last(2, 3, 8, 7)),
    "max pool 3d": (nn.MaxPool3d(2, (1, 2, 1), 1, (1, 1, 2), return_indices=True), x(2, 2, 4, 5, 4)),
    "avg pool 2d": (nn.AvgPool2d(3, 2, 1, True, False), x(2, 3, 8, 7)),
    "avg pool 3d": (nn.AvgPool3d(3, 2, 1, True), x(2, 2, 4, 5, 6)),
    "global pool": (nn.AdaptiveAvgPool2d(1), x(2, 3, 4, 5)),
    "adaptive avg pool 1d": (nn.AdaptiveAvgPool1d(4), x(2, 3, 9)),
    "adaptive avg pool 2d": (nn.AdaptiveAvgPool2d((3, 7)), last(2, 3, 8, 5)),
    "adaptive avg pool 3d": (nn.AdaptiveAvgPool3d((2, 3, 4)), x(2, 5, 4, 4)),
    "adaptive max pool 2d": (nn.AdaptiveMaxPool2d((3, 7), True), x(2, 3, 8, 5)),
    "adaptive max pool 3d": (nn.AdaptiveMaxPool3d((2, 3, 4), True), x(2, 5, 4, 4)),
    "fractional pool 2d": (fractional(F.fractional_max_pool2d, 2), x(2, 3, 8, 9)),
    "fractional pool 3d": (fractional(F.fractional_max_pool3d, 3), x(2, 3, 8, 9, 5)),
    "unpool": (unpooled, x(2, 3, 4, 6)),
    "nearest": resized("nearest", 5, 4, scale_factor=(1.7, 2)),
    "nearest exact": resized("nearest-exact", 5, 4, 3, size=(3, 7, 3)),
    "linear": resized("linear", 5, scale_factor=2.3),
    "bilinear": resized("bilinear", 5, 6, size=(9, 4), align_corners=True),
    "trilinear": resized("trilinear", 3, 6, 2, size=(5, 4, 2)),
    "bicubic": resized("bicubic", 5, 6, scale_factor=(1.7, 0.6)),
    **{
        f"smooth {mode}": resized(mode, 11, 4, size=(3, 7), antialias=True)
        for mode in ("bilinear", "bicubic", "lanczos")
    },
    "reflection": (nn.ReflectionPad2d((2, -1, 1, 3)), last(2, 3, 4, 5)),
    "replication": (nn.ReplicationPad3d((2, 0, -1, 3, 1, 1)), x(2, 3, 4, 5)),
    "circular": (nn.CircularPad1d((2, 1)), x(2, 3, 4)),
    "unfold and fold": (nn.Sequential(nn.Unfold(2, padding=1), nn.Fold((4, 5), 2, padding=1)), x(2, 3, 4, 5)),
    "pixel shuffle": (nn.PixelShuffle(2), x(2, 8, 3, 2)),
    "lstm": (nn.LSTM(3, 4, 2, bidirectional=True, batch_first=True), x(2, 5, 3), (x(4, 2, 4), x(4, 2, 4))),
    "lstm with projections": (nn.LSTM(3, 4, proj_size=2), x(5, 2, 3)),
    "gru": (nn.GRU(3, 4, 2, bias=False), x(5, 2, 3)),
    "rnn": (nn.RNN(3, 4, nonlinearity="relu"), x(5, 3)),
    "packed lstm": (packed, nn.LSTM(3, 4, 2, bidirectional=True), x(5, 4, 3)),
    "packed gru": (packed, nn.GRU(3, 4, 2, bidirectional=True), x(5, 4, 3)),
    "lstm cell": (nn.LSTMCell(3, 4), x(2, 3), (x(2, 4), x(2, 4))),
    "gru cell": (nn.GRUCell(3, 4), x(2, 3), x(2, 4)),
    "layer norm": (trained(nn.LayerNorm(6)), x(2, 3, 6)),
    "layer norm of planes": (trained(nn.LayerNorm((3, 6), bias=False)), x(2, 3, 6)),
    "rms norm": (trained(nn.RMSNorm(6)), x(2, 3, 6)),
    "group norm": (trained(nn.GroupNorm(2, 6)), x(2, 6, 3, 4)),
    "group norm channels last": (nn.GroupNorm(3, 6, affine=False), last(2, 6, 3, 4)),
    "instance norm": (trained(nn.InstanceNorm1d(3, affine=True, track_running_stats=True)), x(2, 3, 7)),
    "batch norm": (trained(nn.BatchNorm2d(3, momentum=0.3)), x(4, 3, 2, 5)),
    "batch norm channels last": (trained(nn.BatchNorm2d(3)), last(4, 3, 2, 5)),
    "frozen batch norm": (trained(nn.BatchNorm1d(3)).eval(), x(4, 3, 5)),
    "weight norm": (trained(nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 3, 4), dim=2)), x(2, 2, 6)),
    "embedding": (nn.Embedding(5, 3, padding_idx=4), WORDS),
    "embedding by frequency": (nn.Embedding(5, 3, scale_grad_by_freq=True, max_norm=1.5), WORDS[None]),
    "softmax": (nn.Softmax(1), x(2, 3, 4)),
    "cross entropy": (nn.CrossEntropyLoss(torch.rand(4)), x(5, 4), LABELS),
    "smoothed cross entropy": (nn.CrossEntropyLoss(label_smoothing=0.1, reduction="sum"), x(5, 4), LABELS),
    "cross entropy of pixels": (nn.CrossEntropyLoss(reduction="none"), x(1, 4, 1, 5), LABELS[None, None]),
    "nll of one row": (nn.NLLLoss(reduction="none"), x(4), LABELS[0]),
    "mse": (nn.MSELoss(), x(3, 4), x(3, 4)),
    "smooth l1": (nn.SmoothL1Loss(beta=0.7, reduction="none"), x(3, 4), x(3, 4)),
    "huber": (nn.HuberLoss("sum", 0.7), x(3, 4), x(3, 4)),
    "soft margin": (with_constant(F.soft_margin_loss, x(3, 4).sign()), x(3, 4)),
    "bce": (nn.BCELoss(torch.rand(4)), torch.rand(3, 4), torch.rand(3, 4)),
    "bce with logits": (nn.BCEWithLogitsLoss(torch.rand(4), pos_weight=torch.rand(4)), x(3, 4), torch.rand(3, 4)),
    **{
        repr(layer): (layer, 3 * last(2, 3, 2, 4))
        for layer in (
            *(nn.ReLU(), nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Tanh(), nn.Sigmoid(), nn.LeakyReLU(0.2), nn.SELU()),
            *(nn.Softplus(2, 5), nn.Hardswish(), nn.ReLU6(), nn.Softshrink(), nn.Mish(), nn.PReLU(3)),
            *(nn.Threshold(0.5, 2), nn.RReLU().eval()),
        )
    },
}
"""Those that have a second derivative."""

ONCE = {
    "hardsigmoid": (nn.Hardsigmoid(), 3 * x(4, 5)),
    **{
        f"grid of {len(shape)} axes, {mode}, {padding}": (
            calling(F.grid_sample, mode, padding, len(shape) == 3 or mode == "bicubic"),
            x(2, 3, *shape),
            x(2, *[3] * len(shape), len(shape)),
        )
        for shape, mode in (((4, 5), "bilinear"), ((4, 5), "nearest"), ((4, 5), "bicubic"), ((3, 1, 4), "bilinear"))
        for padding in ("zeros", "border", "reflection")
    },
    "fused adam": (adam, x(3, 4)),
    "transformer": (nn.Transformer(8, 2, 1, 1, 16, 0, batch_first=True), x(2, 5, 8), x(2, 3, 8)),
    "attention": (attend, *QKV),
    "causal attention": (calling(attend, is_causal=True, scale=0.2), *(x(2, 5, 4, 8).transpose(1, 2) for _ in "qkv")),
    "attention with a mask": (attend, *QKV, SEEN),
    "attention with a learned bias": (attend, *QKV, x(4, 5, 6)),
    "attention with grouped heads": (calling(attend, enable_gqa=True), QKV[0], x(2, 2, 6, 8), x(2, 2, 6, 8)),
    "attention without a batch": (attend, x(4, 5, 8), x(4, 6, 8), x(4, 6, 3), x(1, 6)),
    "attention with two batches": (attend, x(3, 2, 4, 5, 8), *QKV[1:], SEEN),
    "ctc": (calling(F.ctc_loss, [9, 7, 2], [3, 1, 3], zero_infinity=True), LOGS, WORDS % 4 + 1),
    "ctc of rows": (nn.CTCLoss(4, "none"), LOGS, WORDS[:6].view(3, 2) % 4, *torch.tensor([[9, 7, 8], [2, 0, 2]])),
    "multi margin": (nn.MultiMarginLoss(2, 0.8, torch.rand(5)), x(7, 5), WORDS),
    "multilabel margin": (nn.MultiLabelMarginLoss(), x(2, 4), torch.tensor([[3, 0, -1, 1], [2, 2, 1, -1]])),
    **{
        f"{mode} of bags": (nn.EmbeddingBag(5, 3, mode=mode, padding_idx=4), WORDS, torch.tensor([0, 3, 3]))
        for mode in ("sum", "mean", "max")
    },
    "weighted bags": (
        nn.EmbeddingBag(5, 3, mode="sum", include_last_offset=True),
        WORDS,
        torch.tensor([0, 2, 7]),
        x(7),
    ),
}
LAYERS = TWICE | ONCE
