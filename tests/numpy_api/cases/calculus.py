import numpy as np

from tests.numpy_api.drawing import call, case


@case("diff")
def _diff(d):
    x = d.array(ndim=(1, 3))
    return call(x, d.integer(1, 3), d.axis(x), *[d.array(x.shape), d.array(())][: d.integer(0, 2)])


@case("ediff1d")
def _ediff1d(d):
    x = d.array()
    return call(x, **d.some(to_end=d.pick(1, d.array()), to_begin=d.array(dtype=x.dtype)))


def _coordinates(d, length):
    return d.pick(np.arange(length), np.cumsum(d.chance.integers(1, 4, length)) / 2)


@case("gradient")
def _gradient(d):
    f = d.array(d.shape((1, 3), side=(2, 5)))
    axis = d.axes(f)
    axes = range(f.ndim) if axis is None else np.atleast_1d(axis)
    each = [d.pick(2, np.array(0.5), _coordinates(d, f.shape[position])) for position in axes]
    return call(f, *d.pick([], [0.25], each, each), axis=axis, **d.some(edge_order=2))


@case("trapezoid")
def _trapezoid(d):
    y = d.array(ndim=(1, 3))
    axis = d.axis(y)
    return call(y, axis=axis, **d.pick({}, {"dx": 2}, {"x": d.array(y.shape)}, {"x": d.array((y.shape[axis],))}))


@case("interp")
def _interp(d):
    knots = np.sort(d.array(kinds="iuf", ndim=1, finite=True))
    options = d.pick(d.some(left=-7, right=np.array(0.5)), {"period": d.pick(30, -40.5)})
    knots = np.unique(knots) if "period" in options else knots  # NumPy's order of equal knots is then open.
    return call(d.array(kinds="biuf"), knots, d.array(knots.shape), **options)


def _parts(result, *_, **__):
    return result.real, result.imag


@case("interp", canonical=_parts)
def _interp_of_infinite_parts(d):
    values = d.array((40,), dtype="c16", finite=True)
    values.imag[::3] = d.pick(np.inf, -np.inf, np.nan)
    return call(np.arange(39) + 0.5, np.arange(40), values)


@case("convolve", "correlate")
def _convolve(d):
    a, v = (d.array(d.shape(d.pick(1, 1, 1, 1, 0), side=(1, 8))) for _ in range(2))
    return call(a, d.pick(v, v, [1, 2]), **d.some(mode=d.pick("full", "same", "valid")))
