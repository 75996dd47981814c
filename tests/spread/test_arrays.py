"""Dask's arrays with tensors as their chunks, on two servers of 48 MiB that may spill as much again."""

import types

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
import xarray
import zarr
from dask.sizeof import sizeof
from dask.tokenize import tokenize
from distributed import wait

import teletensor as tt
from teletensor.dask import Plugin, cluster, to_remote
from tests.support.servers import eventually
from tests.support.spread import carried, seats

VALUES = np.random.default_rng(0).normal(size=(2**15 - 2**12, 2**8))
"""56 MiB."""
ROWS = 2**10
MONTHS = np.arange(len(VALUES)) * 8 // len(VALUES) % 4


def second_difference(x):
    return np.roll(x, 1, 0) - 2 * x + np.roll(x, -1, 0)


def monthly(x):
    return xarray.DataArray(x, dims=["time", "place"], coords={"month": ("time", MONTHS)}).groupby("month").mean().data


def weigh(block, block_info=None):
    rows = block_info[0]["array-location"][0] if block_info else (len(block),)
    return block * np.cos(np.arange(*rows, like=block))[:, None]


def fingerprint(x):
    """Small enough to read, and changed by any wrong or misplaced element.

    Each chunk makes its own weights, or their moves between the workers would count as the job's.
    """
    return (x.map_blocks(weigh, meta=x._meta) if isinstance(x, da.Array) else weigh(x)).sum(0)


def gram(x):
    """Of the same values in longer rows, whose products with each other are few enough for NumPy to check."""
    x = x.reshape(-1, 32, x.shape[1]).reshape(-1, 32 * x.shape[1])
    return fingerprint(x @ x.T)


def same(function):
    return function, function


