"""Matrix products."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._torch.lowering import lowering
from teletensor._torch.private import aten
from teletensor_protocol.errors import InvalidType


@lowering(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default)
def product(x1: Tensor, x2: Tensor) -> Tensor:
    if x1.dtype != x2.dtype:
        raise InvalidType(f"expected both factors to have the same dtype, but got {x1.dtype} and {x2.dtype}")
    return xp.matmul(x1, x2)


@lowering(aten.addmm.default, aten.baddbmm.default, aten.addmv.default)
def add_product(bias: Tensor, x1: Tensor, x2: Tensor, *, beta: Any, alpha: Any) -> Tensor:
    """With a `beta` of 0, not even a NaN in `bias` counts."""
    result = product(x1, x2)
    if alpha != 1:
        result *= alpha
    if beta != 0:
        result += bias if beta == 1 else bias * beta
    return result
