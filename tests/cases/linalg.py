import functools

import numpy as np

import teletensor as tt
from tests.support.cases import Args, Case, complexes, floats, ints, of_kinds

la = tt.linalg


def regular(x):
    """Far from singular, and positive definite by either triangle. Not symmetric, to show which one is read."""
    return (x + 3 * x.shape[-1] * np.eye(x.shape[-1])).astype(x.dtype)


def matrices(*shape):
    return [floats(2, *shape), floats(*shape, dtype=np.float32), complexes(*shape), ints(*shape, low=-2, high=3)]


def samples(arrays, **keywords):
    return [Args(x, **keywords) for x in arrays]


SQUARE = matrices(3, 3)
REGULAR = list(map(regular, SQUARE))
OBLONG = [floats(3, 4), floats(3, 3), *matrices(4, 3)]
LOW_RANK = np.outer([1, 2, 3], [1, 0, 2, 1]).astype(np.float32)


def hermitian(a):
    lower = np.tril(a, -1)
    return lower + lower.conj().mT + a.real * np.eye(a.shape[-1], dtype=a.real.dtype)


def det(x):
    return np.where(np.isfinite(x).all((-2, -1)), np.linalg.det(x), np.nan)


def slogdet(x):
    return [np.where(np.isfinite(x).all((-2, -1)), part, np.nan) for part in np.linalg.slogdet(x)]


def as_complex(function):
    return lambda x: function(x.astype(np.result_type(x if x.dtype.kind in "fc" else float, np.complex64)))


def phases(vectors):
    return vectors.__array_namespace__().sum(vectors, axis=-2, keepdims=True)


def unsigned_eigh(eigh):
    """Vectors are unique only up to a factor, which must drop out of whatever is compared or differentiated."""

    @functools.wraps(eigh)
    def function(x):
        values, vectors = eigh(x)
        return values, vectors * x.__array_namespace__().conj(phases(vectors))

    return function


def in_order(eig):
    """Eigenvalues in a set order, with each eigenvector free of its phase."""

    @functools.wraps(eig)
    def function(x):
        xp, results = x.__array_namespace__(), eig(x)
        values, vectors = results if isinstance(results, tuple) else (results, None)
        order = xp.argsort(xp.real(values) + xp.imag(values) / 7, axis=-1)
        values = xp.take_along_axis(values, order, -1)
        if vectors is None:
            return values
        return values, xp.take_along_axis(vectors * xp.conj(phases(vectors)), order[..., None, :], -1)

    return function


def unsigned_svd(svd):
    @functools.wraps(svd)
    def function(x, **keywords):
        u, s, vh = svd(x, **keywords)
        return u * x.__array_namespace__().conj(phases(u)), s, vh * phases(u).mT

    return function


def magnitudes(results):
    return [np.abs(result) for result in results]


SOLVES = [
    Args(REGULAR[0], floats(3)),
    Args(regular(floats(3, 3)), floats(2, 3, 4)),
    Args(REGULAR[0], floats(2, 1, 3, 2)),
    Args(regular(floats(3, 3, 3)), floats(3, 3)),
    *map(Args, REGULAR[1:], [floats(3, dtype=np.float32), floats(3, 2), ints(3)]),
]
POWERS = [*(Args(SQUARE[0], n) for n in (3, 0, 1, 6)), Args(REGULAR[0], -2), *(Args(x, 2) for x in SQUARE[1:])]
DIAGONALS = [
    *(Args(floats(2, 3, 4), offset=offset) for offset in (2, -1, 0, 5)),
    *samples(of_kinds("biufc", 4, 3)),
]
VECTOR_NORMS = [
    *(Args(floats(3, 4), axis=0, ord=order) for order in (2, 3, np.inf, -np.inf, 1, 0, -1, 0.5)),
    Args(floats(2, 3, 4), axis=(0, -1), keepdims=True),
    *samples(of_kinds("bifc", 2, 3)),
]
MATRIX_NORMS = [
    *(Args(floats(2, 3, 4), ord=order) for order in ("fro", 1, 2, "nuc", -2, -1, np.inf, -np.inf)),
    *samples(matrices(4, 3), keepdims=True),
]
TOLERANT = [*samples(OBLONG), Args(LOW_RANK, rtol=1e-3), Args(SQUARE[0], rtol=np.array([0.01, 0.6], np.float32))]

QUICK = [lambda n: Args(floats(n // 16, 4, 4)), lambda _: Args(complexes(160, 160))]
"""One larger matrix would take many seconds."""
NO_RULE = {"gradient": "it raises, as tests/ops/test_linalg.py checks"}
UNBOUNDED = {"extremes_agree": "whether an infinite right-hand side gives NaN depends on the order of the steps"}

CASES = [
    Case(
        la.cholesky, [Args(REGULAR[0], upper=True), *samples(REGULAR), Args(REGULAR[2], upper=True)], np.linalg.cholesky
    ),
    Case(la.det, samples(SQUARE), det),
    Case(la.diagonal, DIAGONALS, np.linalg.diagonal),
    Case(in_order(la.eig), samples(SQUARE[:3]), in_order(as_complex(np.linalg.eig)), large=QUICK),
    Case(in_order(la.eigvals), samples(SQUARE[:3]), in_order(as_complex(np.linalg.eigvals)), large=QUICK),
    Case(unsigned_eigh(la.eigh), samples(SQUARE[:3]), unsigned_eigh(np.linalg.eigh)),
    Case(la.eigvalsh, samples(SQUARE[:3]), np.linalg.eigvalsh),
    Case(la.inv, samples(REGULAR), np.linalg.inv),
    Case(la.matrix_norm, MATRIX_NORMS, np.linalg.matrix_norm),
    Case(la.matrix_power, POWERS, np.linalg.matrix_power),
    Case(la.matrix_rank, TOLERANT, np.linalg.matrix_rank),
    Case(la.pinv, samples(OBLONG[:-1]), np.linalg.pinv),
    Case(la.pinv, TOLERANT[-2:], np.linalg.pinv, name="pinv_rtol", exempt=NO_RULE),
    Case(la.qr, [*samples(OBLONG[:-1]), Args(floats(3, 4), mode="complete")], np.linalg.qr),
    Case(la.qr, [Args(floats(4, 3), mode="complete")], np.linalg.qr, name="qr_complete", exempt=NO_RULE),
    Case(la.slogdet, samples(SQUARE), slogdet),
    Case(la.solve, SOLVES, np.linalg.solve, exempt=UNBOUNDED),
    Case(la.spd_det, samples(REGULAR), lambda a: np.linalg.det(hermitian(a))),
    Case(la.spd_inv, samples(REGULAR), lambda a: np.linalg.inv(hermitian(a))),
    Case(unsigned_svd(la.svd), samples(OBLONG[:-1], full_matrices=False), unsigned_svd(np.linalg.svd)),
    Case(la.svd, samples([floats(3, 4), floats(2, 4, 3)]), np.linalg.svd, "svd_full", 1, magnitudes, NO_RULE),
    Case(la.svdvals, samples(OBLONG[:-1]), np.linalg.svdvals),
    Case(la.trace, [*DIAGONALS, Args(ints(3, 3), dtype=np.int8)], np.linalg.trace),
    Case(la.vector_norm, VECTOR_NORMS, np.linalg.vector_norm),
]
