"""Questions whose answers are Python values."""

from tests.numpy_api.drawing import call, case


@case("shape", "ndim", "size", "iscomplexobj", "isrealobj", "isscalar", "min_scalar_type", "iterable", on_host=True)
def _(d):
    x = d.array()
    return call(d.pick(x, x, [x, x], 3, [1j]))


@case("size", on_host=True)
def _(d):
    x = d.array()
    return call(x, d.axis(x))


@case("result_type", on_host=True)
def _(d):
    return call(d.array(), d.pick(d.array(), d.dtype(), 1, 1.5))


@case("can_cast", on_host=True)
def _(d):
    return call(
        d.array(), d.pick("bool", "i4", "f4", "c16"), **d.some(casting=d.pick("no", "safe", "same_kind", "unsafe"))
    )


@case("common_type", "shares_memory", "may_share_memory", on_host=True)
def _(d):
    return call(d.array(), d.array())


@case("array2string", "array_repr", "array_str", canonical=lambda text, *_, **__: list(text.encode()), on_host=True)
def _(d):
    return call(d.array(), **d.some(max_line_width=30, precision=1, suppress_small=True))
