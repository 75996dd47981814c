import numpy as np

from tests.numpy_api.drawing import call, case


@case("unique")
def _unique(d):
    x = d.array()
    if x.ndim and x.size:
        x = np.take(x, d.chance.integers(0, len(x), 6), axis=0)
    extras = {name: d.flag() for name in ("return_index", "return_inverse", "return_counts")}
    return call(x, **extras, **d.some(axis=d.axis(x), equal_nan=False))


@case("unique_all", "unique_counts", "unique_inverse")
@case("unique_values", canonical=lambda result, x: np.sort(result))
def _standard_unique(d):
    # NumPy leaves open which of several NaN an index names.
    return call(d.array(finite=d.name in ("unique_all", "unique_inverse")))


@case("isin")
def _isin(d):
    return call(d.array(), d.pick(d.array(), [1, 2]), False, d.flag(), **d.some(kind=d.pick("sort", "table")))


@case("union1d")
def _union(d):
    return call(d.array(), d.pick(d.array(), [1, 2]))


@case("intersect1d", "setdiff1d", "setxor1d")
def _two_sets(d):
    options = d.some(return_indices=True) if d.name == "intersect1d" else {}
    if d.flag():
        return call(d.array(), d.array(), **options)
    return call(*(d.chance.permutation(np.unique(d.array())) for _ in range(2)), assume_unique=True, **options)
