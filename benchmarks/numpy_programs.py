"""The programs of `programs.py` under either import. Remote times include reading the result."""

from functools import partial

import numpy as np

import teletensor as tt
from benchmarks import programs, systems
from benchmarks.timing import OURS, check, race


def _workloads():
    normal = np.random.default_rng(0).standard_normal
    signal = np.where(normal(2**20) > 3, np.nan, normal(2**20))
    return {
        "stencil, 1024²": (programs.stencil, 1024, 20),
        "stencil, 64²": (programs.stencil, 64, 2000),
        "k-means, 50,000 × 8": (programs.k_means, normal((50_000, 8))),
        "n-body, 1,000 bodies": (programs.n_body, normal((1000, 3)), np.abs(normal(1000))),
        "Monte Carlo, 200,000 paths": (programs.monte_carlo,),
        "Mandelbrot set, 512²": (programs.mandelbrot,),
        "spectrogram, 1M samples": (programs.spectrogram, signal),
        "ten of u[u > 2] = 3, 1024²": (programs.masked_write, normal((1024, 1024))),
        "ten of roll, 1024²": (programs.roll, normal((1024, 1024))),
        "ten of einsum ijk,ijk->ij, 512² × 3": (programs.inner_products, normal((512, 512, 3))),
    }


def _read(program, *args):
    return program(tt, *args).numpy()


def run(device, repeats, only=""):
    with systems.teletensor(device):
        for name, (program, *args) in _workloads().items():
            if only not in name:
                continue
            there = [tt.asarray(x) if isinstance(x, np.ndarray) else x for x in args]
            runs = {"local NumPy": partial(program, np, *args), OURS: partial(_read, program, *there)}
            if name == "stencil, 64²":
                runs[f"{OURS}, jit"] = partial(runs[OURS], tt.jit(programs.stencil_step))
                ten_steps = tt.jit(lambda u: [programs.stencil_step(u) for _ in range(10)])
                runs[f"{OURS}, jit of ten steps"] = partial(_read, program, args[0], args[1] // 10, ten_steps)
            for ours in list(runs.values())[1:]:
                # The two libraries draw different numbers.
                check(ours(), runs["local NumPy"](), 0.02 if program is programs.monte_carlo else 1e-9)
            yield from race(f"NumPy program: {name}", runs, 2 * repeats, pause=0.02)
