"""The GPU engine, on the stand-in."""

from contextlib import contextmanager

import pytest

from tests.support.gpu import GpuServer


@pytest.fixture(scope="session")
def gpus():
    with GpuServer() as server:
        yield server
        assert server.machine.notes("fault") == []
        assert "unexpected failure" not in server.log(), server.log()[-4000:]


@pytest.fixture
def session(gpus):
    with gpus.connect(device="cuda:0") as session:
        yield session


@pytest.fixture
def watching(gpus, session):
    """`with watching("wait") as notes:` has the stand-in's notes of that kind for the ops in the block."""

    @contextmanager
    def watch(kind):
        session.sync()
        with gpus.machine.watching(kind) as notes:
            yield notes
            session.stats()  # The server has then queued all of it.

    return watch
