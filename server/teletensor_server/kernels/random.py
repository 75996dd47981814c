"""Kernels that draw from the session's own generator."""

import hashlib
import struct
import zlib
from functools import partial
from typing import Any

import numpy as np

from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops import random as ops
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.checks import require
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope

_GENERATORS = "random generators"
_SEED = "random seed"
_HEAD = struct.Struct("<II")
"""The length and the CRC-32 of the engine's own state, which follows. Users store these bytes."""


def generator(xp: Namespace, scope: Scope) -> Any:
    """The session's generator on this device. It has the methods of NumPy's that these kernels use."""
    state = scope.context.state
    generators = state.setdefault(_GENERATORS, {})
    if scope.engine not in generators:
        generators[scope.engine] = xp.default_rng(state.get(_SEED), scope.engine.name)
    return generators[scope.engine]


def uniform_like(xp: Namespace, scope: Scope, shape: Shape, dtype: DType) -> Array:
    """Values in [0, 1), of a NumPy float dtype. The halves give float32, since rounding to them could reach 1."""
    return generator(xp, scope).random(tuple(shape), dtypes.widened(dtype))


def next_seed(xp: Namespace, scope: Scope) -> int:
    """It is made from the generator's state, which is on the host even for a GPU."""
    uniform_like(xp, scope, (), dtypes.FLOAT64)
    return int.from_bytes(hashlib.blake2b(xp.generator_state(generator(xp, scope)), digest_size=7).digest())


def _draws(*parameters: Spec, result: Spec) -> int:
    """Draws are made in float32 at least, and up to four such arrays live beside the result."""
    return 4 * result.size * dtypes.widened(result.dtype).itemsize


@kernel(ops.SEED, scratch=0)
def seed(xp: Namespace, n: int, *, scope: Scope) -> None:
    ops.check_seed(n)
    scope.context.state.update({_SEED: n, _GENERATORS: {}})


@kernel(ops.DRAW_SEED, scratch=lambda: 3 * ops.STATE_BYTES)
def draw_seed(xp: Namespace, *, scope: Scope) -> Array:
    scope.memos[0] = seed = next_seed(xp, scope)
    return xp.full((), seed, dtypes.INT64)


@kernel(ops.GET_STATE, scratch=2)
def get_state(xp: Namespace, *, scope: Scope) -> Array:
    state = xp.generator_state(generator(xp, scope))
    packed = (_HEAD.pack(len(state), zlib.crc32(state)) + state).ljust(ops.STATE_BYTES, b"\0")
    return scope.engine.from_host(np.frombuffer(packed, np.uint8).copy())


@kernel(ops.SET_STATE, scratch=2)
def set_state(xp: Namespace, state: Array, *, scope: Scope) -> None:
    packed = scope.engine.to_host(state).tobytes()
    size, checksum = _HEAD.unpack_from(packed)
    own, current = packed[_HEAD.size :][:size], generator(xp, scope)
    if zlib.crc32(own) != checksum or len(own) != len(xp.generator_state(current)):
        raise InvalidArgument(f"the state is damaged, or is not from a device of the same kind as {scope.engine.name}")
    xp.restore_generator(current, own)


@kernel(ops.UNIFORM, scratch=_draws, widen=False)
def uniform(xp: Namespace, low: Array, high: Array, *, result: Spec, scope: Scope) -> Array:
    ops.check_uniform(low, high, partial(require, xp))
    share = uniform_like(xp, scope, result.shape, result.dtype)
    # A weighted mean cannot overflow, as `high - low` can. Rounding may still carry it to `high`, or past a bound.
    values = (1 - share) * xp.astype(low, share.dtype) + share * xp.astype(high, share.dtype)
    return xp.clip(xp.astype(values, result.dtype), low, xp.nextafter(high, low))


@kernel(ops.NORMAL, scratch=0.25)
def normal(xp: Namespace, mean: Array, std: Array, *, result: Spec, scope: Scope) -> Array:
    ops.check_normal(mean, std, partial(require, xp))
    values = generator(xp, scope).standard_normal(result.shape, dtypes.widened(result.dtype))
    values *= std
    values += mean
    return values


@kernel(ops.BERNOULLI, scratch=lambda p, *, result: 9 * result.size)
def bernoulli(xp: Namespace, p: Array, *, result: Spec, scope: Scope) -> Array:
    ops.check_bernoulli(p, partial(require, xp))
    return uniform_like(xp, scope, result.shape, dtypes.FLOAT64) < p


@kernel(ops.INTEGERS, scratch=0)
@kernel(ops.INTEGERS, library="torch", scratch=lambda low, high, *, result: 3 * 8 * result.size)
def integers(xp: Namespace, low: int, high: int, *, result: Spec, scope: Scope) -> Array:
    ops.check_integers(low, high, result.dtype)
    return generator(xp, scope).integers(low, high, result.shape, result.dtype)


@kernel(ops.PERMUTATION, scratch=0)
@kernel(ops.PERMUTATION, library="torch", scratch=3)
def permutation(xp: Namespace, *, n: int, scope: Scope) -> Array:
    return generator(xp, scope).permutation(n)
