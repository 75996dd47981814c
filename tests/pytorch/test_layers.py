"""Each layer gives the CPU's results, strides and gradients, in few ops and without waiting."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from tests.support.layers import LAYERS, QKV, TWICE, attend, calling, packed, x
from tests.support.spy import spying
from tests.support.twins import assert_same, converted, run, telling_strides

FLOAT32 = {"rtol": 1e-4, "atol": 2e-5}


@pytest.mark.parametrize("name", LAYERS)
def test_results_and_gradients(name, place, session):
    layer, *arguments = LAYERS[name]
    waits = session.stats().round_trips
    found, expected = run(layer, arguments, place), run(layer, arguments, "cpu")
    assert session.stats().round_trips == waits
    assert_same(found, expected, **FLOAT32)
    assert list(map(telling_strides, found[0])) == list(map(telling_strides, expected[0]))


@pytest.mark.parametrize("name", TWICE)
@pytest.mark.sweep
def test_second_derivatives(name, place):
    layer, *arguments = converted(TWICE[name], torch.float64)
    assert_same(run(layer, arguments, place, order=2), run(layer, arguments, "cpu", order=2), rtol=1e-6, atol=1e-6)


HEAVY = [
    *("conv2d", "transposed 3d", "max pool 3d", "avg pool 2d", "adaptive avg pool 2d", "bilinear", "layer norm"),
    *("rms norm", "group norm", "batch norm", "embedding", "softmax", "cross entropy", "mse", "lstm", "packed gru"),
    *("gru cell", "SiLU()", "attention", "attention with a learned bias", "attention with grouped heads", "ctc"),
]


@pytest.mark.parametrize("name", HEAVY)
def test_bfloat16_is_near_float32(name, place):
    layer, *arguments = rounded = converted(LAYERS[name], torch.bfloat16)
    exact, *exact_arguments = converted(rounded, torch.float32)
    found, expected = run(layer, arguments, place), run(exact, exact_arguments, "cpu")
    for ours, theirs in zip([*found[0], *found[1]], [*expected[0], *expected[1]], strict=True):
        assert ours.dtype == (torch.bfloat16 if theirs.is_floating_point() else theirs.dtype)
        assert_same(ours.to(theirs.dtype), theirs, rtol=0, atol=0.03 * theirs.abs().max().item())


@pytest.mark.parametrize("name", HEAVY)
def test_inference_mode(name, place):
    layer, *arguments = LAYERS[name]
    with torch.inference_mode():
        assert_same(run(layer, arguments, place, order=0), run(layer, arguments, "cpu", order=0), **FLOAT32)


def computing_ops(layer, arguments, place):
    """The names of the ops of one pass forwards and backwards, but for views."""
    with spying(values=False) as calls:
        run(layer, arguments, place)
    return [call.op.name for call in calls if call.made]


@pytest.mark.parametrize(
    ("name", "ops"),
    [
        ("conv3d", "_conv _conv_input_gradient _conv_weight_gradient sum"),
        ("conv2d channels last", "_conv _conv_input_gradient _conv_weight_gradient sum"),
        ("max pool 3d", "_max_pool3d _max_pool3d_gradient"),
        ("bicubic", "_resample _resample_gradient"),
        ("layer norm", "_row_norm _layer_norm_gradient"),
        ("rms norm", "_rms_norm _rms_norm_gradient"),
        ("group norm", "_group_norm _group_norm_gradient"),
        ("batch norm channels last", "_batch_norm_keeping _batch_norm_gradient"),
        ("cross entropy", "log_softmax _nll_loss _nll_loss_gradient _log_softmax_gradient"),
        ("causal attention", "_attend _attend_gradient"),
        ("attention with grouped heads", "_attend _attend_gradient"),
        ("attention with a learned bias", "_attend _attend_gradient"),
        ("lstm", "concat _rnn_keeping _rnn_gradient"),
    ],
)
def test_heavy_ops_stay_whole(name, ops, place):
    layer, *arguments = LAYERS[name]
    assert computing_ops(layer, arguments, place) == ops.split()


def test_the_ops_of_a_packed_sequence_do_not_grow_with_its_length(place):
    def count(steps):
        def forward(network, rows):
            return network(nn.utils.rnn.PackedSequence(rows, torch.tensor([2] * steps + [1])))

        return len(computing_ops(forward, (nn.LSTM(3, 4), x(2 * steps + 1, 3)), place))

    assert count(2) == count(20)


@pytest.mark.parametrize("bias", [(1, 600), (2, 1100, 600)])
def test_attention_in_several_blocks(place, bias):
    def causal(query, key, value, bias):
        return attend(query, key, value, bias, enable_gqa=True), attend(query, key[:, :1], value[:, :1], is_causal=True)

    arguments = x(2, 2, 1100, 4), x(2, 1, 600, 4), x(2, 1, 600, 3), x(*bias)
    assert_same(run(causal, arguments, place), run(causal, arguments, "cpu"), rtol=1e-4, atol=1e-4)


def test_attention_holds_no_square_of_the_length(place, session):
    query = torch.randn(1, 1, 2048, 4, device=place, requires_grad=True)
    out = attend(query, query, query, dropout_p=0.1, is_causal=True)
    assert out.requires_grad and session.stats().memory_bytes < 2048 * 100


def test_attention_drops_the_same_weights_forwards_and_backwards(place):
    """With the identity for values, the result shows the weights that were kept."""
    query, key = x(2, 2, 1100, 4), x(2, 2, 500, 4)
    found = run(calling(attend, dropout_p=0.25), (query, key, torch.eye(500).expand(2, 2, -1, -1)), place)
    kept = found[0][0].cpu() != 0

    def by_hand(query, key, value):
        return ((query @ key.mT / 2).softmax(-1) * kept / 0.75) @ value

    assert_same(found, run(by_hand, (query, key, torch.eye(500).expand(2, 2, -1, -1)), "cpu"), **FLOAT32)
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.005)
    again = [attend(*(t.to(place) for t in QKV), dropout_p=0.5).cpu() for _ in range(3)]
    assert not torch.equal(again[1], again[2])


def test_attention_has_a_second_derivative_under_the_math_backend(place):
    with sdpa_kernel(SDPBackend.MATH):
        assert_same(run(attend, QKV, place, order=2), run(attend, QKV, "cpu", order=2), **FLOAT32)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fast_path_of_transformer_layers(place, norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True, norm_first=norm_first)
    encoder, padding = (
        nn.TransformerEncoder(layer, 2, enable_nested_tensor=not norm_first).eval(),
        x(2, 5).sort()[0] > 1,
    )

    def forward(encoder, t, padding, later):
        attention = encoder.layers[0].self_attn
        return (
            encoder(t, src_key_padding_mask=padding)[~padding],
            encoder(t, later),
            attention(t, t, t, padding),
            attention(t, t, t, attn_mask=later, average_attn_weights=False),
        )

    arguments = encoder, x(2, 5, 8), padding, torch.ones(5, 5, dtype=torch.bool).triu(1)
    with torch.no_grad():
        assert_same(run(forward, arguments, place, order=0), run(forward, arguments, "cpu", order=0), **FLOAT32)


def test_dropout_between_recurrent_layers(place):
    network, steps = nn.LSTM(3, 4, 2, dropout=1.0), x(5, 4, 3)
    assert_same(run(packed, (network, steps), place), run(packed, (network, steps), "cpu"), **FLOAT32)
    with pytest.raises(RuntimeError, match="no second derivative"):
        run(network, [steps], place, order=2)


def test_a_recurrent_network_has_its_gradients_again_from_a_retained_graph(place):
    network, steps = nn.LSTM(3, 4, 2), x(5, 4, 3)

    def gradients(device):
        y = network.to(device)(steps.to(device))[0]
        found = [torch.autograd.grad(y[i].sum(), network.parameters(), retain_graph=True) for i in (-1, 1)]
        return [[g.cpu() for g in grads] for grads in found]

    torch.testing.assert_close(gradients(place), gradients("cpu"), **FLOAT32)


def test_an_impossible_ctc_target(place):
    arguments = x(3, 2, 4).log_softmax(2), torch.tensor([[1, 1, 1], [2, 3, 0]])
    loss = calling(F.ctc_loss, [3, 3], [3, 2], reduction="none")
    found, expected = run(loss, arguments, place), run(loss, arguments, "cpu")
    assert_same(found, expected, **FLOAT32)


@pytest.mark.parametrize("wrong", [-7, 2**40])
@pytest.mark.parametrize(
    "call",
    [
        lambda t, i: F.embedding(i, t[0]),
        lambda t, i: F.embedding_bag(i[0], t[0]),
        lambda t, i: F.nll_loss(t, i[:, 0]),
        lambda t, i: F.max_unpool2d(t, i, 2),
        lambda t, i: F.ctc_loss(t, i[0], [2, 2], [1, 1]),
        lambda t, i: torch.ops.aten.adaptive_max_pool2d_backward(t, t, i),
        lambda t, i: torch.ops.aten.max_pool3d_with_indices_backward(t[None], t[None], 1, 1, 0, 1, False, i[None]),
    ],
)
def test_a_bad_index_is_an_error(place, call, wrong):
    with pytest.raises(IndexError, match="out of range"):
        call(torch.ones(2, 2, 2, device=place), torch.full((2, 2, 2), wrong, device=place)).cpu()


@pytest.mark.parametrize("padding", ["border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_a_grid_of_nans_counts_as_the_first_place(place, mode, padding):
    """PyTorch's own backward kernel dies of it."""
    sample, image = calling(F.grid_sample, mode, padding, False), x(1, 2, 4, 4)
    found = run(sample, (image, torch.full((1, 5, 5, 2), torch.nan)), place)
    assert_same(found, run(sample, (image, torch.full((1, 5, 5, 2), -1.0)), "cpu"), **FLOAT32)
    run(sample, (image, torch.full((1, 5, 5, 2), torch.inf)), place)[1][0].cpu()
