"""The stand-in's side of `torch.cuda`: a queue for each GPU, events, memory, and troubles that a test causes."""

import json
import os
import sys
from types import SimpleNamespace

import torch

TOTAL_BYTES, FREE_BYTES = 8 * 2**30, 5 * 2**30
_FOLDER = os.environ["STAND_IN_FOLDER"]
_notes = os.open(os.path.join(_FOLDER, "notes"), os.O_WRONLY | os.O_APPEND)


def note(kind, **facts):
    """With the server's two innermost lines."""
    frame, lines = sys._getframe(), []
    while frame and len(lines) < 2:
        if "teletensor_server/" in frame.f_code.co_filename:
            lines.append(f"{frame.f_code.co_filename.rpartition('teletensor_server/')[2]}:{frame.f_lineno}")
        frame = frame.f_back
    os.write(_notes, f"{json.dumps({'kind': kind, **facts, 'at': lines})}\n".encode())


def refuse(fault, message):
    note("fault", fault=fault)
    raise RuntimeError(message)


def has(trouble):
    return os.access(os.path.join(_FOLDER, trouble), os.F_OK)


def check_health():
    if has("fatal-error") or has(f"fatal-error-in-{os.getpid()}"):
        raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered\nSearch for more.")


def _start(device=None):
    if has("old-driver"):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Please update.\nMore.")
    if has("old-card"):
        raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device\nMore.")


class Stream:
    """Nothing that is queued is done until the host waits for it, which is the worst that a GPU may do."""

    def __init__(self, index):
        self.index, self.queued, self.done, self.allocations = index, 0, 0, 0

    def add(self):
        if not self.queued:
            _start()
        check_health()
        self.queued += 1

    def wait(self, why, position=None):
        check_health()
        self.done = max(self.done, self.queued if position is None else position)
        note("wait", why=why, gpu=self.index, left=self.queued - self.done)

    def query(self):
        check_health()
        return self.done == self.queued

    def record_event(self):
        check_health()
        return Event(self, self.queued)


class Event:
    def __init__(self, stream, position):
        self._stream, self._position = stream, position

    def query(self):
        return self._position <= self._stream.done

    def synchronize(self):
        if not self.query():
            self._stream.wait("event", self._position)


STREAMS = [Stream(0), Stream(1)]


def index_of(device):
    """None for the host."""
    device = torch.device(device)
    return (device.index or 0) if device.type == "cuda" else None


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls, "cpu")
        generator.gpu = index_of(device)
        return generator

    def __init__(self, device="cpu"):
        pass


def _memory_stats(device):
    return {"allocation.all.allocated": STREAMS[index_of(device)].allocations, "allocation.all.freed": 0}


def install():
    torch.Generator = Generator
    torch.version.cuda = "13.0"
    torch.backends.cuda.is_built = lambda: True
    vars(torch.cuda).update(
        device_count=lambda: len(STREAMS),
        current_stream=lambda device: STREAMS[index_of(device)],
        synchronize=lambda device: STREAMS[index_of(device)].wait("synchronize"),
        get_device_properties=lambda device: SimpleNamespace(total_memory=TOTAL_BYTES, uuid="the same for both"),
        mem_get_info=lambda device: (FREE_BYTES, TOTAL_BYTES),
        memory_stats=_memory_stats,
        memory_reserved=lambda device: TOTAL_BYTES if has("large-cache") else 0,
        empty_cache=lambda: note("empty cache"),
        set_per_process_memory_fraction=lambda share, device: note("bound", size=share * TOTAL_BYTES),
        default_generators=tuple(Generator(f"cuda:{stream.index}") for stream in STREAMS),
    )
