import collections

import numpy as np
import pytest
import scipy.special

import teletensor as tt
from teletensor._interop import numpy_protocols
from tests.support.cases import floats
from tests.support.compare import assert_same, leaves

X = floats(3, 3, low=0.1, high=0.9)


def waits_of(session, function, *args):
    before = session.stats().round_trips
    return function(*args), session.stats().round_trips - before


ANSWERS = {
    "allclose": lambda x: np.allclose(x, X + 0.01, atol=0.1),
    "array_equal": lambda x: np.array_equal(X.T, x),
    "can_cast": lambda x: np.can_cast(x, np.float32),
    "eig": lambda x: [np.linalg.eig(x + x.T).eigenvectors.dtype, np.linalg.eigvals(x - x.T).dtype],
    "result_type": lambda x: np.result_type(x, 1j),
    "size": lambda x: np.size(x, 1),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_an_answer_is_a_plain_value(cpu, name):
    actual, expected = ANSWERS[name](tt.asarray(X)), ANSWERS[name](X)
    assert (type(actual), actual) == (type(expected), expected)


def test_other_sequences_and_like_stay_remote(session):
    def mix(x):
        return np.vstack(collections.deque([x, x])), np.hstack(np.unique_counts(x)), np.arange(3, like=x)

    for actual, expected in zip(mix(tt.asarray(X)), mix(X), strict=True):
        assert actual.device is session.device()
        assert_same(actual, expected)


def test_operators_with_numpy_on_the_left_stay_remote(cpu):
    def mix(x):
        return X + x, X @ x, x >= X, X.__eq__(x), np.float32(2) ** x, X[0] / x

    results, waits = waits_of(cpu, mix, tt.asarray(X.T))
    assert waits == 0
    for actual, expected in zip(results, mix(X.T), strict=True):
        assert isinstance(actual, tt.Tensor)
        assert_same(actual, expected)


DOWNLOADS = {
    "a function": lambda x: np.polynomial.polynomial.polyval2d(x, x, X),
    "another library's ufunc": lambda x: scipy.special.modstruve(1, x),
    "two results": lambda x: scipy.special.sici(x),
    "such a ufunc's method": lambda x: scipy.special.agm.outer(x, x),
    "a dtype that we lack": lambda x: np.sum(x, 0, np.longdouble).astype(float),
    "a masked array": lambda x: np.add(np.ma.masked_less(X, 0.5), x).filled(-1),
    "an array as out": lambda x: np.exp(x, out=np.empty_like(X)),
    "an array in place": lambda x: X.copy().__iadd__(x),
    "an array as a function's out": lambda x: np.clip(x, 0, 0.5, out=np.empty_like(X)),
}


@pytest.mark.parametrize("name", DOWNLOADS)
def test_all_else_downloads_and_is_counted(cpu, name, monkeypatch):
    call = DOWNLOADS[name]
    for actual, expected in zip(leaves(call(tt.asarray(X))), leaves(call(X)), strict=True):
        assert type(actual) is type(expected)
        assert not actual.ndim or actual.flags.writeable
        assert_same(actual, expected)
    assert sum(cpu.stats().fallbacks.values()) == 1
    monkeypatch.setenv("TELETENSOR_FALLBACK", "raise")
    with pytest.raises(tt.Error, match=r"forbids a download|not one of the dtypes"):
        call(tt.asarray(X))


WRITES = {
    "remote": lambda x: np.exp(X, out=x),
    "ufunc": lambda x: np.cbrt(x, out=x),
    "on the host": lambda x: scipy.special.i1(x, out=x),
    "where": lambda x: np.add(x, 1, out=x, where=X > 0.5),
    "function": lambda x: np.mean(x, axis=0, out=x[0]),
    "at": lambda x: np.add.at(x, [0, 0], 1),
    "copyto": lambda x: np.copyto(x[1:], 5),
    "fill_diagonal": lambda x: np.fill_diagonal(x, 0),
}


@pytest.mark.parametrize("name", WRITES)
def test_numpys_writes_reach_the_server(cpu, name):
    x, host = tt.asarray(X), X.copy()
    ours, theirs = WRITES[name](x), WRITES[name](host)
    assert isinstance(ours, tt.Tensor) == (theirs is not None)
    assert_same(x, host)


def test_a_write_that_would_be_lost_fails(cpu):
    with pytest.raises(ValueError, match="read-only"):
        np.sum(tt.asarray(X), 0, np.longdouble, tt.zeros(3))


def test_gradients_follow_remote_functions_and_refuse_downloads(cpu):
    assert_same(tt.grad(lambda x: np.sum(X * np.sin(x)))(X), X * np.cos(X))
    for leak in (scipy.special.i1, np.asarray, np.from_dlpack):
        with pytest.raises(ValueError, match="a gradient cannot follow"):
            tt.grad(lambda x, leak=leak: tt.sum(x * leak(x)))(X)


@pytest.mark.parametrize("export", [np.asarray, np.array, np.from_dlpack, tt.Tensor.to_numpy])
def test_exports_are_copies_of_the_callers_own(session, export):
    x = tt.asarray(X).T
    host = export(x)
    assert_same(host, X.T)
    x += 1
    assert_same(host, X.T)
    # Older NumPy makes whatever it gets through DLPack read-only.
    if export is not np.from_dlpack or np.from_dlpack(np.ones(1)).flags.writeable:
        host[...] = 0
        assert_same(x, X.T + 1)


def test_sharing_memory_is_refused(cpu):
    x = tt.ones(2)
    with pytest.raises(ValueError, match="copy=False"):
        np.asarray(x, copy=False)
    for share in (lambda: x.__dlpack__(copy=False), lambda: tt.from_dlpack(X, copy=False)):
        with pytest.raises(BufferError, match="copy=False"):
            share()


def test_dlpack(cpu):
    x = tt.from_dlpack(X.T)
    assert_same(x, X.T)
    assert tt.from_dlpack(x, copy=False) is x
    with pytest.raises(BufferError, match="host memory"):
        x.__dlpack__(dl_device=(2, 0))
    with pytest.raises(BufferError, match="bfloat16"):
        np.from_dlpack(x.astype(tt.bfloat16))
    with pytest.raises(TypeError, match="__dlpack__"):
        tt.from_dlpack([1, 2])


def test_dlpack_with_pytorch(cpu):
    torch = pytest.importorskip("torch")
    assert_same(torch.from_dlpack(tt.from_dlpack(torch.asarray(X).T) + 1).numpy(), X.T + 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("download", [np.asarray, scipy.special.i1])
def test_a_large_implicit_download_warns_once(cpu, monkeypatch, download):
    monkeypatch.setattr(numpy_protocols, "_warned_of_download", False)
    x = tt.zeros(16 * 2**20 + 1, tt.int8)
    download(x[1:])
    x.numpy()
    with pytest.warns(UserWarning, match="16 MiB. To stay on the server") as caught:
        download(x)
    assert [warning.filename for warning in caught] == [__file__]
    download(x)


def test_matplotlib_plots_tensors(cpu):
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    (line,) = axes.plot(tt.arange(3), tt.asarray(X[0]))
    assert_same(line.get_xydata(), np.stack([np.arange(3), X[0]], 1))
    assert_same(axes.imshow(tt.asarray(X)).get_array(), X)
