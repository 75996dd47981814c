import numpy as np

from tests.numpy_api.drawing import call, case


@case("real", "imag", "iscomplex", "isreal", "isposinf", "isneginf", "fix", "sinc", "i0")
def _(draw):
    return call(draw.array())


@case("angle")
def _(draw):
    return call(draw.array(), **draw.some(deg=True))


@case("real_if_close")
def _(draw):
    x = draw.array(finite=True)
    return call(draw.pick(x, np.asarray(x + 1e-15j)), **draw.some(tol=draw.pick(2, 1e-3)))


@case("round", "around")
def _(draw):
    return call(draw.array(), draw.pick(0, 1, 2, -1))


@case("clip")
def _(draw):
    x = draw.array(kinds="iuf")
    low, high = draw.pick(None, 0, draw.array(x.shape, "iuf")), draw.pick(None, 2, 1.5)
    masked = {"out": draw.array(x.shape, dtype="f8"), "where": draw.mask(x.shape)}
    return draw.pick(
        call(x, low, high), call(x, min=low, max=high), call(x, low, 2, dtype="f8"), call(x, 0, 1, **masked)
    )


@case("nan_to_num")
def _(draw):
    return call(draw.array(), **draw.some(copy=False, nan=3, posinf=7.5, neginf=-2))


def pair(draw):
    x = draw.array()
    return x, draw.pick(x.copy(), np.asarray(x + 1e-7), draw.array(x.shape[1:]))


@case("isclose")
def _(draw):
    x, y = pair(draw)
    return call(x, y, **draw.some(rtol=0.3, atol=draw.pick(0.3, draw.chance.random(x.shape[1:] or 1)), equal_nan=True))


def truth(result, *_, **__):
    return bool(result)


@case("allclose", "array_equal", canonical=truth, on_host=True)
def _(draw):
    return call(*pair(draw), **draw.some(equal_nan=True))


@case("array_equiv", on_host=True)
def _(draw):
    return call(*draw.pick(pair(draw), (draw.array(), draw.array())))


@case("unwrap", tolerance=10)
def _(draw):
    x = draw.array(kinds="if", ndim=(1, 3)) * 3
    return call(x, axis=draw.axis(x), **draw.some(discont=4, period=draw.pick(4, 5, 2.5)))
