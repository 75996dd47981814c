"""Libraries that take any array with NumPy's protocols compute on tensors without downloading them."""

import einops
import numpy as np
import opt_einsum
import pytest
import xarray as xr

import teletensor as tt

VALUES = np.random.default_rng(0).standard_normal((12, 50, 40))
GAPS = np.where(VALUES > 2, np.nan, VALUES)


def labelled(x):
    return xr.DataArray(
        x, dims=["time", "y", "x"], coords={"time": np.arange(12), "season": ("time", np.arange(12) % 4)}
    )


XARRAY = {
    "mean": lambda a: a.mean("time"),
    "sum": lambda a: a.sum(["x", "y"], min_count=1),
    "std": lambda a: a.std("x", ddof=1),
    "median": lambda a: a.median("y"),
    "max": lambda a: a.max(),
    "argmax": lambda a: a.fillna(0).argmax("x"),
    "quantile": lambda a: a.quantile([0.1, 0.9], "x"),
    "count": lambda a: a.count("x"),
    "cumsum": lambda a: a.cumsum("time"),
    "anomaly": lambda a: a.groupby("season") - a.groupby("season").mean(),
    "groupby": lambda a: a.groupby("season").max(),
    "rolling": lambda a: a.rolling(time=3, min_periods=1).mean(),
    "rolling std": lambda a: a.rolling(x=4, center=True).std(),
    "coarsen": lambda a: a.coarsen(x=4).mean(),
    "weighted": lambda a: a.weighted(abs(a.isel(time=0, x=0)).fillna(0)).mean("y"),
    "dot": lambda a: xr.dot(a.fillna(0), a.fillna(1), dim="x"),
    "select": lambda a: a.sel(time=[1, 3]).where(a > 0).shift(x=1).diff("y").T,
    "concat": lambda a: np.exp(xr.concat([a, a * 2], "run")).clip(0, 2),
}
OTHERS = {
    "rearrange": lambda x: einops.rearrange(x, "t (a b) c -> (c t) b a", a=5),
    "rearrange a list": lambda x: einops.rearrange([x, x], "n t y x -> (n t) (y x)"),
    "reduce": lambda x: einops.reduce(x, "t (y 2) x -> y t", "max"),
    "repeat": lambda x: einops.repeat(x, "t y x -> t n y x", n=2),
    "pack": lambda x: einops.pack([x, x[..., 0]], "t y *")[0],
    "einsum": lambda x: einops.einsum(x, x, "t y x, t z x -> y z"),
    "opt_einsum": lambda x: opt_einsum.contract("tyx,tzx,sz->ys", x, x, x[..., 0]),
    "opt_einsum's expression": lambda x: opt_einsum.contract_expression("abc,abd->cd", x.shape, x.shape)(x, x),
}


def assert_remote(session, compute, values):
    x, before = tt.asarray(values), session.stats().bytes_received
    result = compute(x)
    stats = session.stats()
    assert isinstance(result, tt.Tensor) and not stats.fallbacks and stats.bytes_received - before < 2000
    np.testing.assert_allclose(result.numpy(), compute(values), atol=1e-10, strict=True)


@pytest.mark.parametrize("name", XARRAY)
def test_xarray(session, name):
    assert_remote(session, lambda x: XARRAY[name](labelled(x)).data, GAPS)


@pytest.mark.parametrize("name", OTHERS)
def test_einops_and_opt_einsum(session, name):
    assert_remote(session, OTHERS[name], VALUES)
