"""Servers with a data folder, and faults in their writes to it."""

import os
from pathlib import Path

from tests.support.servers import Server, eventually


class Disk:
    def __init__(self, folder):
        self.path = folder / "data"
        self._order = folder / "fault"
        self._struck = folder / "fault.struck"

    def server(self, *flags):
        path = [str(Path(__file__).with_name("faults")), *filter(None, [os.environ.get("PYTHONPATH")])]
        env = {"PYTHONPATH": os.pathsep.join(path), "FAULT_FILE": str(self._order)}
        # Without the timer, unless the flags bring it back, so that a test knows when the server writes.
        return Server("--data-dir", self.path, "--save-interval=0", *flags, env=env)

    def fault(self, action, step, count=1):
        """`kill`, `fail` or `stall` at the next `create`, `sync-file`, `rename` or `sync-folder`."""
        self.mend()
        self._order.write_text(f"{action} {step} {count}")

    def wait_for_fault(self):
        eventually(self._struck.exists)

    def mend(self):
        self._struck.unlink(missing_ok=True)

    def files(self, folder="tensors"):
        return {file.name: file.read_bytes() for file in (self.path / folder).iterdir()}
