import numpy as np

from tests.numpy_api.drawing import call, case

ESTIMATORS = ("auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges")


def _edges(d):
    return np.unique([-3, 4, *d.array((3,), "if", finite=True)])


def _range(d):
    return d.pick((-2, 2), (-1.5, 6.5), (1, 1))


@case("histogram", "histogram_bin_edges")
def _histogram(d):
    x = d.array(kinds="iuf")
    options = d.some(range=_range(d), weights=d.array(x.shape, "ifc", finite=True))
    if d.name == "histogram":
        options |= d.some(density=True)
    return call(x, d.pick(1, 4, _edges(d), _edges(d).tolist()), **options)


@case("histogram", "histogram_bin_edges")
def _estimated(d):
    x = d.array(d.shape(1, side=(1, 60)), "iuf")
    return call(a=x, bins=d.pick(*ESTIMATORS), **d.some(range=_range(d)))


def _options(d, size, rank):
    bins = d.pick(3, [d.pick(2, 4, _edges(d)) for _ in range(rank)])
    ranges = [d.pick(None, _range(d)) for _ in range(rank)]
    return d.some(bins=bins, range=ranges, density=True, weights=d.array((size,), "if", finite=True))


@case("histogramdd", tolerance=1e7)  # Edges in float32 give densities in float64.
def _histogramdd(d):
    (size,), rank = d.shape(1, side=(1, 12)), d.integer(1, 3)
    x = d.array((size, rank), "iuf")
    return call(d.pick(x, list(x.T), x[:, 0] if rank == 1 else x), **_options(d, size, rank))


@case("histogram2d", tolerance=1e7)
def _histogram2d(d):
    shape = d.shape(1, side=(1, 12))
    options = _options(d, *shape, 2) | d.pick({}, {}, {"bins": np.array([-2, 0, 1, 3])})
    return call(d.array(shape, "iuf"), d.array(shape, "iuf"), **options)


@case("bincount")
def _bincount(d):
    x = abs(d.array(kinds="biu", ndim=1))
    # NumPy ignores the weights of no elements, and so gives integers.
    return call(x, **d.some(weights=d.array(x.shape, "if") if x.size else None, minlength=12))


@case("bincount")
def _bincount_of_a_list(d):
    return call(d.pick([], [2, 0, 2]), minlength=d.integer(0, 4))
