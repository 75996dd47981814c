"""Joining, splitting, inserting and deleting."""

import numpy as np

from tests.numpy_api.drawing import call, case


def _casts(d):
    return d.some(dtype=d.pick("f4", "c16"), casting=d.pick("safe", "same_kind", "unsafe", "no"))


@case("concatenate", "concat", "stack")
def _(d):
    x = d.array(ndim=(1, 3))
    parts, axis = [x, d.array(x.shape)], d.axis(x)
    out = np.zeros(getattr(np, d.name)(parts, axis).shape, d.pick("c16", "f4"))
    return d.pick(call(parts, axis), call(parts, axis, **_casts(d)), call(parts, axis, out))


@case("vstack", "hstack", "dstack", "column_stack")
def _(d):
    x = d.array()
    parts = d.pick((x, d.array(x.shape)), [x, x.tolist()], np.stack([x, x]))
    return call(parts, **(_casts(d) if d.name in ("vstack", "hstack") else {}))


@case("block")
def _(d):
    x = d.array()
    return call(d.pick(x, [x, x], [[x, x], [x, d.array(x.shape)]], [[[x]], [[x]]], [d.array(ndim=1), 2], [x, [x]]))


@case("append")
def _(d):
    x = d.array()
    return d.pick(call(x, d.pick(d.array(), 2, [1.5])), call(x, d.array(x.shape), d.axis(x)))


def _positions(d, length, most):
    some = d.chance.integers(-length, max(most, 1 - length), d.integer(0, 4))
    one = d.integer(-length - 1, most)
    return d.pick(
        one, [one], np.array(one), some, some.tolist(), d.mask(length), slice(d.pick(None, 1), None, d.pick(2, -1))
    )


@case("insert")
def _(d):
    x = d.array(ndim=(1, 3))
    axis = d.pick(None, d.axis(x))
    length = x.size if axis is None else x.shape[axis]
    values = d.pick(1, d.array((), dtype=x.dtype), d.array(d.shape((1, x.ndim), (1, 2)), dtype=x.dtype))
    return call(x, _positions(d, length, length + 1), values, axis)


@case("insert")
def _(d):
    return call(d.array((4, 2)), d.chance.integers(-4, 5, 5), d.array((5, 2), "i"), 0)


@case("delete")
def _(d):
    x = d.array(ndim=(1, 3))
    axis = d.pick(None, d.axis(x))
    length = x.size if axis is None else x.shape[axis]
    return call(x, _positions(d, length, length), axis)


@case("split", "array_split", "hsplit", "vsplit", "dsplit")
def _(d):
    x = d.array(ndim=(3 if d.name == "dsplit" else 1, 4))
    axis = {"axis": d.axis(x)} if d.name in ("split", "array_split") else {}
    return call(x, d.pick(d.integer(1, 4), [1, 3], [2, 1, 9], np.array([-1])), **axis)
