"""Other shapes and orders, bits, and windows."""

import numpy as np

from tests.numpy_api.drawing import call, case


@case("reshape")
def _(d):
    x = d.array()
    return call(x, d.pick(-1, x.shape[::-1], (1, x.size)), d.pick(*"CFA"), **d.some(copy=True))


@case("ravel")
def _(d):
    return call(d.array(), d.pick(*"CFAK"))


@case("transpose", "permute_dims")
def _(d):
    x = d.array()
    return call(x, **d.some(axes=d.chance.permutation(x.ndim).tolist()))


@case("swapaxes", "moveaxis", "rollaxis")
def _(d):
    x = d.array(ndim=(1, 4))
    return call(x, d.axis(x), d.integer(-x.ndim, x.ndim))


@case("squeeze")
def _(d):
    return call(a=d.array((1, *d.shape(side=(1, 2)))), **d.some(axis=0))


@case("expand_dims")
def _(d):
    return call(a=d.array(), axis=d.pick(0, -1, (0, -1)))


@case("atleast_1d", "atleast_2d", "atleast_3d")
def _(d):
    return call(*(d.pick(d.array(), d.array(), 2) for _ in range(d.integer(1, 2))))


@case("broadcast_to")
def _(d):
    x = d.array()
    return call(array=x, shape=(2, *x.shape), subok=d.flag())


@case("broadcast_arrays")
def _(d):
    x = d.array()
    return call(x, d.array(x.shape[1:]), 1.5, subok=d.flag())


@case("flip")
def _(d):
    x = d.array()
    return call(m=x, axis=d.axes(x))


@case("fliplr", "flipud", "matrix_transpose", "unstack")
def _(d):
    return call(d.array(ndim=(1, 4)))


@case("rot90")
def _(d):
    return call(d.array(ndim=(2, 3)), d.integer(-4, 5), **d.some(axes=d.pick((1, 0), (-1, 0), (1, 2))))


@case("roll")
def _(d):
    x = d.array(ndim=(1, 3))
    return call(a=x, shift=d.integer(-7, 7) + d.pick(0, 0, 2**100), axis=d.pick(None, d.axis(x), (0, -1)))


@case("tile")
def _(d):
    return call(A=d.array(), reps=d.pick(2, d.shape(side=(1, 3))))


@case("repeat")
def _(d):
    x = d.array(ndim=(1, 3))
    return d.pick(call(a=x, repeats=2), call(x, repeats=d.chance.integers(0, 3, len(x)), axis=0))


@case("resize")
def _(d):
    return call(d.array(), new_shape=d.shape())


@case("diagonal")
def _(d):
    x = d.array(ndim=(2, 4))
    return call(x, d.integer(-4, 4), *d.pick((), (d.axis(x), d.axis(x))))


@case("trim_zeros")
def _(d):
    x = d.array(ndim=(1, 3))
    x[d.mask(x.shape)] = 0
    return call(np.pad(x, d.integer(0, 1)), **d.some(trim=d.pick("f", "B", "fb"), axis=d.axis(x)))


@case("packbits")
def _(d):
    x = d.array(d.shape((0, 2), (1, 20)), "biu")
    return call(x, **d.some(axis=d.axis(x), bitorder="little"))


@case("unpackbits")
def _(d):
    x = np.array(d.chance.integers(0, 256, d.shape()), np.uint8)
    # NumPy leaves the bits unset that it adds to an empty input.
    return call(x, **d.some(axis=d.axis(x), bitorder="little", count=d.integer(-9, 20 if x.size else 0)))


@case("lib.stride_tricks.sliding_window_view")
def _(d):
    x = d.array(ndim=(1, 3))
    return d.pick(
        call(x, [d.integer(0, length) for length in x.shape]),
        call(x, d.integer(1, 3), d.axis(x), writeable=True),
        call(x, (2, 1), (d.axis(x), d.axis(x))),
    )
