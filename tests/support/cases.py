"""The parts that rows of the case table are made of."""

import zlib
from dataclasses import dataclass, field

import numpy as np


class Args:
    """One call's arguments. NumPy arrays among them, in lists and tuples too, become tensors."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs
        self.arrays = []
        self.map(self.arrays.append)

    def map(self, function):
        def walk(item):
            if isinstance(item, np.ndarray):
                return function(item)
            if type(item) is dict:
                return {key: walk(value) for key, value in item.items()}
            return type(item)(map(walk, item)) if type(item) in (list, tuple) else item

        return walk(self.args), walk(self.kwargs)

    def call(self, function, arrays):
        """Call `function` with `arrays` in the places of this sample's own."""
        remaining = iter(arrays)
        args, kwargs = self.map(lambda _: next(remaining))
        return function(*args, **kwargs)

    def __repr__(self):
        args, kwargs = self.map(lambda array: f"{array.dtype}{list(array.shape)}")
        return f"{args} {kwargs or ''}"


@dataclass
class Case:
    """A public function, calls of it, and a function from outside our code that takes the same arguments.

    Results must match the reference in shape, dtype and values, and so must arguments that change in place.
    Gradients are checked for every float64 array of every sample, against differences of the reference.
    """

    function: object
    samples: list
    reference: object
    name: str = ""
    tolerance: float = 1
    """Multiplies the usual tolerance of each dtype."""
    canonical: object = None
    """Applied to the list of results on both sides, where they are not unique, as with eigenvectors."""
    exempt: dict = field(default_factory=dict)
    """The generic tests that cannot apply, by name without `test_`, each with the reason."""
    half_as: object = None
    """The dtype of the results for float16 and bfloat16, if they are computed as complex numbers."""
    large: list = field(default_factory=list)
    """For measuring memory where tiling a sample will not do: functions from a number of elements to a sample."""

    def __post_init__(self):
        self.name = self.name or self.function.__name__


def _generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def floats(*shape, low=-2.0, high=2.0, dtype=np.float64, seed=0):
    """The same values for the same arguments; `seed` gives others."""
    return np.asarray(_generator(shape, low, high, seed).uniform(low, high, shape)).astype(dtype)


def complexes(*shape, dtype=np.complex128, seed=0):
    return np.asarray(floats(*shape, seed=seed) + 1j * floats(*shape, seed=(seed, "imaginary")), dtype)


def ints(*shape, low=-5, high=6, dtype=np.int64, seed=0):
    return np.asarray(_generator(shape, low, high, seed).integers(low, high, shape)).astype(dtype)


def bools(*shape, seed=0):
    return ints(*shape, low=0, high=2, dtype=bool, seed=seed)


def of_kinds(kinds, *shape, low=-2.0, high=2.0, seed=0):
    """An array of each main dtype of the given kinds, which are letters of `biufc`."""
    whole = {"low": int(np.ceil(low)), "high": int(high) + 1, "seed": seed}
    arrays = {
        "f": [floats(*shape, low=low, high=high, dtype=dtype, seed=seed) for dtype in (np.float64, np.float32)],
        "i": [ints(*shape, dtype=dtype, **whole) for dtype in (np.int64, np.int16)],
        "u": [ints(*shape, dtype=np.uint8, **whole | {"low": max(whole["low"], 0)})],
        "b": [bools(*shape, seed=seed)],
        "c": [complexes(*shape, seed=seed)],
    }
    return [array for kind in arrays if kind in kinds for array in arrays[kind]]


def unary(kinds="biufc", **bounds):
    return [Args(x) for x in of_kinds(kinds, 3, 4, **bounds)]


def binary(kinds="biufc", **bounds):
    """Equal dtypes, then broadcasting, mixed dtypes, and a number on either side."""
    first, second = of_kinds(kinds, 3, 4, **bounds), of_kinds(kinds, 3, 4, seed=1, **bounds)
    row, column = of_kinds(kinds, 4, seed=2, **bounds), of_kinds(kinds, 2, 3, 1, seed=3, **bounds)
    number = row[0].flat[0].item()
    extra = [Args(column[0], row[0]), Args(first[1 % len(first)], number), Args(number, second[0])]
    mixed = [Args(x1, x2) for x1, x2 in zip(first, row[1:], strict=False)]
    return [*map(Args, first, second), *extra, *mixed]


def along_axes(kinds="biufc", *, tuples=True, **bounds):
    """Samples for a reduction."""
    x = of_kinds(kinds, 2, 3, 4, **bounds)
    samples = [*map(Args, x), Args(x[0], axis=0), Args(x[0], axis=-1, keepdims=True), Args(x[-1], axis=1)]
    samples.append(Args(x[0], keepdims=True))
    return [*samples, Args(x[0], axis=(0, 2)), Args(x[0], axis=())] if tuples else samples
