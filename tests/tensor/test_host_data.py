"""Host data arrives as it is, or is refused, on every route by which it enters."""

import math
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import teletensor as tt
from tests.support.compare import assert_same


def assigned(data, _):
    x = tt.zeros(np.shape(data))
    x[...] = data
    return x


def saved(data, folder):
    tt.save(folder / "x.safetensors", data)
    return tt.load(folder / "x.safetensors")


def published(data, _):
    session = tt.ones(()).device.session
    try:
        return session.publish("host data", data)
    finally:
        if "host data" in session.names():
            session.delete("host data")


ROUTES = {
    "asarray": lambda data, _: tt.asarray(data),
    "dtype": lambda data, _: tt.asarray(data, tt.float64),
    "in a list": lambda data, _: tt.asarray([data])[0],
    "operand": lambda data, _: tt.add(tt.zeros((), tt.int8), data),
    "concat": lambda data, _: tt.concat([data]),
    "full": lambda data, _: tt.full(np.shape(data), data),
    "jit": lambda data, _: tt.jit(lambda x: x + 0)(data),
    "grad": lambda data, _: tt.grad(lambda x: (x * x).sum() / 2)(data),
    "assignment": assigned,
    "save": saved,
    "publish": published,
}
each_route = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
TAKEN = {
    "objects": np.array([[2.5, True]], object),
    "NumPy's scalars as objects": np.array([[np.float32(2.5), np.True_]], object),
    "data frame": pd.DataFrame({"a": [2.5], "b": [True]}),
    "nothing masked": np.ma.array([[2.5, 1]], mask=False),
    "bfloat16": torch.tensor([[2.5, 1]], dtype=torch.bfloat16),
    "parameter": torch.nn.Parameter(torch.tensor([[2.5, 1]])),
    "negated view": torch.tensor([[-2.5j, -1j]]).conj().imag,
}


@each_route
@pytest.mark.parametrize("data", TAKEN.values(), ids=TAKEN)
def test_values_arrive_as_they_are(cpu, tmp_path, route, data):
    assert route(data, tmp_path).astype(tt.float64).tolist() == [[2.5, 1]]


class Variable:
    """As netCDF's, which gives a masked array."""

    __hash__ = None

    def __array__(self, dtype=None, copy=None):
        return np.ma.array([1.0, 2], mask=[0, 1])


@each_route
@pytest.mark.parametrize("data", [np.ma.array([1.0, 2], mask=[0, 1]), Variable()], ids=["array", "wrapped"])
def test_a_masked_element_is_refused(cpu, tmp_path, route, data):
    with pytest.raises(TypeError, match="filled"):
        route(data, tmp_path)


def test_masks_in_other_places_are_refused(cpu):
    masked = np.ma.array([0, 1], mask=[0, 1])
    for use in (tt.from_dlpack, tt.ones(3).__getitem__, lambda m: tt.take(tt.ones(3), m), lambda m: tt.asarray([*m])):
        with pytest.raises((TypeError, IndexError)):
            use(masked)


def test_objects_take_the_dtype_that_a_list_of_them_would(session):
    for items in ([True, False], [1, True], [1, 2j], [2**70, 0.5]):
        expected = np.array(items, float) if 2**70 in items else np.array(items)
        assert_same(tt.asarray(np.array(items, object)), expected)
        assert_same(tt.asarray(items), expected)
    with pytest.raises(OverflowError):
        tt.asarray(np.array([300], object), tt.int8)
    with pytest.raises(IndexError, match="integers"):
        tt.ones(3)[np.array([1.5], object)]


def test_pytorchs_dtypes_that_numpy_lacks(session):
    x = torch.tensor([[1.5, -3], [0.25, 7]])
    for take in (tt.asarray, tt.from_dlpack):
        assert_same(take(x.bfloat16().T), x.numpy().T.astype(ml_dtypes.bfloat16))
    assert_same(tt.asarray(x.to(torch.float8_e4m3fn), tt.float32), x.numpy())
    with pytest.raises(TypeError, match="float8_e5m2; name a dtype"):
        tt.asarray(x.to(torch.float8_e5m2))


