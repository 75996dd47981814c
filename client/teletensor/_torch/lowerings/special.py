"""Special functions."""

import math

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._ops import special
from teletensor._torch.lowerings.elementwise import composed, plain
from teletensor._torch.private import aten

for _name in ("erf", "erfc", "erfinv", "lgamma"):
    plain(getattr(special, _name), getattr(aten, _name).default, floats=True)


@composed(aten.xlogy.Tensor, floats=True)
def xlogy(x: Tensor, y: Tensor) -> Tensor:
    return xp.where((x == 0) & ~xp.isnan(y), 0, x * xp.log(y))


@composed(aten.digamma.default, floats=True)
def digamma(x: Tensor) -> Tensor:
    return xp.where(x == 0, xp.copysign(math.inf, -x), special.digamma(x))
