import numpy as np

from tests.numpy_api.drawing import call, case

UFUNCS = {u.__name__: u for u in vars(np).values() if isinstance(u, np.ufunc) and u is not np.isnat}
UNARY = [name for name, u in UFUNCS.items() if u.nin == 1]
BINARY = [name for name, u in UFUNCS.items() if u.nin == 2 and not u.signature]
ORDERING = ["maximum", "minimum", "fmax", "fmin", "less", "less_equal", "greater", "greater_equal"]
FOLDED = """add multiply maximum minimum fmax fmin logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor
    hypot logaddexp logaddexp2 subtract divide copysign"""


SCATTERED = "add subtract multiply maximum fmin bitwise_xor divide negative square"


def kinds_of(draw):
    """Complex numbers have no order here, and the reciprocal of an integer is a float: see docs/numpy.md."""
    name = draw.name.split(".")[0]
    if name in ORDERING:
        return "biuf"
    if name == "reciprocal":
        return "fc"
    return "biufc" if any("d" in types for types in UFUNCS[name].types) else "iu" if name in ("gcd", "lcm") else "biu"


def with_options(draw, *inputs):
    """NumPy leaves a new array's elements outside `where` arbitrary, so `where` comes with `out`."""
    ufunc, shape = UFUNCS[draw.name], np.broadcast_shapes(*map(np.shape, inputs))
    outs = tuple(draw.array(shape, dtype="f8") for _ in range(ufunc.nout))
    if any(np.iscomplexobj(x) for x in inputs):
        return call(*inputs)
    floats = {"dtype": "f8"} if ufunc.nout == 1 and any(types.endswith("d") for types in ufunc.types) else {}
    precise = all(np.result_type(x) in (np.float64, np.int64) for x in inputs)
    return draw.pick(
        call(*inputs),
        call(*inputs, order=draw.pick("C", "F"), subok=False, **floats),
        call(*inputs, *outs) if precise else call(*inputs, casting="unsafe"),
        call(*inputs, out=outs, where=draw.mask(shape[1:])) if precise else call(*inputs),
    )


@case(*UNARY)
def _(draw):
    return with_options(draw, draw.array(kinds=kinds_of(draw)))


@case(*BINARY)
def _(draw):
    x = draw.array(kinds=kinds_of(draw))
    y = draw.array(x.shape[draw.integer(0, 1) :], "i" if draw.name == "ldexp" else kinds_of(draw))
    if {x.dtype.char, y.dtype.char} == {"b", "B"}:  # Their floats are float32 here, and float16 in NumPy.
        y = y.astype(np.int16)
    return with_options(draw, x, draw.pick(y, y, 3))


@case(*(f"{name}.reduce" for name in [*FOLDED.split(), "gcd", "lcm"]))
def _(draw):
    x = draw.array(kinds=kinds_of(draw), ndim=(1, 3))
    if draw.name == "lcm.reduce":  # After an overflow the result depends on the order.
        x = x.astype(np.int64)
    options = draw.pick({}, {"initial": 2}, {"initial": 3, "where": draw.mask(x.shape[1:])})
    return call(x, draw.pick(draw.axis(x), draw.axes(x)), **draw.some(keepdims=True), **options)


@case(*(f"{name}.accumulate" for name in FOLDED.split()))
def _(draw):
    x = draw.array(draw.shape((1, 2), (1, 9)), kinds_of(draw))
    return call(x, draw.axis(x))


@case("add.reduceat", "multiply.reduceat", "maximum.reduceat", "bitwise_xor.reduceat", "subtract.reduceat")
def _(draw):
    x = draw.array(draw.shape((1, 2), (1, 12)), kinds_of(draw))
    axis = draw.axis(x)
    indices = draw.chance.integers(0, x.shape[axis] or 1, draw.integer(0, 4))
    return call(x, draw.pick(indices, np.sort(indices), indices.tolist()), axis)


@case("add.outer", "less.outer", "divmod.outer")
def _(draw):
    return call(draw.array(kinds="biuf", ndim=(0, 2)), draw.array(kinds="biuf", ndim=(0, 2)))


@case(*(f"{name}.at" for name in SCATTERED.split()))
def _(draw):
    x = draw.array(kinds="f" if draw.name == "divide.at" else kinds_of(draw).replace("b", ""), ndim=(1, 2))
    rows = draw.chance.integers(-len(x), len(x) or 1, draw.integer(0, 5) if len(x) else 0)
    index = draw.pick(rows, (rows, ...), slice(1, None), draw.mask(x.shape))
    if draw.name in ("negative.at", "square.at"):
        return call(x, index)
    return call(x, index, draw.pick(2, draw.array(x[index].shape, dtype=x.dtype)))


@case("matmul", "matvec", "vecmat", "vecdot")
def _(draw):
    batch, n, m = draw.shape(3)
    left, right = {"matmul": (2, 2), "matvec": (2, 1), "vecmat": (1, 2), "vecdot": (1, 1)}[draw.name]
    x, y = draw.array((batch, *(m, n)[-left:]), finite=True), draw.array((n, m)[:right], finite=True)
    if draw.name == "vecdot":
        return call(x, y, **draw.some(axis=-1, keepdims=True, dtype="c16"))
    axes = [(-2, -1)[-left:], (0, 1)[:right], (0, 1)[: left + right - 2]]
    return call(x, y, **draw.some(dtype="c16", axes=axes))
