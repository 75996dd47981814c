"""Matrices with a pattern: diagonal, triangular and Vandermonde's."""

from typing import Any

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.tensor import DeviceLike, Operand, Tensor
from teletensor._numpy.common import tensor
from teletensor._numpy.layouts import device_for, in_order
from teletensor_protocol.errors import InvalidArgument

__all__ = ["diag", "diagflat", "eye", "identity", "tri", "tril", "triu", "vander"]


def eye(
    N: int | Tensor,
    M: int | Tensor | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Tensor:
    """Ones on the `k`-th diagonal above the main one, else zeros. A size may be a one-element tensor, which is read."""
    return in_order(xp.eye(N, M, k, dtype, device=device_for(like, device)), order, allowed="CF")


def identity(n: int, dtype: DTypeLike | None = None, *, like: Any = None) -> Tensor:
    """The identity matrix of `n` rows."""
    return eye(n, dtype=dtype, like=like)


def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = float, *, like: Any = None) -> Tensor:
    """Ones on and below the `k`-th diagonal, and zeros above it."""
    return xp.tril(xp.ones((max(N, 0), max(N if M is None else M, 0)), dtype, device=device_for(like)), k)


def tril(m: Operand, k: int = 0) -> Tensor:
    """Matrices with zeros above their `k`-th diagonal."""
    return xp.tril(m, k)


def triu(m: Operand, k: int = 0) -> Tensor:
    """Matrices with zeros below their `k`-th diagonal."""
    return xp.triu(m, k)


def diag(v: Operand, k: int = 0) -> Tensor:
    """A matrix with a vector on its `k`-th diagonal, or a copy of that diagonal of a matrix. Positive is above."""
    return xp.diag(v, k)


def diagflat(v: Operand, k: int = 0) -> Tensor:
    """A matrix with all the elements of `v` on its `k`-th diagonal."""
    return xp.diag(xp.reshape(v, -1), k)


def vander(x: Operand, N: int | None = None, increasing: bool = False) -> Tensor:
    """A row of the first `N` powers of each element of a vector, by default with the highest first."""
    x = tensor(x)
    if x.ndim != 1:
        raise InvalidArgument(f"vander: expected a vector, not shape {x.shape}")
    columns, dtype = len(x) if N is None else N, xp.result_type(x.dtype, xp.int64)
    if columns < 2:
        return xp.ones((len(x), columns), dtype, device=x.device)
    factors = xp.broadcast_to(x[:, None], (len(x), columns - 1))
    powers = xp.cumulative_prod(factors, axis=1, dtype=dtype, include_initial=True)
    return powers if increasing else xp.copy(powers[:, ::-1])
