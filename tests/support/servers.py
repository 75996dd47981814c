"""Real server processes on loopback."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

import grpc
import psutil

import teletensor as tt
from teletensor_protocol.v1.service_pb2 import GetServerInfoRequest
from teletensor_protocol.v1.service_pb2_grpc import TensorServiceStub


def clean_environment(**more):
    """Without the settings of whoever runs the tests, and without those that importing teletensor has made here."""
    ours = ("TELETENSOR_", "GRPC_ENABLE_FORK_SUPPORT", "USE_HUB_KERNELS")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | more


class Server:
    """`with Server("--memory-limit", "64MiB") as server:` starts one on a free port, and stops it at the end."""

    def __init__(self, *flags, listen="127.0.0.1:0", env=None):
        self._log = tempfile.NamedTemporaryFile("r", suffix=".log")  # noqa: SIM115
        with open(self._log.name, "a") as log:
            self.process = subprocess.Popen(
                # With --end-with-stdin it cannot outlive a test run that is killed.
                [sys.executable, "-m", "teletensor_server", "--listen", listen, "--end-with-stdin", *map(str, flags)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=clean_environment(**(env or {})),
            )
        announcement = self.process.stdout.readline()
        if not announcement:
            self.process.wait()
            raise RuntimeError(f"the server did not start: {self.log()}")
        self.address = announcement.split()[-1]
        self.channel = grpc.insecure_channel(self.address, [("grpc.max_receive_message_length", -1)])
        self.stub = TensorServiceStub(self.channel)

    def connect(self, **options):
        return tt.connect(self.address, **options)

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def processes(self):
        """The front, the process that forks workers, and the workers."""
        front = psutil.Process(self.process.pid)
        return [front, *front.children(recursive=True)]

    def workers(self):
        return [worker for forks in psutil.Process(self.process.pid).children() for worker in forks.children()]

    def send_signal(self, how):
        """To all its processes."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(how)

    def _total(self, file, *fields):
        total = 0
        for process in self.processes():
            with suppress(OSError), open(f"/proc/{process.pid}/{file}") as lines:
                sizes = {name: int(size[0]) for name, *size in map(str.split, lines) if size[1:] == ["kB"]}
                total += sum(sign * sizes.get(f"{name}:", 0) for sign, name in fields)
        return total * 1024

    def resident_bytes(self):
        """Of all its processes. A page that several have counts once."""
        return self._total("smaps_rollup", (1, "Pss_Anon"), (1, "Pss_Shmem")) + self._libraries()

    def _libraries(self):
        return psutil.Process(self.process.pid).memory_info().shared - self._front_status("RssShmem")

    def _front_status(self, field):
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith(f"{field}:")) * 1024

    def peak_resident_bytes(self):
        """As if all its processes had had their peaks at once."""
        return self.resident_bytes() + self._total("status", (1, "VmHWM"), (-1, "VmRSS"))

    def used_bytes(self):
        """What the server has charged against its memory limits."""
        return sum(device.memory_used_bytes for device in self.stub.GetServerInfo(GetServerInfoRequest()).devices)

    def stop(self, how=signal.SIGTERM):
        self.channel.close()
        if self.process.poll() is None:
            self.process.send_signal(how)
        status = self.process.wait(15)
        self.process.stdin.close()
        self.process.stdout.close()
        return status

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        self._log.close()


def eventually(condition, seconds=20):
    """Wait until `condition()` holds, and fail if it does not in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)


def in_thread(function, *args):
    """The future of a call in a thread of its own, which cannot keep a failed test run from ending."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def start_python(code, *args, **env):
    """Start a client program, with pipes to talk to it, as the leader of its own process group."""
    command = [sys.executable, "-c", code, *map(str, args)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, **pipes, text=True, env=clean_environment(**env), start_new_session=True)


def run_python(code, *args, timeout=90, **env):
    """Run a client program in a process of its own."""
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, env=clean_environment(**env))
