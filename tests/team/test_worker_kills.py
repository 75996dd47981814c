"""Workers are killed at random while three users train, publish and read each other's tensors."""

import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress

import numpy as np
import psutil

import teletensor as tt
from tests.support.servers import eventually, in_thread
from tests.support.users import TOKENS, usage, write_tokens

KILLS = int(os.environ.get("TEST_KILLS", "100"))
MiB = 2**20


def step(xp, w, user):
    x = xp.sin(xp.arange(256.0) * len(user)).reshape(16, 16)
    return w - 0.01 * x.T @ (xp.tanh(x @ w) - 0.5)


class User:
    def __init__(self, server, name):
        self.server, self.name = server, name
        self.acknowledged = self.losses = 0
        self.seen = set()
        """Owners, steps and weights."""
        with self.connect() as session:
            self.publish(session, 0, tt.zeros((16, 16)))
            session.publish("live", tt.zeros(MiB // 8), shared=True)

    def connect(self):
        return self.server.connect(token=TOKENS[self.name])

    def publish(self, session, count, w):
        session.publish("run", {"step": count, "w": w}, shared=True)
        self.acknowledged = count

    def work_until(self, stop):
        while not stop.is_set():
            try:
                with self.connect() as session:
                    self.work(session, stop)
            except (tt.SessionLost, tt.errors.Unavailable) as error:
                assert "its worker has ended, since it" in str(error)
                self.losses += 1

    def work(self, session, stop):
        run, live = session.lookup("run"), session.lookup("live")
        count, w = run["step"], run["w"]
        assert count - self.acknowledged in (0, 1), "a publish is lost only if it was not acknowledged"
        self.acknowledged = count
        while not stop.is_set():
            w, count = step(tt, w, self.name), count + 1
            for _ in range(20):
                live[::-1] += 1
            self.publish(session, count, w)
            for owner in TOKENS:
                run = session.lookup("run", owner=owner)
                self.seen.add((owner, run["step"], run["w"].numpy().tobytes()))
                with suppress(tt.errors.StorageError):
                    values = session.lookup("live", owner=owner).numpy()
                    assert values.min() == values.max(), "it is torn"


def at_rest(server):
    eventually(lambda: server.workers() == [])
    return usage(server, "root").server.devices[0].memory_used_bytes, len(server.processes())


def descriptors(server):
    """But for gRPC's connections, which it closes in its own time."""
    return sum(x.num_fds() - len(x.net_connections("tcp")) for x in server.processes())


def test_killed_workers_cost_nothing_but_their_own_sessions(disk, tmp_path):
    chance, stop, kills = random.Random(0), threading.Event(), Counter()
    with disk.server("--tokens", write_tokens(tmp_path), "--admin=root", "--worker-idle=0.2") as server:
        users = [User(server, name) for name in TOKENS]
        start = at_rest(server)
        start_descriptors, start_resident = descriptors(server), server.resident_bytes()
        working = [in_thread(user.work_until, stop) for user in users]
        killed = set()
        try:
            while len(killed) < KILLS and not any(future.done() for future in working):
                time.sleep(chance.uniform(0, 0.12))
                victim = chance.choice(usage(server, "root").users)
                if victim.worker and victim.worker not in killed:
                    psutil.Process(victim.worker).send_signal(chance.choice([signal.SIGKILL, signal.SIGSEGV]))
                    killed.add(victim.worker)
                    kills[victim.user] += 1
        finally:
            stop.set()
        for future in working:
            future.result()
        assert all(0 < user.losses <= kills[user.name] for user in users)

        expected = set()
        for user in users:
            with user.connect() as session:
                assert session.lookup("run")["step"] - user.acknowledged in (0, 1) and user.acknowledged > 1
                history = [tt.zeros((16, 16))]
                for _ in range(user.acknowledged + 1):
                    history.append(step(tt, history[-1], user.name))
                expected |= {(user.name, count, w.tobytes()) for count, w in enumerate(tt.fetch(history))}
                np.testing.assert_allclose(history[2].numpy(), step(np, history[1].numpy(), user.name))
                # As at the start, so that the charges compare.
                user.publish(session, 0, history[0])
                session.publish("live", tt.zeros(MiB // 8), shared=True)
        assert set().union(*(user.seen for user in users)) <= expected

        assert at_rest(server) == start
        eventually(lambda: descriptors(server) <= start_descriptors + 1)  # The lock file keeps up to two open.
        eventually(lambda: server.resident_bytes() < start_resident + 32 * MiB)
        assert "unexpected failure" not in server.log()
        steps, torn = sum(len(user.seen) for user in users), server.log().count("was being written")
        print(f"\n{KILLS} kills, {torn} in a write; {steps} readings agreed")
