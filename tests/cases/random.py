"""Parameters that leave a draw no choice, so that the generic tests apply. The distributions have their own tests."""

import numpy as np

import teletensor as tt
from tests.support.cases import Args, Case, bools, floats


def certain(value, shape=(), dtype=np.float64):
    return np.broadcast_to(value, shape or np.shape(value)).astype(dtype)


CASES = [
    Case(
        tt.random.uniform,
        [Args(2.5, 2.5, (3, 4)), Args(-1, -1, (3,), dtype=np.float32), Args(1, 1, (2, 0))],
        lambda low, high, *args, **kwargs: certain(low, *args, **kwargs),
        large=[lambda n: Args(0, 1, n), lambda n: Args(0, 1, n, dtype=np.float16)],
    ),
    Case(
        tt.random.normal,
        [Args(floats(3, 4), 0), Args(floats(4), 0.0, (3, 4)), Args(2, 0, (3,), dtype=np.float32)],
        lambda mean, std, *args, **kwargs: certain(mean, *args, **kwargs),
        large=[lambda n: Args(floats(n), floats(n, low=0)), lambda n: Args(0, 1, n, dtype=np.float16)],
    ),
    Case(tt.random.bernoulli, [Args(bools(3, 4)), Args(1.0, (3,)), Args(bools(4), (3, 4), dtype=np.int8)], certain),
    Case(
        tt.random.integers,
        [Args(-3, -2, (3, 4)), Args(255, 256, (3,), dtype=np.uint8), Args(2**63 - 1, 2**63)],
        np.random.default_rng(0).integers,
        large=[lambda n: Args(0, 129, n), lambda n: Args(0, 129, n, dtype=np.uint8)],
    ),
    Case(tt.random.permutation, [Args(0), Args(1)], np.random.default_rng(0).permutation, large=[Args]),
]
