"""Starts processes that have all their libraries loaded already, and that die with this one."""

import gc
import logging
import os
import signal
import socket
import struct
import threading
from collections.abc import Callable
from typing import NoReturn

from teletensor_server.ipc import libc

log = logging.getLogger("teletensor")

_NUMBER = struct.Struct("q")
_START, _RUNNING = 0, 2**32
_PR_SET_PDEATHSIG = 1


class ForkServer:
    """A copy of this process as it is now, which only forks. So create it before any thread, or any use of a GPU."""

    def __init__(self, main: Callable[[socket.socket], None]) -> None:
        """Each child runs `main`, with a socket to this process."""
        self._lock = threading.Lock()
        gc.freeze()  # Or the collector would write to all objects' pages, which the processes could then not share.
        self._pid, self._socket = _fork(lambda requests: _serve(requests, main))

    def start(self) -> tuple[int, socket.socket]:
        """A new child's process id, and the socket to it."""
        pid, descriptors = self._ask(_START)
        if pid < 0:
            raise OSError(-pid, os.strerror(-pid))
        return pid, socket.socket(fileno=descriptors[0])

    def reap(self, pid: int) -> int | None:
        """A child's exit code, as `subprocess` has it. Until this has given one, no other process can get its id."""
        code, _ = self._ask(pid)
        return None if code == _RUNNING else code

    def wait(self) -> None:
        """Returns if the copy dies, and with it all its children."""
        os.waitpid(self._pid, 0)

    def _ask(self, number: int) -> tuple[int, list[int]]:
        with self._lock:
            self._socket.send(_NUMBER.pack(number))
            answer, descriptors, _, _ = socket.recv_fds(self._socket, _NUMBER.size, 1)
        if not answer:
            raise BrokenPipeError(0, "the process that starts workers has died")
        return _NUMBER.unpack(answer)[0], descriptors


def _serve(requests: socket.socket, main: Callable[[socket.socket], None]) -> None:
    # A service manager signals all of a service's processes, and it is for the first to end the others in order.
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_IGN)
    with open(os.devnull, "r+") as nothing:
        os.dup2(nothing.fileno(), 0)
        os.dup2(nothing.fileno(), 1)

    def run(control: socket.socket) -> None:
        requests.close()
        main(control)

    while request := requests.recv(_NUMBER.size):
        if (pid := _NUMBER.unpack(request)[0]) != _START:
            ended, status = os.waitpid(pid, os.WNOHANG)
            requests.send(_NUMBER.pack(os.waitstatus_to_exitcode(status) if ended else _RUNNING))
            continue
        try:
            pid, control = _fork(run)
        except OSError as error:
            requests.send(_NUMBER.pack(-(error.errno or 1)))
            continue
        with control:
            socket.send_fds(requests, [_NUMBER.pack(pid)], [control.fileno()])


def _fork(main: Callable[[socket.socket], None]) -> tuple[int, socket.socket]:
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    parent = os.getpid()
    with theirs:
        if pid := os.fork():
            return pid, ours
        ours.close()
        _be_child(parent, lambda: main(theirs))


def _be_child(parent: int, main: Callable[[], None]) -> NoReturn:
    try:
        libc.call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)
        # Out of the terminal's reach. Where Linux schedules by session, each also gets an equal share of the cores.
        os.setsid()
        if os.getppid() == parent:
            main()
        os._exit(0)
    except BaseException:
        log.exception("unexpected failure")
        os._exit(1)
