import numpy as np

from tests.numpy_api.drawing import call, case


@case("poly", tolerance=30)
def _poly(d):
    side = d.integer(1, 3)
    return call(d.pick(d.array(ndim=1, finite=True), d.array((side, side), "if"), np.array([1j, -1j, 2])))


def _from_roots(result, p):
    """Multiple roots are ill-conditioned, and their order is open; the polynomial that has them is neither."""
    return np.poly(np.asarray(result, complex)) + np.zeros(1, complex), np.zeros(0, result.dtype)


@case("roots", canonical=_from_roots, tolerance=1e9)
def _roots(d):
    p = d.array(kinds="ifc", ndim=1)
    # NumPy looks for tensors among the elements, so that it never hands over a call with none.
    return call(np.pad(p, (d.integer(0, 1) if p.size else 1, d.integer(0, 2))))


@case("polyadd", "polysub", "polymul")
def _arithmetic(d):
    return call(d.array(ndim=(0, 1)), d.pick(d.array(ndim=1), [0, 1, 2]))


@case("polydiv", tolerance=30)
def _polydiv(d):
    # A power of two divides exactly. Otherwise rounding decides how long the remainder is.
    v = d.array(kinds="iufc", ndim=1)
    return call(d.array((d.integer(1, 6),)), np.concatenate([np.array([d.pick(1, 2)], v.dtype), v]))


@case("polyder")
def _polyder(d):
    return call(d.array(ndim=1), **d.some(m=d.integer(-1, 3)))


@case("polyint")
def _polyint(d):
    return call(d.array(ndim=1), **d.some(m=d.integer(0, 3), k=d.pick(2, d.array(ndim=1))))


@case("polyval")
def _polyval(d):
    return call(d.array(ndim=1), d.pick(d.array(), 2, 0.5))


def _with_plain_rcond(result, *_, full=False, **__):
    return [*result[:4], float(result[4])] if full else result


@case("polyfit", canonical=_with_plain_rcond, tolerance=1000)
def _polyfit(d):
    (size,) = d.shape(1, side=(5, 9))
    x = d.chance.permutation(np.arange(size) - 3).astype(d.dtype("if"))
    y = d.array((size, *d.pick((), (2,))), "iufc", finite=True)
    options = d.some(w=d.chance.integers(1, 4, size), full=True, cov=d.pick(True, "unscaled"), rcond=1e-9)
    return call(x, y, d.integer(0, 3), **options)
