"""PyTorch's own tools around a training loop."""

import copy
import io
import pickle

import pytest
import safetensors.torch
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from tests.support.servers import run_python


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.Tanh(), nn.Linear(8, 3))


X, Y = torch.linspace(-1, 1, 20).view(5, 4), torch.tensor([0, 1, 2, 1, 0])


def close(ours, theirs, **options):
    torch.testing.assert_close(ours, theirs, check_device=False, **options)


def through_save(**options):
    def round_trip(thing, **loading):
        torch.save(thing, file := io.BytesIO(), **options)
        return torch.load(io.BytesIO(file.getvalue()), **loading)

    return round_trip


COPIES = {
    "save": through_save(),
    "legacy save": through_save(_use_new_zipfile_serialization=False),
    "deepcopy": copy.deepcopy,
    "pickle": lambda thing: pickle.loads(pickle.dumps(thing)),
}


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_has_the_values_and_storage_of_its_own(place, name):
    def state(device):
        x = torch.arange(6.0, device=device).view(2, 3)
        return {
            "x": x,
            "column": x[:, 1],
            "mask": x > 2,
            "half": x.bfloat16().t(),
            "none": x[:0].clone(),
            "one": x.sum(),
        }

    original = state(place)
    copied = COPIES[name](original)
    close(copied, state("cpu"))
    assert {t.device for t in copied.values()} == {place}
    copied["x"].zero_(), copied["mask"].fill_(True)
    close(original, state("cpu"))
    assert copied["mask"].all() and (name == "pickle" or not copied["column"].any())


def test_loading_to_and_from_the_cpu(place, tmp_path):
    weights = network().state_dict()
    there = through_save()(weights, map_location=place)
    assert {t.device for t in there.values()} == {place}
    close(through_save()(there, map_location="cpu"), weights)
    safetensors.torch.save_file(there, tmp_path / "w.safetensors")
    close(safetensors.torch.load_file(tmp_path / "w.safetensors"), weights)


def test_seeds_states_and_generators(place):
    def draw():
        return torch.cat([torch.randn(3, device=place), nn.functional.dropout(torch.ones(50, device=place))]).tolist()

    torch.manual_seed(1)
    first, state, second = draw(), torch.teletensor.get_rng_state(place), draw()
    torch.manual_seed(1)
    assert draw() == first != second
    for kept in (state, state.cpu()):
        torch.teletensor.set_rng_state(kept, place)
        assert draw() == second
    for make in (
        lambda **o: torch.randn(4, **o),
        lambda **o: torch.randperm(9, **o),
        lambda **o: torch.randint(9, (4,), **o),
    ):
        close(
            make(device=place, generator=torch.Generator().manual_seed(2)),
            make(generator=torch.Generator().manual_seed(2)),
        )


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointed_dropout_has_the_plain_gradient_and_never_waits(session, place, reentrant):
    def gradient(wrap):
        torch.manual_seed(0)
        x = torch.ones(100, device=place, requires_grad=True)
        wrap(lambda x: nn.functional.dropout(x * x).tanh(), x).sum().backward()
        return x.grad

    before = session.stats().round_trips
    checkpointed = gradient(lambda f, x: checkpoint(f, x, use_reentrant=reentrant))
    assert session.stats().round_trips == before
    close(checkpointed, gradient(lambda f, x: f(x)))


def train(model, device, context, scaler=None):
    optimizer, losses = torch.optim.SGD(model.to(device).parameters(), lr=0.1), []
    for _ in range(4):
        with context():
            logits = model(X.to(device))
            loss = nn.functional.cross_entropy(logits, Y.to(device))
        optimizer.zero_grad()
        (scaler.scale(loss) if scaler else loss).backward()
        (scaler.step(optimizer), scaler.update()) if scaler else optimizer.step()
        losses.append(loss.item())
    return logits.dtype, loss.dtype, losses


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast_and_a_scaler_that_overflows_at_first(place, dtype):
    scalers = [
        torch.amp.GradScaler(name, init_scale=2.0**30, backoff_factor=2.0**-20) for name in ("teletensor", "cpu")
    ]
    ours = train(network(), place, lambda: torch.autocast("teletensor", dtype), scalers[0])
    theirs = train(network(), "cpu", lambda: torch.autocast("cpu", dtype), scalers[1])
    assert ours[:2] == (dtype, torch.float32) and ours[2] == pytest.approx(theirs[2], rel=0.03)
    assert scalers[0].get_scale() == scalers[1].get_scale() == (2**10 if dtype is torch.float16 else 2**30)


