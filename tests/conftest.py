"""One server for the whole run.

`TEST_DEVICES=cpu,cuda:0` picks the devices that tests run on. With `TEST_STAND_IN=1`, its GPUs are stand-ins.
"""

import os
import signal
import zlib
from collections import defaultdict

import hypothesis
import pytest

from tests.support.gpu import Machine
from tests.support.servers import Server

DEVICES = os.environ.get("TEST_DEVICES", "cpu,torch-cpu").split(",")

# A shell starts a background job with Ctrl-C ignored, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each sweep leaves three quarters of its cases to the slow tests, and each sweep different ones."""
    sweeps = defaultdict(list)
    for item in items:
        if item.get_closest_marker("sweep"):
            sweeps[item.function].append(item)
    for cases in sweeps.values():
        cases.sort(key=lambda item: zlib.crc32(item.name.encode()))
        for item in cases[-(-len(cases) // 4) :]:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def server():
    machine = Machine()
    env = machine.env if os.environ.get("TEST_STAND_IN") else None
    with Server(*(f"--device={device}" for device in ["cpu", *DEVICES]), "--memory-limit=6GiB", env=env) as server:
        yield server
        assert "unexpected failure" not in server.log(), server.log()[-4000:]


@pytest.fixture(scope="session", params=DEVICES)
def device(request):
    """The name of each device in turn."""
    return request.param


@pytest.fixture
def session(server, device):
    """A new session on each device in turn, which is current during the test."""
    with server.connect(device=device) as session:
        yield session


@pytest.fixture
def cpu(server):
    """A new session on `cpu`, for tests in which the engine plays no part."""
    with server.connect(device="cpu") as session:
        yield session
