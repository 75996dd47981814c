import numpy as np

from tests.numpy_api.drawing import call, case


def members(names):
    return [f"ndarray.{name}" for name in names.split()]


@case(*members("all any sum prod mean std var cumsum cumprod argsort"))
def _(draw):
    x = draw.array(kinds="biuf", ndim=(1, 3))
    stable = {"kind": "stable"} if draw.name.endswith("argsort") else {}
    return call(x, draw.axis(x), **stable)


@case(*members("max min argmax argmin"))
def _(draw):
    x = draw.array(kinds="biuf", ndim=(1, 3))
    return call(x, draw.axis(x), **draw.some(keepdims=True))


@case(*members("real imag conj conjugate T copy nonzero squeeze transpose"))
def _(draw):
    return call(draw.array(ndim=(1, 3), kinds=draw.pick("c", "biuf")))


@case(*members("itemsize nbytes ndim size shape tobytes"), on_host=True)
def _(draw):
    return call(draw.array())


@case(*members("ravel flatten copy"))
def _(draw):
    return call(draw.array(), draw.pick("C", "F"))


@case("ndarray.reshape")
def _(draw):
    x = draw.array()
    return call(x, x.shape[::-1], order=draw.pick("C", "F"))


@case("ndarray.astype")
def _(draw):
    return call(draw.array(kinds="biuf"), draw.pick("f4", "c16"), **draw.some(order="F", casting="safe", copy=False))


@case("ndarray.view")
def _(draw):
    return call(draw.array(kinds="ifc", finite=True), draw.pick("u1", "i4", "i8"))


@case("ndarray.sort")
def _(draw):
    x = draw.array(kinds="biuf", ndim=(1, 3))
    return call(x, draw.axis(x))


@case("ndarray.partition")
def _(draw):
    x = draw.array((draw.integer(1, 2),), "biuf")
    return call(x, 0)


@case("ndarray.argpartition", canonical=lambda order, x, kth: x[order][kth])
def _(draw):
    return call(draw.array((6,), "biuf"), draw.integer(0, 5))


@case("ndarray.resize")
def _(draw):
    return call(draw.array(ndim=(1, 3)), draw.shape((1, 3)), refcheck=False)


@case(*members("diagonal trace"))
def _(draw):
    return call(draw.array(ndim=(2, 3)), draw.integer(-2, 2))


@case("ndarray.dot")
def _(draw):
    x = draw.array(ndim=(1, 2))
    return call(x, draw.array((x.shape[-1], 2)))


@case(*members("repeat take round fill"))
def _(draw):
    return call(draw.array(kinds="iuf", ndim=(1, 3)), draw.integer(0, 1))


@case("ndarray.item", on_host=True)
def _(draw):
    x = draw.array(ndim=2)
    return call(x, *draw.pick([0], [0, -1], [(-1, 0)]))


@case(*members("clip swapaxes put"))
def _(draw):
    return call(draw.array(kinds="iuf", ndim=(2, 3)), 0, 1)


@case("ndarray.searchsorted")
def _(draw):
    x = np.sort(draw.array(kinds="iuf", ndim=1))
    return call(x, draw.array(dtype=x.dtype), draw.pick("left", "right"))


@case("ndarray.compress")
def _(draw):
    x = draw.array(ndim=(1, 3))
    return call(x, draw.mask(len(x)), 0)


@case("ndarray.choose")
def _(draw):
    shape = draw.shape((1, 2))
    return call(draw.mask(shape).astype(int), [draw.array(shape), draw.array(shape)])
