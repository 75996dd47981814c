"""`numpy.linalg`."""

from teletensor._ops.decompositions import cholesky, eig, eigh, eigvals, eigvalsh, matrix_rank, qr, svd, svdvals
from teletensor._ops.linalg import det, diagonal, inv, matrix_power, pinv, slogdet, solve, spd_det, spd_inv, trace
from teletensor._ops.manipulation import matrix_transpose
from teletensor._ops.norms import matrix_norm, vector_norm
from teletensor._ops.products import cross, matmul, outer, tensordot, vecdot
from teletensor_protocol.errors import LinAlgError

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "spd_det",
    "spd_inv",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
