"""A job on an array that neither of two servers could hold, beside plain Dask with NumPy chunks on two workers.

Each worker, and each server, computes with one thread. Loading is not timed. Dask's `cumsum` and `svd` keep a second
copy of the array, of which the servers must spill some; plain Dask has no limit.
"""

import contextlib
import tempfile
from functools import partial

import dask
import dask.array as da
import numpy as np
import xarray
from distributed import Client, LocalCluster, wait

import teletensor.dask
from benchmarks.timing import OURS, Row, check, race
from tests.support.servers import Server

SHAPE, CHUNK_ROWS = (2**18, 256), 2**13
PLAIN = "Dask with NumPy chunks"


def _second_difference(block):
    return np.roll(block, 1, 0) - 2 * block + np.roll(block, -1, 0)


def _monthly_means(x):
    months = np.arange(len(x)) * 120 // len(x) % 12
    return xarray.DataArray(x, dims=["time", "place"], coords={"month": ("time", months)}).groupby("month").mean().data


STEPS = {
    "reductions": lambda x: da.stack([x.sum(0), x.std(0), x.max(0)]),
    "x.T @ x": lambda x: x.T @ x,
    "x - x.mean(0)": lambda x: abs(x - x.mean(0)).sum(0),
    "cumsum": lambda x: x.cumsum(0).max(0),
    "rechunk": lambda x: x.rechunk((4 * x.chunksize[0], x.shape[1] // 4)).max(0),
    "map_overlap": lambda x: x.map_overlap(_second_difference, depth={0: 1}, boundary="periodic").max(0),
    "svd": lambda x: da.linalg.svd(x - x.mean(0))[1],
    "xarray groupby": _monthly_means,
}


def _compute(client, step, x):
    with client.as_current(), dask.config.set(scheduler=client):
        return step(x).compute()


def run(device, repeats):
    data = da.random.default_rng(0).normal(size=SHAPE, chunks=(CHUNK_ROWS, -1))
    with contextlib.ExitStack() as stack:
        flags = (f"--device={device}", "--peers=127.0.0.1", "--threads=1", f"--memory-limit={data.nbytes - 1}")
        folders = [stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(2)]
        servers = [stack.enter_context(Server(*flags, f"--spill-dir={folder}")).address for folder in folders]
        options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
        workers = stack.enter_context(LocalCluster(n_workers=2, threads_per_worker=1, **options))
        plain = stack.enter_context(Client(workers))
        ours = stack.enter_context(teletensor.dask.cluster(servers))  # Last, since it changes Dask's settings.
        arrays = {OURS: (ours, ours.persist(teletensor.dask.to_remote(data))), PLAIN: (plain, plain.persist(data))}
        for client, x in arrays.values():
            with client.as_current():
                wait(x)
        totals = {system: np.zeros(repeats) for system in arrays}
        for name, step in STEPS.items():
            runs = {system: partial(_compute, client, step, x) for system, (client, x) in arrays.items()}
            check(runs[OURS](), runs[PLAIN](), 1e-8)
            for row in race(f"Dask, 512 MiB: {name}", runs, repeats, pause=0.2):
                totals[row.system] += row.samples
                yield row
        yield from (Row("Dask, 512 MiB: the whole job", system, "ms", x.tolist()) for system, x in totals.items())
