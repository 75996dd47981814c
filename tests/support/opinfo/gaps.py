"""The entries that do not simply pass, each with the reason. Names may have wildcards."""

from fnmatch import fnmatch
from typing import NamedTuple

PASSES, FALLS_BACK, REFUSED, WRONG = VERDICTS = ("passes", "falls back", "refused", "WRONG")


class Gap(NamedTuple):
    verdict: str
    names: str
    reason: str
    device: str = "*"


GAPS = [
    Gap(REFUSED, "jiterator_*", "They compile CUDA code, and PyTorch's CPU refuses them too."),
    Gap(REFUSED, "sparse.* to_sparse", "The device has no sparse tensors."),
    Gap(REFUSED, "chalf", "The device has no complex32."),
    Gap(REFUSED, "hash_tensor", "Its result is uint64, which this engine cannot hold.", "torch-*"),
    Gap(FALLS_BACK, "hash_tensor", "The table has no reduction by xor."),
    Gap(FALLS_BACK, "special.*_polynomial_* special.zeta", "Their work grows with a value, which no limit bounds."),
    Gap(FALLS_BACK, "special.airy_ai", "The table has no such function."),
    Gap(FALLS_BACK, "geqrf linalg.ldl_* linalg.lstsq*", "Their results follow the details of LAPACK's routines."),
    Gap(FALLS_BACK, "histogram histogramdd", "PyTorch has them only on the CPU, whose rounding places the edges."),
    Gap(FALLS_BACK, "_segment_reduce.*", "It is a prototype in PyTorch, and has no lowering."),
]
"""The first row that fits counts."""

WAITING = {
    "It reads values.": "item equal allclose to narrow",
    "Its shape depends on the values.": "__getitem__ nonzero argwhere masked_select combinations unique "
    "unique_consecutive bincount repeat_interleave nn.functional.one_hot",
    "PyTorch reads its arguments to check them.": "cov corrcoef nn.functional.gaussian_nll_loss",
    "It raises if the factorisation fails.": "cholesky cholesky_inverse qr svd *_lowrank pinverse norm.nuc "
    "linalg.cholesky linalg.cond linalg.eig* linalg.inv linalg.lu_factor linalg.matrix_power linalg.matrix_rank* "
    "linalg.norm* linalg.matrix_norm linalg.pinv* linalg.qr linalg.solve linalg.svd* linalg.tensor*",
}


def fits(name, patterns):
    return any(fnmatch(name, pattern) for pattern in patterns.split())


def expected(name, device):
    return next((gap.verdict for gap in GAPS if fits(name, gap.names) and fnmatch(device, gap.device)), PASSES)


def may_wait(name):
    return any(fits(name, patterns) for patterns in WAITING.values())
