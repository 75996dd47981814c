"""Functions that call the user's."""

import numpy as np

from tests.numpy_api.drawing import call, case


@case("apply_along_axis")
def _(d):
    x = d.array(d.shape((1, 3), (1, 3)), "if")
    return call(d.pick(np.sum, np.diag, len, lambda line: line[::-1] * 2), d.axis(x), x)


@case("apply_over_axes")
def _(d):
    x = d.array(kinds="if", ndim=(1, 3))
    return call(d.pick(np.sum, np.flip), x, d.pick(d.axis(x), [0, -1]))


@case("piecewise")
def _(d):
    x = d.array(kinds="if")
    masks = [d.mask(x.shape) for _ in range(d.integer(1, 3))]
    return call(x, masks, [d.pick(3, np.negative, lambda part: part * 2) for _ in range(len(masks) + d.flag())])


@case("fromfunction")
def _(d):
    return call(lambda i, j, by: i * by + j, d.shape(2), by=3, **d.some(dtype=d.dtype("if"), like=d.array()))
