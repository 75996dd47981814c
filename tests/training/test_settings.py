"""An argument of a layer's or an optimizer's constructor can be set later to effect, or not at all."""

import inspect

import numpy as np
import pytest
import torch

import teletensor as tt
from teletensor import nn
from tests.support.cases import floats
from tests.support.compare import assert_same, leaves

IMAGE, SEQUENCE = floats(4, 2, 5, 5, dtype=np.float32), floats(4, 3, 2, dtype=np.float32)
NORM = {"num_features": (2, 3), "eps": (1e-5, 1), "momentum": (0.1, 0.5), "affine": (True, False)}
NORM["track_running_stats"] = (True, False)
RECURRENT = {"input_size": (2, 3), "hidden_size": (3, 4), "num_layers": (2, 1), "bias": (True, False)}
RECURRENT |= {"batch_first": (False, True), "dropout": (0.0, 0.5), "bidirectional": (False, True)}
WINDOW = {"kernel_size": (2, 3), "stride": (2, 1), "padding": (0, 1), "dilation": (1, 2)}
LAYERS = {
    nn.Linear: (SEQUENCE, {"in_features": (2, 3), "out_features": (3, 4), "bias": (True, False)}),
    nn.Conv2d: (
        IMAGE,
        {"in_channels": (2, 4), "out_channels": (2, 4), **WINDOW, "groups": (1, 2), "bias": (False, True)},
    ),
    nn.BatchNorm: (IMAGE, NORM),
    nn.SyncBatchNorm: (IMAGE, NORM),
    nn.LayerNorm: (
        SEQUENCE,
        {"normalized_shape": (2, (3, 2)), "eps": (1e-5, 1), "elementwise_affine": (True, False), "bias": (True, False)},
    ),
    nn.Embedding: (np.array([0, 1]), {"num_embeddings": (3, 4), "embedding_dim": (2, 3), "padding_idx": (None, 1)}),
    nn.Dropout: (IMAGE, {"p": (0.0, 0.5)}),
    nn.DropPath: (IMAGE, {"p": (0.1, 0.6), "scale_by_keep": (True, False)}),
    nn.GELU: (IMAGE, {"approximate": ("none", "tanh")}),
    nn.MaxPool2d: (IMAGE, {**WINDOW, "ceil_mode": (False, True)}),
    nn.Flatten: (IMAGE, {"start_dim": (1, 2), "end_dim": (-1, 2)}),
    nn.RNN: (SEQUENCE, {**RECURRENT, "nonlinearity": ("tanh", "relu")}),
    nn.GRU: (SEQUENCE, RECURRENT),
    nn.LSTM: (SEQUENCE, RECURRENT),
}


def test_the_table_has_every_argument_of_every_layer():
    kinds = {kind for name in nn.__all__ if inspect.isclass(kind := getattr(nn, name))}
    assert kinds - LAYERS.keys() == {nn.Module, nn.ReLU, nn.Sequential}
    for kind, (_, settings) in LAYERS.items():
        assert inspect.signature(kind).parameters.keys() - {"device", "process_group"} == settings.keys()


def behaviour(layer, run, x):
    tt.random.seed(0)
    results = run(x)
    return [*leaves(results), *layer.state_dict().values()]


@pytest.mark.parametrize("wrap", [lambda f: f, tt.jit], ids=["plain", "jit"])
@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in LAYERS for name in LAYERS[kind][1]])
def test_a_layers_setting_takes_effect_or_raises(cpu, kind, name, wrap):
    x, settings = LAYERS[kind]
    first = {key: pair[0] for key, pair in settings.items()}
    layer, made_so = kind(**first), kind(**first | {name: settings[name][1]})

    def runner(layer):
        return lambda x: (layer(x), tt.grad(lambda m: (leaves(m(x))[0] ** 2).sum())(layer))

    run, state = wrap(runner(layer)), layer.state_dict()
    run(x)
    try:
        setattr(layer, name, settings[name][1])
        layer.load_state_dict(state)
        actual = behaviour(layer, run, x)
    except tt.Error:
        assert {k: v.shape for k, v in state.items()} != {k: v.shape for k, v in made_so.state_dict().items()}
        return
    made_so.load_state_dict(state)
    for ours, theirs in zip(actual, behaviour(made_so, runner(made_so), x), strict=True):
        assert_same(ours, theirs, 0)


def test_a_layers_device_is_not_changed_by_an_assignment(server):
    with server.connect(device="cpu") as session:
        layer = nn.Linear(2, 3)
        assert layer.device is session.device()
        with pytest.raises(ValueError, match="to_device"):
            layer.device = "cuda:7"


def test_subclasses_may_keep_their_own_copies_of_the_arguments(cpu):
    class Own(nn.LSTM):
        def __init__(self, size, device=None):
            self.input_size = size
            super().__init__(size, size, device=device)
            self.hidden_size, self.device, self.dropout = size, device, nn.Dropout(1.0)

        def forward(self, x):
            return self.dropout(super().forward(x)[0])

    assert not Own(2)(SEQUENCE).any()


SETTINGS = [("SGD", "momentum", 0.9), ("SGD", "weight_decay", 0.5), ("AdamW", "weight_decay", 0.5)]
SETTINGS += [("Adam", "betas", (0.1, 0.2)), ("Adam", "eps", 1.0), ("Adam", "weight_decay", 0.5)]


