"""The stand-in's side of CUDA's sharing between processes: the storage moves to a file that both have mapped."""

import os
import weakref

import torch

from tests.support.gpu import driver


def _share(storage):
    storage._share_fd_cpu_()
    ticket = f"{os.getpid()}-{os.urandom(8).hex()}"
    driver.note("ticket", id=ticket, change=1)
    path = f"/proc/{os.getpid()}/fd/{storage._get_shared_fd()}"
    return storage.gpu, path, storage.nbytes(), 0, ticket, 0, b"", False


def _open(gpu, path, size, _, ticket, counter, *event):
    if path.startswith(f"/proc/{os.getpid()}/"):
        driver.refuse("own ticket", "CUDA error: invalid device context")
    with open(path, "r+b") as file:
        storage = torch.UntypedStorage._new_shared_fd_cpu(file.fileno(), size)
    storage.gpu = gpu
    weakref.finalize(storage, _release, ticket, counter)
    return storage


def _release(ticket, counter):
    """PyTorch frees the memory only when each of its tickets has come back, exactly once."""
    driver.note("ticket", id=ticket, change=-1)


def install():
    torch.UntypedStorage._share_cuda_ = _share
    torch.UntypedStorage._new_shared_cuda = staticmethod(_open)
    torch.UntypedStorage._release_ipc_counter_cuda = staticmethod(_release)
