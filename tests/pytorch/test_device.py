"""Tensors on the device: storage, views, autograd, errors, sessions, and what waits."""

import copy
import gc
import sys
import threading

import numpy as np
import pytest
import torch

import teletensor as tt
import teletensor.torch
from teletensor.torch import from_torch, to_torch
from tests.support.servers import run_python


def same(ours, theirs):
    assert (ours.device.type, ours.stride()) == ("teletensor", theirs.stride())
    torch.testing.assert_close(ours.cpu(), theirs)


def waits(session, function):
    before = session.stats().round_trips
    function()
    return session.stats().round_trips - before


def test_importing_teletensor_alone_loads_no_pytorch():
    assert run_python("import sys, teletensor; print('torch' in sys.modules)").stdout == "False\n"


def test_another_release_of_pytorch_gets_a_clear_message():
    code = "import torch; torch.__version__ = '2.99.0'\n{}\nimport teletensor.torch"
    assert "UserWarning: the teletensor device is tested with PyTorch 2.13" in run_python(code.format("")).stderr
    assert "ImportError: the teletensor device is tested" in run_python(code.format("del torch._C._acc")).stderr


def views_and_writes(x):
    rows, flat = x[1:, ::2], x.view(-1)
    rows.mul_(2)
    flat[3] = 100
    x.t()[0].add_(x[:, 1])
    x.diagonal().zero_()
    x[1:] = x[:-1].clone()
    x.view(torch.int32)[0, 0] = 0x40490FDB
    torch.view_as_complex(x.view(3, 2, 2))[2, 1] = 1 - 2j
    x[2:].as_strided((2,), (3,), 2).neg_()
    return x, rows, flat.unfold(0, 3, 2), x.expand(2, 3, 4), x.t() * 2, (x.t() + 1).t().view(-1)


def test_views_alias_and_have_strides_as_on_the_cpu(place):
    for _ in range(2):  # The second time, what was packed is sent again.
        x = torch.arange(12.0).view(3, 4)
        for ours, theirs in zip(views_and_writes(x.to(place)), views_and_writes(x), strict=True):
            torch.testing.assert_close(ours.cpu(), theirs)
            assert ours.stride() == theirs.stride()


def test_views_stay_in_the_client_and_storage_goes_with_the_last(session, place):
    x = torch.ones(100, 100, device=place)
    before = session.stats()
    view = x.t()[3:].unsqueeze(0).expand(5, -1, -1)
    del x
    assert (session.stats().ops, session.stats().memory_bytes) == (before.ops, before.memory_bytes)
    assert view.sum().item() == 5 * 9700
    del view
    assert torch.teletensor.memory_allocated(place) == before.memory_bytes - 40_000


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.complex64], ids=str)
def test_moving_keeps_values_and_strides(place, dtype):
    x = torch.arange(48).view(2, 3, 4, 2).to(dtype)
    for t in (
        x,
        x.permute(2, 0, 1, 3),
        x[:, ::2],
        x.contiguous(memory_format=torch.channels_last),
        x[:0],
        x[0, 0, 0, 0],
    ):
        same(t.to(place), t.clone())
        assert t.to(place).cpu().stride() == t.clone().stride()
        same(torch.empty_like(t, device=place).copy_(t, non_blocking=True), t.clone())
    same(x.to(place, memory_format=torch.channels_last), x.to(memory_format=torch.channels_last, copy=True))
    assert x.to(place).tolist() == x.tolist()
    assert x.to(place).cpu().resize_(100).numel() == 100


def test_lazy_conjugates_and_negatives(place):
    def compute(z):
        z.conj()[0] = 1 + 2j
        return z.conj().clone(), z.conj().imag.clone(), z.conj() * z, z.conj()[None] @ z[:, None], z.conj().cpu()

    z = torch.tensor([1j, 2 - 3j])
    for ours, theirs in zip(compute(z.to(place)), compute(z.clone()), strict=True):
        torch.testing.assert_close(ours.cpu(), theirs)


def test_numbers_are_data_and_keep_their_meaning(session, place):
    x, expected = torch.ones(2, device=place), torch.ones(2)
    for number in (3, 3.5, 1, 0, -0.0, 2, True, 7, 2**40, float("inf")):
        for alpha in (1, 3, 5):
            same(torch.add(x, number, alpha=alpha), torch.add(expected, number, alpha=alpha))
        same(1 / (x * number), 1 / (expected * number))
    same(x + x, expected + expected)
    same(x + x * 3, expected * 4)


