"""What stays charged against the memory limit once an op has run."""

import numpy as np
import pytest

import teletensor as tt
from tests.support.servers import Server

MIB = 2**20
SIGNATURES = 2**16
"""More than the few signatures of a test take."""


@pytest.mark.parametrize(
    "compute",
    [
        tt.sort,
        lambda x: x[tt.astype(x, tt.int64)],
        lambda x: tt.indexing.set_subtensor(x, 1)[0],
        lambda x: tt.add(x, 1, out=x) * 2,
    ],
    ids=["one result", "sized by the data", "an edited copy", "fused"],
)
def test_scratch_space_is_released_and_the_result_stays_charged(far_server, compute):
    with far_server.connect() as session:
        x = tt.zeros(MIB, tt.float16)
        session.sync()
        before = far_server.used_bytes()
        result = compute(x)
        session.sync()
        assert result.shape == x.shape
        assert 0 <= far_server.used_bytes() - before - 2 * MIB < SIGNATURES


def test_views_are_charged_while_they_live_and_each_reads_its_own_elements(far_server):
    with far_server.connect() as session:
        x = tt.reshape(tt.arange(4000), (2000, 2))
        session.sync()
        before = far_server.used_bytes()
        views = [x[i] for i in range(2000)]
        session.sync()
        assert far_server.used_bytes() - before > MIB
        views.clear()
        # Each of these views is gone before the next is made, most likely at the same address.
        totals = [tt.sum(x[i]) for i in range(10)]
        assert tt.stack(totals).tolist() == np.arange(20).reshape(10, 2).sum(axis=1).tolist()
        assert far_server.used_bytes() - before < SIGNATURES


def test_the_hosts_devices_share_one_limit():
    with Server("--device=cpu,torch-cpu", "--memory-limit=64MiB") as server, server.connect():
        for first, second in [("cpu", "torch-cpu"), ("torch-cpu", "cpu")]:
            held = tt.ones(40 * MIB, tt.uint8, device=first)
            assert held[0].item() == 1
            with pytest.raises(MemoryError, match="the pool of cpu and torch-cpu"):
                tt.ones(40 * MIB, tt.uint8, device=second)[0].item()
            del held
