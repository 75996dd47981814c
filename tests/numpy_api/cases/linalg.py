"""Factorisations get finite matrices, since they raise for any other where NumPy often gives NaN."""

import numpy as np

from tests.numpy_api.drawing import call, case

ORDERS = (None, 1, -1, 2, -2, np.inf, -np.inf, "fro", "nuc")


def _matrices(d):
    return d.array(ndim=(2, 3), finite=True)


def _regular(d, shape=None):
    """Square matrices with a dominant diagonal."""
    *batch, side = shape or d.shape((1, 2), side=(1, 4))
    x = d.array((*batch, side, side), "iufc", finite=True)
    return x + np.diag(np.arange(side) * 15 + 40).astype(x.dtype)


@case("linalg.inv", "linalg.det", "linalg.slogdet", tolerance=10)
def _square(d):
    return call(a=_regular(d))


@case("linalg.solve", tolerance=10)
def _solve(d):
    a = _regular(d)
    # Small integers beside single precision stay single here, and are double in NumPy.
    kinds = "biu" if a.dtype.kind in "iu" else "fc"
    return call(a, b=d.array(d.pick(a.shape[-1:], (a.shape[-1], 2)), kinds, finite=True))


@case("linalg.matrix_power", tolerance=10)
def _power(d):
    return call(_regular(d), n=d.integer(-2, 3))


@case("linalg.cholesky", tolerance=10)
def _cholesky(d):
    return call(_regular(d), **d.some(upper=True))


def _spectrum(result, a):
    """Ours are always complex."""
    values = np.asarray(result[0] if isinstance(result, tuple | list) else result)
    values = values.astype(np.result_type(values, np.complex64))
    return np.sort(values.real), np.sort(values.imag)


@case("linalg.eig", "linalg.eigvals", canonical=_spectrum, tolerance=100)
def _eig(d):
    return call(_regular(d))


@case("linalg.eigvalsh", tolerance=10)
@case("linalg.eigh", canonical=lambda r, *_, **__: (r[0], r[1] * r[0][..., None, :] @ r[1].conj().mT), tolerance=100)
def _eigh(d):
    return call(_regular(d), **d.some(UPLO=d.pick("L", "U")))


def _unsigned(result, *_, **__):
    if isinstance(result, np.ndarray):
        return abs(result)
    return result[0] @ result[1], np.zeros_like(result[0]), np.zeros_like(result[1])


@case("linalg.qr", canonical=_unsigned, tolerance=30)
def _qr(d):
    return d.pick(call(_matrices(d), d.pick("reduced", "complete")), call(_regular(d), mode="r"))


def _recomposed(result, *_, **__):
    if isinstance(result, np.ndarray):
        return result
    u, s, vh = result
    rank = s.shape[-1]
    return s, u[..., :rank] * s[..., None, :] @ vh[..., :rank, :], np.zeros_like(u), np.zeros_like(vh)


@case("linalg.svd", canonical=_recomposed, tolerance=100)
def _svd(d):
    hermitian = d.flag()
    return call(_regular(d) if hermitian else _matrices(d), d.flag(), d.flag(), hermitian)


@case("linalg.svdvals", tolerance=10)
def _svdvals(d):
    return call(_matrices(d))


@case("linalg.pinv", tolerance=100)
def _pinv(d):
    x = _matrices(d)
    x = x if x.size else x.astype(np.result_type(x, 1.0))  # NumPy leaves an empty matrix its integer dtype.
    square = _regular(d, (3,))
    return d.pick(call(x, 0.0123), call(x, rtol=0.0123), call(square), call(square, hermitian=True))


@case("linalg.matrix_rank")
def _rank(d):
    x = d.array(ndim=(1, 3), finite=True)
    x = x if x.size else np.ones((2, 2))  # Older versions of NumPy refuse an empty matrix.
    return d.pick(call(x, 1.234), call(x, rtol=0.0123), call(_regular(d, (3,)), **d.some(tol=50.1), hermitian=True))


@case("linalg.lstsq", tolerance=1000)
def _lstsq(d):
    a = d.array(ndim=2, finite=True)
    a = d.pick(a, np.concatenate([a, a], axis=1))
    b = d.array((len(a), *d.pick((), (2,))), finite=True)
    return call(a, b, **d.pick({"rcond": 1e-9}, {"rcond": 0.123}, {}))


@case("linalg.norm", tolerance=10)
def _norm(d):
    order = d.pick(*ORDERS, 0, 3)
    x = d.array(finite=order in (2, -2, "nuc"))
    axis = d.pick(None, d.axis(x), (-1, 0), (0, 1))
    return call(x, order, axis, d.flag())


@case("linalg.vector_norm", tolerance=10)
def _vector_norm(d):
    x = d.array(ndim=(1, 3))
    return call(x, **d.some(axis=d.axis(x), keepdims=True, ord=d.pick(0, 1, 3, np.inf)))


@case("linalg.matrix_norm", tolerance=10)
def _matrix_norm(d):
    return call(_matrices(d), **d.some(keepdims=True, ord=d.pick(*ORDERS[1:])))


@case("linalg.cond", tolerance=30)
def _cond(d):
    x, order = _regular(d), d.pick(*ORDERS)
    if x.ndim == 3 and x.size and order != "nuc":
        x[0] = 0
    return call(x, order)


@case("linalg.multi_dot", tolerance=10)
def _multi_dot(d):
    sides = d.shape((3, 6))
    shapes = [sides[i : i + 2] for i in range(len(sides) - 1)]
    shapes[0], shapes[-1] = shapes[0][d.flag() :], shapes[-1][: 1 + d.flag()]
    dtype = d.dtype()
    return call([d.array(shape, dtype=dtype, finite=True) for shape in shapes])


@case("linalg.tensorinv", tolerance=10)
def _tensorinv(d):
    x = _regular(d, (4,))
    return d.pick(call(x.reshape(2, 2, 4)), call(x.reshape(4, 2, 2), ind=1), call(x.reshape(2, 2, 4), 1))


@case("linalg.tensorsolve", tolerance=10)
def _tensorsolve(d):
    a, b = _regular(d, (4,)).reshape(2, 2, 4), d.array((2, 2), finite=True)
    return d.pick(call(a, b), call(np.moveaxis(a, -1, 0), b, axes=(0,)))


@case("linalg.diagonal", "linalg.trace")
def _diagonal(d):
    return call(d.array(ndim=(2, 3)), **d.some(offset=d.integer(-2, 2)))


@case("linalg.matrix_transpose")
def _transpose(d):
    return call(d.array(ndim=(1, 3)))


@case("linalg.matmul", "linalg.vecdot", "linalg.cross")
def _products(d):
    return call(d.array((*d.shape((0, 2)), 3), "iufc"), d.array((3,), "iufc"))


@case("linalg.outer")
def _outer(d):
    return call(d.array(ndim=1), d.array(ndim=1))
