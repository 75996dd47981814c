"""The server that `connect()` starts when it is given no address."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from teletensor_protocol.errors import Unavailable

LEASE = 1e9
"""It ends with its parent, and must not drop the tensors of one that is only suspended."""

# Nothing that could open the server to others, or let it near another server's files.
_INHERITED = ("TELETENSOR_DEVICE", "TELETENSOR_MEMORY_LIMIT", "TELETENSOR_NO_SHARED_MEMORY", "TELETENSOR_THREADS")


class PrivateServer:
    """A child process that listens on a socket in a folder which only this user can enter."""

    def __init__(self, device: str | None) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="teletensor-"))
        self.address = f"unix:{self._folder / 'socket'}"
        flags = ["--listen", self.address, "--max-lease", str(LEASE), "--end-with-stdin"]
        if device is not None:
            flags += [f"--device={device}", "--device=cpu"]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("TELETENSOR_") or k in _INHERITED}
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "teletensor_server", *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                start_new_session=True,  # The terminal's Ctrl-C is not meant for it.
            )
            try:
                assert self._process.stdout is not None
                with self._process.stdout as announcement:
                    if not announcement.readline():
                        log.seek(0)
                        raise Unavailable(f"the private server did not start: {log.read().strip()}")
            except BaseException:
                self.stop()
                raise

    def let_go(self) -> None:
        """Close this process's end of the pipe. The server ends once no process holds it."""
        assert self._process.stdin is not None
        self._process.stdin.close()

    def stop(self) -> None:
        self.let_go()
        self._process.kill()  # It holds nothing that outlives it.
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)
