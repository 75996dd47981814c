"""What each primitive allocates besides its result. Its engine declares that, and kernels ask."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from teletensor_protocol.spec import Spec, broadcast_shapes

_Primitive = TypeVar("_Primitive", bound=Callable[..., Any])
_DECLARED: dict[Callable[..., Any], Callable[..., int]] = {}


def allocates(size: Callable[..., int]) -> Callable[[_Primitive], _Primitive]:
    """Declare a primitive's scratch space. `size` gives the bytes, from specs and settings as `allocated_by` does."""

    def declare(primitive: _Primitive) -> _Primitive:
        _DECLARED[primitive] = size
        return primitive

    return declare


def allocated_by(primitive: Callable[..., Any], *arguments: Any) -> int:
    return _DECLARED[primitive](*arguments) if primitive in _DECLARED else 0


def copies(count: int = 0, *, plus: int = 0) -> Callable[..., int]:
    """The size of `count` arrays like the operands as broadcast, `plus` some bytes for each element."""
    return lambda *xs: math.prod(broadcast_shapes(*(x.shape for x in xs))) * (count * xs[0].dtype.itemsize + plus)


def packed(*operands: Spec) -> int:
    """The size of row-major copies of those that are not."""
    return sum(x.nbytes for x in operands if not x.is_row_major)
