"""The server's compute beside the same work in a local library. Remote times include the wait for the result."""

import re
from pathlib import Path

import numpy as np
import torch

import teletensor as tt
from benchmarks import systems
from benchmarks.timing import OURS, Row, check, race
from teletensor import nn

ELEMENTS = 16 * 2**20

CHAINS = {
    "polynomial": lambda xp, a, b: (((a * 0.5 + 1.5) * a - 2.0) * a + 0.25) * b + a * b - 1.0,
    "GELU": lambda xp, a, b: 0.5 * a * (1.0 + xp.tanh(0.7978845608 * (a + 0.044715 * a * a * a))) + b,
    "distance": lambda xp, a, b: xp.maximum(xp.sqrt((a - b) * (a - b) + a * a + 1.0) / (abs(b) + 2.0), 0.75),
}


def _status(worker, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[1]) * 1024


def _waited(x):
    x.device.session.sync()
    return x


def _chain(name, formula, device, repeats):
    a, b = np.random.default_rng(0).standard_normal((2, ELEMENTS), np.float32)
    with systems.teletensor(device) as system:
        x, y = system.put(a), system.put(b)
        # Linux forgets the peak so far, and the inputs are part of what is resident now.
        (worker,) = system.server.workers()
        Path(f"/proc/{worker.pid}/clear_refs").write_text("5")
        before = _status(worker, "VmRSS")
        runs = {OURS: lambda: _waited(formula(tt, x, y)), "local NumPy": lambda: formula(np, a, b)}
        yield from race(f"{name} chain, 16M float32", runs, repeats, pause=0.05)
        if not device.startswith("cuda"):
            peak = (_status(worker, "VmHWM") - before) / a.nbytes
            yield Row(f"{name} chain, peak memory above the inputs", OURS, "outputs", [peak])
        check(formula(tt, x, y).numpy(), formula(np, a, b), 1e-5)


def _matmul(device, repeats):
    a, b = np.random.default_rng(0).standard_normal((2, 2048, 2048), np.float32)
    with systems.teletensor(device) as system:
        x, y = system.put(a), system.put(b)
        runs = {OURS: lambda: _waited(x @ y), "local NumPy": lambda: a @ b}
        yield from race("2048² matmul, float32", runs, 3 * repeats, pause=0.2)
        check((x @ y).numpy(), a @ b, 1e-3)


def _perceptron(layers):
    return layers.Sequential(layers.Linear(64, 128), layers.ReLU(), layers.Linear(128, 10))


def _convnet(layers):
    norm = layers.BatchNorm if layers is nn else layers.BatchNorm2d
    blocks = [
        (layers.Conv2d(before, after, 3, padding=1), norm(after), layers.ReLU(), layers.MaxPool2d(2))
        for before, after in [(3, 32), (32, 64)]
    ]
    return layers.Sequential(*blocks[0], *blocks[1], layers.Flatten(), layers.Linear(64 * 8 * 8, 10))


def _training(workload, build, shape, steps, unit, device, repeats):
    """SGD with momentum from the same weights: recorded on the server, and eager in local PyTorch."""
    random, place = np.random.default_rng(0), device if device.startswith("cuda") else "cpu"
    images, labels = random.standard_normal(shape, np.float32), random.integers(10, size=shape[0])
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    local = build(torch.nn).to(place)
    local_optimizer = torch.optim.SGD(local.parameters(), lr=1e-3, momentum=0.9)
    local_x, local_y = torch.tensor(images, device=place), torch.tensor(labels, device=place)

    def local_step():
        local_optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(local(local_x), local_y)
        loss.backward()
        local_optimizer.step()
        return loss.detach()

    with systems.teletensor(device) as system:
        model, x, y = build(nn), system.put(images), system.put(labels)
        model.load_state_dict({name: value.cpu().numpy() for name, value in local.state_dict().items()})
        optimizer = tt.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

        @tt.jit
        def step(x, y):
            loss, grads = tt.value_and_grad(lambda m: nn.cross_entropy(m(x), y))(model)
            optimizer.step(grads)
            return loss

        def last_loss(take_step, count=steps):
            for _ in range(count):
                loss = take_step()
            return float(loss)

        check(last_loss(lambda: step(x, y), 5), last_loss(local_step, 5), 1e-3)
        runs = {OURS: lambda: last_loss(lambda: step(x, y)), "local PyTorch": lambda: last_loss(local_step)}
        yield from race(workload, runs, repeats, unit=unit, per=steps, pause=0.2)


def run(device, repeats):
    for name, formula in CHAINS.items():
        yield from _chain(name, formula, device, repeats)
    yield from _matmul(device, repeats)
    yield from _training("64-128-10 training step", _perceptron, (64, 64), 300, "µs", device, 4 * repeats)
    convolving = "torch-cpu" if device == "cpu" else device
    yield from _training(
        f"convolutional training step, {convolving}", _convnet, (64, 3, 32, 32), 4, "ms", convolving, 3 * repeats
    )
