import numpy as np
from scipy.special import expit

import teletensor as tt
from teletensor._core.dispatch import apply
from teletensor_protocol.ops.elem import ELEMWISE
from tests.cases.special import in_floats
from tests.support.cases import Args, Case, floats, ints


def operands(count):
    """The values reach past -3 and 3, where some of the modes change formula."""
    wide = [floats(3, 4, low=-5, high=5, seed=seed) for seed in range(count)]
    samples = [Args(*wide), Args(*(x.astype(np.float32) for x in wide))]
    if count > 1:
        samples += [Args(wide[0][0], *wide[1:]), Args(1.5, *wide[1:]), Args(*wide[:-1], 1.5)]
    return [*samples, Args(*(ints(3, 4, dtype=np.int16, seed=seed) for seed in range(count)))]


def fast_tanh(x):
    return np.where(np.isinf(x), x, x * (27 + x**2) / (27 + 9 * x**2))


def fast_tanh_grad(x, y):
    """By the quotient rule."""
    slope = ((27 + 3 * x**2) * (27 + 9 * x**2) - 18 * x**2 * (27 + x**2)) / (27 + 9 * x**2) ** 2
    return np.where(np.isinf(x), 1 / 9, slope) * y


def h_swish(x):
    return x * np.clip(x + 3, 0, 6) / 6


def rmulh(x, y):
    limits = np.iinfo(np.result_type(x, y))
    scale = int(limits.max) + 1
    exact = (2 * np.asarray(x).astype(object) * np.asarray(y).astype(object) + scale) // (2 * scale)
    return np.minimum(np.asarray(exact, np.int64), limits.max).astype(limits.dtype)


FORMULAS = {
    "abs_grad": (2, lambda x, y: np.where(x > 0, y, -y)),
    "cond_leq_mov": (3, lambda x, y, z: np.where(x <= y, z, 0)),
    "fast_tanh": (1, in_floats(fast_tanh)),
    "fast_tanh_grad": (2, in_floats(fast_tanh_grad)),
    "fuse_add_h_swish": (2, in_floats(lambda x, y: h_swish(x + y))),
    "fuse_add_relu": (2, lambda x, y: np.maximum(x + y, 0)),
    "fuse_add_sigmoid": (2, in_floats(lambda x, y: expit(x + y))),
    "fuse_add_tanh": (2, in_floats(lambda x, y: np.tanh(x + y))),
    "fuse_mul_add3": (3, lambda a, b, c: a * b + c),
    "fuse_mul_add4": (4, lambda a, b, c, d: a * b + c * d),
    "h_swish": (1, in_floats(h_swish)),
    "h_swish_grad": (2, in_floats(lambda x, y: np.select([x < -3, x > 3], [0, y], y * (2 * x + 3) / 6))),
    "sigmoid_grad": (2, lambda x, y: x * (1 - x) * y),
    "switch_gt0": (2, lambda x, y: np.where(x > 0, y, 0)),
    "tanh_grad": (2, lambda x, y: (1 - x * x) * y),
}


def full_range(dtype, seed):
    return ints(3, 4, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max, dtype=dtype, seed=seed)


CASES = [
    *(Case(getattr(tt.elem, name), operands(count), formula) for name, (count, formula) in FORMULAS.items()),
    Case(
        tt.elem.rmulh,
        [Args(full_range(dtype, 0), full_range(dtype, 1)) for dtype in (np.int8, np.uint8, np.int16, np.int32)],
        rmulh,
    ),
    Case(
        lambda *inputs: apply(ELEMWISE, *inputs, mode="FUSE_MUL_ADD3"),
        operands(3),
        FORMULAS["fuse_mul_add3"][1],
        name="elemwise",
        exempt={"gradient": "only Execute runs this op; the function issues the mode's own"},
    ),
]
