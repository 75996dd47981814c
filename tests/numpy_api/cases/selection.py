"""Picking elements, and writing to them."""

import numpy as np

from tests.numpy_api.drawing import Host, call, case


def _indices(d, length, shape, beyond=0):
    return np.array(d.chance.integers(-length - beyond, max(length + beyond, 1), shape))


@case("where")
def _(d):
    x = d.array(ndim=(1, 3))
    return d.pick(call(x), call(d.mask(x.shape), x, d.pick(2, 0.5, d.array(x.shape[1:]))), call(x, 1, 0.5))


@case("nonzero", "argwhere", "flatnonzero")
def _(d):
    return call(d.array())


@case("take")
def _(d):
    x, mode = d.array(ndim=(1, 3)), d.pick("raise", "wrap", "clip")
    axis = d.pick(None, d.axis(x))
    length = x.size if axis is None else x.shape[axis]
    places = _indices(d, length, d.shape((0, 2)), 0 if mode == "raise" else 7)
    if not length:
        places = places.ravel()[:0]  # NumPy looks at no index if the result is empty for another reason.
    out = np.zeros_like(np.take(x, places, axis, mode=mode))
    return call(x, places, axis, d.pick(None, out), mode)


@case("take")
def _(d):
    return d.pick(call(d.array((2,)), d.mask(d.shape())), call(d.array(()), [0, -1], 0))


@case("take_along_axis", "put_along_axis")
def _(d):
    x = d.array(ndim=(1, 3))
    axis = d.pick(None, d.axis(x), d.axis(x))
    places = np.argsort(d.chance.random(x.shape), axis)
    places = np.take(places, range(places.shape[axis or 0] // 2), axis or 0)
    values = [d.pick(1, d.array(places.shape, dtype=x.dtype))] if d.name == "put_along_axis" else []
    return call(x, places, *values, axis)


@case("put")
def _(d):
    x, mode = d.array(), d.pick("raise", "wrap", "clip")
    places = _indices(d, x.size, d.shape((0, 2)), 0 if mode == "raise" else 7)
    return call(x, d.pick(places, places.tolist()), d.pick(1, d.array(dtype=x.dtype)), mode)


@case("putmask", "place")
def _(d):
    x = d.array()
    return call(x, d.pick(d.mask(x.shape), d.array((x.size,))), d.pick(1, [1, 0, 2], d.array(dtype=x.dtype), d.array()))


@case("copyto")
def _(d):
    x = d.array()
    source = d.pick(1, 1.5, d.array(x.shape[1:], "bu"), d.array((1, *x.shape), dtype=x.dtype))
    return call(x, source, **d.some(casting=d.pick("safe", "unsafe"), where=d.mask(x.shape[1:])))


@case("fill_diagonal")
def _(d):
    x = d.array(d.pick(d.shape(2), (7, 2), d.shape(1) * 3))
    return call(x, d.pick(1, d.array(dtype=x.dtype)), d.flag())


@case("choose")
def _(d):
    shape, mode = d.shape(), d.pick("raise", "wrap", "clip")
    which = np.array(d.chance.integers(*((0, 3) if mode == "raise" else (-5, 6)), shape))
    choices = d.pick([d.array(shape), 2, d.array(shape[1:])], d.array((3, *shape[1:])), [1, 2.5, 3])
    return call(which, choices, mode=mode, **d.some(out=np.zeros(shape, "c16")))


@case("select")
def _(d):
    shape = d.shape()
    # NumPy 2.4 refuses a Python integer beside unsigned choices.
    choices = [d.array(shape, "bifc"), d.pick(2, d.array(shape[1:], "bifc"))]
    return call([d.mask(shape), d.mask(shape[1:])], choices, **d.some(default=d.pick(1.5, d.array(shape, "bifc"))))


@case("compress")
def _(d):
    x = d.array(ndim=(1, 3))
    axis = d.pick(None, d.axis(x))
    mask = d.mask(d.integer(0, x.size if axis is None else x.shape[axis]))
    return call(d.pick(mask, mask.tolist()), x, axis)


@case("extract")
def _(d):
    x = d.array()
    return call(d.pick(d.array(x.shape), Host(d.mask(x.shape))), x)
