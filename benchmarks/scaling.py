"""Teletensor against itself: ten times the ops, handles, bytes and slices, new shapes, and a slow network."""

import itertools

import numpy as np
import psutil

import teletensor as tt
from benchmarks import systems
from benchmarks.remote import chain
from benchmarks.timing import Row, check, in_new_process, race

OPS = 100_000


def _ops(device, repeats):
    with systems.teletensor(device) as system:
        processes = {"client": psutil.Process(), "server": system.server.workers()[0]}
        chain(system, OPS)
        before = {name: process.memory_info().rss for name, process in processes.items()}
        runs = {
            "10 of 100,000 ops": lambda: [chain(system, OPS) for _ in range(10)],
            "1 of 1,000,000 ops": lambda: chain(system, 10 * OPS),
        }
        rows = race("op, by length of chain", runs, 2, unit="µs", per=10 * OPS)
        for name, process in processes.items():
            growth = (process.memory_info().rss - before[name]) / 2**20
            rows.append(Row(f"{name} memory gained in 6,000,000 ops", "resident", "MiB", [growth]))
        held = []
        for count in (OPS // 2, 5 * OPS):
            held += [tt.zeros(16) for _ in range(count - len(held))]
            runs = {f"{count:,} handles": lambda: chain(system, OPS)}
            rows += race("op, by live handles", runs, repeats, unit="µs", per=OPS)
    return rows


def _bytes(device, repeats, route, *flags):
    array = np.ones((10, 100 * 2**20), np.uint8)
    with systems.teletensor(device, *flags) as system:
        runs = {
            "10 of 100 MiB": lambda: [system.get(system.put(part)) for part in array],
            "1 of 1,000 MiB": lambda: system.get(system.put(array)),
        }
        return race(f"MiB up and down, {route}, by size", runs, 2 * repeats, unit="µs", per=1000, pause=0.1)


def _slices(device, repeats):
    def differentiate(gradient, x):
        check(gradient(x).numpy(), np.full(x.shape, 2))

    loops = {
        "row": (lambda m: sum((r * r).sum() for r in m), lambda n: (n, 256)),
        "column": (lambda m: sum((m[:, t] ** 2).sum() for t in range(m.shape[1])), lambda n: (256, n)),
    }
    rows = []
    with systems.teletensor(device):
        for name, (loop, shape) in loops.items():
            gradient, small, large = tt.grad(loop), tt.ones(shape(800)), tt.ones(shape(8000))
            runs = {
                "10 of 800": lambda g=gradient, x=small: [differentiate(g, x) for _ in range(10)],
                "1 of 8,000": lambda g=gradient, x=large: differentiate(g, x),
            }
            rows += race(f"gradient of a {name}, by length of loop", runs, repeats, unit="µs", per=8000)
    return rows


def _shapes(device, repeats):
    """Attention over a cache. Every run of the growing one has a width of its own, so its shapes are all new."""
    steps, ops_per_step, widths = 300, 6, itertools.count(17)
    rng = np.random.default_rng(0)

    def attend(width, length, grows):
        query, row, rows = (rng.standard_normal((1, 4, n, width), np.float32) for n in (1, 1, length))
        q, new, cache = map(tt.asarray, (query, row, rows))
        for _ in range(steps):
            keys = tt.concat([cache, new], axis=2)
            out = tt.nn.softmax(q @ keys.mT * 0.25) @ keys
            cache = keys if grows else cache
        keys = np.concatenate([rows, row.repeat(steps if grows else 1, axis=2)], axis=2)
        weights = np.exp(query @ keys.mT * 0.25)
        check(out.numpy(), weights / weights.sum(-1, keepdims=True) @ keys, 1e-4)

    runs = {
        "fixed": lambda: attend(16, steps // 2, grows=False),
        "growing": lambda: attend(next(widths), 1, grows=True),
    }
    with systems.teletensor(device):
        return race("op, by shape of KV cache", runs, repeats, unit="µs", per=steps * ops_per_step)


def _delay(device, repeats):
    rows = []
    for name, delay in [("loopback", 0.0), ("20 ms round trip", 0.01)]:
        with systems.teletensor(device, delay=delay) as system:
            rows += race("op, by network", {name: lambda s=system: chain(s, OPS)}, repeats, unit="µs", per=OPS)
    return rows


def run(device, repeats):
    yield from in_new_process(_ops, device, repeats)
    yield from in_new_process(_bytes, device, repeats, "shared memory")
    yield from in_new_process(_bytes, device, repeats, "TCP", "--no-shared-memory")
    yield from in_new_process(_slices, device, repeats)
    yield from in_new_process(_shapes, device, repeats)
    yield from in_new_process(_delay, device, repeats)
