"""What becomes of the memory that the server has freed."""

import platform

import numpy as np
import pytest

import teletensor as tt
from tests.support.servers import Server, eventually, run_python

MIB = 2**20

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")


def test_a_freed_buffer_serves_the_next_tensor_and_goes_back_once_idle():
    with Server() as server, server.connect() as session:
        start = server.resident_bytes()
        for size in (128, 112, 96):
            assert int(tt.ones(size * MIB, np.uint8)[-1]) == 1
            session.sync()
            assert 120 * MIB < server.resident_bytes() - start < 160 * MIB
        assert not tt.empty(100 * MIB, np.uint8).any()
        eventually(lambda: server.resident_bytes() - start < 32 * MIB, 30)


def test_freed_buffers_that_fit_nothing_do_not_carry_the_server_past_its_limit():
    with Server("--memory-limit=256MiB") as server, server.connect() as session:
        start = server.resident_bytes()
        held = [tt.ones(24 * MIB, np.uint8) for _ in range(10)]
        session.sync()
        del held[::2]
        assert int(tt.ones(120 * MIB, np.uint8)[-1]) == 1
        assert server.peak_resident_bytes() - start < 288 * MIB


def test_memory_that_was_never_charged_goes_back_too():
    """As a request's does, which is freed with no change in any figure."""
    program = """
import time, types
from teletensor_server.memory import malloc
malloc.tune()
malloc._TICKS_IN_PERIOD = 1
host, start = types.SimpleNamespace(), malloc._resident_bytes()
malloc.trim_in_background(types.SimpleNamespace(host=host, held=lambda _: 0, fair_share=lambda _: 2**30))
request = b"1" * 2**26
time.sleep(0.5)
del request
time.sleep(1.5)  # Polling would touch pages, which is a change.
print(malloc._resident_bytes() - start)
"""
    assert int(run_python(program).stdout) < 32 * MIB


@pytest.mark.slow
def test_a_server_that_stays_busy_with_less_gives_the_rest_back():
    with Server() as server, server.connect():
        start = server.resident_bytes()
        assert int(tt.ones(256 * MIB, np.uint8)[-1]) == 1
        eventually(lambda: tt.ones(8 * MIB, np.uint8)[-1] and server.resident_bytes() - start < 128 * MIB, 30)
