"""Seeded inputs for NumPy's functions, and the table of cases that use them."""

from typing import NamedTuple

import numpy as np

CASES = {}
"""By a name within `numpy`, such as `linalg.det` or `add.reduce`."""

_DTYPES = {"b": ["?"], "i": ["i8", "i4", "i1"], "u": ["u1"], "f": ["f8", "f4"], "c": ["c16", "c8"]}
_FLAVOURS = ["plain", "integer", "nan", "empty", "plain", "other"]


class Call(NamedTuple):
    args: tuple
    kwargs: dict


class Case(NamedTuple):
    make: object
    canonical: object
    tolerance: float
    on_host: bool


class Host(NamedTuple):
    """An array that is passed as it is. All others become tensors."""

    array: np.ndarray


def call(*args, **kwargs):
    return Call(args, kwargs)


def case(*names, canonical=None, tolerance=1, on_host=False):
    """Decorates a function from a `Draw` to a `call`. A name may have several cases.

    `canonical(result, *args, **kwargs)` removes what NumPy leaves open, such as an order or a sign, from both results.
    `tolerance` multiplies the usual one. With `on_host` the result is a Python value, as a shape or a bool is.
    """

    def register(make):
        for name in names:
            CASES.setdefault(name, []).append(Case(make, canonical, tolerance, on_host))
        return make

    return register


class Draw:
    """The examples of a case take turns at floats, integers, NaN and infinities, no elements, and other dtypes."""

    def __init__(self, name, number):
        self.name = name
        self.flavour = _FLAVOURS[number % len(_FLAVOURS)]
        self.chance = np.random.default_rng([number, *name.encode()])

    def pick(self, *choices):
        return choices[self.chance.integers(len(choices))]

    def flag(self):
        return self.pick(False, True)

    def integer(self, low, high):
        """Both ends are included."""
        return int(self.chance.integers(low, high, endpoint=True))

    def shape(self, ndim=(0, 3), side=(1, 5)):
        """`ndim` is a number, or the least and the most."""
        shape = [self.integer(*side) for _ in range(ndim if isinstance(ndim, int) else self.integer(*ndim))]
        if self.flavour == "empty" and shape:
            shape[self.integer(0, len(shape) - 1)] = 0
        return tuple(shape)

    def dtype(self, kinds="biufc"):
        wanted = {"integer": "iu", "other": "bcu"}.get(self.flavour, "f")
        kind = self.pick(*([kind for kind in wanted if kind in kinds] or kinds))
        return np.dtype(self.pick(*_DTYPES[kind]))

    def array(self, shape=None, kinds="biufc", *, ndim=(0, 3), dtype=None, finite=False):
        """Floats are quarters, so that some are equal and their sums are exact."""
        shape = self.shape(ndim) if shape is None else shape
        dtype = self.dtype(kinds) if dtype is None else np.dtype(dtype)
        values = np.array(self.chance.integers(0 if dtype.kind == "u" else -9, 10, shape))
        if dtype.kind not in "fc":
            return np.array(values > 0 if dtype.kind == "b" else values, dtype)
        values = np.array(
            (values + 1j * self.chance.integers(-9, 10, shape) if dtype.kind == "c" else values) / 4, dtype
        )
        if self.flavour == "nan" and not finite:
            for special, share in ((np.inf, 0.05), (-np.inf, 0.05), (np.nan, 0.25)):
                values[self.chance.random(shape) < share] = special
        return values

    def mask(self, shape):
        return np.array(self.chance.random(shape) < 0.6)

    def axis(self, x):
        return self.integer(-x.ndim, x.ndim - 1) if x.ndim else None

    def axes(self, x):
        """None, one, or a tuple."""
        some = tuple(int(axis) for axis in self.chance.permutation(x.ndim)[: self.integer(0, x.ndim)])
        return self.pick(None, self.axis(x), some)

    def some(self, **options):
        """Each keyword, or not."""
        return {name: value for name, value in options.items() if self.flag()}
