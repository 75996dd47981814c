import numpy as np

import teletensor as tt
from tests.support.cases import Args, Case, along_axes, bools, floats, ints

X = floats(2, 3, 4)
Q = np.array([0.1, 0.45, 0.9])


def top_k(x, k, axis=-1):
    def largest(line):
        key = [(bool(np.isnan(value)), 0 if np.isnan(value) else value, -i) for i, value in enumerate(line.tolist())]
        return np.array(sorted(range(len(line)), key=key.__getitem__, reverse=True)[:k], np.int64)

    indices = np.apply_along_axis(largest, axis, x)
    return np.take_along_axis(x, indices, axis), indices


def quantile(x, q, **keywords):
    """An integer q picks an element. Older NumPy still interpolates, which turns an infinity into NaN."""
    return np.quantile(x, q, **({"method": "lower"} if type(q) is int else {}) | keywords)


CASES = [
    Case(tt.median, along_axes("biuf"), np.median),
    Case(
        tt.quantile,
        [
            Args(X, 0.3),
            Args(X, Q, axis=1),
            Args(X, Q[:, None], axis=(2, 0), keepdims=True),
            Args(X, 1, axis=-1),
            Args(floats(7, dtype=np.float32), 0.25),
            Args(ints(3, 5), [0, 0.5, 1], axis=1),
            Args(ints(3, 5), 0.6, axis=1, method="lower"),
            *(Args(X, Q, axis=2, method=method) for method in ("lower", "higher", "nearest", "midpoint")),
        ],
        quantile,
    ),
    Case(
        tt.top_k,
        [Args(X, 2), Args(X, 3, axis=1), Args(X, 0), Args(ints(3, 20, low=0, high=4), 7), Args(bools(9), 6)],
        top_k,
    ),
]
