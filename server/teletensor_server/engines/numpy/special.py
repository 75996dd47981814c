"""Special functions, which are SciPy's."""

import scipy.special
from scipy.special import betaln, digamma, erf, erfc, erfcinv, erfinv, expit, gammainc, gammaincc, gammaln, zeta

from teletensor_server.engines.base import Array

__all__ = [
    "betaln",
    "digamma",
    "erf",
    "erfc",
    "erfcinv",
    "erfinv",
    "expit",
    "gammainc",
    "gammaincc",
    "gammaln",
    "special_function",
    "zeta",
]


def special_function(name: str, x: Array) -> Array:
    return getattr(scipy.special, name)(x)
