"""Polynomials as vectors of coefficients, the highest power first."""

import warnings
from typing import Any

import numpy as np

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._numpy import linalg
from teletensor._numpy.common import NeedsHost, tensor, tensors
from teletensor._numpy.convolving import convolve
from teletensor._wire import sites
from teletensor_protocol.errors import InvalidArgument, InvalidType

__all__ = ["poly", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub", "polyval", "roots"]


def _refuse_objects(*operands: Any) -> None:
    if any(isinstance(x, np.poly1d) for x in operands):
        raise NeedsHost("a poly1d lives on the host; pass its coefficients")


def _coefficients(*polynomials: Any) -> list[Tensor]:
    _refuse_objects(*polynomials)
    return [p if p.ndim else p[None] for p in tensors(*polynomials)]


def _vector(p: Tensor) -> Tensor:
    if p.ndim != 1:
        raise InvalidArgument(f"expected a vector of coefficients, not shape {p.shape}")
    return p


def _leading(marks: Tensor) -> int:
    """How many are true before the first that is not. Waits."""
    return int(xp.sum(xp.cumulative_sum(~marks) == 0))


def _real_if(condition: Tensor, z: Tensor) -> Tensor:
    return xp.copy(xp.real(z)) if condition else z


def poly(seq_of_zeros: Any) -> Any:
    """The monic polynomial with these roots, or a square matrix's characteristic one. Complex roots wait."""
    (zeros,) = _coefficients(seq_of_zeros)
    if zeros.ndim == 2 and zeros.shape[0] == zeros.shape[1] != 0:
        zeros = linalg.eigvals(zeros)
    if not _vector(zeros).size:
        return 1.0
    if zeros.dtype.kind != "c" and zeros.dtype != xp.float32:
        zeros = xp.astype(zeros, xp.float64)
    p = xp.ones(1, zeros.dtype, device=zeros.device)
    for zero in zeros:
        p = xp.pad(p, (0, 1)) - xp.pad(zero * p, (1, 0))
    return _real_if(xp.all(xp.sort(zeros) == xp.sort(xp.conj(zeros))), p) if p.dtype.kind == "c" else p


def roots(p: Any) -> Tensor:
    """The roots, in no set order. They are real if the coefficients and all of them are. Waits."""
    p = _vector(*_coefficients(tensor(p)))
    p = p[_leading(p == 0) :]
    vanishing = _leading(xp.flip(p) == 0)
    p = p[: p.size - vanishing]
    if p.size < 2:
        return xp.zeros(vanishing, device=p.device)
    first = -xp.astype(p[1:], xp.result_type(p, 1.0)) / p[0]
    found = linalg.eigvals(xp.concat([first[None], xp.eye(p.size - 2, p.size - 1, dtype=first.dtype, device=p.device)]))
    return xp.pad(found if p.dtype.kind == "c" else _real_if(xp.all(xp.imag(found) == 0), found), (0, vanishing))


def _aligned(a1: Any, a2: Any) -> list[Tensor]:
    both = _coefficients(a1, a2)
    length = max(map(len, both))
    return [p if len(p) == length else xp.pad(_vector(p), (length - len(p), 0)) for p in both]


def polyadd(a1: Any, a2: Any) -> Tensor:
    """The sum of two polynomials."""
    return xp.add(*_aligned(a1, a2))


def polysub(a1: Any, a2: Any) -> Tensor:
    """The difference of two polynomials."""
    return xp.subtract(*_aligned(a1, a2))


def polymul(a1: Any, a2: Any) -> Tensor:
    """The product of two polynomials. It waits, since their leading zeros are dropped."""
    a1, a2 = (p[_leading(_vector(p) == 0) :] for p in _coefficients(a1, a2))
    return convolve(*(p if p.size else xp.pad(p, (0, 1)) for p in (a1, a2)))  # type: ignore[arg-type]


def polydiv(u: Any, v: Any) -> tuple[Tensor, Tensor]:
    """The quotient and the remainder. It waits, since the remainder loses its leading terms of up to 1e-8."""
    u, v = (_vector(p) + 0.0 for p in _coefficients(u, v))
    if not u.size or not v.size:
        raise InvalidArgument("polydiv: a polynomial needs at least one coefficient")
    rest, scale, terms = xp.astype(u, xp.result_type(u, v)), 1.0 / v[0], []
    for start in range(u.size - v.size + 1):
        terms.append(scale * rest[start])
        rest = xp.dynamic_update_slice(rest, rest[start : start + v.size] - terms[-1] * v, start)
    quotient = xp.stack(terms) if terms else xp.zeros_like(rest[:1])
    return quotient, rest[_leading(abs(rest[:-1]) <= 1e-8) :]


def _order(m: int) -> int:
    if (m := int(m)) < 0:
        raise InvalidArgument(f"the order m must not be negative, but is {m}")
    return m


def polyder(p: Any, m: int = 1) -> Tensor:
    """The `m`-th derivative of a polynomial."""
    (result,) = _coefficients(p)
    for _ in range(_order(m)):
        result = result[:-1] * xp.arange(len(result) - 1, 0, -1, device=result.device)
    return result


def polyint(p: Any, m: int = 1, k: Any = None) -> Tensor:
    """The `m`-th antiderivative. `k` holds the constants in the order of integration, or one for all; by default 0."""
    m = _order(m)
    result, constants = _coefficients(p, 0.0 if k is None else k)
    if len(constants) != 1 and len(constants) < m:
        raise InvalidArgument(f"polyint: k must hold one constant or {m}, not {len(constants)}")
    for step in range(m):
        powers = xp.arange(len(result), 0, -1, device=result.device)
        result = xp.concat([result / powers, constants[step % len(constants)][None]])
    return result


def polyval(p: Any, x: Any) -> Tensor:
    """The polynomial's values at `x`, by Horner's scheme."""
    _refuse_objects(x)
    p, x = tensors(p, x)
    result = xp.zeros_like(x)
    for coefficient in p:
        result = result * x + coefficient
    return result


def _check_fit(x: Tensor, y: Tensor, w: Tensor | None) -> None:
    if x.ndim != 1 or not x.size or y.ndim not in (1, 2) or len(y) != len(x):
        raise InvalidType(f"polyfit: expected points and a value or a row for each, not shapes {x.shape} and {y.shape}")
    if w is not None and w.shape != x.shape:
        raise InvalidType(f"polyfit: expected {x.size} weights, not shape {w.shape}")


def polyfit(
    x: Any, y: Any, deg: int, rcond: float | None = None, full: bool = False, w: Any = None, cov: bool | str = False
) -> Any:
    """The polynomial of degree `deg` with the least squared error, for `y` or each of its columns. Waits.

    `full` adds the residuals, rank, singular values and `rcond`; otherwise `cov` adds the coefficients' covariance.
    """
    if (terms := int(deg) + 1) < 1:
        raise InvalidArgument(f"polyfit: deg must not be negative, but is {deg}")
    x, y, w = (None if part is None else tensor(part, beside=(x, y, w)) + 0.0 for part in (x, y, w))
    _check_fit(x, y, w)
    rcond = x.size * xp.finfo(x).eps if rcond is None else rcond
    factors = xp.broadcast_to(xp.astype(x, xp.result_type(x, xp.float64))[:, None], (x.size, terms - 1))
    powers, by_row = xp.flip(xp.cumulative_prod(factors, 1, include_initial=True), 1), (..., *[None] * (y.ndim - 1))
    if w is not None:
        powers, y = powers * w[:, None], y * w[by_row]
    # Columns of equal length make the problem better conditioned.
    lengths = xp.sqrt(xp.sum(powers * powers, 0))
    powers = powers / lengths
    solution, residuals, rank, singular = linalg.lstsq(powers, y, rcond)
    solution = solution / lengths[by_row]
    if full:
        return solution, residuals, rank, singular, rcond
    if not residuals.size and int(rank) < terms:
        warnings.warn("the fit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=sites.stacklevel())
    if not cov:
        return solution
    covariance = (linalg.inv(powers.mT @ powers) / (lengths[:, None] * lengths))[by_row]
    if cov == "unscaled":
        return solution, covariance
    if x.size <= terms:
        raise InvalidArgument(f"polyfit: scaling the covariance takes more than {terms} points")
    return solution, covariance * (residuals / (x.size - terms))
