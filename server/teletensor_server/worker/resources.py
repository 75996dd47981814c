"""What all of a server's callers share: devices, memory and names."""

import threading
import time
from collections import Counter
from importlib.metadata import version

from teletensor_protocol import dtypes, limits
from teletensor_protocol.errors import InvalidArgument, quote
from teletensor_protocol.v1.service_pb2 import DeviceInfo, GetServerInfoResponse, Limits
from teletensor_server.config import Config
from teletensor_server.engines import open_engine
from teletensor_server.engines.base import Engine
from teletensor_server.memory import malloc
from teletensor_server.memory.accounts import Ledger
from teletensor_server.names.data_folder import Folder
from teletensor_server.names.durable_store import DurableStore
from teletensor_server.names.store import Store
from teletensor_server.runtime.context import Context

_DEFAULT_MEMORY_SHARE = 0.8


class Resources:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.version = version("teletensor")
        self.started = time.monotonic()
        folder = None if config.data_dir is None else Folder(config.data_dir)
        self.engines = {name: open_engine(name, config.threads) for name in config.devices}
        memory = {
            engine: config.memory_limit or int(engine.total_memory * _DEFAULT_MEMORY_SHARE)
            for engine in self.engines.values()
        }
        self.ledger = Ledger(memory, config.user_memory_limit)
        malloc.trim_in_background(self.ledger)
        self.store = Store() if folder is None else DurableStore(folder, self.ledger)
        self._executes: Counter[str] = Counter()
        self._counting = threading.Lock()

    def engine(self, device: str) -> Engine:
        """The device of that name; the default for an empty one."""
        name = device or self.config.devices[0]
        if name not in self.engines:
            raise InvalidArgument(f"this server has no device {quote(name)}; it has {', '.join(self.engines)}")
        return self.engines[name]

    def context(self, user: str) -> Context:
        return Context(user, self.ledger.accounts(user), self.config)

    def count_execute(self, user: str) -> None:
        with self._counting:
            self._executes[user] += 1

    def executes(self) -> Counter[str]:
        """The ops that each user has run without a session."""
        with self._counting:
            return self._executes.copy()

    def describe(self, user: str) -> GetServerInfoResponse:
        devices = [
            DeviceInfo(
                name=engine.name,
                engine=f"{engine.library} {engine.version}",
                data_types=map(dtypes.to_wire, engine.dtypes),
                memory_limit_bytes=int(pool.limit),
                memory_used_bytes=pool.used,
            )
            for engine, pool in self.ledger.devices.items()
        ]
        stated = Limits(
            max_rank=limits.MAX_RANK,
            max_elements=limits.MAX_ELEMENTS,
            max_message_bytes=limits.MAX_MESSAGE_BYTES,
            default_reply_bytes=limits.DEFAULT_REPLY_BYTES,
            max_operands=limits.MAX_OPERANDS,
            max_program_ops=limits.MAX_PROGRAM_OPS,
            max_loop_depth=limits.MAX_LOOP_DEPTH,
            max_name_bytes=limits.MAX_NAME_BYTES,
            max_sessions=self.config.max_sessions,
            max_lease_seconds=self.config.max_lease,
            user_memory_limit_bytes=self.config.user_memory_limit,
        )
        return GetServerInfoResponse(
            version=self.version, devices=devices, limits=stated, user=user, threads=self.config.threads
        )
