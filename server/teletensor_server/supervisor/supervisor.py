"""The front's door to all that holds tensors. Bytes and messages go in and come out, and never a tensor."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import wait
from contextlib import closing, contextmanager
from functools import partial
from importlib.metadata import version
from typing import TypeAlias

from teletensor_protocol import dtypes, limits
from teletensor_protocol.errors import Error, InternalError, OutOfMemory, SessionLost
from teletensor_protocol.neighbours import neighbourhood
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_protocol.v1.admin_pb2 import HeldTensor, UserUsage
from teletensor_server.complaints import Complaints
from teletensor_server.config import Config
from teletensor_server.engines import prepare_engine
from teletensor_server.memory import inbox, lazy, malloc, spill_files
from teletensor_server.memory.accounts import Ledger
from teletensor_server.memory.limits import device_pools
from teletensor_server.memory.transfers import Inbound
from teletensor_server.memory.windows import Windows
from teletensor_server.names.cache import open_cache
from teletensor_server.names.data_folder import DataFolder
from teletensor_server.names.durable_store import DurableStore
from teletensor_server.names.offered import Offered
from teletensor_server.names.store import Store, check_name
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.supervisor.processes import Processes
from teletensor_server.supervisor.session import SessionWork
from teletensor_server.supervisor.spilling import Spills
from teletensor_server.supervisor.workers import Claim, Workers, in_thread
from teletensor_server.worker import gpu_watch
from teletensor_server.worker.resources import Resources
from teletensor_server.worker.worker import LARGEST, Worker

_MAX_PAGE = 1000
_SURVEY_SECONDS = 1

OnEnd: TypeAlias = Callable[[Callable[[], None]], object]
"""Takes a function to call when the request ends, however it does."""


class Supervisor:
    """Most methods are calls that service.proto specifies."""

    def __init__(self, config: Config) -> None:
        """Create it before any thread starts, since it may fork. It is of use only after `start`."""
        self._config = config
        self._version = version("teletensor")
        self._engines = [prepare_engine(name, config.threads, allow_tf32=config.allow_tf32) for name in config.devices]
        self._host = prepare_engine("cpu", config.threads)() if config.spill_dir else None
        is_single = config.single_process or not neighbourhood()  # Workers' processes need Linux, and its /proc.
        self._processes = None if is_single else Processes(config, self._engines, self._host)
        self._workers = self._processes or Workers(
            lambda user: Worker(user, config, self._ledger, self._resources(user))
        )
        self._windows = Windows()
        self._shortages: defaultdict[str, Complaints] = defaultdict(Complaints)
        self._next_call = itertools.count().__next__

    def start(self, on_fatal_error: Callable[[str], None]) -> None:
        config = self._config
        folder = None if config.data_dir is None else DataFolder(config.data_dir)
        self._files = Offered(config.files, config.data_dir)
        pools = device_pools(config, [open_engine() for open_engine in self._engines])
        ledger = self._processes.open_ledger(pools) if self._processes else Ledger(pools, config)
        if config.spill_dir and self._host:
            spill_files.check_folder(config.spill_dir)
            ledger.spilling = Spills(ledger, self._workers, config.spill_dir, self._host).spiller
        self._ledger = ledger
        malloc.trim_in_background(ledger)
        gpu_watch.watch(ledger, on_fatal_error)
        self._store = Store(ledger) if folder is None else DurableStore(folder, ledger, config.save_interval)
        self._cache = open_cache(config.cache_limit, ledger, folder)
        self._read_ahead = inbox.ReadAhead(ledger.host.limit)
        if self._processes:
            self._processes.start(self._resources, on_fatal_error)

    def stop(self) -> None:
        self._store.close()

    def _context(self, user: str) -> OpContext:
        return OpContext(user, self._ledger.accounts(user), self._config)

    def _resources(self, user: str) -> Resources:
        reserve_window = partial(self._windows.reserve, self._context(user).host_account)
        return Resources(self._store, self._cache, self._files, reserve_window, partial(self._note_shortages, user))

    def note_failure(self, user: str, error: Error) -> None:
        """A lack of memory is the operator's business too. Other failures are the user's alone."""
        if isinstance(error, OutOfMemory):
            self._note_shortages(user, 1, str(error))

    def _note_shortages(self, user: str, count: int, latest: str) -> None:
        self._shortages[user].add("refused the user %r for lack of memory: %s", user, latest, times=count)

    # What a user's worker does.

    def open_session(self, user: str, id: str) -> SessionWork:
        claim = self._workers.claim(user)
        try:
            return SessionWork(id, user, claim, inbox.Inbox(self._read_ahead), self._store)
        except BaseException:
            claim.release()
            raise

    @contextmanager
    def _claimed(self, user: str) -> Iterator[Claim]:
        claim = self._workers.claim(user)
        try:
            yield claim
        except SessionLost as loss:
            raise InternalError(f"the call has failed: {loss}") from None
        finally:
            claim.release()

    def put(self, user: str, request: bytes) -> bytes:
        with self._claimed(user) as claim:
            return claim.handle.worker.put(request)

    def get(self, user: str, request: bytes) -> bytes:
        """The name outlives a worker that has just died, so the next one is asked."""
        with self._claimed(user) as claim:
            try:
                return claim.handle.worker.get(request)
            except SessionLost:
                claim.handle.wait_for_recovery()
        with self._claimed(user) as claim:
            return claim.handle.worker.get(request)

    def execute(self, user: str, request: bytes, on_end: OnEnd, *, is_batch: bool) -> tuple[bytes, int]:
        """Also returns the number of steps."""
        with self._claimed(user) as claim:
            worker, number = claim.handle.worker, self._next_call()

            def cancel() -> None:
                if claim in claim.handle.claims:
                    claim.abandon()
                    in_thread(partial(worker.cancel, number))

            on_end(cancel)
            return worker.execute(number, request, is_batch=is_batch)

    def end_worker(self, user: str, why: str) -> None:
        self._workers.end(user, why)

    # What only moves bytes, or needs no tensor.

    def upload(self, user: str, header: pb.UploadHeader, chunks: Iterable[memoryview]) -> pb.UploadResponse:
        check_name(header.name)
        spec = Spec.new(header.shape, dtypes.from_wire(header.data_type))
        with closing(Inbound(self._context(user).account(header.device), spec)) as inbound:
            inbound.fill(chunks)
            value = inbound.finish()
        self._store.bind(user, header.name, value, shared=header.shared)
        return pb.UploadResponse(info=value.describe(header.name, shared=header.shared))

    def download(self, user: str, request: pb.DownloadRequest, on_end: OnEnd) -> Iterator[pb.DownloadResponse | bytes]:
        found = self._store.find(user, request.name, request.owner)
        value = found.one(request.name)
        snapshot = lazy.snapshot(value, self._ledger.accounts(user)[value.storage.engine])
        on_end(snapshot.close)
        return snapshot.messages(value.describe(request.name, shared=found.shared))

    def page(self, user: str, request: pb.ListTensorsRequest) -> pb.ListTensorsResponse:
        size = min(request.page_size or _MAX_PAGE, _MAX_PAGE)
        infos = list(itertools.islice(self._store.listing(user, request), size + 1))
        return pb.ListTensorsResponse(
            tensors=infos[:size], next_page_token=infos[size - 1].name if infos[size:] else ""
        )

    def list_files(self, request: pb.ListFilesRequest) -> pb.ListFilesResponse:
        paths = heapq.nsmallest(_MAX_PAGE + 1, filter(request.page_token.__lt__, self._files.paths()))
        return pb.ListFilesResponse(paths=paths[:_MAX_PAGE], next_page_token=paths[-2] if paths[_MAX_PAGE:] else "")

    def clear_cache(self, user: str) -> None:
        self._cache.clear(user)

    def delete(self, user: str, name: str) -> None:
        self._store.delete(user, name)

    # Figures.

    @property
    def caches(self) -> bool:
        return self._config.cache_limit != 0

    @property
    def shortages(self) -> int:
        return sum(complaints.count for complaints in list(self._shortages.values()))

    @property
    def worker_failures(self) -> int:
        return self._workers.failures

    def survey(self, users: Collection[str]) -> None:
        """Ask these users' workers what their sessions hold. For one that does not answer, its last answer stands."""
        handles = self._workers.handles()
        wait([handles[user].survey() for user in users if user in handles], _SURVEY_SECONDS)

    def usage(self, user: str | None = None) -> list[UserUsage]:
        """The memory and the names of one user, or of each."""
        ledger, handles = self._ledger, self._workers.handles()
        return [
            UserUsage(
                user=user,
                memory_bytes={engine.name: ledger.used(engine, user) for engine in ledger.devices},
                names=len(self._store.bindings(user)),
                cached_bytes=self._cache.size_of(user),
                spilled=_spilled(ledger.spilled(user)) if ledger.spilling else None,
                worker=handles[user].pid if user in handles else 0,
            )
            for user in (sorted(ledger.users.copy()) if user is None else [user])
        ]

    def largest(self, users: Collection[str], sessions: Collection[str]) -> list[HeldTensor]:
        """Each storage once: by its name, or else as the largest handle that the last survey found in the sessions."""
        handles, unnamed = self._workers.handles(), itertools.count(-1, -1)
        surveyed = (held for user in users if user in handles for held in handles[user].last_survey.largest)
        found = {key or next(unnamed): tensor for key, tensor in surveyed if tensor.session in sessions}
        named = {
            value.storage.lock.key: (value, user, name)
            for user in users
            for binding in self._store.bindings(user)
            for name, value in zip(binding.label.leaf_names(), binding.values or (), strict=False)
            if value.storage.lock
        }
        tensors = [tensor for key, tensor in found.items() if key not in named]
        for value, user, name in heapq.nlargest(LARGEST, named.values(), lambda x: x[0].storage.held_bytes):
            tensors.append(HeldTensor(user=user, info=value.describe(name), memory_bytes=value.storage.held_bytes))
        return heapq.nlargest(LARGEST, tensors, lambda tensor: tensor.memory_bytes)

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
            user_max_sessions=self._config.user_max_sessions,
            spill_limit_bytes=self._config.spill_limit,
        )
        return pb.GetServerInfoResponse(
            version=self._version,
            devices=devices,
            limits=stated,
            user=user,
            threads=self._config.threads,
            spilled=_spilled(self._ledger.spilled()) if self._ledger.spilling else None,
        )


def _spilled(sizes: tuple[int, int]) -> pb.Spilled:
    return pb.Spilled(host_bytes=sizes[0], disk_bytes=sizes[1])
