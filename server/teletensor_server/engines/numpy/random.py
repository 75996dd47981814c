"""Random generators."""

from typing import Any

import numpy as np

__all__ = ["default_rng", "generator_state", "restore_generator"]


def default_rng(seed: int | None, device: str) -> np.random.Generator:
    """Without a seed, it starts from the system's entropy."""
    return np.random.default_rng(seed)


def generator_state(generator: np.random.Generator) -> bytes:
    own: Any = generator.bit_generator.state
    words = own["state"]["state"], own["state"]["inc"], own["has_uint32"], own["uinteger"]
    return b"".join(word.to_bytes(16, "little") for word in words)


def restore_generator(generator: np.random.Generator, state: bytes) -> None:
    position, step, has_spare, spare = (int.from_bytes(state[i : i + 16], "little") for i in range(0, 64, 16))
    words = {"state": {"state": position, "inc": step | 1}, "has_uint32": has_spare % 2, "uinteger": spare % 2**32}
    generator.bit_generator.state = {"bit_generator": "PCG64", **words}
