"""Random generators."""

import struct

import numpy as np
import torch

from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.spec import Shape
from teletensor_server.engines.base import Array
from teletensor_server.engines.torch.storage import native

__all__ = ["default_rng", "generator_state", "restore_generator"]

_MERSENNE_WORDS = 624


class Generator:
    """Some methods of NumPy's generator, over one of PyTorch's."""

    def __init__(self, seed: int | None, device: str) -> None:
        self._device = torch.device(device.removeprefix("torch-"))
        self._state = torch.Generator(self._device)
        # On the host only the low 32 bits of a seed count, so all of its bits are mixed into those.
        self._state.manual_seed(int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]))

    def random(self, size: Shape, dtype: DType) -> Array:
        return torch.rand(size, generator=self._state, dtype=native(dtype), device=self._device)

    def standard_normal(self, size: Shape, dtype: DType) -> Array:
        return torch.randn(size, generator=self._state, dtype=native(dtype), device=self._device)

    def permutation(self, n: int) -> Array:
        return torch.randperm(n, generator=self._state, device=self._device)

    def integers(self, low: int, high: int, size: Shape, dtype: DType) -> Array:
        """`torch.randint` takes a remainder, which favours the small values of a wide range. This draws again."""
        bits = (high - 1 - low).bit_length()
        if not bits:
            return torch.full(size, low, dtype=native(dtype), device=self._device)
        if bits <= 32 and self._device.type != "cpu":
            # Drawing again would wait. Over 63 bits, a remainder favours some values by less than one in 2³¹.
            return (self._signed(size, 63) % (high - low)).add_(low).to(native(dtype))
        middle = low + (1 << (bits - 1))
        largest = high - 1 - middle
        offsets = self._signed(size, bits)
        flat = offsets.view(-1)
        refused = torch.nonzero(flat > largest).view(-1)
        while len(refused):
            flat[refused] = again = self._signed((len(refused),), bits)
            refused = refused[again > largest]
        return offsets.add_(middle).to(native(dtype))

    def _signed(self, size: Shape, bits: int) -> Array:
        """Every signed integer of that many bits is equally likely."""
        words = torch.empty(size, dtype=torch.int64, device=self._device)
        return words.random_(-(2**63), None, generator=self._state).bitwise_right_shift_(64 - bits)


default_rng = Generator


def generator_state(generator: Generator) -> bytes:
    return generator._state.get_state().numpy().tobytes()


def restore_generator(generator: Generator, state: bytes) -> None:
    if generator._device.type == "cpu":
        # PyTorch checks these one by one, but reads past its table if together they leave it.
        left, _, position = struct.unpack_from("<iiQ", state, 8)
        if left + position > _MERSENNE_WORDS + 1:
            raise InvalidArgument("the state is damaged")
    try:
        generator._state.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    except RuntimeError:
        raise InvalidArgument("the state is damaged") from None
