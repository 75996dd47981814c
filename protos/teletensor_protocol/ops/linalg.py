"""Linear algebra on batches of matrices, which lie in the last two axes. Integers and bools count as float64."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Attribute, Bool, Choice, DataType, Float, Int, Ints
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, LinAlgError
from teletensor_protocol.op import Op
from teletensor_protocol.ops.rules import accumulator, inexact_or_float64, reduced_shape, require_kind, result_type
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Shape, Spec, broadcast_shapes, broadcasts_to, normalize_axes


class _MatrixOrder(Attribute):
    takes = "one of fro, nuc, 1, -1, 2, -2, inf, -inf"

    def _convert(self, value: Any) -> str | float:
        if not isinstance(value, str | Real):
            raise TypeError
        if value not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
            raise ValueError
        return str(value) if isinstance(value, str) else float(value)


def _matrices(x: Spec) -> tuple[Shape, int, int]:
    """The batch's shape, and the numbers of rows and columns."""
    if x.ndim < 2:
        raise LinAlgError(f"expected matrices, not shape {x.shape}")
    return x.shape[:-2], x.shape[-2], x.shape[-1]


def _squares(x: Spec) -> tuple[Shape, int]:
    batch, rows, columns = _matrices(x)
    if rows != columns:
        raise LinAlgError(f"expected square matrices, not shape {x.shape}")
    return batch, rows


def _floats(x: Spec) -> tuple[DType, DType]:
    """The dtype to compute in, and its real counterpart."""
    dtype = inexact_or_float64(x.dtype)
    return dtype, dtypes.to_real(dtype)


def _several(cast: DType, *results: tuple[Shape, DType]) -> Plan:
    return Plan(tuple(Spec.new(shape, dtype) for shape, dtype in results), cast)


def _square_to_square(x: Spec, **_: object) -> Plan:
    (batch, n), (dtype, _real) = _squares(x), _floats(x)
    return Plan.new((*batch, n, n), dtype, dtype)


def _det(x: Spec) -> Plan:
    (batch, _), (dtype, _real) = _squares(x), _floats(x)
    return Plan.new(batch, dtype, dtype)


def _slogdet(x: Spec) -> Plan:
    (batch, _), (dtype, real) = _squares(x), _floats(x)
    return _several(dtype, (batch, dtype), (batch, real))


def _matrix_power(x: Spec, *, n: int) -> Plan:
    _squares(x)
    dtype = x.dtype if n >= 0 else inexact_or_float64(x.dtype)
    return Plan.new(x.shape, dtype, dtype)


def _solve(x1: Spec, x2: Spec) -> Plan:
    (batch, n), core = _squares(x1), x2.shape[-2:]
    if core[:1] != (n,):
        raise InvalidArgument(f"expected a vector of length {n} or matrices of {n} rows, not shape {x2.shape}")
    dtype = inexact_or_float64(result_type(x1, x2))
    return Plan.new((*broadcast_shapes(batch, x2.shape[:-2]), *core), dtype, dtype)


def _solve_triangular(x1: Spec, x2: Spec, *, upper: bool) -> Plan:
    _matrices(x2)
    return _solve(x1, x2)


def _lu_factor(x: Spec) -> Plan:
    """Both factors in one matrix, and the row, counted from 1, with which each row was swapped in turn."""
    (batch, m, n), (dtype, _) = _matrices(x), _floats(x)
    return _several(dtype, (x.shape, dtype), ((*batch, min(m, n)), dtypes.INT32))


def _try_cholesky(x: Spec) -> Plan:
    """The lower factor, and the order of the first leading minor that is not positive definite, or 0."""
    (batch, _), (dtype, _real) = _squares(x), _floats(x)
    return _several(dtype, (x.shape, dtype), (batch, dtypes.INT32))


def _eig(x: Spec) -> Plan:
    (batch, n), (dtype, _) = _squares(x), _floats(x)
    return _several(dtype, ((*batch, n), dtypes.to_complex(dtype)), (x.shape, dtypes.to_complex(dtype)))


def _eigvals(x: Spec) -> Plan:
    (batch, n), (dtype, _) = _squares(x), _floats(x)
    return Plan.new((*batch, n), dtypes.to_complex(dtype), dtype)


def _eigh(x: Spec) -> Plan:
    (batch, n), (dtype, real) = _squares(x), _floats(x)
    return _several(dtype, ((*batch, n), real), (x.shape, dtype))


def _eigvalsh(x: Spec) -> Plan:
    (batch, n), (dtype, real) = _squares(x), _floats(x)
    return Plan.new((*batch, n), real, dtype)


def _qr(x: Spec, *, mode: str) -> Plan:
    (batch, m, n), (dtype, _) = _matrices(x), _floats(x)
    inner = m if mode == "complete" else min(m, n)
    return _several(dtype, ((*batch, m, inner), dtype), ((*batch, inner, n), dtype))


