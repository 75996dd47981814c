import collections
import re
from pathlib import Path

import numpy as np
import pytest

import teletensor as tt
from teletensor._interop import numpy_functions, numpy_protocols
from tests.support.cases import floats, ints
from tests.support.compare import assert_same, leaves

X = floats(3, 3, low=0.1, high=0.9)


def waits_of(session, function, *args):
    before = session.stats().round_trips
    return function(*args), session.stats().round_trips - before


@pytest.mark.parametrize("ufunc", numpy_functions.UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufuncs_stay_remote(cpu, ufunc):
    host = X + (ufunc is np.acosh) if any(types[0] == "d" for types in ufunc.types) else ints(3, 3, low=0)
    others = [host.T] * (ufunc.nin - 1)
    result, waits = waits_of(cpu, ufunc, *others, tt.asarray(host))
    assert (type(result), waits) == (tt.Tensor, 0)
    assert_same(result, ufunc(*others, host))


CALLS = {
    np.allclose: lambda f, x: f(x, X + 0.01, atol=0.1),
    np.argsort: lambda f, x: f(x, 0, kind="stable"),
    np.array_equal: lambda f, x: f(X.T, x),
    np.astype: lambda f, x: f(x, np.float32),
    np.bincount: lambda f, x: f(np.argmax(x, 0), x[0], 4),
    np.broadcast_arrays: lambda f, x: f(x, X[0]),
    np.broadcast_to: lambda f, x: f(x, (2, 3, 3)),
    np.can_cast: lambda f, x: f(x, np.float32),
    np.clip: lambda f, x: f(x, 0.3, None),
    np.concatenate: lambda f, x: f((X, x), 1),
    np.cumulative_prod: lambda f, x: f(x, axis=1),
    np.cumulative_sum: lambda f, x: f(x, axis=0, include_initial=True),
    np.diff: lambda f, x: f(x, 2, 0),
    np.dot: lambda f, x: f(X, x),
    np.einsum: lambda f, x: f("ij,kj", x, X, optimize=True),
    np.empty_like: lambda f, x: f(x[:0]),
    np.expand_dims: lambda f, x: f(x, 1),
    np.full_like: lambda f, x: f(x, 2, np.int8),
    np.isclose: lambda f, x: f(x, X.T, 0.5),
    np.isin: lambda f, x: f(x, X[0]),
    np.linalg.cholesky: lambda f, x: f(x @ x.T),
    np.linalg.cross: lambda f, x: f(x, X.T),
    np.linalg.eigh: lambda f, x: f(x + x.T),
    np.linalg.eigvalsh: lambda f, x: f(x + x.T),
    np.linalg.matmul: lambda f, x: f(x, X),
    np.linalg.matrix_power: lambda f, x: f(x, 3),
    np.linalg.norm: lambda f, x: (f(x), f(x, 2), f(x, 1, 0), f(x[0], np.inf), f(x, axis=1, keepdims=True)),
    np.linalg.outer: lambda f, x: f(x[0], X[1]),
    np.linalg.solve: lambda f, x: f(X.T, x),
    np.linalg.tensordot: lambda f, x: f(x, X),
    np.linalg.vecdot: lambda f, x: f(x, X),
    np.linspace: lambda f, x: f(x, 2, 4),
    np.mean: lambda f, x: f(x, axis=0, dtype=None, out=None),
    np.meshgrid: lambda f, x: f(x[0], X[1]),
    np.moveaxis: lambda f, x: f(x, 0, 1),
    np.repeat: lambda f, x: f(x, 2, 1),
    np.reshape: lambda f, x: f(x, -1),
    np.resize: lambda f, x: f(x, (2, 7)),
    np.result_type: lambda f, x: f(x, 1j),
    np.roll: lambda f, x: f(x, 1, 0),
    np.searchsorted: lambda f, x: f([0.3, 0.6], x, "right"),
    np.size: lambda f, x: f(x, 1),
    np.split: lambda f, x: f(x, [1], 1),
    np.stack: lambda f, x: f([x, X], 1),
    np.std: lambda f, x: f(x, 0, ddof=1),
    np.sum: lambda f, x: f(x, 1, keepdims=True),
    np.swapaxes: lambda f, x: f(x, 0, 1),
    np.take: lambda f, x: f(x, [7, 0]),
    np.take_along_axis: lambda f, x: f(x, np.argsort(x), 1),
    np.tensordot: lambda f, x: f(x, X, 1),
    np.tile: lambda f, x: f(x, 2),
    np.unique_values: lambda f, x: np.sort(f(x)),
    np.var: lambda f, x: f(x, correction=1),
    np.where: lambda f, x: (f(x > 0.5, x, 0), f(x > 0.5)),
}
"""Those that are not here take one tensor."""


@pytest.mark.parametrize("function", numpy_functions.FUNCTIONS, ids=lambda function: function.__name__)
def test_functions_stay_remote(cpu, function, monkeypatch):
    call = CALLS.get(function, lambda f, x: f(x))
    with monkeypatch.context() as patch:
        patch.delattr(numpy_protocols, "export_array")
        ours = call(function, tt.asarray(X))
    for actual, expected in zip(leaves(ours), leaves(call(function, X)), strict=True):
        if isinstance(actual, tt.Tensor):
            assert_same(actual, expected)
        else:
            assert (type(actual), actual) == (type(expected), expected)


def test_the_manual_lists_what_stays_remote():
    manual = (Path(__file__).parents[2] / "docs/numpy.md").read_text()
    rows = re.findall(r"^\| (ufuncs|`numpy[.\w]*`) \| (.*) \|$", manual, re.MULTILINE)
    modules = {"`numpy.linalg`": np.linalg, "`numpy.fft`": np.fft}
    listed = {getattr(modules.get(row, np), name) for row, names in rows for name in re.findall(r"`(\w+)`", names)}
    assert listed == {*numpy_functions.UFUNCS, *numpy_functions.FUNCTIONS}


def test_operators_with_numpy_on_the_left_stay_remote(cpu):
    def mix(x):
        return X + x, X @ x, x >= X, X.__eq__(x), np.float32(2) ** x, X[0] / x

    results, waits = waits_of(cpu, mix, tt.asarray(X.T))
    assert waits == 0
    for actual, expected in zip(results, mix(X.T), strict=True):
        assert isinstance(actual, tt.Tensor)
        assert_same(actual, expected)


DOWNLOADS = {
    "a function": lambda x: np.sinc(x),
    "a ufunc": lambda x: np.cbrt(x),
    "two results": lambda x: np.modf(x),
    "a ufunc's method": lambda x: np.add.outer(x, x),
    "a ufunc's option": lambda x: np.add(x, 1, dtype=np.float32),
    "a function's option": lambda x: np.max(x, where=x < 0.5, initial=0),
    "an option by position": lambda x: np.reshape(x, -1, "F"),
    "another form of einsum": lambda x: np.einsum(x, [0, 1], [1]),
    "a norm over two axes": lambda x: np.linalg.norm(x, 1, (1, 0)),
    "a mode that we lack": lambda x: np.linalg.qr(x, "r"),
    "nested lists": lambda x: np.block([[x, X], [X, x]]),
    "another sequence": lambda x: np.vstack(collections.deque([x, x])),
    "a named tuple": lambda x: np.hstack(np.unique_counts(x)),
    "a view": lambda x: np.atleast_3d(x),
    "a masked array": lambda x: np.add(np.ma.masked_less(X, 0.5), x).filled(-1),
    "an array as out": lambda x: np.exp(x, out=np.empty_like(X)),
    "an array in place": lambda x: X.copy().__iadd__(x),
    "an array as a function's out": lambda x: np.clip(x, 0, 0.5, out=np.empty_like(X)),
}


@pytest.mark.parametrize("name", DOWNLOADS)
def test_all_else_downloads(cpu, name):
    call = DOWNLOADS[name]
    for actual, expected in zip(leaves(call(tt.asarray(X))), leaves(call(X)), strict=True):
        assert type(actual) is type(expected)
        assert not actual.ndim or actual.flags.writeable
        assert_same(actual, expected)


WRITES = {
    "remote": lambda x: np.exp(X, out=x),
    "ufunc": lambda x: np.cbrt(x, out=x),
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
        np.nanmax(X, 0, tt.zeros(3))


def test_gradients_follow_remote_functions_and_refuse_downloads(cpu):
    assert_same(tt.grad(lambda x: np.sum(X * np.sin(x)))(X), X * np.cos(X))
    for leak in (np.sinc, np.cbrt, np.asarray, np.from_dlpack):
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
@pytest.mark.parametrize("download", [np.asarray, np.ptp])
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