def test_autocast_has_cudas_classes(place):
    x = torch.ones(2, 2, dtype=torch.bfloat16, device=place)
    with torch.autocast("teletensor", torch.bfloat16):
        wide = [x.softmax(0), x.sum(), x.exp(), x**2, torch.addcmul(x, x, x.float())]
        narrow = [x.float() @ x, x.softmax(0, dtype=torch.bfloat16), x + x, torch.einsum("ij,jk", x.float(), x)]
        assert (x.double() @ x.double()).dtype is torch.float64
    assert ({t.dtype for t in wide}, {t.dtype for t in narrow}) == ({torch.float32}, {torch.bfloat16})


def test_torch_func(place):
    def transformed(model, x):
        def loss(parameters, row):
            return torch.func.functional_call(model, parameters, (row,)).square().sum()

        parameters = {name: p.detach() for name, p in model.named_parameters()}
        each = torch.func.vmap(torch.func.grad(loss), (None, 0))(parameters, x)
        return (
            each,
            torch.func.jacrev(model)(x[0]),
            torch.func.jvp(model, (x,), (x,)),
            torch.func.hessian(torch.sin)(x[0]),
        )

    close(transformed(network().to(place), X.to(place)), transformed(network(), X), atol=1e-4, rtol=1e-4)


def test_a_data_loader_with_forked_workers_and_pinned_memory(server):
    code = """
import torch, teletensor.torch
total = torch.zeros((), device="teletensor")
data = torch.utils.data.TensorDataset(torch.arange(100.0))
options = {"num_workers": 2, "pin_memory": True, "shuffle": True, "multiprocessing_context": "fork"}
for epoch in range(2):
    for (batch,) in torch.utils.data.DataLoader(data, 10, **options):
        total += batch.to("teletensor", non_blocking=True).sum()
print(total.item())
"""
    done = run_python(code, TELETENSOR_ADDRESS=server.address)
    assert (done.stdout, done.returncode) == ("9900.0\n", 0), done.stderr


@pytest.fixture
def compiler():
    yield
    torch.compiler.reset()


@pytest.mark.parametrize("options", [{"backend": "teletensor"}, {}], ids=["named", "plain"])
def test_a_compiled_model_trains_with_one_program_each_way(session, place, compiler, options):
    model = torch.compile(network(), **options)
    assert train(model, place, torch.enable_grad)[2] == pytest.approx(train(network(), "cpu", torch.enable_grad)[2])
    x, g = X.to(place), torch.ones(5, 3, device=place)
    model.zero_grad()
    before = session.stats().ops
    y = model(x)
    forward = session.stats().ops - before
    assert forward == 1
    torch.autograd.grad(y, list(model.parameters()), g)
    assert session.stats().ops - before <= 2 + 2  # The two transposed weights that it has kept become views.


def test_compiled_graphs_with_views_writes_breaks_and_changing_shapes(place, compiler):
    def fn(x, total):
        total.add_(x.sum())
        y = x * torch.tensor([2.0], device=x.device)
        if y.sum() > 0:
            y = y[y > 3]
        return x[1:], y, y[1:], total * 1

    compiled = torch.compile(fn, backend="teletensor")
    ours, theirs = torch.zeros((), device=place), torch.zeros(())
    for length in (5, 5, 7, 9):
        x = torch.arange(float(length + 1))
        there = x.to(place)
        results, expected = compiled(there[1:], ours), fn(x[1:], theirs)
        for outputs in (results, expected):
            outputs[0].add_(1), outputs[2].mul_(2)
        close((results, there, ours), (expected, x, theirs))
