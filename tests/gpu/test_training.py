"""Training on a GPU: which kernels it reaches, in which precision, and how often the host waits."""

import copy

import numpy as np
import pytest
import torch
import transformers

import teletensor as tt
import teletensor.torch
from teletensor import nn
from tests.cases.sequences import network
from tests.support.cases import bools, floats, ints
from tests.support.compare import assert_same
from tests.training.test_against_pytorch import test_losses_follow_pytorchs_with_a_changing_rate  # noqa: F401

WORDS, WIDTH, HEADS = 50, 32, 2


class Transformer(nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(8, WIDTH)
        self.norm, self.mix, self.drop = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH), nn.Dropout(0.1)
        mlp = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 64), nn.GELU(), nn.Linear(64, WIDTH)
        self.mlp = nn.Sequential(*mlp)
        for layer in (self.words, self.places, self.norm, self.mix, *mlp):
            for name, parameter in layer.parameters().items():
                setattr(layer, name, parameter.astype(dtype))

    def forward(self, ids):
        x = self.drop(self.words(ids) + self.places(tt.arange(ids.shape[1])))
        query, key, value = tt.permute_dims(self.mix(self.norm(x)).reshape(*ids.shape, 3, HEADS, -1), (2, 0, 3, 1, 4))
        mixed = nn.scaled_dot_product_attention(query, key, value, dropout_p=0.1, is_causal=True)
        x = x + tt.swapaxes(mixed, 1, 2).reshape(x.shape)
        return (x + self.mlp(x)) @ self.words.weight.T


