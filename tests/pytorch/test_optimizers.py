"""`torch.optim` works on whole lists of tensors, with the CPU's results."""

import pytest
import torch
from torch import optim
from torch.utils._python_dispatch import TorchDispatchMode

from teletensor._torch.lowering import LOWERINGS, Lowering
from tests.support.twins import assert_same, run

OPTIMIZERS = [
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    (optim.Adam, {"amsgrad": True, "weight_decay": 0.1, "maximize": True}),
    (optim.AdamW, {}),
    (optim.Adagrad, {"lr_decay": 0.1}),
]
OTHERS = [
    optim.RMSprop,
    optim.Adadelta,
    optim.Adamax,
    optim.NAdam,
    optim.RAdam,
    optim.ASGD,
    optim.Rprop,
    optim.Adafactor,
]


def stepper(place, kind, **settings):
    """Parameters of two layouts, and a function that takes steps with a falling rate."""
    generator = torch.Generator().manual_seed(0)
    parameters = [torch.randn(3, 4, generator=generator), torch.randn(5, 2, generator=generator).T]
    parameters = [p.to(place).requires_grad_() for p in parameters]
    optimizer = kind(parameters, lr=0.1, **settings)

    def step(count, scaler=None, factor=1):
        for _ in range(count):
            optimizer.zero_grad()
            loss = sum(p.sin().sum() for p in parameters) * factor
            (scaler.scale(loss) if scaler else loss).backward()
            torch.nn.utils.clip_grad_norm_(parameters, 3e4 if scaler else 2)
            if scaler:
                scaler.step(optimizer)
                scaler.update()
            else:
                optimizer.step()
            optimizer.param_groups[0]["lr"] *= 0.9
        return parameters

    return step


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *OPTIMIZERS,
        *((kind, settings | {"fused": True}) for kind, settings in OPTIMIZERS),
        *((kind, {}) for kind in OTHERS),
    ],
)
def test_steps(place, kind, settings):
    assert_same(stepper(place, kind, **settings)(7), stepper("cpu", kind, **settings)(7), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("fused", [None, True])
@pytest.mark.parametrize(("kind", "settings"), OPTIMIZERS[:3])
def test_later_steps_are_only_sent_again(place, session, monkeypatch, kind, settings, fused):
    step = stepper(place, kind, **settings, fused=fused)
    step(3)
    waits = session.stats().round_trips
    monkeypatch.setattr(Lowering, "_lower", lambda self, *_: pytest.fail(f"{self.op} was lowered anew"))
    step(2)
    assert session.stats().round_trips == waits


def test_lists_are_the_default(place):
    step, seen = stepper(place, optim.AdamW), set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.add(op.overloadpacket.__name__)
            return op(*args, **kwargs or {})

    with Watch():
        step(1)
    assert "_foreach_addcdiv_" in seen and "addcdiv_" not in seen


@pytest.mark.parametrize("fused", [None, True])
@pytest.mark.parametrize(("kind", "settings"), OPTIMIZERS[:3])
def test_a_scaler_skips_a_step_that_overflows(place, kind, settings, fused):
    def train(place):
        step = stepper(place, kind, **settings, fused=fused)
        scaler = torch.amp.GradScaler(torch.device(place).type, 64.0, growth_interval=2)
        step(3, scaler)
        step(1, scaler, torch.inf)
        return step(1, scaler), scaler.get_scale()

    assert_same(train(place), train("cpu"), rtol=1e-5, atol=1e-5)


def test_autograd_notices_a_write_to_a_list(place):
    t = torch.ones(3, device=place, requires_grad=True)
    loss = (t * t).sum()
    with torch.no_grad():
        torch._foreach_mul_([t], 3)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def arguments_for(op):
    def make(argument):
        tensors = [torch.rand(3, 3) + 0.1, torch.rand(2, 2) + 0.1]
        by_type = {"List[Tensor]": tensors, "Tensor": torch.tensor(0.7), "number": 0.3, "List[number]": [0.7, 2]}
        return by_type.get(str(argument.type), argument.default_value)

    given = {argument: make(argument) for argument in op._schema.arguments}
    return [x for a, x in given.items() if not a.kwarg_only], {a.name: x for a, x in given.items() if a.kwarg_only}


def test_every_op_on_lists(place, session):
    ops = [op for op in LOWERINGS if "._foreach_" in str(op)]
    assert len(ops) > 120
    for op in ops:
        arguments, keywords = arguments_for(op)
        with torch.no_grad():
            found, expected = (run(lambda *xs: (op(*xs, **keywords), xs), arguments, on, 0) for on in (place, "cpu"))  # noqa: B023
        assert_same(found, expected, msg=f"{op}: {{}}".format)


def test_copying_a_list_to_and_from_the_cpu(place):
    here, there = [torch.zeros(2), torch.zeros(3)], [torch.empty(2, device=place), torch.empty(3, device=place)]
    torch._foreach_copy_(there, [torch.ones(2), torch.arange(3)])
    torch._foreach_copy_(here, there)
    assert [t.tolist() for t in here] == [[1, 1], [0, 1, 2]]
