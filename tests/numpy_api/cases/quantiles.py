import numpy as np

from tests.numpy_api.drawing import call, case

METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen weibull linear
    median_unbiased normal_unbiased lower higher midpoint nearest"""
NAMES = ("quantile", "percentile", "nanquantile", "nanpercentile")


def shares(draw):
    whole = 100 if "percentile" in draw.name else 1
    # Of a matrix of shares, NumPy's `nanquantile` at times puts only one axis first.
    some = draw.chance.integers(0, 9, draw.pick((), (3,), (1,) if "nan" in draw.name else (2, 2))) / 8 * whole
    return draw.pick(0.3 * whole, whole, np.asarray(some), some.tolist())


@case("median", "nanmedian")
def _(draw):
    x = draw.array(kinds="iuf")
    return call(x, draw.axes(x), **draw.some(keepdims=True))


@case("quantile", "percentile")
def _(draw):
    return call(draw.array(kinds="if"), 0.5, out=np.zeros(draw.pick((), 1)))


@case(*NAMES)
def _(draw):
    x = draw.array(kinds="iuf", ndim=(1, 3))
    axis = draw.pick(None, draw.axis(x), tuple(range(x.ndim))[-2:] if x.size else None)  # Else NumPy fails.
    return call(x, shares(draw), axis, method=draw.pick(*METHODS.split()), **draw.some(keepdims=True))


@case(*NAMES)
def _(draw):
    x = draw.array(kinds="iuf", ndim=(1, 3))
    axis = draw.pick(None, draw.axis(x))
    shape = x.shape if axis is None or "nan" in draw.name or draw.flag() else x.shape[axis]
    return call(x, shares(draw), axis, method="inverted_cdf", weights=draw.chance.integers(1, 4, shape))
