import numpy as np

from tests.numpy_api.drawing import call, case


def _with_out(d, function, *args, **kwargs):
    with np.errstate(all="ignore"):
        out = np.zeros_like(function(*args, **kwargs))
    return call(*args, **kwargs, **d.some(out=out.astype(np.int64) if out.dtype == np.uint64 else out))


@case("dot")
def _dot(d):
    a = d.array(ndim=(1, 3))
    b = d.array(d.pick(a.shape[-1:], (a.shape[-1], 2), (3, a.shape[-1], 2)))
    return _with_out(d, np.dot, a, b)


@case("vdot")
def _vdot(d):
    a = d.array()
    return call(a, d.array(d.pick(a.shape, (a.size,))))


@case("inner")
def _inner(d):
    a = d.array()
    # BLAS may skip a product with a zero scalar, which NaN would survive.
    return call(a, d.pick(2, d.array((*d.shape((0, 2)), *a.shape[-1:]), finite=not a.ndim)))


@case("outer")
def _outer(d):
    return _with_out(d, np.outer, d.array(), d.array())


@case("kron")
def _kron(d):
    return call(d.array(), d.pick(d.array(), d.array(), [1, 2]))


@case("cross")
def _cross(d):
    batch = d.shape((0, 2))
    a, b = d.array((*batch, d.pick(2, 3, 3))), d.array((*batch[1:], d.pick(2, 3, 3)))
    return d.pick(call(a, b), call(np.moveaxis(a, -1, 0), b, axisa=0, axisc=0), call(a.T, a.T[::-1], axis=0))


@case("trace")
def _trace(d):
    x = d.array(ndim=(2, 4))
    first, second = d.chance.permutation(x.ndim)[:2].tolist()
    return _with_out(d, np.trace, x, d.integer(-2, 2), first, second - x.ndim, **d.some(dtype=np.complex128))


@case("tensordot", "linalg.tensordot")
def _tensordot(d):
    a = d.array(ndim=(2, 3))
    return d.pick(call(a, d.array((*a.shape[-2:], 2))), call(a, d.array(a.shape), axes=([0, 1], [0, 1])))


@case("einsum")
def _einsum(d):
    i, j, k = d.shape(3)
    a, b = d.array((i, j), finite=True), d.array((j, k), finite=True)
    args = d.pick(("ij,jk", a, b), (a, [0, 1], b, [1, 2], [2, 0]), ("...j->j...", d.array((i, j))), (a, [1, 0]))
    args = d.pick(args, args, (a, np.array([0, 1]), b, [1, 2], np.array([2])))
    # NumPy ignores both where it returns a view.
    options = d.some(dtype=np.complex128, order=d.pick("F", "a")) if len(args) > 2 else {}
    return _with_out(d, np.einsum, *args, **options)


@case("einsum")
def _einsum_casting(d):
    return call("ij,j", d.array((2, 3), "iuf"), d.array((3,), "iuf"), dtype="f4", casting=d.pick("safe", "same_kind"))


@case("einsum_path", on_host=True, canonical=lambda result, *_, **__: hash(str(list(result))))
def _einsum_path(d):
    i, j, k = d.shape(3)
    return call("ij,jk,k", d.array((i, j)), d.array((j, k)), d.array((k,)), **d.some(optimize="optimal"))
