"""What the cases cannot show of creation, shapes and selection: layouts, views, waits, gradients and files."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import teletensor as tt

VALUES = np.arange(24.0).reshape(2, 3, 4)
VIEWS = [lambda x: x, lambda x: x.T, lambda x: x[:, ::-1, ::2], lambda x: x.transpose(1, 0, 2)[::-1]]


@pytest.fixture
def session(server, device, monkeypatch):
    monkeypatch.setenv("TELETENSOR_FALLBACK", "raise")
    with server.connect(device=device) as session:
        yield session


@pytest.mark.parametrize("order", "CFAK")
def test_orders_lay_elements_out_as_in_numpy(session, order):
    for view in VIEWS:
        x, array = view(tt.asarray(VALUES)), view(VALUES)
        assert tt.ravel(x, order).tolist() == np.ravel(array, order).tolist()
        for name in ("array", "asarray", "copy", "ones_like"):
            ours, theirs = getattr(tt, name)(x, order=order), getattr(np, name)(array, order=order)
            assert tt.ravel(ours, "K").tolist() == np.ravel(theirs, "K").tolist()
            assert (tt.isfortran(ours), ours is x) == (np.isfortran(theirs), theirs is array)


def test_windows_and_diagonals_are_read_only_views(session):
    for view in VIEWS:
        for take in (lambda x: sliding_window_view(x, (2, 2), (0, -1)), lambda x: np.diagonal(x, 1, 2, 1)):
            x = tt.asarray(VALUES)
            taken = take(view(x))
            x += 1
            assert taken.tolist() == take(view(VALUES + 1)).tolist()
            with pytest.raises(ValueError, match="read-only"):
                taken[...] = 0


WRITES = [
    lambda x: np.put(x, [1, -2, 5], [7, 8]),
    lambda x: np.putmask(x, x > 9, [1, 2, 3]),
    lambda x: np.place(x, x > 9, [1, 2, 3]),
    lambda x: np.copyto(x, x[::-1], where=x > 9),
    lambda x: np.fill_diagonal(x[0], [1, 2], wrap=True),
    lambda x: np.put_along_axis(x, np.argmax(x, 1, keepdims=True), -1, 1),
]


@pytest.mark.parametrize("write", WRITES)
def test_writes_go_through_views_and_do_not_wait(session, write):
    for view in VIEWS:
        x, array, trips = tt.asarray(VALUES), VALUES.copy(), session.stats().round_trips
        write(view(x))
        assert session.stats().round_trips - trips <= 1  # That of stats itself.
        write(view(array))
        assert x.tolist() == array.tolist()


LINEAR = [
    lambda x: sliding_window_view(x[:, ::-1], 2, 1),
    lambda x: sliding_window_view(sliding_window_view(x, 2, 2), 2, 2),
    lambda x: np.diagonal(x[::-1], 1, 0, 2),
    lambda x: np.insert(x, [2, 0], x[:, :2] * 2, 1),
    lambda x: np.delete(x, [0, 2], 2),
    lambda x: np.pad(x, 1, "mean"),
    lambda x: np.pad(x, 2, "linear_ramp"),
    lambda x: np.pad(x, 3, "reflect", reflect_type="odd"),
    lambda x: np.choose([0, 1, 1, 0], x),
    lambda x: np.block([[x, x], [x, -x]]),
    lambda x: np.apply_along_axis(np.flip, 1, np.copy(x, "F")),
]


@pytest.mark.parametrize("function", LINEAR)
def test_gradients_follow_also_through_jit(session, function):
    weights = np.random.default_rng(0).random(function(VALUES).shape)
    expected = [np.sum(function(unit.reshape(VALUES.shape)) * weights) for unit in np.eye(VALUES.size)]

    def loss(x):
        return tt.sum(function(x) * weights)

    for gradient in (tt.grad(loss), tt.grad(tt.jit(loss)), tt.jit(tt.grad(loss))):
        np.testing.assert_allclose(gradient(tt.asarray(VALUES)).numpy().ravel(), expected, atol=1e-12)


def test_shared_memory_is_told_or_refused_but_never_guessed(session):
    x = tt.arange(6)
    assert np.shares_memory(x, x[2:]) and np.may_share_memory(x[:2], x[2:])
    assert not np.shares_memory(x, x.copy()) and not np.may_share_memory(x, np.arange(6))
    with pytest.raises(np.exceptions.TooHardError):
        np.shares_memory(x[:2], x[2:])


def test_files_are_written_and_read_on_the_client(session, tmp_path):
    x = tt.asarray(VALUES[0])
    np.savetxt(tmp_path / "x.txt", x)
    assert tt.loadtxt(tmp_path / "x.txt").tolist() == x.tolist()
    for save in (np.savez, tt.savez_compressed):
        save(tmp_path / "x.npz", x, twice=2 * x)
        with np.load(tmp_path / "x.npz") as saved:
            assert saved["twice"].tolist() == (2 * saved["arr_0"]).tolist() == (2 * x).tolist()
    VALUES.tofile(tmp_path / "x.bin")
    assert np.fromfile(tmp_path / "x.bin", count=2, offset=8, like=x).tolist() == [1, 2]


def test_vectorize_counts_its_download(session, monkeypatch):
    monkeypatch.delenv("TELETENSOR_FALLBACK")
    result = tt.vectorize(otypes=[float])(max)(tt.arange(3), 1)
    assert isinstance(result, tt.ndarray) and result.tolist() == [1, 1, 2]
    assert session.stats().fallbacks == {"numpy.vectorize": 1}


def test_other_spellings(session):
    x = tt.arange(2)
    assert tt.r_[x, 5, 1:3].tolist() == [0, 1, 5, 1, 2] and tt.c_[x, x].tolist() == [[0, 0], [1, 1]]
    assert tt.resize(x, shape=3).tolist() == [0, 1, 0]
    assert tt.pad(x, 1, "edge", constant_values=None).tolist() == [0, 0, 1, 1]
    assert tt.pad(x[None], {-1: (1, 0)}, "empty").shape == (1, 3)
