"""Functions and layers for neural networks."""

# One name a line would make this list of names several screens long.
# ruff: noqa: I001
# fmt: off
from teletensor._nn.sync_batch_norm import SyncBatchNorm
from teletensor._ops.activations import bias_add, embedding, gelu, log_softmax, one_hot, relu, sigmoid, softmax, swish
from teletensor._ops.attention import scaled_dot_product_attention
from teletensor._ops.convolution import avg_pool2d, conv2d, max_pool2d
from teletensor._ops.dropout import drop_path, dropout
from teletensor._ops.losses import accuracy, cross_entropy, cross_entropy_fwd, ctc_loss, softmax_cross_entropy_bwd
from teletensor._ops.normalization import batch_norm, batch_norm2d, layer_norm
from teletensor._ops.recurrent import rnn
from teletensor._nn.layers import (
    BatchNorm, Conv2d, DropPath, Dropout, Embedding, Flatten, GELU, LayerNorm, Linear, MaxPool2d, ReLU,
)
from teletensor._nn.module import Module, Sequential
from teletensor._nn.recurrent import GRU, LSTM, RNN

__all__ = [
    "GELU", "GRU", "LSTM", "RNN", "BatchNorm", "Conv2d", "DropPath", "Dropout", "Embedding", "Flatten", "LayerNorm",
    "Linear", "MaxPool2d", "Module", "ReLU", "Sequential", "SyncBatchNorm", "accuracy", "avg_pool2d", "batch_norm",
    "batch_norm2d", "bias_add", "conv2d", "cross_entropy", "cross_entropy_fwd", "ctc_loss", "drop_path", "dropout",
    "embedding", "gelu", "layer_norm", "log_softmax", "max_pool2d", "one_hot", "relu", "rnn",
    "scaled_dot_product_attention", "sigmoid", "softmax", "softmax_cross_entropy_bwd", "swish",
]
