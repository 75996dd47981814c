"""New tensors, ranges and patterned matrices."""

import numpy as np

from tests.numpy_api.drawing import Host, call, case


def zeroed(result, *args, **kwargs):
    return np.zeros_like(result)


@case("array")
def _(d):
    x = d.array()
    options = d.some(dtype="c16", copy=d.pick(True, None), order=d.pick(*"CFAK"), ndmin=d.integer(0, 4), subok=True)
    return call(d.pick(x, x.tolist(), [x, x]), **options, like=x)


@case("asarray", "asanyarray")
def _(d):
    return call(d.array(), d.pick(None, "c16"), d.pick(None, *"CFAK"), like=d.array())


@case("asarray_chkfinite")
def _(d):
    return call(Host(d.array()), d.pick(None, "c16"), d.pick(None, *"CFAK"))


@case("ascontiguousarray", "asfortranarray")
def _(d):
    # A 0-d tensor stays 0-d in ascontiguousarray.
    return call(d.array(ndim=(int(d.name == "ascontiguousarray"), 3)), **d.some(dtype="c16"), like=d.array())


@case("require")
def _(d):
    return call(d.array(), d.pick(None, "c16"), d.pick(None, "F", ["C", "W"], ["OWNDATA", "A"], "CF"), like=d.array())


@case("copy")
def _(d):
    return call(a=d.array(), **d.some(order=d.pick(*"CFAK"), subok=True))


@case("astype")
def _(d):
    return call(d.array(finite=True), d.pick("bool", "i4", "f4", "c16"), **d.some(copy=False))


@case("zeros", "ones")
@case("empty", canonical=zeroed)
def _(d):
    return call(d.shape(), d.dtype(), d.pick(*"CF"), **d.some(like=d.array()))


@case("full")
def _(d):
    shape = d.shape()
    return call(shape, d.pick(2, 1.5, d.array(shape[1:])), **d.some(dtype="c16", order="F"), like=d.array())


@case("zeros_like", "ones_like", "full_like")
@case("empty_like", canonical=zeroed)
def _(d):
    fill = [d.pick(2, 1.5, True)] if d.name == "full_like" else []
    return call(d.array(), *fill, **d.some(dtype=d.dtype(), order=d.pick(*"CFAK"), subok=False, shape=d.shape()))


@case("eye", "tri")
def _(d):
    rows, columns = d.shape(2)
    return call(rows, **d.some(M=columns, k=d.integer(-6, 6), dtype=d.dtype(), like=d.array()))


@case("identity")
def _(d):
    return call(*d.shape(1), **d.some(dtype=d.dtype(), like=d.array()))


@case("arange")
def _(d):
    return d.pick(
        call(d.integer(-1, 6), like=d.array()),
        call(stop=5),
        call(start=d.integer(-3, 3), stop=d.pick(4, 2.5), step=d.pick(1, -1, 0.25), **d.some(dtype="f4")),
    )


@case("linspace", "logspace", "geomspace", tolerance=4)
def _(d):
    shape = d.shape((0, 2))
    start, stop = d.array(shape, "ifc", finite=True), d.pick(3, 0.75, d.array(shape[1:], "ifc", finite=True))
    options = d.some(endpoint=d.flag(), axis=d.integer(-1, len(shape)), dtype="c16")
    if d.name == "linspace":
        options |= d.some(retstep=True)
    if d.name == "geomspace" and np.iscomplexobj(stop):
        stop += 0.1  # Between opposite bounds, rounding decides which way the arc goes.
    if d.name == "logspace":
        options |= d.some(base=d.pick(2, np.full(shape, 1.5)))
    if start.dtype.itemsize < 16 and start.dtype.kind in "fc" and d.name != "geomspace":
        # NumPy computes these in single precision even where the result has double.
        start = start.astype(np.promote_types(start.dtype, "f8")) if options else start
    return call(start, stop, d.integer(0, 6), **options)


@case("frombuffer")
def _(d):
    x = d.array()
    return call(x.tobytes(), x.dtype, **d.some(count=x.size // 2, like=x))


@case("fromiter")
def _(d):
    x = d.array(ndim=1)
    return call(x.tolist(), x.dtype, **d.some(count=x.size // 2, like=x))


@case("fromstring")
def _(d):
    return call("1, 2, 3", d.dtype("if"), sep=",", **d.some(count=2, like=d.array()))


@case("loadtxt", "genfromtxt")
def _(d):
    return call(["1,2,3", "4,nan,6"], delimiter=",", **d.some(usecols=(0, 1), unpack=True, like=d.array()))


@case("diag", "diagflat")
def _(d):
    return call(v=d.array(ndim=(1, 2)), k=d.integer(-4, 4))


@case("tril", "triu")
def _(d):
    return call(m=d.array(ndim=(2, 3)), k=d.integer(-4, 4))


@case("vander")
def _(d):
    return call(d.array(kinds="biuf", ndim=1), **d.some(N=d.integer(0, 4), increasing=True))


@case("bartlett", "blackman", "hamming", "hanning", "kaiser")
def _(d):
    return call(d.integer(0, 9), *[2.5] * (d.name == "kaiser"))
