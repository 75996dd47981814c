"""The worker plugin, and a local cluster whose workers have it."""

import asyncio
import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dask
from dask.utils import parse_bytes
from distributed import Client, LocalCluster, Worker, WorkerPlugin
from distributed.protocol.pickle import dumps
from distributed.spill import SpillBuffer
from tornado.ioloop import PeriodicCallback

from teletensor._core import session
from teletensor._dask import seat
from teletensor._dask.chunks import PLUGIN
from teletensor._dask.exchange import Exchange
from teletensor._dask.tasks import Checked
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote

_CHUNKS_PER_SERVER = 16
_LEASE_SECONDS = 60
_CHECK_MILLISECONDS = 500
_SETTINGS = {
    # A copy of a chunk takes a server's memory. So none is made just to even out the work, and spare ones go soon.
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.interval": "100ms",
    "distributed.scheduler.active-memory-manager.measure": "managed",
    # The workers mostly wait, so their stacks are not worth sampling.
    "distributed.worker.profile.enabled": False,
}


class Plugin(WorkerPlugin):
    """Gives each Dask worker a session, on whichever of `servers` has the fewest workers.

    The keywords are those of `teletensor.connect`, and its variables are read where the worker runs. The lease is a
    minute by default: that long a silent server holds up a job, and a vanished worker's chunks take up memory.
    """

    name = PLUGIN

    def __init__(self, servers: Sequence[str], **options: Any) -> None:
        if isinstance(servers, str) or not all(isinstance(address, str) for address in servers):
            raise InvalidType(f"servers is a list of addresses such as 'host:50051', not {quote(servers)}")
        if not servers:
            raise InvalidArgument("servers needs at least one address")
        inspect.signature(session.connect).bind(None, **options)
        self._servers = list(servers)
        self._options: dict[str, Any] = {"lease": _LEASE_SECONDS, **options}

    async def setup(self, worker: Worker) -> None:
        # What delivers results outlasts the plugin, as they may.
        if PLUGIN not in worker.extensions:
            worker.extensions[PLUGIN] = _furnish(worker)
        self._seat: seat.Seat = worker.extensions[PLUGIN]
        self._seat.servers, self._seat.options = self._servers, self._options
        arguments = dumps((worker.address, self._servers))
        answer = await worker.scheduler.run_function(function=dumps(seat.claim), args=arguments)
        if answer["status"] != "OK":
            raise InvalidArgument(f"Dask's scheduler could not pick a server: {answer['exception_text']}")
        self._seat.servers = answer["result"]
        await asyncio.to_thread(self._seat.session)

    async def teardown(self, worker: Worker) -> None:
        self._seat.servers = ()
        await asyncio.to_thread(self._seat.close)

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if finish == "executing":
            state = self._seat.worker.state.tasks[key]
            task: Any = state.run_spec
            if not isinstance(task, Checked) and not task.is_coro:
                state.run_spec = Checked(task, key, self._seat)  # type: ignore[assignment]
        elif finish in ("released", "forgotten"):
            self._seat.remote.discard(key)


def _furnish(worker: Worker) -> seat.Seat:
    place = seat.Seat(worker)
    Exchange(place)
    worker.periodic_callbacks[PLUGIN] = watch = PeriodicCallback(place.check, _CHECK_MILLISECONDS)
    watch.start()
    if isinstance(spill := worker.data, SpillBuffer):
        # Tensors take none of the worker's memory, so they are no reason to spill.
        weight = spill.weight
        spill.weight = spill.fast.weight = lambda key, value: (
            0 if place.is_on_server(key, value) else weight(key, value)
        )
    return place


def _memory_limit(address: str, options: dict[str, Any]) -> int:
    with session.connect(address, **options) as probe:
        server, name = probe._link.server, probe.device().name
    limit = next(device.memory_limit_bytes for device in server.devices if device.name == name)
    return min(limit, server.limits.user_memory_limit_bytes or limit)


@contextmanager
def cluster(
    servers: Sequence[str], *, threads_per_worker: int = 1, processes: bool = True, **options: Any
) -> Iterator[Client]:
    """The client of a Dask cluster on this machine, with a worker for each server. It listens on loopback only.

    The workers are processes, so a script needs `if __name__ == "__main__":`, or else `processes=False`. Other
    keywords are those of `teletensor.connect`.
    """
    plugin = Plugin(servers, **options)
    # A server that does not answer raises here, where its worker would take another.
    smallest = min(_memory_limit(address, plugin._options) for address in servers)
    # What Dask makes for `chunks="auto"`, and on the way in a rechunk, must fit a server many times.
    chunk_bytes = min(parse_bytes(dask.config.get("array.chunk-size")), smallest // _CHUNKS_PER_SERVER)
    with (
        dask.config.set(_SETTINGS | {"array.chunk-size": chunk_bytes}),
        LocalCluster(
            n_workers=len(servers),
            threads_per_worker=threads_per_worker,
            processes=processes,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
            memory_limit=0,
        ) as workers,
        Client(workers) as client,
    ):
        client.register_plugin(plugin)
        yield client
