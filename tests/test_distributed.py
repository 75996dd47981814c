"""Groups of three real servers. The last member computes on the PyTorch engine, and the others on NumPy's."""

import contextlib
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import teletensor as tt
from teletensor import distributed as dist
from teletensor import nn
from tests.conftest import DEVICES
from tests.support.cases import bools, complexes, floats, ints
from tests.support.compare import assert_same
from tests.support.servers import Server

EXAMPLES = Path(__file__).parent.parent / "examples"
FLAGS = ("--peers=127.0.0.1", "--memory-limit=64MiB", "--threads=1")


@pytest.fixture(scope="module")
def servers():
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(3) as threads:
        started = threads.map(lambda device: Server(*FLAGS, f"--device={device}"), ["cpu", "cpu", DEVICES[-1]])
        servers = [stack.enter_context(server) for server in started]
        yield servers
        assert all(server.process.poll() is None and "unexpected" not in server.log() for server in servers)


@pytest.fixture
def sessions(servers):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(server.connect()) for server in servers]


@pytest.fixture
def group(sessions):
    with dist.Group(sessions, timeout=60) as group:
        yield group


def each(make):
    return [make(seed) for seed in range(3)]


SAMPLES = [
    each(lambda seed: floats(3, 6, seed=seed)),
    each(lambda seed: np.where(ints(3, 6, seed=seed) == 0, np.nan, floats(3, 6, dtype=np.float32, seed=seed))),
    each(lambda seed: floats(3, 6, dtype=tt.bfloat16, seed=seed)),
    each(lambda seed: ints(3, 6, low=-30_000, high=30_000, dtype=np.int16, seed=seed)),
    each(lambda seed: bools(3, 6, seed=seed)),
    each(lambda seed: complexes(3, 6, seed=seed)),
    each(lambda seed: floats(0, 3)),
]


def test_collectives_match_numpy(group):
    def run(array):
        x = tt.asarray(array.T).T
        results = {
            op: dist.all_reduce(x, op) for op in ("sum", "mean", "min", "max")[: 2 if x.dtype.kind == "c" else 4]
        }
        results |= {"gather": dist.all_gather(x, -1), "scatter": dist.reduce_scatter(x, 1)}
        return results | {"broadcast": dist.broadcast(x, 2), "x": x}

    for arrays in SAMPLES:
        dtype, stack = arrays[0].dtype, np.stack(arrays)
        wide = stack.astype(np.float32) if dtype == tt.bfloat16 else stack
        total = wide.sum(0).astype(np.int64 if dtype.kind == "b" else dtype)
        for rank, results in enumerate(group.map(run, arrays)):
            expected = {"sum": total, "gather": np.concatenate(arrays, -1), "scatter": np.split(total, 3, 1)[rank]}
            expected |= {"mean": wide.mean(0).astype(np.float64 if dtype.kind in "bi" else dtype)}
            expected |= {"min": wide.min(0).astype(dtype), "max": wide.max(0).astype(dtype)}
            for name, result in results.items():
                assert_same(result, expected.get(name, arrays[2]))


def test_ranks_dicts_shards_and_an_explicit_group(group):
    assert group.map(lambda: (dist.rank(), dist.world_size(), dist.all_gather(dist.rank()).tolist())) == [
        (rank, 3, [0, 1, 2]) for rank in range(3)
    ]
    items = [("a", np.ones((2, 2))), ("n", np.array(1)), ("b", np.arange(3.0))]
    for reduced in group.map(lambda order: dist.all_reduce(dict(items[::order])), [1, -1, 1]):
        assert {key: x.tolist() for key, x in reduced.items()} == {key: (3 * x).tolist() for key, x in items}
    whole = floats(2, 7)
    shards = group.scatter(whole, axis=1)
    assert [x.shape for x in shards] == [(2, 3), (2, 2), (2, 2)]
    assert_same(group.gather(shards, axis=1), whole)
    for total in [dist.all_reduce(x.sum(), group=group) for x in shards]:
        assert_same(total, whole.sum())
    with pytest.raises(ValueError, match="there is no group"):
        dist.all_reduce(shards[0])


GRADIENTS = {
    "sum": (dist.all_reduce, lambda xs, rank: sum(xs)),
    "mean": (lambda x: dist.all_reduce({"x": x}, "mean")["x"], lambda xs, rank: sum(xs) / 3),
    "max": (lambda x: dist.all_reduce(x, "max"), lambda xs, rank: torch.stack(xs).amax(0)),
    "broadcast": (lambda x: dist.broadcast(x, 1), lambda xs, rank: torch.stack(xs)[1]),
    "all_gather": (lambda x: dist.all_gather(x, 1), lambda xs, rank: torch.cat(xs, 1)),
    "reduce_scatter": (dist.reduce_scatter, lambda xs, rank: sum(xs).chunk(3)[rank]),
}


