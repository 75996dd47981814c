import numpy as np

from tests.numpy_api.drawing import call, case


def operand(draw, shape=None):
    x = draw.array(shape)
    return draw.pick(x, np.asarray(abs(x)), np.asarray(x / 4))


@case(*(f"emath.{name}" for name in ["sqrt", "log", "log2", "log10", "arccos", "arcsin", "arctanh"]))
def _(draw):
    return call(operand(draw))


@case("emath.logn", "emath.power", tolerance=10)
def _(draw):
    x = operand(draw)
    return call(x, draw.pick(2, -2, operand(draw, x.shape)))