def assert_trains_in_bfloat16(step, gpus, watching):
    first = step().item()
    for _ in range(3):
        with gpus.machine.watching("kernel") as kernels, watching("wait") as waits:
            loss = step()
        assert len(waits) <= 1, waits
    assert loss.item() < first
    # The stand-in's own formula for attention is in float32, and its gradient shows up as products.
    kernels = [kernel for kernel in kernels if kernel["name"] != "bmm" or "torch/attention" not in kernel["at"][1]]
    heavy = {(kernel["name"].split()[-1], kernel["dtype"]) for kernel in kernels if kernel["name"] != "add"}
    assert ("attention", "torch.bfloat16") in heavy
    assert {dtype for _, dtype in heavy} == {"torch.bfloat16"}, heavy


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "jit"])
def test_a_transformer_of_our_layers_waits_at_most_once(gpus, watching, compiled):
    tt.random.seed(0)
    model, ids = Transformer(tt.bfloat16), ints(4, 8, low=0, high=WORDS)
    optimizer = tt.optim.Adam(model.parameters(), lr=0.05)

    def step(ids):
        loss, grads = tt.value_and_grad(lambda m: nn.cross_entropy(m(ids[:, :-1]), ids[:, 1:]))(model)
        optimizer.step(grads)
        return loss

    step = tt.jit(step) if compiled else step
    assert_trains_in_bfloat16(lambda: step(tt.asarray(ids)), gpus, watching)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("gpt2", {"n_embd": WIDTH, "n_head": HEADS, "n_layer": 2}),
        ("llama", {"hidden_size": WIDTH, "num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2}),
    ],
    ids=["gpt2", "llama"],
)
def test_a_transformer_of_pytorchs_waits_at_most_once(gpus, session, watching, monkeypatch, kind, sizes):
    monkeypatch.setenv("TELETENSOR_FALLBACK", "raise")
    torch.manual_seed(0)
    place, ids = teletensor.torch.device(session.device()), torch.randint(WORDS, (4, 8))
    config = transformers.AutoConfig.for_model(kind, vocab_size=WORDS, intermediate_size=64, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config).to(place).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

    def step():
        with torch.autocast("teletensor", torch.bfloat16):
            loss = model(batch := ids.to(place), labels=batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss

    assert_trains_in_bfloat16(step, gpus, watching)


@pytest.mark.parametrize("dtype", [tt.float16, tt.bfloat16], ids=str)
def test_convolution_and_its_gradients_stay_in_half_precision(watching, dtype):
    x, weight = (tt.asarray(floats(*shape), dtype) for shape in ((2, 3, 5, 5), (4, 3, 3, 3)))
    with watching("kernel") as kernels:
        tt.grad(lambda pair: nn.conv2d(*pair).sum())((x, weight))
    assert [kernel["dtype"] for kernel in kernels if "convolution" in kernel["name"]] == [
        f"torch.{np.dtype(dtype)}"
    ] * 3


def unaligned(array):
    return tt.asarray(np.concatenate([[0], array.ravel()]).astype(array.dtype))[1:].reshape(array.shape)


ATTENTION = {
    "flash": (np.float16, 2, {"is_causal": True}, "flash attention"),
    "flash, grouped": (np.float16, 1, {"enable_gqa": True}, "flash attention"),
    "float32, grouped": (np.float32, 1, {"enable_gqa": True}, "efficient attention"),
    "masked": (np.float16, 2, {"attn_mask": bools(3, 1, 1, 5) | (np.arange(5) == 0)}, "efficient attention"),
    "float64": (np.float64, 2, {}, None),
}


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_on_unaligned_views_reaches_a_fused_kernel(watching, name):
    dtype, groups, settings, expected = ATTENTION[name]
    arrays = [floats(3, heads, 5, 8, dtype=dtype, seed=seed) for seed, heads in enumerate((2, groups, groups))]
    with watching("kernel") as kernels:
        operands = [*map(unaligned, arrays)]
        out = nn.scaled_dot_product_attention(*operands, **settings)
        grads = tt.grad(lambda xs: (nn.scaled_dot_product_attention(*xs, **settings) ** 2).sum())(operands)
    assert [kernel["name"] for kernel in kernels if "attention" in kernel["name"]] == [expected] * 3 * bool(expected)
    theirs = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    settings = {key: torch.tensor(x) if isinstance(x, np.ndarray) else x for key, x in settings.items()}
    reference = torch.nn.functional.scaled_dot_product_attention(*theirs, **settings)
    reference.square().sum().backward()
    for ours, expected in zip((out, *grads), (reference.detach(), *(x.grad for x in theirs)), strict=True):
        assert_same(ours, expected.numpy(), 3, check_dtype=False)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("order", [1, 2])
def test_the_gradient_of_attention_drops_what_the_result_dropped(session, dtype, order):
    """Attention is linear in its values, so their gradient, times them, is the result itself."""
    query, key, value = (tt.asarray(floats(2, 2, 12, 8, dtype=dtype, seed=seed)) for seed in range(3))

    def twice(value):
        total, by_value = tt.value_and_grad(
            lambda v: nn.scaled_dot_product_attention(query, key, v, dropout_p=0.5).sum(dtype=tt.float32)
        )(value)
        return total, (by_value * value).sum(dtype=tt.float32)

    total, again = twice(value) if order == 1 else tt.grad(lambda v: (v.sum(), twice(v)), has_aux=True)(value)[1]
    assert total.item() == pytest.approx(again.item(), abs=0.1)


@pytest.mark.parametrize("mode", ["lstm", "gru"])
def test_a_recurrent_network_runs_once_on_pytorchs_kernel(watching, mode):
    sample = network(mode, 2, 2)
    x, weights = map(tt.asarray, sample.args[:2])
    with watching("kernel") as kernels:
        tt.grad(lambda weights: nn.rnn(x, weights, **sample.kwargs)[0].sum())(weights)
    assert [kernel["name"] for kernel in kernels].count(mode) == 1


def test_packed_sequences_and_ctc(session, watching):
    torch.manual_seed(0)
    model, x, targets = torch.nn.LSTM(3, 5, 2, bidirectional=True), torch.randn(6, 3, 3), torch.randint(1, 10, (3, 2))

    def gradients(device):
        moved = copy.deepcopy(model).to(device)
        y, _ = moved(torch.nn.utils.rnn.pack_padded_sequence(x.to(device), [6, 5, 3]))
        logs = torch.nn.utils.rnn.pad_packed_sequence(y)[0].log_softmax(-1)
        torch.nn.functional.ctc_loss(logs, targets.to(device), [6, 5, 3], [2, 2, 1]).backward()
        return [parameter.grad.cpu() for parameter in moved.parameters()]

    with watching("kernel") as kernels:
        torch.testing.assert_close(gradients(teletensor.torch.device(session.device())), gradients("cpu"))
    assert [kernel["name"] for kernel in kernels if kernel["name"] in ("lstm", "_ctc_loss")] == ["lstm", "_ctc_loss"]