def test_an_npz_may_hold_more_than_numbers(cpu, tmp_path):
    others = {"names": np.array(["ann", "Zoë"]), "raw": np.array([b"x"]), "days": np.array(["2020-02-29"], "M8[D]")}
    np.savez(tmp_path / "a.npz", x=np.arange(3), **others)
    tt.save(tmp_path / "b.npz", loaded := tt.load(tmp_path / "a.npz"))
    assert type(loaded["x"]) is tt.Tensor and loaded["x"].tolist() == [0, 1, 2]
    for name, array in others.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)
        np.testing.assert_array_equal(np.load(tmp_path / "b.npz")[name], array, strict=True)
    with pytest.raises(TypeError, match=r"only a dict in an \.npz"):
        tt.save(tmp_path / "b.safetensors", loaded)


def test_an_entry_that_would_need_unpickling_is_named(cpu, tmp_path):
    np.savez(tmp_path / "a.npz", x=np.arange(3), meta=np.array([{}]))
    with pytest.raises(ValueError, match="'meta'"):
        tt.load(tmp_path / "a.npz")


@pytest.mark.parametrize("kind", [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu], ids=str)
def test_a_file_of_8_bit_floats_is_converted_on_request(session, tmp_path, kind):
    path, w = tmp_path / "w.safetensors", torch.tensor([[0.5, 2], [4, 0.125]])
    safetensors.torch.save_file({"ids": torch.arange(3), "scale": torch.ones(2), "w": w.to(kind)}, path)
    with pytest.raises(TypeError, match=r"in 'w'.*dtype="):
        tt.load(path)
    loaded = tt.load(path, dtype=tt.bfloat16)
    assert_same(loaded["w"], w.numpy().astype(ml_dtypes.bfloat16))
    assert (loaded["ids"].dtype, loaded["scale"].dtype) == (tt.int64, tt.bfloat16)


def test_a_file_of_long_doubles_is_converted_on_request(cpu, tmp_path):
    np.save(tmp_path / "x.npy", np.array([1.5], np.longdouble))
    assert_same(tt.load(tmp_path / "x.npy", dtype=tt.float64), np.array([1.5]))


@pytest.mark.parametrize(
    "index", [lambda i: i, lambda i: (slice(None), i), lambda i: (..., i - 3), lambda i: (i, None)]
)
def test_a_0d_integer_index_gives_a_view_without_a_wait(session, index):
    expected, m, v = np.zeros((3, 3)), tt.zeros((3, 3)), tt.asarray([1, 9, 2])
    expected[index(np.int64(1))][0] = 5
    before = session.stats().round_trips
    m[index(v.argmax())][0] = 5
    assert session.stats().round_trips == before
    assert_same(m, expected)


def test_such_an_index_in_a_program_and_out_of_range(session):
    m = tt.zeros((3, 2))
    write = tt.jit(lambda i: m[i].fill(7))
    write(tt.asarray(2, tt.uint8))
    m[torch.tensor(0)][1] = 1
    assert m.tolist() == [[0, 1], [0, 0], [7, 7]]
    write(tt.asarray(3, tt.uint8))
    with pytest.raises(IndexError, match="index 3"):
        session.sync()


CUTS = {
    "math": math.exp,
    "complex": lambda s: complex(s).real,
    "item": lambda s: s.item(),
    "tolist": lambda s: s.tolist(),
    "numpy": lambda s: s.numpy(),
    "proto": lambda s: tt.from_proto(s.to_proto()),
    "pickle": lambda s: pickle.loads(pickle.dumps(s)),
    "thread": lambda s: ThreadPoolExecutor(1).submit(tt.exp, s).result(),
}


@pytest.mark.parametrize("cut", CUTS.values(), ids=CUTS)
def test_cutting_a_gradient_warns(cpu, cut):
    with pytest.warns(UserWarning, match="gradient does not follow") as caught:
        tt.grad(lambda s: s * cut(s))(1.0)
    assert caught[0].filename == __file__ or cut is CUTS["thread"]


def test_reads_that_cut_no_gradient_do_not_warn(cpu):
    def fn(s):
        assert s > 0 and int(s) == 1 and f"{s:.0f} {s}" == "2 1.5" and "1.5" in repr(s)
        return s * float(tt.stop_gradient(s))

    with warnings.catch_warnings(action="error"):
        assert float(tt.grad(fn)(1.5)) == 1.5
