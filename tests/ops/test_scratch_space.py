"""Ops that need several times their operand give an answer or a MemoryError, and keep the server near its limit."""

import sys

import pytest

import teletensor as tt
from tests.support.servers import Server

LIMIT = 96 * 2**20
HUNGRY = {
    "unique_all": lambda x: tt.unique_all(x).counts,
    "unique_values": tt.unique_values,
    "argsort": lambda x: tt.argsort(x, descending=True),
    "isin": lambda x: tt.isin(x, x),
    "nonzero": lambda x: tt.nonzero(x.reshape(2, 2, 2, -1))[0],
    "repeat": lambda x: tt.repeat(x, tt.full_like(x, 2)),
    "var of a broadcast view": lambda x: tt.var(tt.broadcast_to(x, (4, x.size))),
    "cumulative_sum of a broadcast view": lambda x: tt.cumulative_sum(tt.broadcast_to(x, (4, x.size)), 1),
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_hungry_ops_stay_within_the_limit():
    with Server("--device=cpu", f"--memory-limit={LIMIT}") as server, server.connect():
        idle = server.peak_resident_bytes()
        for name, function in HUNGRY.items():
            size = 2**16
            with pytest.raises(MemoryError):
                while True:
                    x = tt.arange(size)
                    function(x).max().item()
                    size *= 2
            assert size > 2**16, name
            assert int(x[-1]) == size - 1, name
            assert server.peak_resident_bytes() - idle < 1.5 * LIMIT, name
