import numpy as np

import teletensor as tt
from tests.support.cases import Args, Case, floats, ints

X = floats(2, 3, 4)

CASES = [
    Case(tt.broadcast_arrays, [Args(floats(3, 1), ints(4), X), Args(X)], np.broadcast_arrays),
    Case(
        tt.broadcast_to,
        [Args(floats(3, 1), (2, 3, 4)), Args(ints(), (2,))],
        np.broadcast_to,
        large=[lambda n: Args(floats(n), (2, n))],
    ),
    Case(
        tt.concat,
        [Args([X, floats(2, 1, 4)], axis=1), Args([ints(2), floats(3)]), Args([X, floats(5)], axis=None)],
        np.concat,
    ),
    Case(tt.expand_dims, [Args(X, axis=0), Args(X, axis=-1), Args(X, axis=(0, 3))], np.expand_dims),
    Case(tt.flip, [Args(X), Args(X, axis=-1), Args(X, axis=(0, 1)), Args(X, axis=())], np.flip),
    Case(tt.matrix_transpose, [Args(X)], np.matrix_transpose),
    Case(tt.moveaxis, [Args(X, 0, -1), Args(X, (2, 0), (0, 1))], np.moveaxis),
    Case(tt.permute_dims, [Args(X, (2, 0, 1)), Args(X, (0, -1, 1))], np.permute_dims),
    Case(
        tt.repeat,
        [Args(X, [2, 0, 3], axis=1), Args(X, 2), Args(X, 3, axis=-1), Args(ints(2), [1, 2]), Args(X, [0], axis=0)],
        np.repeat,
    ),
    Case(
        tt.repeat,
        [
            Args(X, np.array([2, 0, 3]), axis=1),
            Args(floats(3), np.array(2)),
            Args(X, np.array([1, 2], np.uint8), axis=0),
        ],
        np.repeat,
        name="repeat_by_tensor",
        exempt={"jit": "the shape of the result depends on the counts"},
    ),
    Case(tt.reshape, [Args(X, (6, 4)), Args(X, (-1,)), Args(X, (2, 3, 2, 1, 2), copy=True)], np.reshape),
    Case(
        tt.roll,
        [
            Args(X, 5),
            Args(X, -1, axis=1),
            Args(X, (1, 7), axis=(0, 2)),
            Args(X, 1, axis=(1, 2)),
            Args(X, (1, 2), axis=2),
        ],
        np.roll,
    ),
    Case(tt.squeeze, [Args(floats(1, 3, 1)), Args(floats(1, 3, 1), axis=-1)], np.squeeze),
    Case(
        tt.stack,
        [Args([X, floats(2, 3, 4, seed=1)], axis=-2), Args([ints(2), floats(2)])],
        np.stack,
        large=[lambda n: Args([floats(n), ints(n)], axis=1)],
    ),
    Case(
        tt.tile, [Args(X, (2, 1, 3)), Args(floats(3), (2, 2)), Args(X, 2), Args(X, (0, 1)), Args(ints(), ())], np.tile
    ),
    Case(
        tt.unstack,
        [Args(X), Args(X, axis=-1), Args(floats(3)), Args(floats(1, 2))],
        np.unstack,
        large=[lambda n: Args(floats(2, n))],
    ),
]
