import numpy as np

from tests.numpy_api.drawing import call, case


@case("average")
def _(draw):
    x = draw.array(ndim=(1, 3))
    axis = draw.axes(x) if x.size else None  # NumPy divides by the size of the result.
    shape = x.shape if axis is None or draw.flag() else tuple(np.take(x.shape, np.array(axis, int).ravel()))
    weights = np.asarray(draw.chance.integers(0, 5, shape))
    return call(x, axis, **draw.some(weights=weights, returned=bool(x.size), keepdims=True))


@case("cov", tolerance=10)
def _(draw):
    x = draw.array(draw.shape((1, 2), (3, 6)))
    rowvar = draw.flag()
    count = x.shape[-1 if rowvar else 0]
    weights = draw.some(fweights=draw.chance.integers(1, 4, count), aweights=draw.chance.random(count) + 1)
    return call(x, rowvar=rowvar, **draw.some(y=draw.array(x.shape), bias=True, ddof=2), **weights)


@case("corrcoef", tolerance=10)
def _(draw):
    x = draw.array(draw.shape((1, 2), (3, 6)))
    return call(x, **draw.some(y=draw.array(x.shape, dtype=x.dtype), rowvar=False, dtype=np.result_type(x, "f8")))