def test_gradients_are_those_of_the_members_summed_losses(group):
    for ours, theirs in GRADIENTS.values():
        xs = [torch.tensor(x, requires_grad=True) for x in SAMPLES[0]]
        sum((theirs(xs, rank) ** 2).sum() * (rank + 1) for rank in range(3)).backward()
        gradient = tt.grad(lambda x, ours=ours: tt.sum(ours(x) ** 2) * (dist.rank() + 1))
        for run in (gradient, tt.jit(gradient)):
            for g, x in zip(group.map(run, SAMPLES[0]), xs, strict=True):
                assert_same(g, x.grad.numpy())


@pytest.mark.parametrize(("dtype", "sizes"), [(np.float64, (5, 0, 2)), (np.float32, (1, 9, 4))])
def test_sync_batch_norm_equals_batch_norm_on_the_joined_batch(group, dtype, sizes):
    x, seed = (10_000 + floats(sum(sizes), 3, 4)).astype(dtype), floats(sum(sizes), 3, 4, dtype=dtype, seed=1)
    weight, bias = floats(3, dtype=dtype), floats(3, dtype=dtype, seed=1)

    def run(norm, x, seed):
        running = tt.zeros(3, dtype), tt.ones(3, dtype)

        def loss(*inputs):
            y = norm(inputs[0], *running, *inputs[1:], training=True, momentum=0.7)
            return tt.sum(y * seed), y

        gradients, y = tt.grad(loss, (0, 1, 2), has_aux=True)(x, weight, bias)
        return [result.numpy() for result in (y, *gradients, *running)]

    shards = [np.split(array, np.cumsum(sizes)[:-1]) for array in (x, seed)]
    y, by_x, by_weight, by_bias, *running = zip(*group.map(run, [dist.sync_batch_norm] * 3, *shards), strict=True)
    joined = [np.concatenate(y), np.concatenate(by_x), sum(by_weight), sum(by_bias)]

    inputs = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in (x, weight, bias)]
    statistics = [torch.zeros(3).double(), torch.ones(3).double()]
    expected = torch.nn.functional.batch_norm(inputs[0], *statistics, *inputs[1:], True, 0.3)
    (expected * torch.tensor(seed)).sum().backward()
    exact = [array.detach().numpy().astype(dtype) for array in (expected, *(x.grad for x in inputs), *statistics)]
    for rank in range(3):
        ours = [*joined, running[0][rank], running[1][rank]]
        for actual, reference, single in zip(ours, exact, run(nn.batch_norm, x, seed), strict=True):
            assert_same(actual, reference)
            assert_same(actual, single, 100)  # One device rounds the mean to float32.


def test_training_on_two_servers_follows_one_and_gradients_bypass_the_client(sessions):
    def model():
        return nn.Sequential(nn.Linear(40, 100), nn.SyncBatchNorm(100), nn.ReLU(), nn.Linear(100, 4))

    first = {name: x.numpy() for name, x in model().state_dict().items()}
    x, y = floats(32, 40, dtype=np.float32), ints(32, low=0, high=4)

    def train(x, y, average):
        net = model()
        net.load_state_dict(first)
        optimizer, session = tt.optim.SGD(net.parameters(), lr=0.05, momentum=0.9), x.device.session

        @tt.jit
        def step():
            loss, grads = tt.value_and_grad(lambda m: nn.cross_entropy(m(x), y))(net)
            optimizer.step(average(grads))
            return average(loss)

        losses, before = [step()], session.stats()
        losses = tt.stack([*losses, *(step() for _ in range(19))]).numpy()
        after = session.stats()
        return losses, after.bytes_sent + after.bytes_received - before.bytes_sent - before.bytes_received

    alone, _ = train(tt.asarray(x), tt.asarray(y), lambda x: x)
    with dist.Group(sessions[1:]) as pair:
        for losses, traffic in pair.map(
            train, pair.scatter(x), pair.scatter(y), [lambda x: dist.all_reduce(x, "mean")] * 2
        ):
            assert_same(losses, alone, 10)
            assert traffic < first["0.weight"].nbytes  # In 19 steps, less than one layer's gradient.
    assert alone[-1] < alone[0] / 2


def outcomes(group, fn):
    """The error that each member meets when it reads its result."""

    def run():
        with pytest.raises(tt.Error) as caught:
            fn().numpy()
        return caught.value

    return group.map(run)


def assert_all_is_well(sessions):
    with dist.Group(sessions) as group:
        assert group.map(lambda: int(dist.all_reduce(1))) == [len(sessions)] * len(sessions)


def odd_one_out(usual, odd):
    return lambda: (odd if dist.rank() == 1 else usual)(tt.ones(6))


