"""Places where NumPy or PyTorch, left to itself, gives a wrong answer, half a write or a dead process."""

import numpy as np
import pytest

import teletensor as tt
from tests.support.compare import assert_same
from tests.support.servers import Server

LIMIT = 32 * 2**20


@pytest.fixture(scope="module")
def small_server(device):
    with Server(f"--device={device}", f"--memory-limit={LIMIT // 2**20}MiB") as server:
        yield server


@pytest.fixture
def limited(small_server):
    """A session under a small limit. Afterwards its old handles must read, and the process must not have grown much."""
    with small_server.connect() as session:
        old = tt.arange(3) + 1
        session.sync()
        before = small_server.peak_resident_bytes()
        yield session
        assert old.tolist() == [1, 2, 3]
        assert small_server.peak_resident_bytes() - before < 2 * LIMIT


def wide(value, length=10**10):
    """A view that takes no memory, though a copy of it would take gigabytes."""
    return tt.broadcast_to(tt.asarray(value), (length,))


TOO_LARGE = {
    "outer sum": lambda: tt.ones((100_000, 1)) + tt.ones((1, 100_000)),
    "bincount": lambda: tt.bincount(tt.asarray([10**12])),
    "bincount minlength": lambda: tt.bincount(tt.asarray([1]), minlength=10**9),
    "histogram": lambda: tt.histogram(tt.ones(3), 10**9)[0],
    "allclose": lambda: tt.allclose(tt.ones((100_000, 1)), tt.ones((1, 100_000))),
    "median": lambda: tt.median(wide(1.0)),
    "moments": lambda: tt.moments(wide(1.0))[1],
    "top_k": lambda: tt.top_k(wide(1.0), 1)[0],
    "pad": lambda: tt.pad(tt.ones(3), 10**9, "wrap"),
    "take": lambda: tt.take(tt.ones((2, 10_000)), wide(0, 100_000), axis=0),
    "index arrays": lambda: tt.ones((2, 2))[tt.zeros((50_000, 1), tt.int64), tt.zeros(50_000, tt.int64)],
    "mask": lambda: wide(1.0, 10**8)[wide(True, 10**8)],
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_too_large_a_job_is_refused_before_allocating(limited, name):
    with pytest.raises(MemoryError, match="limit of 32 MiB"):
        TOO_LARGE[name]().numpy()


def test_picking_from_a_huge_view_costs_only_what_is_picked(limited):
    x = wide(2.5)
    assert tt.dynamic_slice(x, tt.asarray(10**9), 2).tolist() == [2.5, 2.5]
    assert tt.take(x, [0, -1], axis=0).tolist() == [2.5, 2.5]
    assert x[[5, 10**9]].tolist() == [2.5, 2.5]


@pytest.mark.parametrize("count", [120_000, 1_000_000])
@pytest.mark.slow
def test_views_count_against_the_limit(limited, count):
    x = tt.arange(4)
    views = [x[np.int64(1) :] for _ in range(count)]  # With a plain 1 they would all be one view.
    for refused in (views[50_000], views[-1], views[50_000] + 1):
        with pytest.raises(MemoryError, match=r"getitem: .*limit of 32 MiB .*test_engine_pitfalls.py"):
            refused.numpy()
    first = views[0]
    del views
    assert first.tolist() == x[1:].tolist() == [1, 2, 3]


def test_a_flood_of_different_failures_still_raises_and_spares_the_session():
    with Server("--memory-limit=1MiB") as server, server.connect():
        x = tt.arange(4)
        results = [tt.zeros(2**20 + number % 2 * 2**20) for number in range(8000)]
        for result in results[::1000]:
            with pytest.raises(MemoryError):
                result[0].item()
        assert (x + 1).tolist() == [1, 2, 3, 4]


def test_a_failed_power_leaves_its_destination(session):
    x = tt.asarray([2, 2, 2])
    tt.pow(x, tt.asarray([2, 2, -1]), out=x)
    with pytest.raises(ValueError, match="negative"):
        session.sync()
    assert x.tolist() == [2, 2, 2]


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1]], ids=["forwards", "backwards"])
def test_an_assignment_whose_last_index_is_bad_writes_nothing(session, view):
    x = tt.zeros(4)
    x[view][tt.asarray([0, 1, 4])] = 1
    with pytest.raises(IndexError, match="index 4 is out of range"):
        session.sync()
    assert x.tolist() == [0, 0, 0, 0]


