"""Draws with NumPy's own samplers, on the host. A GPU makes its uniform and normal numbers itself."""

from typing import Any

import numpy as np

from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops.distributions import DISTRIBUTIONS, DRAW
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope

_SHUFFLED_SHARE = 50
"""NumPy shuffles the whole population for a sample without replacement of a fiftieth of it or more."""


def _scratch(seed: Spec, position: Spec, *parameters: Spec | None, distribution: str, result: Spec) -> int:
    if not parameters and result.dtype in (dtypes.FLOAT32, dtypes.FLOAT64):
        return 0
    copies = _SHUFFLED_SHARE + 6 if distribution == "choice_without_replacement" else 3
    return 8 * (copies * result.size + 5 * sum(spec.size for spec in parameters if spec))


@kernel(DRAW, scratch=_scratch, widen=False)
def draw(
    xp: Namespace, seed: int, position: int, *parameters: Any, distribution: str, result: Spec, scope: Scope
) -> Array:
    engine, key = scope.engine, (seed % 2**64) << 64 | position % 2**64
    if not engine.on_host and distribution in ("random", "standard_normal"):
        return getattr(xp.default_rng(key, engine.name), distribution)(result.shape, result.dtype)
    values = [x if isinstance(x, int | float | None) else engine.to_host(x) for x in parameters]
    try:
        return engine.from_host(np.asarray(_sample(np.random.default_rng(key), distribution, values, result)))
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidArgument(f"{distribution}: {error}") from None


def _sample(generator: Any, distribution: str, values: list[Any], result: Spec) -> Any:
    shape, dtype = result.shape, result.dtype
    if distribution.startswith("choice"):
        return generator.choice(int(values[0]), shape, distribution == "choice", values[1])
    if distribution == "permutation":
        return generator.permutation(shape[0])
    if distribution == "integers":
        return generator.integers(*values, shape, dtype, endpoint=True)
    if distribution in ("random", "standard_normal", "standard_exponential", "standard_gamma"):
        return getattr(generator, distribution)(*values, shape, dtype)
    return getattr(generator, distribution)(
        *values, shape if DISTRIBUTIONS[distribution].vector is None else shape[:-1]
    )
