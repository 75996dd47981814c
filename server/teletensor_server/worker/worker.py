"""The worker's door. Bytes and messages go in and come out, and never a tensor."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from importlib.metadata import version
from typing import TypeAlias
from weakref import WeakValueDictionary

import teletensor_server.kernels  # noqa: F401  Importing them registers them.
from teletensor_protocol import codec, dtypes, limits
from teletensor_protocol.errors import Error, InvalidArgument, OutOfMemory
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_protocol.v1.admin_pb2 import HeldTensor, UserUsage
from teletensor_server.complaints import Complaints
from teletensor_server.config import Config
from teletensor_server.engines import host, open_engine
from teletensor_server.memory import inbox, lazy, malloc, values
from teletensor_server.memory.accounts import Ledger
from teletensor_server.memory.limits import device_pools
from teletensor_server.memory.transfers import Inbound
from teletensor_server.memory.windows import Windows
from teletensor_server.names.cache import open_cache
from teletensor_server.names.data_folder import DataFolder
from teletensor_server.names.durable_store import DurableStore
from teletensor_server.names.offered import Offered
from teletensor_server.names.store import Store, check_name
from teletensor_server.runtime.id_table import IdTable
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.worker import gpu_watch
from teletensor_server.worker.execute import execute
from teletensor_server.worker.inline import InlineReply
from teletensor_server.worker.resources import Resources
from teletensor_server.worker.session import WorkerSession

_MAX_PAGE = 1000
_LARGEST = 10

OnEnd: TypeAlias = Callable[[Callable[[], None]], object]
"""Takes a function to call when the request ends, however it does."""


class Worker:
    """Holds the devices, their memory and the names. Most methods are calls that service.proto specifies."""

    def __init__(self, config: Config, on_fatal_error: Callable[[str], None]) -> None:
        self._config = config
        self._version = version("teletensor")
        folder = None if config.data_dir is None else DataFolder(config.data_dir)
        files = Offered(config.files, config.data_dir)
        engines = [open_engine(name, config.threads, allow_tf32=config.allow_tf32) for name in config.devices]
        self._ledger = Ledger(device_pools(config, engines), config.user_memory_limit)
        malloc.trim_in_background(self._ledger)
        gpu_watch.watch([engine for engine in engines if not engine.on_host], on_fatal_error)
        self._store = Store() if folder is None else DurableStore(folder, self._ledger, config.save_interval)
        cache = open_cache(config.cache_limit, self._ledger, folder)
        read_ahead = inbox.allowance(self._ledger.host.limit if self._ledger.host else host.total_memory())
        self._resources = Resources(self._store, cache, files, Windows(), read_ahead)
        self._tables: WeakValueDictionary[str, IdTable] = WeakValueDictionary()
        self._shortages: defaultdict[str, Complaints] = defaultdict(Complaints)

    def _context(self, user: str) -> OpContext:
        return OpContext(user, self._ledger.accounts(user), self._config)

    def open_session(self, user: str, id: str) -> WorkerSession:
        context = self._context(user)
        context.on_failure = partial(self.note_failure, user)
        self._tables[id] = table = IdTable(context)
        return WorkerSession(context, table, self._resources)

    def note_failure(self, user: str, error: Error) -> None:
        """A lack of memory is the operator's business too. Other failures are the user's alone."""
        if isinstance(error, OutOfMemory):
            self._shortages[user].add("refused the user %r for lack of memory: %s", user, str(error))

    @property
    def shortages(self) -> int:
        return sum(complaints.count for complaints in list(self._shortages.values()))

    def put(self, user: str, request: pb.PutTensorRequest) -> pb.PutTensorResponse:
        check_name(request.name)
        if not request.HasField("tensor"):
            raise InvalidArgument("the request has no tensor")
        value = values.from_host(self._context(user).account(request.device), codec.decode_tensor(request.tensor))
        self._store.bind(user, request.name, value, shared=request.shared)
        return pb.PutTensorResponse(info=value.describe(request.name, shared=request.shared))

    def get(self, user: str, request: pb.GetTensorRequest) -> pb.GetTensorResponse:
        value, _ = self._store.find(user, request.name, request.owner)
        return pb.GetTensorResponse(tensor=InlineReply(request.max_reply_bytes).encode(value, raw=request.raw))

    def page(self, user: str, request: pb.ListTensorsRequest) -> pb.ListTensorsResponse:
        size = min(request.page_size or _MAX_PAGE, _MAX_PAGE)
        infos = list(itertools.islice(self._store.listing(user, request), size + 1))
        return pb.ListTensorsResponse(
            tensors=infos[:size], next_page_token=infos[size - 1].name if infos[size:] else ""
        )

    def list_files(self, request: pb.ListFilesRequest) -> pb.ListFilesResponse:
        paths = heapq.nsmallest(_MAX_PAGE + 1, filter(request.page_token.__lt__, self._resources.files.paths()))
        return pb.ListFilesResponse(paths=paths[:_MAX_PAGE], next_page_token=paths[-2] if paths[_MAX_PAGE:] else "")

    @property
    def caches(self) -> bool:
        return self._config.cache_limit != 0

    def clear_cache(self, user: str) -> None:
        self._resources.cache.clear(user)

    def delete(self, user: str, name: str) -> None:
        self._store.delete(user, name)

    def execute(
        self, user: str, steps: Sequence[pb.ExecuteRequest], on_end: OnEnd, *, is_batch: bool
    ) -> list[pb.ExecuteResponse]:
        context = self._context(user)
        on_end(context.cancel)
        try:
            return execute(self._store, context, steps, is_batch=is_batch)
        finally:
            self.rest()

    def rest(self) -> None:
        """The calling thread has run its last op for now."""
        for engine in self._ledger.devices:
            engine.rest()

    def upload(self, user: str, header: pb.UploadHeader, chunks: Iterable[memoryview]) -> pb.UploadResponse:
        check_name(header.name)
        spec = Spec.new(header.shape, dtypes.from_wire(header.data_type))
        with closing(Inbound(self._context(user).account(header.device), spec)) as inbound:
            inbound.fill(chunks)
            value = inbound.finish()
        self._store.bind(user, header.name, value, shared=header.shared)
        return pb.UploadResponse(info=value.describe(header.name, shared=header.shared))

    def download(self, user: str, request: pb.DownloadRequest, on_end: OnEnd) -> Iterator[pb.DownloadResponse | bytes]:
        value, label = self._store.find(user, request.name, request.owner)
        snapshot = lazy.snapshot(value, self._ledger.accounts(user)[value.storage.engine])
        on_end(snapshot.close)
        return snapshot.messages(value.describe(request.name, shared=label.shared))

    def usage(self, user: str | None = None) -> list[UserUsage]:
        """The memory and the names of one user, or of each."""
        return [
            UserUsage(
                user=user,
                memory_bytes={engine.name: account.used for engine, account in self._ledger.accounts(user).items()},
                names=len(self._store.bindings(user)),
                cached_bytes=self._resources.cache.size_of(user),
            )
            for user in (sorted(self._ledger.users.copy()) if user is None else [user])
        ]

    def largest(self, users: Collection[str], sessions: Iterable[tuple[str, str]]) -> list[HeldTensor]:
        """Each storage once: by its name, or else as the largest handle of the sessions, given by user and id."""
        held: dict[values.Storage, tuple[values.Value, str, str, str]] = {}
        for user, id in sessions:
            for value in self._tables[id].tensors():
                seen = held.get(value.storage)
                if seen is None or value.spec.size > seen[0].spec.size:
                    held[value.storage] = value, user, id, ""
        for user in users:
            for binding in self._store.bindings(user):
                for name, value in zip(binding.label.leaf_names(), binding.values or (), strict=False):
                    held[value.storage] = value, user, "", name
        return [
            HeldTensor(user=user, session=id, info=value.describe(name), memory_bytes=value.storage.held_bytes)
            for value, user, id, name in heapq.nlargest(_LARGEST, held.values(), lambda x: x[0].storage.held_bytes)
        ]

    def stop(self) -> None:
        self._store.close()

    def describe(self, user: str = "") -> pb.GetServerInfoResponse:
        devices = [
            pb.DeviceInfo(
                name=engine.name,
                engine=f"{engine.library} {engine.version}",
                data_types=map(dtypes.to_wire, engine.dtypes),
                memory_limit_bytes=pool.limit,
                memory_used_bytes=self._ledger.used(engine),
            )
            for engine, pool in self._ledger.devices.items()
        ]
        stated = pb.Limits(
            max_rank=limits.MAX_RANK,
            max_elements=limits.MAX_ELEMENTS,
            max_message_bytes=limits.MAX_MESSAGE_BYTES,
            default_reply_bytes=limits.DEFAULT_REPLY_BYTES,
            max_operands=limits.MAX_OPERANDS,
            max_program_ops=limits.MAX_PROGRAM_OPS,
            max_loop_depth=limits.MAX_LOOP_DEPTH,
            max_name_bytes=limits.MAX_NAME_BYTES,
            max_sessions=self._config.max_sessions,
            max_lease_seconds=self._config.max_lease,
            user_memory_limit_bytes=self._config.user_memory_limit,
        )
        return pb.GetServerInfoResponse(
            version=self._version, devices=devices, limits=stated, user=user, threads=self._config.threads
        )
