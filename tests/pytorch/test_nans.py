"""`debug_nans` and `session.memory()` on the device."""

import inspect
import re

import pytest
import torch

import teletensor as tt


def here():
    return f"{__file__}, line {inspect.currentframe().f_back.f_lineno}"


def on_device(values, **options):
    return torch.tensor(values, device="teletensor", **options)


def test_an_op_is_named_whether_it_is_lowered_or_replayed(session):
    for _ in range(2):
        with pytest.raises(FloatingPointError) as caught, tt.debug_nans():
            y, line = (on_device([1.0, -1.0]) * 3).log_(), here()
            torch.sqrt(-y - 5)
        assert re.fullmatch(rf"log: made a NaN .* \(issued at {re.escape(line)}\)", str(caught.value))
    assert y.isnan().tolist() == [False, True]


def test_backward_is_named_by_the_forward_line(session):
    x = on_device([0.0, 1.0], requires_grad=True)
    with pytest.raises(FloatingPointError) as caught, tt.debug_nans():
        y, line = x.sqrt(), here()
        (y * x).sum().backward()
    assert str(caught.value).endswith(f"(issued at {line}, in its gradient)")
    assert not torch.is_anomaly_enabled()


def test_what_pytorch_masks_inside_an_op_or_its_gradient_passes(session):
    def run(device):
        x = torch.zeros(3, device=device, requires_grad=True)
        (
            torch.linalg.vector_norm(x, 3) + x.std() + torch.sinc(x).sum() + torch.xlogy(x.detach(), x.detach()).sum()
        ).backward()
        return x.grad.cpu()

    with tt.debug_nans():
        found = run("teletensor")
    torch.testing.assert_close(found, run("cpu"))


@pytest.mark.filterwarnings("ignore:.*cannot run on the server")
def test_an_op_that_runs_on_the_client_is_searched(cpu, monkeypatch):
    monkeypatch.delenv("TELETENSOR_FALLBACK")
    with tt.debug_nans():
        torch.special.airy_ai(on_device([torch.nan]))
        with pytest.raises(FloatingPointError, match=r"airy_ai.*test_nans.py"):
            torch.special.airy_ai(on_device([torch.inf]))
    assert cpu.stats().fallbacks


def test_memory_names_the_line_and_the_librarys(cpu):
    layer, x = torch.nn.Linear(10, 1000).to("teletensor"), torch.ones(500, 10, device="teletensor")
    y, line = layer(x), here()
    largest = cpu.memory().holders[0]
    assert largest.memory_bytes == y.nbytes
    assert re.fullmatch(rf"{re.escape(line)}, through .*linear.py, line \d+", largest.line)
