"""Many sessions at once on a server with little memory. `TEST_SOAK_SECONDS` sets how long."""

import os
import random
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context

import numpy as np
import pytest

import teletensor as tt
from tests.support.servers import Server, eventually, in_thread

SECONDS = float(os.environ.get("TEST_SOAK_SECONDS", "300"))
PROCESSES, THREADS = 4, 16
LIMIT = 256 * 2**20
MARGIN = 256 * 2**20
"""What docs/sessions.md states: the resident memory beyond the limit, the idle server's included."""

pytestmark = [pytest.mark.slow, pytest.mark.timeout(SECONDS + 300)]


def _small_ops(session, chance):
    x, count = tt.zeros(8), chance.randrange(500)
    for _ in range(count):
        x = x + 1
    assert float(x[0]) == count


def _transfers(session, chance):
    values = np.arange(chance.randrange(1, 150_000), dtype=np.float64)
    assert np.array_equal((tt.asarray(values) * 2)[::-1].numpy(), values[::-1] * 2)


def _training(session, chance):
    x, weights = tt.eye(16) * 4, tt.zeros(16)

    @tt.jit
    def step():
        tt.subtract(weights, tt.grad(lambda w: tt.mean((x @ w - 4) ** 2))(weights) / 4, out=weights)

    for _ in range(30):
        step()
    np.testing.assert_allclose(weights.numpy(), 1, rtol=1e-6)


def _names(session, chance):
    name = f"soak-{chance.getrandbits(64)}"
    total = session.publish(name, tt.ones(20_000))
    total += session.lookup(name)
    session.delete(name)
    assert float(tt.sum(total)) == 40_000


def _loop(session, chance):
    count = chance.randrange(200)
    assert int(tt.while_loop(lambda i: i < count, lambda i: i + 1, tt.asarray(0))) == count


def _greed(session, chance):
    """Sizes from a kilobyte to an eighth of the limit, freed in random order, until and after memory runs out."""
    held = []
    for _ in range(20):
        try:
            size = int(2 ** chance.uniform(7, 22))
            x = tt.asarray(np.ones(size)) if chance.random() < 0.2 else tt.ones(size) + 0
            assert (x.numpy().sum() if chance.random() < 0.1 else float(tt.sum(x))) == size
            held.append(x)
        except MemoryError:
            yield "refusals"
            held = chance.sample(held, len(held) // 2)


def _flood(session, chance):
    """Uploads without a pause, of more than there is room for."""
    values, held = np.ones(chance.randrange(2**17, 2**20)), []
    try:
        for _ in range(8):
            held = [tt.asarray(values)]
        assert float(tt.sum(held[0])) == values.size
    except MemoryError:
        yield "refusals"
        with suppress(MemoryError):
            session.sync()


def _one_user(address, jobs, seed):
    """Opens one session after another, so that sessions come and go too."""
    chance, done, deadline = random.Random(seed), Counter(), time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        with tt.connect(address) as session:
            for job in chance.choices(jobs, k=chance.randint(5, 40)):
                if time.monotonic() < deadline:
                    done.update([job.__name__, *(job(session, chance) or ())])
    return done


def _users(address, jobs, seed):
    users = [in_thread(_one_user, address, jobs, f"{seed} {thread}") for thread in range(THREADS)]
    return sum((user.result() for user in users), Counter())


def _soak(jobs):
    with Server(f"--memory-limit={LIMIT}") as server, ProcessPoolExecutor(PROCESSES, get_context("spawn")) as pool:
        start = server.resident_bytes()
        groups = [pool.submit(_users, server.address, jobs, seed) for seed in range(PROCESSES)]
        done = sum((group.result() for group in groups), Counter())
        eventually(lambda: server.log().count(" opened by ") == server.log().count(" ended: its client closed it"))
        eventually(lambda: server.used_bytes() == 0)
        assert server.peak_resident_bytes() < LIMIT + MARGIN
        assert "unexpected failure" not in server.log()
        try:
            # What stays is the threads that it has started, and Python's pools for small objects at their largest.
            eventually(lambda: server.resident_bytes() < start + 48 * 2**20)
        finally:
            sizes = (size >> 20 for size in (start, server.peak_resident_bytes(), server.resident_bytes()))
            print("\nresident MiB: {} at the start, {} at the peak, {} at the end;".format(*sizes), dict(done))
    return done


def test_64_sessions_of_mixed_work_see_no_error_and_leave_nothing_behind():
    jobs = [_small_ops, _transfers, _training, _names, _loop]
    assert len(_soak(jobs)) == len(jobs)


def test_64_sessions_at_the_memory_limit_keep_the_server_within_its_margin():
    assert _soak([_greed])["refusals"] > 0


def test_64_sessions_that_all_upload_keep_it_within_its_margin_too():
    assert _soak([_flood])["refusals"] > 0
