"""Several users on one server: what a busy neighbour costs, how the cores are shared, and what a worker takes."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import teletensor as tt
from benchmarks.timing import Row, check, in_new_process
from tests.support.servers import Server
from tests.support.users import TOKENS, write_tokens

SECONDS = 0.5


@contextlib.contextmanager
def _team(device, *flags):
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(f"--device={device}", "--tokens", write_tokens(Path(folder)), *flags) as server,
    ):
        yield server


@contextlib.contextmanager
def _looping(server, user, work=lambda x: x + 1, shape=(16,)):
    """A loop on the server, so that no client takes a core. Gives a function that counts its passes so far."""
    with server.connect(token=TOKENS[user]) as session, server.connect(token=TOKENS[user]) as watcher:
        name, place = f"passes-{session._link.session}", session.device()
        passes, x = session.publish(name, 0), tt.zeros(shape, tt.float32, device=place)

        def body(going, x):
            for _ in range(50 if len(shape) == 1 else 1):
                x = work(x)
            tt.add(passes, 1, out=passes)
            return going, x

        tt.while_loop(lambda state: state[0], lambda state: body(*state), (tt.asarray(True, device=place), x))
        seen = watcher.lookup(name)
        while not seen.item():
            time.sleep(0.01)
        try:
            yield seen.item
        finally:
            session.cancel()


def _rates(*groups):
    """For each group of loops, its passes a second."""
    time.sleep(0.2)
    before, started = [sum(count() for count in group) for group in groups], time.perf_counter()
    time.sleep(SECONDS)
    after = [sum(count() for count in group) for group in groups]
    return np.subtract(after, before) / (time.perf_counter() - started)


def _read(session):
    x, times, deadline = tt.zeros(16, device=session.device()), [], time.perf_counter() + SECONDS
    while (started := time.perf_counter()) < deadline:
        y = (x + 1).numpy()
        times.append(time.perf_counter() - started)
    check(y, np.ones(16))
    return statistics.median(times) * 1e6


def _sharing(device, repeats, name, *flags):
    reads, passes, products, shares = ([], []), ([], []), ([], []), ([], [])
    matmul = {"work": lambda x: x @ x, "shape": (512, 512)}
    with _team(device, *flags) as server, server.connect(token=TOKENS["root"]) as reader:
        for _ in range(repeats):
            reads[0].append(_read(reader))
            with _looping(server, "alice"):
                reads[1].append(_read(reader))
            for samples, loop in ((passes, {}), (products, matmul)):
                with _looping(server, "alice", **loop) as alice:
                    samples[0].append(1e6 / _rates([alice]).sum())
                    with _looping(server, "bob", **loop) as bob:
                        samples[1].append(1e6 / _rates([alice], [bob]).sum())
            with contextlib.ExitStack() as stack:
                loops = [stack.enter_context(_looping(server, user, **matmul)) for user in ["alice", *["bob"] * 4]]
                for samples, rate in zip(shares, _rates(loops[:1], loops[1:]), strict=True):
                    samples.append(1e3 / rate)
    groups = [
        ("a read", "µs", {"alone": reads[0], "beside a busy loop": reads[1]}),
        ("50 small ops", "µs", {"two users": passes[1], "one user": passes[0]}),
        ("512² matmul", "µs", {"two users": products[1], "one user": products[0]}),
        ("512² matmul, side by side", "ms", {"a user with one session": shares[0], "a user with four": shares[1]}),
    ]
    return [Row(f"{name}: {title}", case, unit, x) for title, unit, cases in groups for case, x in cases.items()]


def _workers(device, repeats):
    memory, waits = [], []
    for _ in range(repeats):
        with _team(device) as server, contextlib.ExitStack() as stack:
            stack.enter_context(server.connect(token=TOKENS["root"]))
            before = server.resident_bytes()
            for user in ("alice", "bob"):
                started = time.perf_counter()
                stack.enter_context(server.connect(token=TOKENS[user]))
                check((tt.ones((8, 8)) @ tt.ones(8)).numpy(), np.full(8, 8))
                waits.append((time.perf_counter() - started) * 1e3)
            memory.append((server.resident_bytes() - before) / 2 / 2**20)
    return [Row("a new worker's memory", device, "MiB", memory), Row("a first connect and read", device, "ms", waits)]


def run(device, repeats):
    yield from in_new_process(_sharing, device, repeats, "workers")
    yield from in_new_process(_sharing, device, repeats, "one process", "--single-process")
    for worker_device in dict.fromkeys([device, "torch-cpu"]):
        yield from in_new_process(_workers, worker_device, repeats)
