"""Only a storage knows where its bytes are, so they can move between any two ops.

No request moves storage, so the test has a process of its own, with both the server and the client in it.
"""

import gc
import weakref
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import teletensor as tt
from teletensor_server.config import Config
from teletensor_server.memory.values import Storage
from teletensor_server.runtime.fusion.chain import Chain
from teletensor_server.server import Server
from tests.support.servers import eventually


def _all(kind):
    return [found for found in gc.get_objects() if type(found) is kind]


def _move_all_storage():
    """Whoever still read an old buffer would find it wiped."""
    storages, old = _all(Storage), []
    for storage in storages:
        copy = storage.engine.xp.copy(storage.buffer)
        storage.buffer[...] = 0
        old.append(weakref.ref(storage.buffer))
        storage.move(copy)
    assert storages and [buffer for buffer in old if buffer() is not None] == []


def _views_and_names(xp, publish, move):
    x = xp.reshape(xp.arange(12.0), (3, 4))
    views = [x.T, x[1:, ::2], x[::-1], xp.reshape(x, (12,)), publish(x)]
    before = [view + 1 for view in views]
    move()
    views[1] += views[0][:2, :2]
    views[-1] *= 2
    move()
    return [x, *views, *before, *(view * 3 for view in views)]


def _programs(jit, xp, move):
    total = xp.ones((4, 2))
    column = total[:, 1]

    @jit
    def step(by):
        xp.add(column, total[:, 0] * by, out=column)

    for by in (2.0, 3.0, 4.0):
        step(by)
        move()
    return [total]


def _waiting_chain(jit, xp, move):
    x, total = xp.arange(2.0**18), xp.ones(2**17)
    even, odd = x[::2], x[1::2] + 0
    results = [jit(lambda a, by: a * by + odd)(even, 3.0), even - odd]
    total += odd
    move()
    return [*results, total]


def _compare(device):
    Chain.patience = 60
    config = Config("127.0.0.1:0", (device,), 2, None, None, 1, 600, False, shared_memory=False, single_process=True)
    server = Server(config)

    def move():
        session.sync()
        _move_all_storage()

    def move_under_a_chain():
        eventually(lambda: any(chain._written for chain in _all(Chain)) and not server.sessions.all()[0].busy)
        _move_all_storage()

    def check(ours, theirs):
        for actual, expected in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(actual.numpy(), expected)

    def stay():
        pass

    def eagerly(function):
        return function

    try:
        with tt.connect(server.address) as session:
            check(_views_and_names(tt, lambda x: session.publish("x", x), move), _views_and_names(np, np.copy, stay))
            check(_programs(tt.jit, tt, move), _programs(eagerly, np, stay))
            if device == "cpu":
                check(_waiting_chain(tt.jit, tt, move_under_a_chain), _waiting_chain(eagerly, np, stay))
    finally:
        server.stop()


def test_views_names_programs_and_waiting_chains_follow_a_move_and_the_old_buffer_is_freed(device):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(_compare, device).result()
