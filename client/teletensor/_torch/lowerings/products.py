"""Matrix products."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Tensor
from teletensor._torch.checks import require, same_dtype
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.private import Overload, aten
from teletensor_protocol.dtypes import is_inexact, widened
from teletensor_protocol.ops.products import ADDMM


def _plus(bias: Tensor, result: Tensor, beta: Any, alpha: Any) -> Tensor:
    """With a `beta` of 0, not even a NaN in `bias` counts."""
    if not is_inexact(result.dtype):
        beta, alpha = int(beta), int(alpha)
    if alpha != 1:
        result *= alpha
    if beta != 0:
        result += bias if beta == 1 else convert(bias, widened(bias.dtype)) * beta
    return result


def _products(alone: Overload, with_bias: Overload | None, ranks: tuple[int, int]) -> None:
    """Unlike `matmul`, these take just one rank each and do not broadcast."""

    def check(x1: Tensor, x2: Tensor) -> None:
        same_dtype(x1, x2)
        fits = (x1.ndim, x2.ndim) == ranks and x1.shape[:-2] == x2.shape[:-2]
        require(fits, f"{alone} cannot multiply shapes {list(x1.shape)} and {list(x2.shape)}")

    @lowering(alone)
    def product(x1: Tensor, x2: Tensor) -> Tensor:
        check(x1, x2)
        return xp.matmul(x1, x2)

    @lowering(*filter(None, [with_bias]))
    def add_product(bias: Tensor, x1: Tensor, x2: Tensor, *, beta: Any, alpha: Any) -> Tensor:
        same_dtype(bias, x1)
        check(x1, x2)
        if widened(x1.dtype) == x1.dtype:
            return _plus(bias, xp.matmul(x1, x2), beta, alpha)
        # A product of halves must not be rounded before the bias is added, which may cancel most of it.
        if x2.ndim == 1:
            return apply(ADDMM, bias[..., None], x1, x2[:, None], beta=beta, alpha=alpha)[:, 0]
        return apply(ADDMM, bias, x1, x2, beta=beta, alpha=alpha)


_products(aten.dot.default, None, (1, 1))
_products(aten.mv.default, aten.addmv.default, (2, 1))
_products(aten.mm.default, aten.addmm.default, (2, 2))
_products(aten.bmm.default, aten.baddbmm.default, (3, 3))


@lowering(aten.addbmm.default)
def addbmm(bias: Tensor, x1: Tensor, x2: Tensor, *, beta: Any, alpha: Any) -> Tensor:
    same_dtype(bias, x1, x2)
    require(x1.ndim == x2.ndim == 3, "addbmm takes two batches of matrices")
    return _plus(bias, xp.tensordot(x1, x2, ((0, 2), (0, 1))), beta, alpha)


@lowering(aten._int_mm.default)
def int_mm(x1: Tensor, x2: Tensor) -> Tensor:
    require(x1.ndim == x2.ndim == 2 and x1.dtype == x2.dtype == xp.int8, "expected two matrices of int8")
    return convert(x1, xp.int32) @ convert(x2, xp.int32)
