"""Grids and tensors of indices."""

import math

import numpy as np

from tests.numpy_api.drawing import Host, call, case


@case("meshgrid")
def _(d):
    vectors = [d.array(ndim=(0, 2)) for _ in range(d.integer(0, 3))]
    return call(*vectors, **d.some(sparse=True, copy=False, indexing="ij"))


@case("indices")
def _(d):
    return call(d.shape(), **d.some(dtype=d.dtype("iuf"), sparse=True))


@case("ix_")
def _(d):
    return call(*(d.pick(d.array(kinds="bi", ndim=1), [], [True, False], [2, 1]) for _ in range(d.integer(1, 3))))


def _slice(d):
    return slice(d.pick(None, -1, 0.5), d.pick(3, 2.5), d.pick(None, 2, 0.5, 4j, 1j))


@case("mgrid.__getitem__", "ogrid.__getitem__")
def _(d):
    return call(d.pick(_slice(d), tuple(_slice(d) for _ in range(d.integer(1, 3)))))


@case("r_.__getitem__", "c_.__getitem__")
def _(d):
    x = d.array(ndim=(1, 2))
    directive = d.pick((), (), ("-1",), ("0,2",), ("1,2,0",), ("0,3,1",), ("0,3,-2",))
    return call(
        (
            *directive,
            *d.pick(
                (Host(x), Host(d.array(x.shape))), (1, 2.5, Host(d.array((1,)))), (_slice(d),), (x.tolist(), Host(x))
            ),
        )
    )


@case("diag_indices")
def _(d):
    return call(*d.shape(1), **d.some(ndim=3))


@case("diag_indices_from")
def _(d):
    return call(d.array(d.shape(1) * d.integer(1, 4)))


@case("tril_indices", "triu_indices")
def _(d):
    rows, columns = d.shape(2)
    return call(rows, **d.some(k=d.integer(-6, 6), m=columns))


@case("tril_indices_from", "triu_indices_from")
def _(d):
    return call(d.array(ndim=2), **d.some(k=d.integer(-6, 6)))


@case("mask_indices")
def _(d):
    return call(*d.shape(1), d.pick(np.triu, np.tril), d.integer(-2, 2))


@case("ravel_multi_index")
def _(d):
    dims, shape, beyond = [d.integer(1, 5) for _ in range(d.integer(1, 3))], d.shape(), d.pick(0, 0, 2)
    places = tuple(np.array(d.chance.integers(-beyond, n + beyond, shape)) for n in dims)
    mode = d.pick("wrap", "clip", tuple(d.pick("wrap", "clip") for _ in dims))
    return call(d.pick(places, np.array(places)), dims, **d.some(mode=mode, order="F"))


@case("unravel_index")
def _(d):
    dims = [d.integer(1, 5) for _ in range(d.integer(1, 3))]
    places = np.array(d.chance.integers(0, math.prod(dims) + d.pick(0, 0, 2), d.shape()))
    return call(d.pick(places, places, 0), dims, **d.some(order="F"))
