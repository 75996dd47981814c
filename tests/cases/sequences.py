import numpy as np

from teletensor import nn
from tests.support.cases import Args, Case, bools, floats
from tests.support.pytorch import flat_weights, through_torch


@through_torch
def attention(torch, query, key, value, attn_mask=None, is_causal=False, **settings):
    if is_causal and attn_mask is not None:  # PyTorch takes one or the other.
        attn_mask, is_causal = attn_mask & torch.ones(query.shape[-2], key.shape[-2], dtype=bool).tril(), False
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        function = torch.nn.functional.scaled_dot_product_attention
        return function(query, key, value, attn_mask, is_causal=is_causal, **settings)


@through_torch
def rnn(torch, x, weights, h0=None, c0=None, *, mode, **sizes):
    kind = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}.get(mode, torch.nn.RNN)
    sizes |= {"nonlinearity": mode[4:]} if mode.startswith("rnn") else {}
    module = kind(x.shape[-1], **sizes, dtype=x.dtype).requires_grad_(False)
    parts = flat_weights(module)
    for part, values in zip(parts, weights.split([part.numel() for part in parts]), strict=True):
        part.copy_(values.reshape(part.shape))
    y, state = module(x, h0 if c0 is None else (h0, c0))
    return (y, *state) if mode == "lstm" else (y, state)


def network(mode, layers=1, directions=1, *, states=True, batch=(2,), dtype=np.float64):
    gates = {"lstm": 4, "gru": 3}.get(mode, 1)
    count = sum(gates * 3 * (width + 3 + 2) * directions for width in [5] + [3 * directions] * (layers - 1))
    shape = (layers * directions, *batch, 3)
    return Args(
        floats(7, *batch, 5, dtype=dtype),
        floats(count, low=-0.7, high=0.7, dtype=dtype),
        *[floats(*shape, dtype=dtype, seed=seed) for seed in range(states * (1 + (mode == "lstm")))],
        mode=mode,
        hidden_size=3,
        num_layers=layers,
        bidirectional=directions == 2,
    )


def heads(dtype=np.float64, shared=4):
    return floats(2, 4, 3, 6, dtype=dtype), *(floats(2, shared, 5, 6, dtype=dtype, seed=seed) for seed in (1, 2))


SOME_ROWS_MASKED = bools(2, 1, 3, 5) & np.array([[True], [False], [True]])
FUSED = "fused kernels and plain products spread NaN differently"

CASES = [
    Case(
        nn.rnn,
        [
            *(network(mode, 2, 2) for mode in ("lstm", "gru", "rnn_tanh", "rnn_relu")),
            network("lstm", states=False, batch=()),
            network("gru", 3, states=False),
            network("lstm", 2, dtype=np.float32),
        ],
        rnn,
        large=[lambda n, mode=mode: network(mode, 2, 2, batch=(n // 35,)) for mode in ("lstm", "gru", "rnn_tanh")],
        exempt={"second_gradient": "it has none, which test_sequences.py checks", "extremes_agree": FUSED},
    ),
    Case(
        nn.scaled_dot_product_attention,
        [
            Args(*heads(), floats(3, 5), scale=0.7),
            Args(*heads(), SOME_ROWS_MASKED),
            Args(*heads(shared=2), is_causal=True, enable_gqa=True),
            Args(*heads(), bools(5), is_causal=True),
            Args(*heads(), is_causal=True, scale=-1),
            Args(floats(4, 2, 3, 6), floats(5, 6), floats(4, 1, 5, 7)),
            Args(*heads(np.float32), SOME_ROWS_MASKED),
        ],
        attention,
        exempt={"extremes_agree": FUSED},
    ),
]
