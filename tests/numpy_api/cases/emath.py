import numpy as np

from tests.numpy_api.drawing import call, case


def operand(draw, shape=None):
    """No infinities, for which the engines' complex functions differ."""
    x = draw.array(shape)
    x = np.where(np.isinf(x), 1, x).astype(x.dtype)
    return draw.pick(x, np.asarray(abs(x)), np.asarray(x / 4))


@case(*(f"emath.{name}" for name in ["sqrt", "log", "log2", "log10", "arccos", "arcsin", "arctanh"]))
def _(draw):
    return call(operand(draw))


def in_single_precision(result, *_, **__):
    """A result in double precision may come from a logarithm in single. Complex poles differ between the engines."""
    rounded = np.where(np.isfinite(result), result, np.nan).astype(np.complex64)
    return str(result.dtype), rounded


@case("emath.logn", "emath.power", canonical=in_single_precision, tolerance=30)
def _(draw):
    x = operand(draw)
    return call(x, draw.pick(2, -2, operand(draw, x.shape)))
