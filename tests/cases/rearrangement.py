import math

import numpy as np

import teletensor as tt
from tests.support.cases import Args, Case, bools, complexes, floats, ints

X = floats(2, 3, 4)


def dimshuffle(x, pattern):
    kept = [axis % x.ndim for axis in pattern if axis != "x"]
    dropped = [axis for axis in range(x.ndim) if axis not in kept]
    return x.transpose(kept + dropped).reshape([1 if axis == "x" else x.shape[axis] for axis in pattern])


def param_pack_split(x, shapes):
    parts = np.split(x, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


PADS = [
    Args(X, 1),
    Args(floats(2, 3), ((1, 2), (0, 3)), "reflect"),
    Args(floats(2, 3), (1, 2), constant_values=floats(2, 2)),
    Args(ints(3), (0, 2), constant_values=7),
    Args(bools(2, 2), 1, constant_values=True),
    *(Args(floats(3, 1, 2), ((7, 1), (2, 0), (1, 6)), mode) for mode in ("edge", "reflect", "symmetric", "wrap")),
]

CASES = [
    Case(tt.concatenate, [Args([X, floats(2, 1, 4)], axis=1), Args([X, ints(2)], axis=None)], np.concatenate),
    Case(
        tt.diag,
        [Args(x, k) for x in (floats(3), floats(3, 5)) for k in (0, 1, -2)]
        + [Args(ints(2, 3), 7), Args(complexes(2)), Args(bools(4, 2))],
        np.diag,
        large=[lambda n: Args(floats(math.isqrt(n)), 1), lambda n: Args(floats(math.isqrt(n), math.isqrt(n)))],
    ),
    Case(
        tt.dimshuffle,
        [Args(floats(2, 1, 3), [2, "x", 0]), Args(X, (-1, 0, "x", 1)), Args(ints(1), []), Args(floats(), ["x"])],
        dimshuffle,
    ),
    Case(tt.pad, PADS, np.pad),
    Case(tt.param_pack_concat, [Args([X, floats(3), floats()])], lambda xs: np.concatenate(xs, axis=None)),
    Case(
        tt.param_pack_split,
        [Args(floats(11), [(2, 3), (), (0, 2), (4,)]), Args(floats(6), [(3, 2)])],
        param_pack_split,
        large=[lambda n: Args(floats(2 * n), [(n,), (n, 1)])],
    ),
    Case(tt.ravel, [Args(X), Args(ints())], np.ravel),
    Case(tt.resize, [Args(X, (5, 11)), Args(X, 5), Args(floats(2), (2, 2)), Args(ints(3), ()), Args(X, 0)], np.resize),
    Case(
        tt.split,
        [Args(X, 2), Args(X, [1, 3], axis=-1), Args(X, [3, 1, 9], axis=2), Args(X, 1), Args(ints(5), [-2])],
        np.split,
    ),
    Case(tt.swapaxes, [Args(X, 0, -1), Args(X, 1, 1)], np.swapaxes),
]
