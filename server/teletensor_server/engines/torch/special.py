"""Special functions with SciPy's names, edge cases and accuracy."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.special
import torch

from teletensor_server.engines.base import Array
from teletensor_server.engines.scratch import allocates, copies

__all__ = ["betaln", "digamma", "erfcinv", "gammainc", "gammaincc", "special_function"]

_DIGAMMA_ROOTS = (1.4616321449683622, -0.5040830082644554)
_NEAR_ROOT = 1e-3


def _taylor_series(root: float) -> list[float]:
    """The coefficients of digamma about `root`, highest first: enough for every digit within `_NEAR_ROOT`."""
    terms = [(-1) ** power * float(scipy.special.zeta(power, root)) for power in range(8, 1, -1)]
    return [*terms, float(scipy.special.digamma(root))]


_SERIES = {root: _taylor_series(root) for root in _DIGAMMA_ROOTS}


@allocates(copies(plus=41))
def digamma(x: Array) -> Array:
    """PyTorch's error does not shrink with the result, so it loses every digit close to a root."""
    wide = x.double()
    result = torch.digamma(wide)
    for root, coefficients in _SERIES.items():
        step = wide - root
        series = torch.zeros_like(step)
        for coefficient in coefficients:
            series.mul_(step).add_(coefficient)
        torch.where(step.abs_() < _NEAR_ROOT, series, result, out=result)
    return result.to(x.dtype)


@allocates(copies(plus=24))
def erfcinv(x: Array) -> Array:
    return (torch.special.ndtri(x.double() / 2) * -math.sqrt(0.5)).to(x.dtype)


_RENAMED = {
    **{name: f"bessel_{name}" for name in ("j0", "j1", "y0", "y1")},
    **{name: f"modified_bessel_{name}" for name in ("k0", "k1")},
    **{f"{name}e": f"scaled_modified_bessel_{name}" for name in ("k0", "k1")},
}


def special_function(name: str, x: Array) -> Array:
    return getattr(torch.special, _RENAMED.get(name, name))(x)


def _on_host(function: Callable[..., Any], x1: Array, x2: Array) -> Array:
    with np.errstate(all="ignore"):
        return torch.from_numpy(np.asarray(function(x1.numpy(force=True), x2.numpy(force=True)))).to(x1.device)


# PyTorch has no log-beta, and its incomplete gamma is right to only eight digits once `a` passes 20.
betaln = partial(_on_host, scipy.special.betaln)
gammainc = partial(_on_host, scipy.special.gammainc)
gammaincc = partial(_on_host, scipy.special.gammaincc)
