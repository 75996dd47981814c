"""The PyTorch device. An op that would run on the client's CPU fails a test, unless the test asks for that."""

import pytest

import teletensor.torch


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch):
    monkeypatch.setenv("TELETENSOR_FALLBACK", "raise")


@pytest.fixture
def place(session):
    """The `torch.device` of each engine in turn."""
    return teletensor.torch.device(session.device())