def test_the_default_dtype_counts_at_each_call(place):
    x = torch.arange(3, device=place)
    assert (x / 3).dtype == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert (x / 3).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_out_and_resize(place):
    x, out = torch.arange(4.0, device=place), torch.empty(0, device=place)
    assert torch.add(x, 1, out=out) is out and out.tolist() == [1, 2, 3, 4]
    assert out.resize_(2, 3).flatten()[:4].tolist() == [1, 2, 3, 4]
    with pytest.raises(RuntimeError, match="can't be cast"):
        torch.ones(2, dtype=torch.int64, device=place).mul_(0.5)


def test_only_reads_wait(session, place):
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Dropout(), torch.nn.Linear(8, 3))
    optimizer = torch.optim.AdamW(model.to(place).parameters())

    def step():
        loss = torch.nn.functional.cross_entropy(
            model(torch.randn(5, 4).to(place)), torch.tensor([0, 1, 2, 1, 0]).to(place)
        )
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss

    assert waits(session, lambda: [step() for _ in range(3)]) == 0
    assert waits(session, lambda: step().item()) == 1


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (2000,), (40, 7, 50)], ids=str)
def test_printing_is_the_cpus_and_reads_once(session, place, shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    ours, texts = x.to(place), []
    assert waits(session, lambda: texts.append(str(ours))) == 1
    assert texts[0].split("device=")[0].rstrip(", \n") == str(x).removesuffix(")")


def test_a_bad_index_names_the_users_line(place):
    picked, line = torch.ones(3, device=place)[torch.tensor([5], device=place)], sys._getframe().f_lineno
    with pytest.raises(IndexError, match=rf"index 5 .*test_device\.py, line {line}\)"):
        picked.cpu()
    table = torch.nn.Embedding(3, 2).to(place)
    rows, line = table(torch.tensor([3], device=place)), sys._getframe().f_lineno
    with pytest.raises(IndexError, match=rf"test_device\.py, line {line}, through"):
        rows.sum().item()


def test_errors_are_those_that_pytorch_programs_catch(place):
    x = torch.ones(3, device=place)
    with pytest.raises(RuntimeError, match="broadcast"):
        x + torch.ones(4, device=place)
    with pytest.raises(torch.OutOfMemoryError):
        (x[:1].expand(2**36) + 1)[0].item()
    with pytest.raises(RuntimeError, match="on the CPU"):
        torch.ones(3).add_(x)
    with pytest.raises(RuntimeError, match="out of bounds"):
        x.as_strided((2,), (2**40,))
    with pytest.raises(IndexError, match="reaches past"):
        torch.ops.aten._reshape_alias(x, (3,), (2**30,)) + 1


def test_an_exception_in_a_hook_or_a_function_reaches_the_caller_in_any_thread(place):
    class Fails(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x + 1)
        backward = staticmethod(lambda _, g: {}["backward"])

    def run():
        x = torch.ones(2, device=place, requires_grad=True)
        with pytest.raises(KeyError, match="backward"):
            Fails.apply(x).sum().backward()
        (y := x * 2).register_hook(lambda g: {}["hook"])
        with pytest.raises(KeyError, match="hook"):
            torch.autograd.grad(y.sum(), x)
        (y := x * 2).register_hook(lambda g: g * 5)
        y.sum().backward()
        gradients.append(x.grad.tolist())

    gradients = []
    run()
    (thread := threading.Thread(target=run)).start()
    thread.join()
    assert gradients == [[10, 10]] * 2


def test_tied_weights_stay_tied_and_an_optimizer_follows(place):
    model = torch.nn.Sequential(torch.nn.Embedding(3, 2), torch.nn.Linear(2, 3, bias=False))
    model[1].weight = weight = model[0].weight
    assert model.to(place)[1].weight is model[0].weight is weight and weight.device == place
    twin = copy.deepcopy(model)
    with torch.no_grad():
        weight.zero_()
    assert twin[0].weight is twin[1].weight and twin[0].weight.any() and model.cpu()[0].weight is weight


def test_tensors_are_shared_both_ways(session, place):
    x = tt.asarray(np.arange(6.0).reshape(2, 3))
    t = to_torch(x.T[1:])
    t[0] += 10
    from_torch(t[1])[...] = -1
    assert x.tolist() == [[0, 11, -1], [3, 14, -1]] and t.device == place
    with pytest.raises(ValueError, match="backwards"):
        to_torch(x[::-1])
    with pytest.raises(TypeError, match="one on cpu"):
        from_torch(torch.ones(1))


def test_a_model_uses_published_weights(server, session, device):
    published = session.publish("torch weights", np.eye(2, dtype=np.float32))
    with server.connect(device=device) as other:
        layer = torch.nn.Linear(2, 2, bias=False, device="meta")
        layer.load_state_dict({"weight": to_torch(other.lookup("torch weights"))}, assign=True)
        published *= 3
        session.sync()
        assert layer(torch.ones(2, device="teletensor")).tolist() == [3, 3]
    session.delete("torch weights")


def test_the_bare_name_follows_the_current_session_and_a_model_spans_two(server, session, place):
    first = torch.nn.Linear(2, 2).to("teletensor")
    with server.connect() as other:
        there = teletensor.torch.device()
        made = [
            torch.ones(1).to("teletensor"),
            torch.tensor([1], device="teletensor"),
            torch.empty(1, device="teletensor"),
        ]
        assert {x.device for x in made} == {there} != {place} and from_torch(made[0]).device.session is other
        assert torch.teletensor.current_device() == there.index < torch.teletensor.device_count()
        second = torch.nn.Linear(2, 1).to(there)
        second(first(torch.ones(2, device=place)).to(there)).backward()
        torch.testing.assert_close(first.bias.grad.cpu(), second.weight[0].cpu())
        with pytest.raises(RuntimeError, match="different sessions"):
            first.bias + second.bias
    with pytest.raises(tt.SessionLost):
        second.bias + 1


def test_indexes_of_closed_sessions_are_used_again(server):
    gc.collect()
    for _ in range(70):
        with server.connect():
            assert torch.ones(1, device="teletensor").device.index < 20


def test_an_op_without_a_lowering_runs_on_the_cpu_and_says_so(session, place, monkeypatch):
    x = torch.tensor([0.5, 2.0])
    with pytest.raises(RuntimeError, match=r"aten\.special_airy_ai.*TELETENSOR_FALLBACK"):
        torch.special.airy_ai(x.to(place))
    monkeypatch.delenv("TELETENSOR_FALLBACK")
    monkeypatch.setattr("teletensor._core.fallbacks._warned", set())
    with pytest.warns(UserWarning, match="special_airy_ai") as caught:
        same(torch.special.airy_ai(x.to(place)), torch.special.airy_ai(x))
        same(torch.special.airy_ai(x.to(place), out=torch.empty(0, device=place)), torch.special.airy_ai(x))
    assert (len(caught), caught[0].filename) == (1, __file__)
    assert session.stats().fallbacks == {"aten.special_airy_ai.default": 2}


@pytest.mark.parametrize("module", ["teletensor", "accelerator"])
def test_the_peak_of_memory_is_kept_until_it_is_reset(place, module):
    module, size = getattr(torch, module), 4 * 2**20
    kept = torch.ones(size // 4, device=place)
    dropped = torch.ones(size, device=place)
    assert dropped[0] == kept[0]
    del dropped
    assert module.max_memory_allocated(place) >= module.memory_allocated(place) + 3.9 * size
    module.reset_peak_memory_stats(place)
    assert size <= module.max_memory_allocated(place) < 2 * size


def test_the_accelerator_module_means_the_device(place, session):
    torch.accelerator.empty_cache()
    before = torch.accelerator.memory_allocated(place)
    t = torch.ones(2**18, device=place)
    free, total = torch.accelerator.get_memory_info(place)
    assert torch.accelerator.memory_allocated(place) - before >= t.nbytes <= total - free
    trips = session.stats().round_trips
    t += 1
    torch.accelerator.synchronize(place)
    assert session.stats().round_trips > trips


def test_views_follow_a_storage_that_grows(place):
    def grow(t):
        first = t[1:]
        second = t.resize_(6).fill_(1)[2:]
        t.resize_(20).fill_(2)
        first += 1
        return t.tolist(), first.tolist(), second.tolist()

    assert grow(torch.zeros(3, device=place)) == grow(torch.zeros(3))
