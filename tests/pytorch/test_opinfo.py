"""PyTorch's own samples for each of its ops. The whole sweep is slow, and prints its counts."""

import collections

import pytest
from torch.utils._python_dispatch import TorchDispatchMode

import teletensor._ops as xp
from teletensor._torch.lowering import Lowering
from teletensor._torch.private import aten
from tests.support.opinfo import gaps

QUICK = {
    "float32": """add rsub div.trunc_rounding remainder pow addcdiv lerp where masked_fill clamp nan_to_num frexp
        isclose polar erf polygamma.polygamma_n_2 special.bessel_y1 xlogy sum prod max.reduction_with_dim any var_mean
        linalg.vector_norm logsumexp cumsum cummin logcumsumexp gather index_select __getitem__ nonzero nonzero_static
        scatter scatter_reduce.amin scatter_reduce.mean index_add index_reduce.prod index_put masked_scatter put cat
        stack flip roll repeat repeat_interleave constant_pad_nd slice_scatter sort topk kthvalue nanmedian mode
        searchsorted isin unique unique_consecutive histc addmm addbmm cdist nn.functional.pdist linspace full_like
        empty_strided as_strided uniform geometric fft.rfft2 fft.irfft fft.ifftn linalg.solve linalg.lu linalg.svd
        linalg.eig linalg.eigh linalg.qr cholesky_inverse triangular_solve ormqr matrix_exp to_sparse geqrf""",
    "gradients": "pow index_select sort cdist nn.functional.pdist linalg.det linalg.cholesky linalg.svd fft.rfft",
    "int64": "div.floor_rounding fmod pow lcm bitwise_left_shift sin addmm scatter_reduce.mean bincount tril_indices",
    "bool": "add sum logical_xor masked_fill index_put",
    "bfloat16": "add addcmul std index_add cumsum nn.functional.layer_norm",
}


@pytest.fixture(scope="module")
def running():
    """Imported late, since PyTorch takes seconds to build its table."""
    from tests.support.opinfo import running

    return running


def surprises(outcomes, device):
    return {
        name: outcome
        for name, outcome in outcomes.items()
        if outcome.verdict != gaps.expected(name, device) or (outcome.waits and not gaps.may_wait(name))
    }


@pytest.mark.parametrize("mode", QUICK)
@pytest.mark.sweep
def test_some_entries(mode, running, session, device):
    assert surprises({name: running.run(name, mode, session, most=4) for name in QUICK[mode].split()}, device) == {}


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("mode", QUICK)
def test_all_entries(mode, running, session, device, capsys):
    outcomes = {name: running.run(name, mode, session) for name in running.names(mode)}
    counts = collections.Counter(outcome.verdict for outcome in outcomes.values())
    with capsys.disabled():
        print(f"\n{mode} on {device}, of {len(outcomes)}:", *(f"{counts[v]} {v};" for v in gaps.VERDICTS))
    assert surprises(outcomes, device) == {}


def test_every_listed_name_is_of_an_entry(running):
    patterns = " ".join([*(gap.names for gap in gaps.GAPS), *gaps.WAITING.values()]).split()
    assert [pattern for pattern in patterns if not any(gaps.fits(name, pattern) for name in running.ENTRIES)] == []


def changing_its_operand(x):
    result = xp.negative(x)
    x *= 2
    return result


@pytest.mark.parametrize(
    ("name", "op", "fault"),
    [
        ("neg", aten.neg.default, lambda x: x * -1.001),
        ("neg", aten.neg.default, lambda x: xp.astype(-x, xp.float64)),
        ("neg", aten.neg.default, changing_its_operand),
        ("neg", aten.neg_.default, lambda x: None),
        ("uniform", aten.uniform_.default, lambda x, low, high: xp.add(x * 0, (low + high) / 2, out=x)),
        ("linalg.eigh", aten._linalg_eigh.default, lambda x, *_: (xp.sort(xp.sum(x, -1)), x)),
    ],
    ids=["value", "dtype", "operand", "in place", "distribution", "eigenvectors"],
)
def test_a_fault_is_found(name, op, fault, running, cpu):
    assert running.run(name, "float32", cpu, most=4).verdict == gaps.PASSES
    with FaultyOp(op, Lowering(op, fault, False)):
        assert running.run(name, "float32", cpu, most=4).verdict == gaps.WRONG


class FaultyOp(TorchDispatchMode):
    def __init__(self, op, kernel):
        super().__init__()
        self.op, self.kernel = op, kernel

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return (self.kernel if op is self.op and not args[0].is_cpu else op)(*args, **kwargs or {})
