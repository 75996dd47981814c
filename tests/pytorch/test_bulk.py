"""A module's tensors, and a checkpoint's, cross the network together."""

import io

import pytest
import torch
import transformers

import teletensor as tt
import teletensor.torch
from tests.support.servers import Server


@pytest.fixture(scope="module")
def far_server():
    with Server("--no-shared-memory") as server:
        yield server
        assert "unexpected failure" not in server.log(), server.log()[-4000:]


@pytest.fixture
def far(far_server):
    with far_server.connect() as session:
        yield session


def network():
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(64, 64, 5), torch.nn.BatchNorm2d(64), *(torch.nn.Linear(300, 300) for _ in range(5))]
    layers[-1].weight = layers[-2].weight
    return torch.nn.Sequential(*layers)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_stride=True)


def trips(session, function, *args):
    before = session.stats().round_trips
    return function(*args), session.stats().round_trips - before


@pytest.mark.parametrize("options", [{}, {"dtype": torch.bfloat16}, {"memory_format": torch.channels_last}], ids=str)
def test_a_module_crosses_once_and_in_few_round_trips(far_server, options):
    expected, sent = network().to(**options).state_dict(), []
    for _ in range(2):
        with far_server.connect() as session:
            model, up = trips(session, lambda: network().to(teletensor.torch.device(), **options))
            sent.append(session.stats().bytes_sent)
            assert model[-1].weight is model[-2].weight
            _, down = trips(session, model.cpu)
            assert up <= 2 and down <= 3
            assert_equal(model.state_dict(), expected)
    assert sent[1] < 0.02 * sum(t.nbytes for t in expected.values())


@pytest.mark.parametrize("zipped", [True, False])
def test_torch_save_is_one_round_trip(far, zipped):
    state = network().to(teletensor.torch.device()).state_dict()
    state["view"] = state["0.weight"][1:, 3]
    file = io.BytesIO()
    assert trips(far, lambda: torch.save(state, file, _use_new_zipfile_serialization=zipped))[1] == 1
    expected = network().state_dict()
    expected["view"] = expected["0.weight"][1:, 3]
    assert_equal(torch.load(io.BytesIO(file.getvalue()), map_location="cpu"), expected)


def test_a_pytorch_model_is_published_and_fetched_without_crossing_twice(far):
    model = network().to(teletensor.torch.device())
    received = far.stats().bytes_received
    far.publish("m", model)
    assert far.stats().bytes_received - received < 5000
    for tree in (far.lookup("m"), model.state_dict()):
        assert_equal({key: torch.from_numpy(x) for key, x in tt.fetch(tree).items()}, dict(network().state_dict()))
    far.delete("m")


def test_generate_waits_once_for_each_token(far):
    config = transformers.GPT2Config(n_layer=2, n_embd=16, n_head=2, vocab_size=50, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config).eval().to(teletensor.torch.device())
    ids = torch.arange(1, 4, device=teletensor.torch.device())[None]

    def generate(count):
        model.generate(ids, attention_mask=torch.ones_like(ids), min_new_tokens=count, max_new_tokens=count)

    assert trips(far, generate, 12)[1] - trips(far, generate, 2)[1] == 10
