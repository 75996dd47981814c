"""When two results count as the same."""

import math

import torch

TOLERANCES = {torch.bfloat16: (2**-6, 1e-3), torch.float16: (2**-9, 1e-4), torch.float64: (1e-7, 1e-7)}
"""Relative and absolute. Single precision, which is not listed, has 1e-5 for both."""


class Mismatch(Exception):
    pass


def expect(condition, message):
    if not condition:
        raise Mismatch(message)


def same_kind(actual, expected):
    expect(len(actual) == len(expected), f"{len(actual)} results, not {len(expected)}")
    for x, y in zip(actual, expected, strict=True):
        if isinstance(y, torch.Tensor):
            expect((x.shape, x.dtype) == (y.shape, y.dtype), f"{x.dtype}{list(x.shape)}, not {y.dtype}{list(y.shape)}")
        else:
            expect(type(x) is type(y), f"{x!r}, not {y!r}")


def _is_inexact(x):
    return x.is_floating_point() or x.is_complex()


def _close(x, y, dtype, slack=0):
    if not _is_inexact(x):
        return x == y
    relative, absolute = TOLERANCES.get(dtype.to_real(), (1e-5, 1e-5))
    wide = torch.complex128 if x.is_complex() else torch.float64
    return torch.isclose(x.to(wide), y.to(wide), relative, absolute + slack, equal_nan=True)


def same_values(actual, expected, exact=None):
    """`exact()` gives the results in double precision. Ours may be four times as far from those as PyTorch's are."""
    same_kind(actual, expected)
    for position, (x, y) in enumerate(zip(actual, expected, strict=True)):
        if not isinstance(y, torch.Tensor):
            expect(x == y or (x != x and y != y), f"{x!r}, not {y!r}")
            continue
        close = _close(x, y, y.dtype)
        if not close.all() and exact and _is_inexact(y) and (truth := exact()) and truth[position].shape == y.shape:
            error = (y - truth[position]).abs().nan_to_num(0, 0, 0).max().item()
            close |= _close(x, truth[position], y.dtype, 4 * error)
        if not close.all():
            raise Mismatch(f"result {position} has {x[~close][:4].tolist()}, not {y[~close][:4].tolist()}")


def same_distribution(actual, expected):
    """Kolmogorov and Smirnov's test on lists of draws, which equal distributions fail once in 10**9 times."""
    same_kind(actual[0], expected[0])
    for ours, theirs in zip(zip(*actual, strict=True), zip(*expected, strict=True), strict=True):
        if not isinstance(ours[0], torch.Tensor) or not ours[0].numel():
            continue
        x, y = (torch.stack(draws).flatten().double().nan_to_num().sort().values for draws in (ours, theirs))
        relative, absolute = TOLERANCES.get(ours[0].dtype, (1e-5, 1e-5))
        for first, second in ((x, y), (y, x)):
            lag = torch.arange(1, len(x) + 1) - torch.searchsorted(second, first + relative * first.abs() + absolute)
            expect(lag.max() <= math.sqrt(22 * len(x)), f"another distribution: mean {x.mean()}, not {y.mean()}")


def _svd(x, results, sample):
    if not isinstance(results, tuple) or not results[0].numel() or not sample.kwargs.get("compute_uv", True):
        return results
    u, s, vh = results
    k = s.shape[-1]
    # Vectors past the first k are any basis of what is left, and PyTorch defines no gradient for them.
    u_k, vh_k, u, vh = u[..., :k], vh[..., :k, :], u.detach(), vh.detach()
    return s, u_k * s[..., None, :] @ vh_k, u_k.mH @ u_k, vh_k @ vh_k.mH, u.mH @ u, vh @ vh.mH


def _old_svd(x, results, sample):
    return _svd(x, (*results[:2], results[2].mH), sample)


def _low_rank(x, results, sample):
    return results[1], results[0] * results[1][..., None, :] @ results[2].mH


def _eigh(x, results, sample):
    values, vectors = results
    return values, vectors * values[..., None, :] @ vectors.mH, vectors.mH @ vectors


def _eigenvalues(x, values, sample):
    return values.gather(-1, (values.real + values.imag / math.pi).argsort())


def _eig(x, results, sample):
    values, vectors = results
    matrices = torch.linalg.solve(vectors, vectors * values[..., None, :], left=False)
    return _eigenvalues(x, values, sample), matrices, torch.linalg.vector_norm(vectors, dim=-2)


def _picked(dim_at):
    """Among equal elements any may be picked, so the indices are judged by what they point to."""

    def canonical(x, results, sample):
        if not isinstance(results, tuple) or not x.ndim or not x.numel():
            return results
        values, indices = results
        dim = sample.args[dim_at] if len(sample.args) > dim_at else sample.kwargs.get("dim", -1)
        indices = indices if indices.ndim == x.ndim else indices.unsqueeze(dim)
        picked = x.detach().gather(dim, indices).view(values.shape)
        distinct = indices.sort(dim).values.diff(dim=dim).ne(0)
        if sample.args[3:] == (False,):  # `topk` with `sorted=False`.
            values, picked = values.sort(dim).values, picked.sort(dim).values
        return values, picked, distinct

    return canonical


def _sort(x, results, sample):
    return results if sample.kwargs.get("stable") else _picked(0)(x, results, sample)


def _argsort(x, indices, sample):
    return _sort(x, (indices.new_zeros(indices.shape), indices), sample)


def _polygamma(x, results, sample):
    """Order 1 is infinite at the negative integers. PyTorch divides by the rounding error of a sine there."""
    return results.masked_fill(results > 1e10, math.inf) if sample.args == (1,) else results


CANONICAL = {
    **dict.fromkeys(("polygamma", "special.polygamma"), _polygamma),
    "sort": _sort,
    "argsort": _argsort,
    "linalg.svd": _svd,
    "svd": _old_svd,
    "svd_lowrank": _low_rank,
    "pca_lowrank": _low_rank,
    "linalg.eigh": _eigh,
    "linalg.eig": _eig,
    "linalg.eigvals": _eigenvalues,
    "topk": _picked(1),
    "kthvalue": _picked(1),
    **dict.fromkeys(("median", "nanmedian", "mode"), _picked(0)),
}
"""For results that are not unique: a function of the input, the results and the sample, whose value is."""

UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}

CHANNEL_WISE = {f"nn.functional.{name}" for name in ("dropout2d", "dropout3d", "feature_alpha_dropout")}
"""These draw once for a whole channel."""

SAVING_STATISTICS = {"_batch_norm_with_update", "_native_batch_norm_legit"}
SAVING_STATISTICS |= {f"native_{kind}_norm" for kind in ("batch", "group", "layer")}
"""For half precision the CPU rounds what these save for their gradients. We keep float32, as CUDA does."""
