"""One entry of the table in one mode."""

import functools
import os
import warnings
from typing import NamedTuple
from unittest import mock

import torch
from torch.testing._internal import common_methods_invocations as table
from torch.testing._internal.common_utils import set_default_dtype
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo
from torch.utils._pytree import tree_leaves, tree_map

import teletensor as tt
import teletensor.torch
from tests.support.opinfo import comparison
from tests.support.opinfo.comparison import Mismatch, expect
from tests.support.opinfo.gaps import FALLS_BACK, PASSES, REFUSED, WRONG

MODES = {name: getattr(torch, name) for name in ("float32", "int64", "bool", "bfloat16")} | {"gradients": torch.float32}
ENTRIES = {entry.full_name: entry for entry in table.op_db}

_KEEP_STRIDES = {"clone", "contiguous", "to", "where", "clamp", "lerp", "addcmul", "addcdiv"}
_DRAWS = 24


class Outcome(NamedTuple):
    verdict: str
    detail: str = ""
    waits: bool = False


def names(mode):
    def applies(entry):
        if mode == "gradients":
            return entry.supports_autograd and torch.float32 in entry.supported_backward_dtypes("cpu")
        return MODES[mode] in entry.supported_dtypes("cpu")

    return [name for name, entry in ENTRIES.items() if applies(entry)]


def _is_tensor(x):
    return isinstance(x, torch.Tensor)


def _steps(x):
    return [step for step, length in zip(x.stride(), x.shape, strict=True) if length > 1]


def _on_cpu(tree):
    return tree_map(lambda x: x.cpu() if _is_tensor(x) else x, tree)


def _same_projection(*shape, dtype, device):
    return torch.empty(shape).normal_(generator=torch.Generator().manual_seed(0)).to(device, dtype)


class Call:
    """A sample's arguments, copied to a device with their strides, offsets and aliasing."""

    def __init__(self, entry, sample, place, scale, double=False):
        self.entry, self.sample, self.place = entry, sample, torch.device(place)
        storages = {}

        def move(x):
            if not _is_tensor(x):
                return torch.float64 if double and isinstance(x, torch.dtype) and x.is_floating_point else x
            if x.layout != torch.strided:
                return x.to(place)
            key = (x.untyped_storage().data_ptr(), x.dtype)
            if key not in storages:
                whole = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage())
                if x.is_floating_point():
                    whole = (whole * scale).to(torch.float64 if double else x.dtype)
                storages[key] = whole.to(place, copy=True)
            moved = storages[key].as_strided(x.shape, x.stride(), x.storage_offset())
            return moved.detach().requires_grad_(x.requires_grad)

        self.args, self.kwargs = tree_map(move, ((sample.input, *sample.args), dict(sample.kwargs)))
        if "device" in self.kwargs:
            self.kwargs["device"] = place
        if entry.name == "tensor_split":  # Its indices must stay on the CPU.
            self.args = (self.args[0], *sample.args)
        self.inputs = list(filter(_is_tensor, tree_leaves((self.args, self.kwargs))))

    def run(self):
        if self.entry.name.endswith("_lowrank"):
            with mock.patch.object(torch, "randn", _same_projection):
                return self.entry.op(*self.args, **self.kwargs)
        return self.entry.op(*self.args, **self.kwargs)

    def unique(self, results):
        """The results on the CPU, in a form that is the same for all right answers."""
        if self.entry.name in comparison.UNINITIALISED:
            return [torch.zeros_like(results, device="cpu"), _steps(results) if results.numel() else []]
        results = _on_cpu(tuple(results) if isinstance(results, tuple) else results)
        if self.entry.name in comparison.SAVING_STATISTICS:
            return [results[0], *(x.to(results[0].dtype) if x.dtype == torch.float32 else x for x in results[1:])]
        if canonical := comparison.CANONICAL.get(self.entry.name):
            shapes = [torch.zeros_like(x) for x in tree_leaves(results)]
            return [*tree_leaves(canonical(self.args[0].cpu(), results, self.sample)), *shapes]
        return tree_leaves(results)

    def values(self):
        return self.unique(self.run())

    def gradients(self):
        results = self.run()
        if self.entry.name not in comparison.CANONICAL:
            results = self.sample.output_process_fn_grad(results)
        outputs = [x for x in self.unique(results) if _is_tensor(x) and x.requires_grad]
        # Multiples of 1/8, which are the same in every precision.
        weights = [((torch.arange(x.numel()) * 7 % 19 - 6) / 8).view(x.shape).to(x.dtype) for x in outputs]
        wanted = [x for x in self.inputs if x.requires_grad]
        return _on_cpu(list(torch.autograd.grad(outputs, wanted, weights, materialize_grads=True)))

    def in_place(self):
        result = self.entry.inplace_variant(*self.args, **self.kwargs)
        expect(result is self.args[0], "the in-place variant returned another tensor")
        return self.unique(result)

    def into_out(self, like):
        out = tree_map(lambda x: torch.ones(x.shape, dtype=x.dtype, device=self.place), like)
        self.entry.op(*self.args, **self.kwargs, out=out)
        return self.unique(out)


