"""Each mode of `pad`."""

from tests.numpy_api.drawing import call, case


def _pairs(d, x, low, high):
    def pair():
        return d.integer(low, high), d.integer(low, high)

    return d.pick(d.integer(low, high), pair(), [pair() for _ in x.shape])


@case("pad")
def _(d):
    x = d.array(ndim=(1, 3))
    mode = d.pick("constant", "edge", "wrap", "reflect", "symmetric")
    return call(
        x, _pairs(d, x, 0, 7), mode, **(d.some(constant_values=_pairs(d, x, 0, 3)) if mode == "constant" else {})
    )


@case("pad")
def _(d):
    x = d.array(ndim=(1, 2))
    return call(x, _pairs(d, x, 0, 12), d.pick("reflect", "symmetric"), reflect_type="odd")


@case("pad")
def _(d):
    x = d.array(ndim=(1, 3), finite=d.flavour == "other")
    return call(x, _pairs(d, x, 0, 7), "linear_ramp", **d.some(end_values=_pairs(d, x, 0, 9)))


@case("pad")
def _(d):
    mode = d.pick("maximum", "minimum", "mean", "median")
    x = d.array(kinds="biufc" if mode == "mean" else "biuf", ndim=(1, 3))  # Complex numbers have no order here.
    return call(x, _pairs(d, x, 0, 3), mode, **d.some(stat_length=_pairs(d, x, 1, 6)))


def _number_the_margins(line, widths, axis, options):
    line[: widths[0]] = axis + options["first"]


@case("pad")
def _(d):
    x = d.array(d.shape((1, 2), (1, 2)))
    return call(x, _pairs(d, x, 0, 1), _number_the_margins, first=3)
