"""A process group of torch.distributed. Groups are built directly, since `init_process_group` allows only one."""

import os
import socket
from datetime import timedelta
from typing import Any

import torch
import torch.distributed

from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument
from teletensor_server.engines.base import Array, Engine

_c10d: Any = torch.distributed


class Backend:
    """Gloo for host memory, and NCCL where every member has a GPU of its own. All methods may block."""

    def __init__(self, name: str, addresses: list[str], rank: int, timeout: float) -> None:
        self._name, self._addresses, self._rank, self._size = name, addresses, rank, len(addresses)
        self._timeout = timedelta(seconds=timeout)
        self._store: Any = None
        self._gloo: Any = None
        self._nccl: Any = None
        self.port = 0
        own = addresses[rank]
        try:
            # The store would otherwise listen on every interface.
            listener = socket.create_server((own, 0), family=socket.AF_INET6 if ":" in own else socket.AF_INET)
        except OSError as error:
            raise InvalidArgument(f"member {rank} cannot listen on its address {own}: {error.strerror}") from None
        with listener:
            if rank == 0:
                self.port = listener.getsockname()[1]
                self._store = _c10d.TCPStore(
                    own,
                    self.port,
                    None,
                    True,
                    self._timeout,
                    wait_for_workers=False,
                    master_listen_fd=listener.detach(),
                )

    def join(self, port: int) -> None:
        if self._rank:
            self._store = _c10d.TCPStore(self._addresses[0], port, None, False, self._timeout)
        options = _c10d.ProcessGroupGloo._Options()
        options._devices = [_c10d.ProcessGroupGloo.create_device(hostname=self._addresses[self._rank])]
        options._timeout, options._threads = self._timeout, 1
        store = _c10d.PrefixStore(f"{self._name}/gloo", self._store)
        self._gloo = _c10d.ProcessGroupGloo(store, self._rank, self._size, options)

    def exchange(self, record: bytes) -> list[bytes]:
        """Every member's record. All are of one size."""
        own = torch.frombuffer(bytearray(record), dtype=torch.uint8)
        records = own.new_empty((self._size, len(record)))
        self._gloo.allgather([list(records)], [own]).wait()
        return [row.numpy().tobytes() for row in records]

    def run(self, collective: str, buffer: Array, engine: Engine, *, on_gpus: bool, root: int = 0) -> None:
        """`sum` or `broadcast` a row-major buffer in place, or `gather` into each of its rows from that member's."""
        raw = torch.as_tensor(engine.raw_bytes(buffer))
        if not raw.numel():
            return
        group, staged = (self._gpu_group(), raw) if on_gpus else (self._gloo, raw.cpu())
        if collective == "sum":
            dtype = dtypes.to_real(engine.xp.dtype_of(buffer))
            group.allreduce([staged.view(getattr(torch, dtype.name))]).wait()
        elif collective == "broadcast":
            group.broadcast(staged, root).wait()
        else:
            rows = list(staged.view(self._size, -1))
            group.allgather([rows], [rows[self._rank]]).wait()
        if staged is not raw:
            raw.copy_(staged)

    def _gpu_group(self) -> Any:
        if self._nccl is None:
            # By default a time-out in NCCL ends the whole process.
            os.environ.update(TORCH_NCCL_BLOCKING_WAIT="1", TORCH_NCCL_ASYNC_ERROR_HANDLING="0")
            options = _c10d.ProcessGroupNCCL.Options()
            options._timeout = self._timeout
            store = _c10d.PrefixStore(f"{self._name}/nccl", self._store)
            self._nccl = _c10d.ProcessGroupNCCL(store, self._rank, self._size, options)
        return self._nccl

    def close(self) -> None:
        """Dropping the groups closes their connections, which the other members notice at once."""
        if self._nccl is not None:
            self._nccl.abort()
        self._gloo = self._nccl = self._store = None


def gpu_identity(engine: Engine) -> str:
    """Empty for the host. NCCL refuses two members on one GPU."""
    return str(torch.cuda.get_device_properties(engine.name).uuid) if engine.name.startswith("cuda") else ""
