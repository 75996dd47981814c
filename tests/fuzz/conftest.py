"""Fuzzing against a real server with little memory.

Each round has a seed of its own. `TEST_FUZZ_SEED` picks another series of them, and `TEST_FUZZ_SECONDS` is the time
for all the targets together, in the place of a short run of fixed length.
"""

import itertools
import os
import re
import time

import grpc
import psutil
import pytest

from teletensor_protocol.errors import REASON_KEY
from tests.conftest import DEVICES
from tests.fuzz.chance import Chance
from tests.support.servers import Server, peak_bytes

SEED = os.environ.get("TEST_FUZZ_SEED", "0")
SECONDS = float(os.environ.get("TEST_FUZZ_SECONDS", "0"))

_LIMIT = 64 * 2**20
_MARGIN = 256 * 2**20


class Fuzzer:
    """Notes each kind of fault once, with the smallest input that showed it, and goes on."""

    patience = 30
    """The seconds after which a call counts as hung."""

    def __init__(self):
        self.devices = list(dict.fromkeys(DEVICES))
        self.faults = {}
        self.accepted = self.refused = 0
        self._start()

    def _start(self):
        devices = [f"--device={device}" for device in self.devices]
        self.server = Server(f"--memory-limit={_LIMIT}", "--worker-idle=86400", *devices)
        self.server.connect().close()
        self._processes = self.server.processes()
        self._ceiling = self._peak() + _LIMIT * len(self.devices) + _MARGIN
        if not any(device.startswith("cuda") for device in self.devices):
            # A kernel that allocates what it has not been charged for must not take the machine down.
            for process in self.server.processes():
                process.rlimit(psutil.RLIMIT_DATA, (2**32, 2**32))

    def _peak(self):
        """The sum of its processes' peaks."""
        return sum(peak_bytes(process.pid) for process in self._processes)

    def rounds(self, target, *, quick, share):
        deadline = time.monotonic() + SECONDS * share
        for number in itertools.count():
            if time.monotonic() > deadline if SECONDS else number == quick:
                return
            self._round = f"round {number} of seed {SEED}"
            yield number, Chance(f"{target} {SEED} {number}")

    def note(self, fault, culprit):
        kind = re.sub(r"[-0-9]+", "#", fault)[:90]
        report = f"{fault}\n  in {self._round}: {' '.join(str(culprit).split())[:3000]}"
        self.faults[kind] = min(report, self.faults.get(kind, report), key=len)

    def attempt(self, call, culprit, label=""):
        """The result of `call()`, or None if the server refuses with one of its typed errors, as it may."""
        result = broken = None
        try:
            result = call()
            self.accepted += 1
        except grpc.RpcError as error:
            self.refused += 1
            reason = dict(error.trailing_metadata() or ()).get(REASON_KEY)
            if reason in (None, "INTERNAL"):
                self.note(f"{label} {error.code().name}: {error.details()}", culprit)
                broken = reason is None
        if not broken and not all(process.is_running() for process in self._processes):
            self.note(f"{label} ended the worker: {self.server.log()[-2000:]}", culprit)
            broken = True
        if not broken and (peak := self._peak()) > self._ceiling:
            self.note(f"{label} took the server to {peak >> 20} MiB of resident memory", culprit)
            broken = True
        if broken:
            self.server.__exit__()
            self._start()
        return None if broken else result


@pytest.fixture(scope="module")
def _fuzzer():
    fuzzer = Fuzzer()
    yield fuzzer
    fuzzer.server.__exit__()


@pytest.fixture
def fuzzer(_fuzzer):
    _fuzzer.faults, _fuzzer.accepted, _fuzzer.refused = {}, 0, 0
    return _fuzzer
