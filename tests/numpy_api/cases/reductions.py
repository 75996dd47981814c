import numpy as np

from tests.numpy_api.drawing import call, case


def reduced(draw, x, **options):
    """A call with some axes, and at times `keepdims` or `out`."""
    axis, keepdims = draw.axes(x), draw.flag()
    if x.dtype == np.float64 and "dtype" not in options and draw.flag():
        options["out"] = np.zeros(np.sum(x, axis, keepdims=keepdims).shape)
    return call(x, axis, keepdims=keepdims, **options)


def wider(x):
    return np.result_type(x, np.float64)


@case("sum", "prod", "nansum", "nanprod")
def _(draw):
    x = draw.array()
    return reduced(draw, x, **draw.some(dtype=wider(x), initial=2, where=draw.mask(x.shape[1:])))


# Complex numbers have no order here: see docs/numpy.md.
@case("max", "min", "amax", "amin", "nanmax", "nanmin")
def _(draw):
    x = draw.array(kinds="biuf")
    return reduced(draw, x, **draw.pick({}, {"initial": 1}, {"initial": 0, "where": draw.mask(x.shape)}))


@case("ptp")
def _(draw):
    return reduced(draw, draw.array(kinds="biuf"))


@case("all", "any")
def _(draw):
    x = draw.array()
    return reduced(draw, x, **draw.some(where=draw.mask(x.shape)))


@case("count_nonzero")
def _(draw):
    x = draw.array()
    return call(x, draw.axes(x), keepdims=True)


@case("argmax", "argmin", "nanargmax", "nanargmin")
def _(draw):
    x = draw.array(kinds="biuf")
    return call(x, draw.pick(None, draw.axis(x)), **draw.some(keepdims=True))


@case("mean", "nanmean")
def _(draw):
    x = draw.array()
    return reduced(draw, x, **draw.some(dtype=wider(x), where=draw.mask(x.shape)))


def without_infinities(result, *_, **__):
    """Too few elements give NaN here, where NumPy may divide by zero: see docs/numpy.md."""
    return np.where(np.isinf(result), np.nan, result).astype(result.dtype)


@case("var", "std", "nanvar", "nanstd", canonical=without_infinities)
def _(draw):
    x = draw.array()
    axis = draw.axes(x)
    centre = np.asarray(np.mean(x, axis, keepdims=True) + 1)
    options = draw.some(where=draw.mask(x.shape), mean=centre, keepdims=True)
    precision = draw.some(dtype="f8") if x.dtype.kind in "iub" else {}
    return call(x, axis, **options, **precision, **draw.pick({}, {"ddof": 1}, {"correction": 0.5}))


@case("cumsum", "cumprod", "nancumsum", "nancumprod")
def _(draw):
    x = draw.array()
    return call(x, draw.pick(None, draw.axis(x)), **draw.some(dtype=draw.pick(wider(x), bool)))


@case("cumulative_sum", "cumulative_prod")
def _(draw):
    x = draw.array(ndim=(1, 3))
    options = draw.pick({}, {"include_initial": True}, {"out": np.zeros(x.shape, wider(x))})
    return call(x, axis=draw.axis(x), **options)