def _attempt(function, *args):
    """What the CPU gives, or None if it refuses."""
    try:
        return function(*args)
    except Exception:
        return None


def _check_layouts(ours, actual, theirs, expected):
    def sharing(call, x):
        return [x.untyped_storage().data_ptr() == y.untyped_storage().data_ptr() for y in call.inputs]

    entry = ours.entry
    promised = isinstance(entry, UnaryUfuncInfo | BinaryUfuncInfo) or entry.name in _KEEP_STRIDES
    for x, y in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if _is_tensor(y) and y.numel() and y.layout == torch.strided:
            expect(sharing(ours, x) == sharing(theirs, y), "shares storage where PyTorch does not, or the reverse")
            if promised or entry.name.endswith("_like") or any(sharing(theirs, y)):
                expect(_steps(x) == _steps(y), f"strides {x.stride()}, not {y.stride()}")


def _draws(entry, draw):
    if entry.name not in comparison.CHANNEL_WISE:
        return [draw() for _ in range(_DRAWS)]
    # The test needs independent values, so one is taken from each row.
    return [[x.flatten(1)[:, :1] if x.ndim > 1 else x for x in draw()] for _ in range(4 * _DRAWS)]


def _check(entry, sample, mode, session, scale):
    """Raises Mismatch or the device's refusal. Gives whether the call waited, or None if the CPU refuses it."""
    place = teletensor.torch.device(session.device())
    call = functools.partial(Call, entry, sample, scale=scale)
    evaluate = Call.gradients if mode == "gradients" else Call.values
    theirs, state = call("cpu"), torch.get_rng_state()
    if (expected := _attempt(evaluate, theirs)) is None:
        return None
    if not torch.equal(state, torch.get_rng_state()):
        comparison.same_distribution(*(_draws(entry, lambda at=at: evaluate(call(at))) for at in (place, "cpu")))
        return False
    double = functools.cache(lambda: call("cpu", double=True))

    @functools.cache
    def exact():
        with set_default_dtype(torch.float64):  # Which is what integers become.
            return _attempt(evaluate, double())

    ours = call(place)
    if mode == "gradients":
        comparison.same_values(ours.gradients(), expected, exact)
        return False

    trips = session._link.round_trips
    results = ours.run()
    waited = session._link.round_trips > trips
    comparison.same_values(ours.unique(results), expected, exact)
    if scale != 1:
        return waited
    comparison.same_values(_on_cpu(ours.inputs), theirs.inputs, lambda: exact() and double().inputs)
    like = (theirs := call("cpu")).run()
    _check_layouts(ours, results, theirs, like)
    if entry.inplace_variant and not sample.broadcasts_input and (expected := _attempt(call("cpu").in_place)):
        comparison.same_values(call(place).in_place(), expected, exact)
    if entry.supports_out and (expected := _attempt(call("cpu").into_out, like)):
        comparison.same_values(call(place).into_out(like), expected, exact)
    return waited


def _samples(entry, mode, most):
    torch.manual_seed(0)
    # Not `sample_inputs`, which takes longer to inspect the stack than most entries take to run.
    samples = list(entry.sample_inputs_func(entry, "cpu", MODES[mode], mode == "gradients"))
    if most is None or len(samples) <= most:
        return samples
    return [samples[position * (len(samples) - 1) // (most - 1)] for position in range(most)]


def run(name, mode, session, most=None):
    """Try the entry's samples, or `most` of them spread evenly. Each runs again with other values, as a replay."""
    entry, before, waits, refusal = ENTRIES[name], session.stats().fallbacks, [], None
    with (
        mock.patch.dict(os.environ, TELETENSOR_FALLBACK="warn"),
        # Seeding before each call would make all draws the same.
        mock.patch.object(table, "wrapper_set_seed", lambda op, *args, **kwargs: op(*args, **kwargs)),
        warnings.catch_warnings(action="ignore"),
    ):
        for sample in _samples(entry, mode, most):
            try:
                waits += [_check(entry, sample, mode, session, scale) for scale in (1, 0.75)]
                session.sync()
            except Mismatch as error:
                return Outcome(WRONG, f"{error}, for {sample.summary()}")
            except Exception as error:
                refusal = refusal or f"{type(error).__name__}: {str(error)[:200]}, for {sample.summary()}"
                _drain(session)
    if refusal or set(waits) <= {None}:
        return Outcome(REFUSED, refusal or "the CPU runs none of its samples")
    fallbacks = [op for op, count in session.stats().fallbacks.items() if count > before.get(op, 0)]
    return Outcome(FALLS_BACK, " ".join(fallbacks)) if fallbacks else Outcome(PASSES, waits=any(waits))


def _drain(session):
    """So that a failure on the server is not blamed on the next sample."""
    try:
        session.sync()
    except tt.Error:
        session.sync()