@pytest.mark.parametrize("wrap", [lambda f: f, tt.jit], ids=["plain", "jit"])
@pytest.mark.parametrize(("kind", "name", "value"), SETTINGS)
def test_an_optimizers_setting_takes_effect_as_in_pytorch(session, kind, name, value, wrap):
    w, reference = tt.asarray(floats(3)), torch.tensor(floats(3))
    ours, theirs = getattr(tt.optim, kind)([w], lr=0.1), getattr(torch.optim, kind)([reference], lr=0.1)
    step = wrap(lambda g: ours.step([g]))
    for number in range(5):
        if number == 2:
            setattr(ours, name, value)
            theirs.param_groups[0][name] = value
        reference.grad = torch.tensor(floats(3, seed=number))
        step(floats(3, seed=number))
        theirs.step()
    assert_same(w, reference.numpy())
    with pytest.raises(ValueError, match=name):
        setattr(ours, name, -1)
    with pytest.raises(ValueError, match="new optimizer"):
        ours.params = [w.copy()]


REPLACEMENTS = {
    "tensor": lambda model: setattr(model.parts[0], "weight", tt.ones((2, 2), tt.float32)),
    "item": lambda model: model.parts.__setitem__(0, nn.Linear(2, 2)),
    "list": lambda model: setattr(model, "parts", [nn.Linear(2, 2)]),
}


@pytest.mark.parametrize("wrap", [lambda f: f, tt.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("replace", REPLACEMENTS.values(), ids=REPLACEMENTS)
def test_stepping_a_replaced_parameter_raises(cpu, replace, wrap):
    model = nn.Module()
    model.parts = [nn.Linear(2, 2)]
    optimizer = tt.optim.SGD({name: x for name, x in model.parameters().items()})  # noqa: C416
    step = wrap(lambda x: optimizer.step(tt.grad(lambda m: m.parts[0](x).sum())(model)))
    step(SEQUENCE)
    replace(model)
    with pytest.raises(ValueError, match=r"has replaced 'parts\.0\.weight'"):
        step(SEQUENCE)


def test_tied_weights_load_from_either_name(session):
    model = nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 3, bias=False))
    model[1].weight = model[0].weight
    for value, name in enumerate(["0.weight", "1.weight"]):
        assert model.load_state_dict({name: np.full((3, 2), value)}) == ([], [])
        assert model[0].weight.tolist() == model[1].weight.tolist() == [[value] * 2] * 3
    with pytest.raises(KeyError, match=r"missing \['0.weight', '1.weight'\]"):
        model.load_state_dict({})


def test_loading_without_strict_says_what_pytorch_says(session):
    ours, theirs, given = nn.Linear(2, 2), torch.nn.Linear(2, 2), {"weight": torch.eye(2), "other": torch.ones(1)}
    bias = ours.bias.tolist()
    assert ours.load_state_dict(given, strict=False)._asdict() == theirs.load_state_dict(given, strict=False)._asdict()
    assert (ours.weight.tolist(), ours.bias.tolist()) == ([[1, 0], [0, 1]], bias)


def test_loading_a_models_own_tensors_under_other_names_swaps_them(session):
    model = nn.Module()
    model.a, model.b = tt.asarray(1.0), tt.asarray(2.0)
    model.load_state_dict({"a": model.b, "b": model.a})
    assert (float(model.a), float(model.b)) == (2, 1)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(("ignored", "target"), [(-100, [2, -100, 0, -100]), (0, [2, 0, 1, 1]), (1, [1, 1, 1, 1])])
def test_ignore_index_is_pytorchs(session, reduction, ignored, target):
    logits, options = torch.tensor(floats(4, 3), requires_grad=True), {"reduction": reduction, "ignore_index": ignored}
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor(target), **options)
    expected.sum().backward()
    assert_same(nn.cross_entropy(floats(4, 3), target, **options), expected.detach().numpy())
    assert_same(tt.grad(lambda x: nn.cross_entropy(x, target, **options).sum())(floats(4, 3)), logits.grad.numpy())


def test_a_run_with_dropout_resumes_bit_for_bit(server, device, tmp_path):
    def run(resume):
        with server.connect(device=device):
            model = nn.Sequential(nn.Linear(2, 9), nn.Dropout(), nn.Linear(9, 1))
            optimizer = tt.optim.Adam(model.parameters(), lr=0.1)
            step = tt.jit(lambda x: optimizer.step(tt.grad(lambda m: (m(x + noise()) ** 2).sum())(model)))
            if resume:
                model.load_state_dict(tt.load(tmp_path / "model.npz"))
                optimizer.load_state_dict(tt.load(tmp_path / "optimizer.npz"))
                tt.random.set_state(np.load(tmp_path / "random.npy"))
            else:
                step(SEQUENCE)
                tt.save(tmp_path / "model.npz", model.state_dict())
                tt.save(tmp_path / "optimizer.npz", optimizer.state_dict())
                tt.save(tmp_path / "random.npy", tt.random.get_state())
            step(SEQUENCE), step(SEQUENCE)
            return {name: x.numpy().tobytes() for name, x in model.parameters().items()}

    def noise():
        return tt.random.normal(dtype=tt.float32)  # One draw, which leaves half of a pair or of a word behind.

    assert run(resume=False) == run(resume=True)


def test_a_damaged_random_state_is_refused(session):
    for state in (tt.random.get_state() ^ 1, tt.zeros_like(tt.random.get_state())):
        tt.random.set_state(state)
        with pytest.raises(ValueError, match="damaged"):
            session.sync()