@pytest.mark.parametrize(
    ("odd", "kind", "message"),
    [
        (lambda x: dist.all_reduce(x[:3]), ValueError, r"member 0 has .* \(6,\), but member 1 has .* \(3,\)"),
        (lambda x: dist.all_reduce(x.astype("int64")), ValueError, "float64 .* but member 1 has .* int64"),
        (lambda x: dist.all_reduce(x, "mean"), ValueError, r"\(sum\).* but member 1 has .*\(mean\)"),
        (dist.all_gather, ValueError, "all_reduce.* but member 1 has all_gather"),
        (lambda x: dist.all_reduce(x[tt.arange(1, 7)]), IndexError, "index 6 is out of range"),
    ],
    ids=["shape", "dtype", "reduction", "op", "spoiled"],
)
def test_a_disagreement_raises_on_every_member_and_breaks_that_group_alone(sessions, group, odd, kind, message):
    with dist.Group(sessions[::-1]) as other:
        kept = group.scatter(np.arange(3))
        for error in outcomes(group, odd_one_out(dist.all_reduce, odd)):
            assert isinstance(error, kind)
            assert re.search(message, str(error))
        assert all("group is broken" in str(error) for error in outcomes(group, lambda: dist.all_reduce(1)))
        assert other.map(lambda x: dist.all_reduce(x).item(), kept[::-1]) == [3] * 3


def test_an_exception_in_map_reaches_every_member(sessions, group):
    met = []

    def run():
        try:
            dist.all_reduce(1 / (dist.rank() - 1)).numpy()
        except ConnectionError as error:
            met.append(str(error))

    with pytest.raises(ZeroDivisionError):
        group.map(run)
    assert ["member 1 has failed: it raised ZeroDivisionError" in message for message in met] == [True, True]
    with pytest.raises(ValueError, match="make a new one"):
        group.map(run)
    assert_all_is_well(sessions)


def test_a_recorded_function_follows_a_new_group(sessions):
    total = tt.jit(dist.all_reduce)
    for members in (sessions, sessions, sessions[:2]):
        with dist.Group(members) as group:
            assert group.map(lambda: int(total(tt.asarray(1)))) == [len(members)] * len(members)


def test_hosts_outside_peers_are_refused(server, sessions):
    for hosts in (["127.0.0.1", "127.0.0.2", "127.0.0.1"], ["127.0.0.1", "127.0.0.1", "not-listed.invalid"]):
        with pytest.raises(PermissionError, match="not among this server's --peers"):
            dist.Group(sessions, addresses=hosts)
    with server.connect() as closed, pytest.raises(PermissionError, match="without --peers"):
        dist.Group([sessions[0], closed])
    assert_all_is_well(sessions)


def test_a_frozen_member_and_then_a_killed_one(sessions):
    with Server(*FLAGS) as victim:
        doomed, living = victim.connect(), sessions[:2]
        groups = [dist.Group([*living, doomed], timeout=timeout) for timeout in (60, 3)]
        for how, group, kind in [
            (signal.SIGSTOP, groups[1], TimeoutError),
            (signal.SIGKILL, groups[0], ConnectionError),
        ]:
            victim.send_signal(how)
            for result in [dist.all_reduce(tt.ones(3, device=session.device()), group=group) for session in living]:
                # Whoever times out first hangs up on the other.
                with pytest.raises((kind, ConnectionError), match="member has"):
                    result.numpy()
            assert_all_is_well(living)
        doomed._close(wait=False)


def test_cancel_frees_a_member_that_waits(sessions, group):
    alone = dist.all_reduce(tt.ones(1, device=sessions[0].device()), group=group)
    sessions[0].cancel()
    with pytest.raises(tt.errors.Cancelled):
        alone.numpy()
    assert_all_is_well(sessions)


def example(name, servers):
    command = [sys.executable, EXAMPLES / name, *(server.address for server in servers)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.slow
def test_the_data_parallel_example(servers):
    assert float(re.search(r"accuracy (\S+)", example("data_parallel.py", servers[:2]))[1]) > 0.95


def test_the_least_squares_example_outgrows_each_servers_memory(servers):
    output = example("sharded_least_squares.py", servers)
    assert int(re.search(r"(\d+) MiB", output)[1]) > 64
    assert float(output.split()[-1]) < 1e-12


def test_the_gradient_of_a_broadcast_into_a_blank_tensor(group):
    gradient = tt.grad(lambda x: dist.broadcast(x * 2 if dist.rank() == 0 else tt.zeros(())))
    assert group.map(lambda: float(gradient(1.0))) == [6, 0, 0]


def test_one_thread_may_issue_all_of_one_members_work_before_the_next_ones(sessions):
    with dist.Group(sessions, timeout=10) as group:
        totals = []
        for session in sessions:
            x = dist.all_reduce(tt.ones((), tt.float32, device=session.device()), group=group) * np.eye(512, dtype="f4")
            for _ in range(150):
                product = x @ x
            totals.append(product[0, 0])
        assert tt.fetch(totals) == [9, 9, 9]