JOBS = {
    "sum and min": same(lambda x: x.sum(0) + x.min(0)),
    "std": same(lambda x: x.std(0)),
    "argmax": same(lambda x: x.argmax(0)),
    "along rows": same(lambda x: x.var(1).max()),
    "x @ x.T": (lambda x: gram(x.rechunk((2 * ROWS, -1))), gram),
    "x.T @ x": same(lambda x: fingerprint(x.T @ x)),
    "x - x.mean(0)": same(lambda x: fingerprint(x - x.mean(0))),
    "cumsum": same(lambda x: fingerprint(x.cumsum(0))),
    "rechunk": (lambda x: fingerprint(x.rechunk((2 * ROWS, 128))), fingerprint),
    "map_overlap": (
        lambda x: fingerprint(x.map_overlap(second_difference, depth={0: 1}, boundary="periodic")),
        lambda x: fingerprint(second_difference(x)),
    ),
    "svd": (
        lambda x: da.linalg.svd(x[:, :32] - x[:, :32].mean(0))[1],
        lambda x: np.linalg.svdvals(x[:, :32] - x[:, :32].mean(0)),
    ),
    "groupby": same(monthly),
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("zarr") / "big.zarr"
    zarr.create_array(path, data=VALUES, chunks=(ROWS, VALUES.shape[1]), compressors=None)
    return str(path)


@pytest.fixture
def small():
    values = VALUES[:400, :60]
    return values, to_remote(da.from_array(values, chunks=(100, 60)))


@pytest.mark.filterwarnings("ignore:Increasing number of chunks")
@pytest.mark.parametrize("names", [[*JOBS][5:], pytest.param([*JOBS][:5], marks=pytest.mark.slow)])
def test_jobs_on_more_than_either_server_holds(client, stored, names):
    x = to_remote(da.from_zarr(stored)).persist()
    wait(x)
    held = [stats.memory_bytes for _, stats in seats(client)]
    assert sum(held) == VALUES.nbytes and max(held) < 48 * 2**20
    for name in names:
        (ours, numpys), before = JOBS[name], carried(client)
        with dask.config.set({"array.backend": "teletensor"}):
            result, expected = ours(x).compute(), numpys(VALUES)
        assert type(result) is type(expected), name
        np.testing.assert_allclose(result, expected, rtol=1e-8, atol=1e-8, err_msg=name)
        assert carried(client) - before < VALUES.nbytes / 100, name
    np.testing.assert_array_equal((x + 1).compute(), VALUES + 1)  # The whole is joined on no server.


@pytest.mark.parametrize(
    "job",
    [
        lambda x: x.cumsum(0),
        lambda x: x @ x.T,
        lambda x: np.einsum("ij,ik->jk", x, x),
        lambda x: np.tensordot(x, x, axes=(0, 0)),
        lambda x: x[np.arange(400)[::-7]],
        lambda x: x[x > 1].sum(),
        lambda x: np.concatenate([x, np.ones((3, 60))]),
        lambda x: np.pad(x, 2),
    ],
)
def test_expressions(client, small, job):
    values, x = small
    before = [stats.fallbacks for _, stats in seats(client)]
    np.testing.assert_allclose(job(x).compute(), job(values), atol=1e-10)
    assert [stats.fallbacks for _, stats in seats(client)] == before


def test_svd_and_a_store(client, small, tmp_path):
    values, x = small
    u, s, v = da.linalg.svd(x - x.mean(0))
    np.testing.assert_allclose(s.compute(), np.linalg.svd(values - values.mean(0), compute_uv=False))
    ((u * s) @ v).to_zarr(str(tmp_path / "out.zarr"))
    np.testing.assert_allclose(zarr.open_array(tmp_path / "out.zarr")[:], values - values.mean(0), atol=1e-10)


def test_a_rechunk_that_dask_would_take_through_the_workers_disks(client, small):
    values, x = small
    columns = x.rechunk((20, 60)).rechunk((400, 2))
    with dask.config.set({"array.rechunk.method": None}):
        by_disk = x.rechunk((20, 60)).rechunk((400, 2))
    with pytest.raises(RuntimeError, match=r"array\.rechunk\.method"):
        by_disk.compute()
    np.testing.assert_array_equal(columns.compute(), values)


def test_the_backend_makes_chunks_on_the_servers(client):
    def is_remote(array):
        chunks = client.compute(array.to_delayed().ravel().tolist())
        return all(client.gather(client.map(lambda chunk: type(chunk) is tt.Tensor, chunks)))

    before, shape = carried(client), {"shape": (512, 512), "chunks": 256}
    with dask.config.set({"array.backend": "teletensor"}):
        made = [da.ones(**shape), da.zeros(**shape, dtype="i1"), da.full(fill_value=2.5, **shape)]
        ranges = [da.arange(*args, chunks=2**15) for args in [(2**16,), (9, -(2**17), -2), (0, 1, 2**-16)]]
        draws = [da.random.default_rng(seed).normal(3, 2, (512, 512), chunks=256) for seed in (1, 2)]
        draws.append(da.random.RandomState(1).normal(3, 2, (512, 512), chunks=256))
    assert all(map(is_remote, [*made, *ranges, *draws])) and carried(client) - before < 50_000
    expected = [np.ones((512, 512)), np.zeros((512, 512), "i1"), np.full((512, 512), 2.5)]
    expected += [np.arange(2**16), np.arange(9, -(2**17), -2), np.arange(0, 1, 2**-16)]
    for array, values in zip([*made, *ranges], expected, strict=True):
        np.testing.assert_array_equal(array.compute(), values, strict=True)
    values = np.stack(dask.compute(*draws))
    assert len(np.unique(values)) == values.size and abs(values.mean() - 3) < 0.02 and abs(values.std() - 2) < 0.02
    np.testing.assert_array_equal(draws[0].compute(), values[0])


def out_of_range():
    return tt.zeros(3)[tt.asarray([7])]


def failed_write():
    x = tt.zeros(3)
    x[tt.asarray([7])] = 1
    return float(x.sum())


@pytest.mark.parametrize(
    ("task", "error"),
    [
        (out_of_range, IndexError),
        (lambda: types.SimpleNamespace(inside=[out_of_range()]), IndexError),
        (failed_write, IndexError),
        (lambda: tt.ones(2**23), MemoryError),
    ],
)
def test_an_op_that_fails_later_fails_its_own_task(client, task, error):
    future = client.submit(task, pure=False)
    wait(future, timeout=20)
    assert future.status == "error" and isinstance(future.exception(), error)
    assert client.submit(lambda: tt.ones(2).sum(), pure=False).result(20) == 2


def test_tensors_in_any_object_move_directly_and_reach_the_client_as_arrays(client):
    first, second = client.nthreads()
    box = client.submit(lambda: types.SimpleNamespace(x=tt.arange(2**17), label="a"), workers=first)
    wait(box)
    before = carried(client)
    assert client.submit(lambda box: (box.label, box.x.sum()), box, workers=second).result(20) == ("a", 2**33 - 2**16)
    copy = client.submit(lambda: tt.ones(2**17), workers=first)
    client.replicate(copy)
    assert client.submit(lambda x: type(x) is tt.Tensor, copy, workers=second).result(20)
    assert carried(client) - before < 10_000
    np.testing.assert_array_equal(box.result(20).x, np.arange(2**17), strict=True)
    assert type(box.result(20).x) is np.ndarray


def test_a_chunk_that_does_not_fit_where_it_is_needed_fails_the_task_that_needs_it(client):
    workers = list(client.nthreads())
    *fillers, chunk = (client.submit(tt.arange, 2**22, workers=workers[n], pure=False) for n in (0, 0, 1))
    wait(fillers)
    with pytest.raises(MemoryError, match="--spill-dir"):
        client.submit(tt.sum, chunk, workers=workers[0]).result(20)
    client.cancel(fillers)
    eventually(lambda: min(stats.tensors for _, stats in seats(client)) == 0)
    assert client.submit(tt.max, chunk, workers=workers[0]).result(20) == 2**22 - 1


def test_the_cluster_listens_on_loopback_only(client):
    listening = [x.laddr.ip for x in psutil.Process().net_connections("tcp") if x.status == psutil.CONN_LISTEN]
    assert listening and set(listening) == {"127.0.0.1"}


def test_sizes_and_tokens_need_no_values(cpu):
    x, named = tt.ones((2000, 2000)), cpu.publish("dask-token", tt.ones(3))
    cpu.delete("dask-token")
    before, token = cpu.stats().bytes_received, tokenize(x)
    assert sizeof(x) == 32_000_000 and tokenize(x) == token != tokenize(x + 0)
    x[0][:] = 2
    assert tokenize(x) != token and tokenize(named) != tokenize(named)
    chunks = da.from_array(x[:400, :400], chunks=200)
    product = (chunks.T @ chunks).compute(scheduler="threads")[:2, :2]
    assert cpu.stats().bytes_received - before < 10_000
    np.testing.assert_array_equal(product.numpy(), np.full((2, 2), 403))


def test_a_small_slice_does_not_keep_its_whole_chunk(cpu):
    row = to_remote(da.ones((1000, 1000)))[:1].persist(scheduler="sync")
    assert cpu.stats().memory_bytes == row.nbytes


def test_bad_input():
    with pytest.raises(TypeError, match="list of addresses"):
        Plugin("node1:50051")
    with pytest.raises(ValueError, match="at least one"):
        Plugin([])
    with pytest.raises(TypeError, match="tokn"):
        Plugin(["node1"], tokn="secret")
    with pytest.raises(TypeError):
        to_remote(da.from_array(np.array(["text"])))


def test_a_cluster_needs_all_its_servers(servers, tmp_path):
    with pytest.raises(ConnectionError, match="absent"), cluster([servers[0].address, f"unix:{tmp_path}/absent"]):
        pass
