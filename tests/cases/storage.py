from functools import partial

import numpy as np

import teletensor as tt
from tests.support.cases import Args, Case, floats, ints, unary


def add_update(dest, delta, alpha=1, beta=1, bias=0, disable=False):
    if not disable:
        dest[...] = alpha * dest + beta * delta + bias
    return dest


def copy_data(dst, src, count=None, *, dst_offset=0, src_offset=0):
    part = src.ravel()[src_offset:][:count]
    dst.flat[dst_offset : dst_offset + part.size] = part
    return dst


COPIES = [
    Args(floats(3, 4), floats(2, 6, seed=1)),
    Args(floats(3, 4), floats(2, 5), 6, dst_offset=5, src_offset=3),
    Args(ints(5), ints(2, 2), src_offset=1),
]
UPDATES = [
    Args(floats(3, 4), floats(3, 4, seed=1)),
    Args(floats(3, 4), floats(4), alpha=0.5, beta=floats(), bias=1),
    Args(floats(3, dtype=np.float32), floats(3), disable=np.array(True)),
    Args(ints(3), 2, beta=3),
    Args(floats(3, dtype=np.float32), floats(3), alpha=floats(3, seed=1), disable=np.array(False)),
    Args(floats(), 1.5, alpha=0.5, bias=2),
]

CASES = [
    Case(tt.add_update, UPDATES, add_update, exempt={"gradient": "it works in place"}),
    Case(tt.ascontiguousarray, [Args(floats(3, 4)), Args(ints(3), np.float32)], partial(np.asarray, order="C")),
    Case(tt.astype, [Args(floats(3), np.float64), Args(ints(3), np.float32), Args(floats(3), bool)], np.astype),
    Case(tt.copy, unary(), np.copy),
    Case(tt.copy_data, COPIES, copy_data, exempt={"gradient": "it works in place"}),
    Case(
        tt.scalar,
        [Args(2.5), Args(True), Args(3, np.float32), Args(floats())],
        np.array,
        exempt={"scratch": "it takes one number"},
    ),
]
