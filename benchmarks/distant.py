"""A server that is 40 ms away, on a link that is fast or has 100 Mbit/s. There is no shared memory."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import systems
from benchmarks.timing import OURS, Row, check, in_new_process, race

ROUND_TRIP = 0.04
LINKS = {"40 ms": {"delay": ROUND_TRIP / 2}, "40 ms, 100 Mbit/s": {"delay": ROUND_TRIP / 2, "rate": 100e6 / 8}}
TENSORS, FETCHED, TOKENS = 200, 50, 30
EXAMPLE = Path(__file__).parents[1] / "examples" / "gpt2.py"


def _random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _many(link):
    """Smaller on the slow link, so that a sample takes two seconds and not eight."""
    kibibytes = 128 if "rate" in link else 512
    return f"{TENSORS} × {kibibytes} KiB", _random(TENSORS, kibibytes * 256)


def _training(name, system, where, width, steps, repeats):
    first, batches = _random(512, width), _random(steps, 512, 512)
    w = system.put(first)
    check(system.train(w, batches[:2]), systems.step(systems.step(first, batches[0]), batches[1])[0], 1e-4)
    runs = {name: lambda: system.train(w, batches)}
    if name == OURS:
        there = [system.put(batches[0])] * steps
        runs["the compute alone"] = lambda: system.train(w, there)
        runs["the bytes alone"] = lambda: system.put_all(batches)
    return race(f"{where}: step of width {width:,} with a new 1 MiB batch", runs, repeats, per=steps)


def _any_system(name, open_system, args, where, repeats):
    link, rows = LINKS[where], []
    sizes, many = _many(link)
    with open_system(*args, **link) as system:
        rows += race(f"{where}: {sizes} up", {name: lambda: system.put_all(list(many))}, repeats)
        held = system.put_all(list(many))
        check(system.get_all(held), many)
        rows += race(f"{where}: {sizes} down", {name: lambda: system.get_all(held)}, repeats)

        rows += _training(name, system, where, 8192, 30, repeats)
        if "rate" not in link:
            rows += _training(name, system, where, 2048, 100, repeats)
        small = system.put_all(list(_random(FETCHED, 256)))
        runs = {name: lambda: system.get_all(small)}
        if name == OURS:
            runs["one round trip"] = system.session.sync
        rows += race(f"{where}: fetch of {FETCHED} tensors", runs, 3 * repeats)
    return rows


def _files(system, where, folder, repeats):
    import teletensor as tt
    from teletensor_protocol.v1.admin_pb2 import ClearCacheRequest
    from teletensor_protocol.v1.admin_pb2_grpc import AdminServiceStub

    def load(path):
        AdminServiceStub(system.server.channel).ClearCache(ClearCacheRequest())
        loaded = tt.load(path)
        system.session.sync()
        return loaded

    sizes, many = _many(LINKS[where])
    contents = {OURS: {f"{i:03}": row for i, row in enumerate(many)}, "as one tensor": many}
    paths = {name: folder / f"{number}.safetensors" for number, name in enumerate(contents)}
    for name, path in paths.items():
        tt.save(path, contents[name])
    rows = race(f"{where}: load of {sizes}", {name: partial(load, path) for name, path in paths.items()}, repeats)
    runs = {name: partial(tt.save, path, load(path)) for name, path in paths.items()}
    rows += race(f"{where}: save of {sizes}", runs, repeats)
    check(list(tt.fetch(load(paths[OURS])).values()), many)
    return rows


def _ours_alone(device, where, repeats):
    import teletensor as tt

    link = LINKS[where]
    with systems.teletensor(device, "--no-shared-memory", **link) as system, tempfile.TemporaryDirectory() as folder:
        session, rows = system.session, _files(system, where, Path(folder), repeats)
        model = {f"layer {i}": {"w": tt.full((64, 64), i), "b": tt.zeros(64)} for i in range(TENSORS // 2)}

        def publish_and_look_up():
            session.publish("model", model)
            return session.lookup("model")

        check(publish_and_look_up()["layer 7"]["w"], 7)
        runs = {OURS: publish_and_look_up, "one round trip": session.sync}
        rows += race(f"{where}: publish and lookup of {TENSORS} tensors", runs, 3 * repeats)
        if "rate" in link:
            large = _random(2**23)
            x = system.put(large)
            for way, move in {"up": partial(system.put, large), "down": partial(system.get, x)}.items():
                rows += race(workload := f"{where}: 32 MiB {way}", {OURS: move}, repeats)
                rows.append(Row(workload, "at the link's rate", "ms", [1e3 * large.nbytes / link["rate"]]))
    return rows


def _second_run(device, where):
    """It needs the real weights, and is left out if they cannot be downloaded."""
    with systems.teletensor(device, "--no-shared-memory", **LINKS[where]) as system:
        sent, texts = [], []
        for _ in range(2):
            before = system.relay.carried["up"]
            command = [sys.executable, EXAMPLE]
            done = subprocess.run(command, env=_environment(system.relay.address), stdout=subprocess.PIPE, text=True)
            if done.returncode:
                return []
            sent.append((system.relay.carried["up"] - before) / 2**20)
            texts.append(done.stdout.rpartition("[")[0])
    assert texts[0] == texts[1]
    workload = f"{where}: sent by the distilgpt2 example"
    return [Row(workload, "second run", "MiB", sent[1:]), Row(workload, "first run", "MiB", sent[:1])]


def _environment(address):
    from tests.support.servers import clean_environment

    return clean_environment(TELETENSOR_ADDRESS=address)


def _generating(device, where, repeats):
    import torch
    import transformers

    import teletensor as tt
    import teletensor.torch

    torch.manual_seed(0)
    device = "torch-cpu" if device == "cpu" else device
    state = transformers.GPT2LMHeadModel(config := transformers.GPT2Config(n_layer=6)).state_dict()
    options = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS, "do_sample": False, "pad_token_id": 0}

    def decoder(session):
        model = transformers.GPT2LMHeadModel(config).eval()
        model.load_state_dict(state)
        ids = torch.arange(8)[None].to(place := teletensor.torch.device(session.device()))
        return partial(model.to(place).generate, ids, attention_mask=torch.ones_like(ids), **options)

    with (
        systems.teletensor(device, "--no-shared-memory", **LINKS[where]) as far,
        tt.connect(far.server.address) as near,
    ):
        runs = {OURS: decoder(far.session), "on loopback": decoder(near)}
        check(runs[OURS]().cpu(), runs["on loopback"]().cpu())
        rows = race(f"{where}: a token of PyTorch's generate", runs, repeats, per=TOKENS)
        before = far.session.stats().round_trips
        runs[OURS]()
        trips = (far.session.stats().round_trips - before) / TOKENS
    return [*rows, Row("round trips of PyTorch's generate", OURS, "a token", [trips])]


def run(device, repeats):
    repeats = min(repeats, 3)
    entrants = [
        (OURS, systems.teletensor, [device, "--no-shared-memory"]),
        ("torch RPC", systems.torch_rpc, [device, True]),
        ("Dask", systems.dask, [device]),
    ]
    for where in LINKS:
        for entrant in entrants:
            yield from in_new_process(_any_system, *entrant, where, repeats)
        yield from in_new_process(_ours_alone, device, where, repeats)
    yield from in_new_process(_second_run, device, "40 ms")
    yield from in_new_process(_generating, device, "40 ms", repeats)
