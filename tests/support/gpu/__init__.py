"""Servers with two stand-in GPUs, for a build of PyTorch that has no CUDA.

Their tensors are in the host's memory. The stand-in refuses what CUDA would refuse, and notes each time that the host
would wait. It says nothing about speed, nor about the values that CUDA's own kernels give.
"""

import json
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.servers import Server

_HERE = Path(__file__).parent


class Machine:
    """The test's side of a stand-in: a folder with its notes, and a file for each trouble that it is to have."""

    def __init__(self, *troubles):
        self._folder = tempfile.TemporaryDirectory()
        self._notes = Path(self._folder.name, "notes")
        self._notes.touch()
        path = (_HERE / "site", _HERE.parents[2], *filter(None, [os.environ.get("PYTHONPATH")]))
        self.env = {
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "STAND_IN_FOLDER": self._folder.name,
        }
        for trouble in troubles:
            self.cause(trouble)

    def cause(self, trouble):
        """One of `full`, `fatal-error`, `wrong-products`, `large-cache`, `old-driver` and `old-card`.

        `fatal-error-in-PID` strikes one process alone, as a kernel's fault does.
        """
        Path(self._folder.name, trouble).touch()

    def mend(self, trouble):
        Path(self._folder.name, trouble).unlink()

    def notes(self, kind, start=0):
        with self._notes.open() as file:
            file.seek(start)
            return [note for note in map(json.loads, file) if note["kind"] == kind]

    @contextmanager
    def watching(self, kind):
        """Gives a list, which at the end holds the notes of this kind that were made meanwhile."""
        found, start = [], self._notes.stat().st_size
        yield found
        found += self.notes(kind, start)


class GpuServer(Server):
    """Its devices are `cuda:0`, `cuda:1` and `cpu`."""

    def __init__(self, *flags, troubles=()):
        self.machine = Machine(*troubles)
        super().__init__("--device=cuda:0,cuda:1,cpu", *flags, env=self.machine.env)
