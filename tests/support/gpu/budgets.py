"""The rows of the case table that make a GPU's host wait: the most waits in a call, and in one with its gradient.

Every other row has none.
"""

_SHAPE_DEPENDS_ON_VALUES = {
    "bincount": (3, 0),
    "bincount-weights": (3, 3),
    "getitem-mask": (4, 6),
    "histogram": (4, 2),
    "nonzero": (3, 0),
    "repeat_by_tensor": (2, 2),
    "unique_all": (3, 0),
    "unique_counts": (2, 0),
    "unique_inverse": (1, 0),
    "unique_values": (1, 0),
}
_CHECKS_BEFORE_IT_WRITES = {"setitem": (4, 0)}
_READS_AN_OFFSET_OR_A_LENGTH = {"dynamic_slice": (0, 2), "ctc_loss": (3, 2)}
_FACTORISES = {
    **dict.fromkeys(["eigh", "inv", "pinv", "svd"], (3, 3)),
    **dict.fromkeys(["matrix_power", "matrix_rank", "pinv_rtol", "svd_full"], (3, 0)),
    **dict.fromkeys(["eigvalsh", "qr", "svdvals"], (2, 5)),
    **dict.fromkeys(["cholesky", "spd_det"], (3, 8)),
    **dict.fromkeys(["det", "slogdet"], (0, 3)),
    "eig": (3, 7),
    "eigvals": (2, 7),
    "matrix_norm": (1, 0),
    "qr_complete": (2, 0),
    "solve": (3, 4),
    "spd_inv": (5, 5),
}
_PRODUCTS_OF_INTEGERS_RUN_ON_THE_HOST = dict.fromkeys(
    ["dot", "einsum", "gemm", "matmul", "tensordot", "vecdot"], (3, 0)
)
_RUNS_ON_THE_HOST = dict.fromkeys(["igamma", "igammac", "lbeta"], (3, 3))

BUDGETS = {
    **_SHAPE_DEPENDS_ON_VALUES,
    **_CHECKS_BEFORE_IT_WRITES,
    **_READS_AN_OFFSET_OR_A_LENGTH,
    **_FACTORISES,
    **_PRODUCTS_OF_INTEGERS_RUN_ON_THE_HOST,
    **_RUNS_ON_THE_HOST,
}
