"""The server that `connect()` starts when it is given no address."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from teletensor._wire.endpoint import HAS_SOCKET_FILES, Endpoint
from teletensor_protocol.errors import Unavailable

LEASE = 1e9
"""It ends with its parent, and must not drop the tensors of one that is only suspended."""

# Nothing that could open the server to others, or let it near another server's files.
_INHERITED = ("TELETENSOR_DEVICE", "TELETENSOR_MEMORY_LIMIT", "TELETENSOR_NO_SHARED_MEMORY", "TELETENSOR_THREADS")
_SOCKET_PATH_BYTES = 103
"""The longest that macOS takes. Linux takes four more."""


class PrivateServer:
    """A child process that only this user can reach: by a socket file in a private folder, or else by a token there."""

    def __init__(self, device: str | None) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="teletensor-"))
        socket, tokens, token = self._folder / "socket", self._folder / "tokens", ""
        flags = ["--single-process", "--max-lease", str(LEASE)]
        flags += ["--end-with-stdin", "--scratch-folder", str(self._folder)]
        if HAS_SOCKET_FILES and len(bytes(socket)) <= _SOCKET_PATH_BYTES:
            flags += ["--listen", f"unix:{socket}"]
        else:
            token = secrets.token_hex(32)
            tokens.write_text(f"anonymous:{token}\n")
            flags += ["--listen", "127.0.0.1:0", "--tokens", str(tokens)]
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
                # The terminal's Ctrl-C is not meant for it.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
            try:
                assert self._process.stdout is not None
                with self._process.stdout as output:
                    announcement = output.readline()
                if not announcement:
                    log.seek(0)
                    raise Unavailable(f"the private server did not start: {log.read().strip()}")
                address = announcement.split()[-1].decode() if token else f"unix:{socket}"
                self.endpoint = Endpoint(address, token=token)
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