def _svd(x: Spec, *, full_matrices: bool) -> Plan:
    (batch, m, n), (dtype, real) = _matrices(x), _floats(x)
    left, right = (m, n) if full_matrices else (min(m, n), min(m, n))
    return _several(dtype, ((*batch, m, left), dtype), ((*batch, min(m, n)), real), ((*batch, right, n), dtype))


def _svdvals(x: Spec) -> Plan:
    (batch, m, n), (dtype, real) = _matrices(x), _floats(x)
    return Plan.new((*batch, min(m, n)), real, dtype)


def _with_tolerance(x: Spec, rtol: Spec | None) -> tuple[DType, DType]:
    """The casts of the matrices and of their tolerances."""
    (batch, _, _), (dtype, real) = _matrices(x), _floats(x)
    if rtol is not None:
        require_kind(rtol.dtype, "iuf", "rtol")
        if not broadcasts_to(rtol.shape, batch):
            raise InvalidArgument(f"rtol of shape {rtol.shape} does not broadcast to the batch's shape {batch}")
    return dtype, dtypes.widened(real)


def _matrix_rank(x: Spec, rtol: Spec | None) -> Plan:
    return Plan.new(x.shape[:-2], dtypes.INT64, _with_tolerance(x, rtol))


def _pinv(x: Spec, rtol: Spec | None) -> Plan:
    (batch, m, n), casts = _matrices(x), _with_tolerance(x, rtol)
    return Plan.new((*batch, n, m), casts[0], casts)


def _diagonal(x: Spec, *, offset: int) -> Plan:
    batch, m, n = _matrices(x)
    offset = max(-m, min(offset, n))
    return Plan.new((*batch, min(m + min(offset, 0), n - max(offset, 0))), x.dtype, offset=offset)


def _trace(x: Spec, *, offset: int, dtype: DType | None, supported: Collection[DType]) -> Plan:
    offset = _diagonal(x, offset=offset).attrs["offset"]
    return Plan.new(x.shape[:-2], accumulator(x.dtype, supported) if dtype is None else dtype, offset=offset)


def _vector_norm(x: Spec, *, axis: Shape | None, keepdims: bool, ord: float) -> Plan:
    axes, (dtype, real) = normalize_axes(axis, x.ndim), _floats(x)
    if math.isnan(ord):
        raise InvalidArgument("ord must not be NaN")
    if ord == -math.inf and any(x.shape[position] == 0 for position in axes):
        raise InvalidArgument(f"there is no smallest element along an empty axis of shape {x.shape}")
    return Plan.new(reduced_shape(x.shape, axes, keepdims), real, dtype, axis=axes)


def _matrix_norm(x: Spec, *, keepdims: bool, ord: str | float) -> Plan:
    (batch, m, n), (dtype, real) = _matrices(x), _floats(x)
    if (ord in (-1, -2) and not n) or (ord in (-2, -math.inf) and not m):
        raise InvalidArgument(f"the norm of order {ord} is a minimum, of which shape {x.shape} has none")
    return Plan.new((*batch, 1, 1) if keepdims else batch, real, dtype)


CHOLESKY = Op("cholesky", _square_to_square, waits=True, upper=Bool(False))
COFACTORS = Op("_cofactors", _square_to_square)
DET = Op("det", _det)
DIAGONAL = Op("diagonal", _diagonal, offset=Int(0))
EIG = Op("eig", _eig, waits=True)
EIGH = Op("eigh", _eigh, waits=True)
EIGVALS = Op("eigvals", _eigvals, waits=True)
EIGVALSH = Op("eigvalsh", _eigvalsh, waits=True)
INV = Op("inv", _square_to_square, waits=True)
MATRIX_NORM = Op("matrix_norm", _matrix_norm, keepdims=Bool(False), ord=_MatrixOrder("fro"))
MATRIX_POWER = Op("matrix_power", _matrix_power, n=Int())
MATRIX_RANK = Op("matrix_rank", _matrix_rank, "x rtol?", waits=True)
PINV = Op("pinv", _pinv, "x rtol?", waits=True)
QR = Op("qr", _qr, waits=True, mode=Choice("reduced", "complete", default="reduced"))
SLOGDET = Op("slogdet", _slogdet)
SOLVE = Op("solve", _solve, "x1 x2", waits=True)
SPD_DET = Op("spd_det", _det, "a", waits=True)
SPD_INV = Op("spd_inv", _square_to_square, "a", waits=True)
SVD = Op("svd", _svd, waits=True, full_matrices=Bool(True))
SVDVALS = Op("svdvals", _svdvals, waits=True)
TRACE = Op("trace", _trace, offset=Int(0), dtype=DataType(None))
VECTOR_NORM = Op("vector_norm", _vector_norm, axis=Ints(None), keepdims=Bool(False), ord=Float(2))

LU_FACTOR = Op("_lu_factor", _lu_factor)
MATRIX_EXP = Op("_matrix_exp", _square_to_square)
SOLVE_TRIANGULAR = Op("_solve_triangular", _solve_triangular, "x1 x2", upper=Bool())
TRY_CHOLESKY = Op("_try_cholesky", _try_cholesky)
