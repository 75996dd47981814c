"""Generators with streams of their own, and the one behind the module's functions."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core import host_data, tracing
from teletensor._core.dispatch import apply
from teletensor._core.handle import Device
from teletensor._core.tensor import Operand, Tensor
from teletensor._numpy.common import deliver, tensor
from teletensor._numpy.random.distributions import Distributions, Size, shape_of
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops.random import DRAW_SEED

_RECORDED_FROM = 2**62


class Generator(Distributions):
    """The methods of NumPy's generator, drawn on the server. A seed repeats its numbers, which are not NumPy's."""

    def __init__(self, seed: Any = None) -> None:
        if isinstance(seed, np.random.Generator):
            seed = seed.bit_generator
        if isinstance(seed, np.random.BitGenerator):
            seed = seed.random_raw(2)
        self._sequence = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
        self._seed = int(self._sequence.generate_state(1, np.uint64)[0] >> 1)
        self._position = 0
        self._counters: dict[Device, Tensor] = {}

    def _next_key(self, device: Device) -> tuple[int | Tensor, int | Tensor]:
        if not tracing.is_recording():
            self._position += 1
            return self._seed, self._position
        # Each run of a recorded program must draw anew, so it counts on the server.
        tracing.depend_on(self, "_sequence")
        if device not in self._counters:
            self._position += 1
            self._counters[device] = host_data.from_host(_RECORDED_FROM + (self._position % 2**22 << 40), None, device)
        return self._seed, xp.add(self._counters[device], 1, out=self._counters[device])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_counters": {}}

    def spawn(self, n_children: int) -> list["Generator"]:
        """Generators whose streams have nothing to do with this one's, or each other's."""
        return list(map(Generator, self._sequence.spawn(n_children)))

    def bytes(self, length: int) -> bytes:
        """Random bytes, which it downloads."""
        return self.integers(256, size=length, dtype=dtypes.UINT8).numpy().tobytes()

    def choice(
        self,
        a: Operand,
        size: Size = None,
        replace: bool = True,
        p: Operand | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Tensor:
        """Items along an axis of `a`, or integers below it, with the probabilities `p`. They come shuffled."""
        items = None if _is_count(a) else tensor(a, beside=p)
        count = operator.index(a) if items is None else items.shape[normalize_axis_index(axis, items.ndim)]  # type: ignore[arg-type]
        shape, weights = shape_of(size), None if p is None else tensor(p, beside=items)
        if weights is not None and weights.shape != (count,):
            raise InvalidArgument(f"there are {count} items to choose from, but p has shape {weights.shape}")
        if (wanted := np.prod(shape)) and (count <= 0 or (wanted > count and not replace)):
            raise InvalidArgument(f"cannot choose {int(wanted)} out of {count} items")
        picked = self._draw("choice" if replace else "choice_without_replacement", shape, count, weights, beside=items)
        return picked if items is None else xp.take(items, picked, axis)

    def permutation(self, x: Operand, axis: int = 0) -> Tensor:
        """A copy with the slices along `axis` in a random order, or the integers below `x` in one."""
        if _is_count(x):
            return self._draw("permutation", (max(operator.index(x), 0),))  # type: ignore[arg-type]
        items = tensor(x)
        order = self._draw("permutation", (items.shape[normalize_axis_index(axis, items.ndim)],), beside=items)
        return xp.take(items, order, axis)

    def permuted(self, x: Operand, *, axis: int | None = None, out: Tensor | None = None) -> Tensor:
        """Each line along `axis` in a random order of its own, or without an axis, all the elements in one."""
        items = tensor(x, beside=out)
        if axis is None:
            result = self.permutation(items.reshape(-1)).reshape(items.shape)
        else:
            result = xp.take_along_axis(items, xp.argsort(self._draw("random", items.shape, beside=items), axis), axis)
        return deliver(result, out)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """`permutation` in place. A list or a host array is shuffled where it is, which waits."""
        if isinstance(x, Tensor):
            normalize_axis_index(axis, x.ndim)
            x[...] = self.permutation(x, axis)
        else:
            np.random.default_rng(int(self.integers(2**63 - 1))).shuffle(x, axis)


def _is_count(x: object) -> bool:
    return isinstance(x, int | np.integer) or (
        isinstance(x, Tensor | np.ndarray) and not x.shape and x.dtype.kind in "iu"
    )


def default_rng(seed: Any = None) -> Generator:
    """A generator with a stream of its own, from anything that seeds NumPy's."""
    return seed if isinstance(seed, Generator) else Generator(seed)


class RandomState(Generator):
    """A generator that also has NumPy's older names."""

    def seed(self, seed: Any = None) -> None:
        """Start again from this seed."""
        Generator.__init__(self, seed)

    def rand(self, *shape: int) -> Tensor:
        """Floats spread evenly from 0 up to 1."""
        return self.random(shape)

    def randn(self, *shape: int) -> Tensor:
        """Standard normal floats."""
        return self.standard_normal(shape)

    def randint(self, low: Operand, high: Operand | None = None, size: Size = None, dtype: DTypeLike = int) -> Tensor:
        """Integers from `low` to `high - 1`; without `high`, from 0 to `low - 1`."""
        return self.integers(low, high, size, dtype)

    def random_sample(self, size: Size = None) -> Tensor:
        """Floats spread evenly from 0 up to 1."""
        return self.random(size)


class SessionGenerator(RandomState):
    """It draws from the current session's own stream, which `teletensor.random.seed` starts."""

    def _next_key(self, device: Device) -> tuple[int | Tensor, int | Tensor]:
        return apply(DRAW_SEED, device=device), 0