PICKS = {
    "getitem": lambda x, i: x[i],
    "set_subtensor": lambda x, i: tt.indexing.set_subtensor(x, 1)[i],
    "incr_subtensor": lambda x, i: tt.indexing.incr_subtensor(x, 1)[i],
    "mesh_indexing": lambda x, i: tt.indexing.mesh_indexing(x)[i],
    "take": tt.take,
    "take_along_axis": tt.take_along_axis,
    "dynamic_slice": lambda x, i: tt.dynamic_slice(x, i[1], 1),
    "dynamic_update_slice": lambda x, i: tt.dynamic_update_slice(x, x[:1], i[1]),
}


@pytest.mark.parametrize("name", PICKS)
def test_indices_are_checked_before_the_library_sees_them(session, name):
    """The words are ours. On CUDA the library's own check is an assert that ruins the process."""
    x = tt.arange(3.0)
    for bad in (3, -4, 2**63 - 1, -(2**63)):
        with pytest.raises(IndexError, match=f"{bad} (is|are) out of range for an axis of length 3"):
            PICKS[name](x, tt.asarray([0, bad])).numpy()
    assert x.tolist() == [0, 1, 2]


def shift(xp, a):
    a[:, 1:] = a[:, :-1]


def add_shifted(xp, a):
    x = a.reshape(-1)
    x[1:] += x[:-1]


def add_transposed(xp, a):
    a += a.T


def subtract_own_row(xp, a):
    a -= a[0]


def mirror(xp, a):
    xp.negative(a[::-1, ::-1], out=a)


def square(xp, a):
    xp.matmul(a, a, out=a)


def permute_rows(xp, a):
    a[xp.arange(len(a) - 1, -1, -1)] = a if xp is tt else a.copy()


@pytest.mark.parametrize("side", [3, 600], ids=["small", "many blocks"])
@pytest.mark.parametrize("write", [shift, add_shifted, add_transposed, subtract_own_row, mirror, square, permute_rows])
def test_an_input_that_overlaps_the_output_is_as_if_copied(session, write, side):
    array = np.random.default_rng(0).integers(-9, 10, (side, side)).astype(np.float64)
    tensor = tt.asarray(array)
    write(np, array)
    write(tt, tensor)
    np.testing.assert_array_equal(tensor.numpy(), array)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint8])
@pytest.mark.parametrize("name", ["floor_divide", "remainder"])
def test_integer_division_by_zero_and_its_overflow(session, name, dtype):
    low = np.iinfo(dtype).min
    x, y = np.array([7, 0, low, low], dtype), np.array([0, 0, 0, -1]).astype(dtype)
    with np.errstate(all="ignore"):
        assert_same(getattr(tt, name)(tt.asarray(x), tt.asarray(y)), getattr(np, name)(x, y))
        assert_same(getattr(tt, name)(tt.asarray(x), 0), getattr(np, name)(x, 0))


def test_writing_through_a_reversed_view(session):
    x = tt.zeros(4)
    backwards = x[::-1]
    backwards[...] = tt.arange(4.0)
    assert x.tolist() == [3, 2, 1, 0]
    backwards[:2] += 10
    backwards[tt.asarray([3])] = -1
    tt.add_update(backwards, tt.arange(4.0), beta=100)
    assert x.tolist() == [299, 202, 111, 10]


def test_of_repeated_indices_the_last_wins_in_any_layout(session):
    x, indices, values = tt.zeros(2), tt.asarray([1, 0, 0, 1]), tt.arange(4.0)
    x[indices[::-1]] = values[::-1]
    assert x.tolist() == [1, 0]
    x[indices.reshape(2, 2).T] = values.reshape(2, 2).T
    assert x.tolist() == [1, 3]


def test_promotion_is_that_of_numpy(session):
    assert_same(tt.asarray([1], tt.int32) + tt.asarray(2**40, tt.int64), np.array([2**40 + 1]))
    assert_same(tt.asarray([2**24 + 1]) + tt.asarray([0], tt.float32), np.array([2.0**24 + 1]))
    assert_same(tt.any(tt.asarray([0, 2], tt.uint8)), np.True_)


def test_the_other_axes_of_an_empty_tensor_cost_nothing(session):
    x = tt.zeros((0, 2**40), tt.int64)
    assert tt.sort(x).numpy().shape == (0, 2**40)
    assert tt.quantile(x, 0.5, axis=1).numpy().shape == (0,)
    assert tt.linalg.pinv(tt.zeros((2**20, 0, 2**20))).numpy().shape == (2**20, 2**20, 0)
