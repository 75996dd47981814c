"""Special functions."""

import math
from functools import partial

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Tensor
from teletensor._ops import special
from teletensor._torch import variants
from teletensor._torch.checks import require
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.elementwise import composed, in_steps, plain
from teletensor._torch.private import aten
from teletensor_protocol.ops.special import POLYGAMMA, SPECIAL

for _name in ("erf", "erfc", "erfinv"):
    plain(getattr(special, _name), getattr(aten, _name).default, floats=True)
for _name in ("igamma", "igammac", "lgamma"):
    composed(getattr(aten, _name).default, floats=True)(getattr(special, _name))
for _name, _packets in {
    **{name: [getattr(aten, f"special_{name}")] for name in ("erfcx", "i0e", "i1e", "log_ndtr", "ndtri")},
    **{name: [getattr(aten, f"special_bessel_{name}")] for name in ("j0", "j1", "y0", "y1")},
    **{name: [getattr(aten, f"special_modified_bessel_{name}")] for name in ("k0", "k1")},
    **{f"{name}e": [getattr(aten, f"special_scaled_modified_bessel_{name}")] for name in ("k0", "k1")},
    "i0": [aten.i0, aten.special_modified_bessel_i0],
    "i1": [aten.special_i1, aten.special_modified_bessel_i1],
}.items():
    composed(*(packet.default for packet in _packets), floats=True)(partial(apply, SPECIAL, name=_name))


@composed(aten.logaddexp.default)
def logaddexp(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind != "c":
        return xp.logaddexp(x, y)
    larger = xp.real(x) >= xp.real(y)
    high, low = xp.where(larger, x, y), xp.where(larger, y, x)
    return xp.where(xp.real(low) == -math.inf, high, high + xp.log1p(xp.exp(low - high)))


@composed(aten.xlogy.Tensor, floats=True)
def xlogy(x: Tensor, y: Tensor) -> Tensor:
    return xp.where((x == 0) & ~xp.isnan(y), 0, x * xp.log(y))


@composed(aten.special_spherical_bessel_j0.default, floats=True)
def spherical_bessel_j0(x: Tensor) -> Tensor:
    return xp.where(x == 0, 1, xp.where(xp.isinf(x), 0, xp.sin(x) / x))


@composed(aten.digamma.default, floats=True)
def digamma(x: Tensor) -> Tensor:
    return xp.where(x == 0, xp.copysign(math.inf, -x), special.digamma(x))


@lowering(aten.polygamma.default)
def polygamma(order: int, x: Tensor) -> Tensor:
    require(order >= 0, "polygamma(n, x) does not support negative n")
    return in_steps(partial(apply, POLYGAMMA, order=order) if order else digamma, x, floats=True)


@lowering(aten.polygamma_.default)
def polygamma_(x: Tensor, order: int) -> None:
    variants.write(x, polygamma(order, x))
