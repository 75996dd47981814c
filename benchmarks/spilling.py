"""What `--spill-dir` costs a job that fits, and one that has a third of the memory that it needs."""

import contextlib
import tempfile
from functools import partial

import teletensor as tt
from benchmarks.timing import check, in_new_process, race
from tests.support.servers import Server


def _measure(device, repeats):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        spills = f"--spill-dir={folder}"
        ways = {
            "without --spill-dir": [],
            "with it": [spills],
            "in a third of the memory": [spills, "--memory-limit=128MiB"],
        }
        servers = {way: stack.enter_context(Server(f"--device={device}", *flags)) for way, flags in ways.items()}
        places = {way: stack.enter_context(server.connect()).device() for way, server in servers.items()}
        rows = []
        for title, size, count in [("small ops", 16, 50_000), ("ops on 128 KiB", 2**15, 5000)]:
            runs = {way: partial(_chain, places[way], size, count) for way in list(ways)[:2]}
            rows += race(f"spilling: {title}", runs, 3 * repeats, unit="µs", per=count)
        parts = {way: [tt.ones(2**21, tt.float32, device=place) for _ in range(48)] for way, place in places.items()}
        return rows + race(
            "spilling: a pass over 384 MiB", {way: partial(_pass, x) for way, x in parts.items()}, repeats
        )


def _chain(place, size, count):
    x = tt.zeros(size, tt.float32, device=place)
    for _ in range(count):
        x = x + 1
    check(x[0].item(), count)


def _pass(parts):
    for x in parts:
        x += 1
    check(parts[-1][0].item(), parts[-2][-1].item())


def run(device, repeats):
    yield from in_new_process(_measure, device, repeats)
