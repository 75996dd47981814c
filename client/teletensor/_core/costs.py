"""First guesses at how long calls take on a server, from their sizes. `_wire/pace.py` corrects them."""

import heapq
import math
from collections.abc import Iterable, Sequence
from types import ModuleType

from teletensor._core.handle import Device
from teletensor._wire.link import Link
from teletensor._wire.pace import SMALL_CALL_SECONDS, Cost, Rate
from teletensor_protocol.op import Op
from teletensor_protocol.ops import attention, blas, convolution, elementwise, linalg, products, recurrent
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Spec

_ELEMENT_SECONDS = 1e-9
_MULTIPLY_ADD_SECONDS = 1e-11
_LEAST_SECONDS = 1e-4
"""Cheaper calls are only counted."""
_CAUTION = 8
"""For an op that has not been timed yet, unless it is element-wise."""
_GUESSED_PASSES = 100
_ANY_RATE = 1e-6


def _ops_of(*modules: ModuleType) -> frozenset[Op]:
    return frozenset(op for module in modules for op in vars(module).values() if isinstance(op, Op))


_ELEMENTWISE = _ops_of(elementwise)
_PRODUCTS = _ops_of(attention, blas, convolution, linalg, products, recurrent)


def of_call(op: Op, specs: Sequence[Spec | None], plan: Plan, device: Device) -> Cost | None:
    if plan.views:
        return None
    sizes = [spec.size for spec in (*specs, *plan.results) if spec]
    if plan.narrow:
        sizes[0] = plan.narrow.spec.size
    work = sum(sizes) * _ELEMENT_SECONDS
    if op in _PRODUCTS:
        # For a product of matrices, the three sizes multiply to the square of its multiply-adds.
        work += math.sqrt(math.prod(heapq.nlargest(3, sizes))) * _MULTIPLY_ADD_SECONDS
    if work < _LEAST_SECONDS:
        return None
    first = Rate(1 if op in _ELEMENTWISE else _CAUTION, least=1e-4 if device.name.startswith("cuda") else 1 / 32)
    return Cost(device._link.pace.rates.setdefault((op, device.name), first), work)


def of_program(costs: Iterable[Cost | None]) -> Cost:
    return Cost(Rate(1, _ANY_RATE), sum(cost.seconds if cost else SMALL_CALL_SECONDS for cost in (*costs, None)))


def of_loop(body: Cost | None, link: Link, site: int) -> Cost:
    """A loop is declared anew for each call, so its rate goes by the line that issues it."""
    return Cost(link.pace.rates.setdefault(site, Rate(_GUESSED_PASSES, _ANY_RATE)), of_program([body]).work)
