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

    def resident_bytes(self):
        """Of all its processes. A page that several have counts once, and the libraries as the front has them."""
        own = sum(sum(_sizes(process.pid, "smaps_rollup", "Pss_Anon", "Pss_Shmem")) for process in self.processes())
        return own + sum(_sizes(self.process.pid, "status", "RssFile"))

    def peak_resident_bytes(self):
        """As if all its processes had had their peaks at once."""
        sizes = filter(None, (_sizes(process.pid, "status", "VmHWM", "VmRSS") for process in self.processes()))
        return self.resident_bytes() + sum(peak - now for peak, now in sizes)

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


def _sizes(pid, file, *fields):
    """Empty for a process that has gone."""
    with suppress(OSError), open(f"/proc/{pid}/{file}") as lines:
        return [int(line.split()[1]) * 1024 for line in lines if line.partition(":")[0] in fields]
    return []


def peak_bytes(pid):
    return sum(_sizes(pid, "status", "VmHWM"))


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
