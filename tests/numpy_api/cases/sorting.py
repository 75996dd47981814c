import numpy as np

from tests.numpy_api.drawing import Host, call, case


@case("sort", "argsort")
def _sort(d):
    x = d.array(ndim=(1, 3))
    # Only a stable order can be compared.
    how = d.pick({"kind": "stable"}, {"stable": True}, {"kind": "mergesort"})
    how = how if d.name == "argsort" else d.pick(how, {}, {"kind": "heapsort"}, {"kind": "x"})
    return call(a=x, **d.some(axis=d.pick(None, d.axis(x))), **how)


@case("sort_complex")
def _sort_complex(d):
    return call(d.array())


@case("lexsort")
def _lexsort(d):
    shape = d.shape((0, 2), side=(1, 8))
    keys = [d.pick(d.array(shape), d.mask(shape)) for _ in range(d.integer(1, 3))]
    return call(d.pick(tuple(keys), np.stack(keys)), **d.some(axis=d.pick(0, -1)))


def _partitioned(result, x, kth, axis=-1):
    """The elements at `kth`, and each stretch between them sorted."""
    result = np.asarray(result)
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    cuts = np.atleast_1d(kth) % max(x.shape[axis], 1)
    return [np.sort(part, axis) for part in np.split(result, np.sort([*cuts, *cuts + 1]), axis)]


def _taken(result, x, kth, axis=-1):
    return _partitioned(np.take_along_axis(x, np.asarray(result), axis), x, kth, axis)


@case("partition", canonical=_partitioned)
@case("argpartition", canonical=_taken)
def _partition(d):
    x = d.array(ndim=(1, 3))
    kth = d.pick(0, -1, 2, [0, -1], np.array([1, 0]), np.array(3))
    return call(x, kth, **d.some(axis=d.pick(None, d.axis(x))))


@case("searchsorted")
def _searchsorted(d):
    x, side = d.array(ndim=1), d.pick("left", "right")
    return d.pick(call(np.sort(x), v=d.array(), side=side), call(x, d.array(), side, np.argsort(x)))


@case("digitize")
def _digitize(d):
    bins = d.array(kinds="iuf", ndim=1, finite=True)
    return call(d.array(), d.pick(np.sort(bins), np.sort(bins)[::-1], Host(np.sort(bins)), bins), d.flag())
