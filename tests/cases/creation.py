from math import isqrt

import numpy as np

import teletensor as tt
from tests.support.cases import Args, Case, floats, ints, unary

SHAPES = [Args(3), Args((2, 3), dtype=np.int8), Args(()), Args((0, 2), dtype=tt.bfloat16), Args(2, dtype=bool)]
LONG = [Args, lambda n: Args(n, dtype=np.float16), lambda n: Args(n, dtype=np.int8)]

TRIANGLES = [*unary(), Args(floats(2, 4, 3), k=1), Args(floats(3, 4), k=-1), Args(floats(3, 4), k=9)]

CASES = [
    Case(
        tt.arange,
        [Args(5), Args(2, 11, 3), Args(1, 0, -0.25), Args(3, 1), Args(4, dtype=np.float32)],
        np.arange,
        large=LONG[:2],
    ),
    Case(tt.empty, SHAPES, np.zeros, large=LONG),
    Case(tt.empty_like, unary(), np.zeros_like),
    Case(
        tt.eye,
        [Args(3), Args(2, 4, k=1, dtype=bool), Args(4, 3, k=-2, dtype=tt.bfloat16), Args(2, k=5), Args(0)],
        np.eye,
        large=[lambda n: Args(isqrt(n), k=1), lambda n: Args(2, n, dtype=bool)],
    ),
    Case(tt.from_dlpack, unary(), np.from_dlpack, exempt={"scratch": "it is an upload, and no op"}),
    Case(
        tt.full,
        [Args((2, 3), 1.5), Args(2, 7, dtype=np.uint8), Args(2, True), Args((2, 3), floats(3))],
        np.full,
        large=[lambda n: Args(n, 1.5), lambda n: Args((2, n), floats(n))],
    ),
    Case(tt.full_like, [Args(floats(2, 3), 4), Args(floats(2), 4, dtype=np.int32)], np.full_like),
    Case(
        tt.linspace,
        [
            Args(floats(), floats(seed=1), 5),
            Args(floats(3), floats(2, 1), 4, endpoint=False),
            Args(0, 1, 7),
            Args(2, 3j, 3),
            Args(-4, 5, 6, dtype=np.int16),
            Args(1, 2, 1, dtype=np.float32),
            Args(1, 2, 0),
        ],
        np.linspace,
        large=[
            lambda n: Args(0, 1, n, dtype=np.int8),
            lambda n: Args(2, 3j, n),
            lambda n: Args(floats(n), floats(n), 2),
        ],
    ),
    Case(
        tt.meshgrid,
        [Args(floats(2), floats(3), floats(4)), Args(ints(2), floats(3), indexing="ij"), Args(floats(3))],
        np.meshgrid,
    ),
    Case(tt.ones, SHAPES, np.ones, large=LONG),
    Case(tt.ones_like, unary(), np.ones_like),
    Case(tt.tril, TRIANGLES, np.tril),
    Case(tt.triu, TRIANGLES, np.triu),
    Case(tt.zeros, SHAPES, np.zeros, large=LONG),
    Case(tt.zeros_like, unary(), np.zeros_like),
]
