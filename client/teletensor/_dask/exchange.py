"""Results on their way between Dask's workers, and to its client.

Dask's serializers run in the event loop, and a transfer that raises there is waited for for ever. So results that
hold tensors have a conversation of their own. The sender describes them. The receiver then asks for a ticket, for its
server to fetch them with, or for their values, and at last says that it is done.
"""

import asyncio
import logging
import time
from collections.abc import Collection
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from distributed.comm.core import Comm
from distributed.core import Status
from distributed.protocol.serialize import to_serialize
from distributed.worker_state_machine import GatherDepNetworkFailureEvent, GatherDepSuccessEvent, StateMachineEvent

from teletensor._core import moves, reading
from teletensor._core.tensor import Tensor
from teletensor._dask import parcels, tasks
from teletensor._dask.parcels import Lost, Parked
from teletensor._dask.seat import Seat
from teletensor._wire.peers import NoRoute, Offer
from teletensor_protocol.errors import Error, SessionLost
from teletensor_protocol.limits import MAX_TREE_TENSORS
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1.peer_pb2 import Origin

log = logging.getLogger("distributed.worker")

_OP = "teletensor_send"
_DIRECT_BYTES = 2**14
"""Fewer are sent at once, which takes a third of the calls."""


class _Described(NamedTuple):
    skeleton: bytes
    layouts: list[tuple[tuple[int, ...], Any]]


class _Unreadable(NamedTuple):
    """Raises in the client, as it is unpickled."""

    lost: Lost

    def __reduce__(self) -> tuple[Any, ...]:
        return Lost.fail, (self.lost,)


class Exchange:
    """It stands in front of the worker's own methods, which still carry all other results."""

    def __init__(self, seat: Seat) -> None:
        self._seat = seat
        self._worker = worker = seat.worker
        self._gather_dep = worker.gather_dep
        self._warned: set[str] = set()
        worker.gather_dep = self.gather_dep  # type: ignore[method-assign]
        worker.handlers.update({_OP: self.send, "get_data": self.get_data, "gather": self.gather})

    def _lost(self, error: Error) -> Lost:
        self._seat.check()
        return Lost(type(error), f"the Dask worker {self._worker.name} could not read a chunk: {error}")

    # To the client.

    async def get_data(self, comm: Comm, keys: Collection[Any], who: Any = None, serializers: Any = None) -> Any:
        proxy: Any = _Downloading(comm, self)
        return await self._worker.get_data(proxy, keys, who, serializers)

    async def download(self, data: dict[Any, Any]) -> None:
        for key, wrapped in data.items():
            if self._seat.holds(key, wrapped.data):
                data[key] = to_serialize(await asyncio.to_thread(self._on_host, wrapped.data))

    def _on_host(self, value: Any) -> Any:
        try:
            return parcels.on_host(value)
        except Error as error:
            return _Unreadable(self._lost(error))

    # To another worker.

    async def send(self, comm: Comm, keys: Collection[Any], direct: bool) -> Status:
        data = self._worker.data
        held = {key: data[key] for key in keys if key in data and self._seat.holds(key, data[key])}
        described, tensors = _describe(held)
        is_large = sum(x.nbytes for x in tensors) >= _DIRECT_BYTES
        is_one_offer = len({x.device._link for x in tensors}) == 1 and len(tensors) <= MAX_TREE_TENSORS
        values = None if direct and is_large and is_one_offer else await self._values(tensors)
        await comm.write(to_serialize((described, values)), serializers=["pickle"])
        with ExitStack() as offers:
            while (wish := await comm.read()) != "done":
                answer = await (self._origin(tensors, offers) if wish == "ticket" else self._values(tensors))
                await comm.write(to_serialize(answer), serializers=["pickle"])
        return Status.dont_reply

    async def _values(self, tensors: list[Tensor]) -> Any:
        try:
            return await asyncio.to_thread(reading.fetch, tensors) if tensors else []
        except Error as error:
            return self._lost(error)

    async def _origin(self, tensors: list[Tensor], offers: ExitStack) -> Origin | Exception:
        try:
            offer = offers.enter_context(Offer(tensors[0].device._link, [x._handle.id for x in tensors]))
            return await asyncio.to_thread(offer.origin)
        except (Error, NoRoute) as error:
            return error.with_traceback(None)

    # From another worker.

    async def gather_dep(
        self, worker: str, to_gather: Collection[Any], total_nbytes: int, *, stimulus_id: str
    ) -> StateMachineEvent:
        started, own = time.time(), self._worker
        try:
            data = await self._receive(worker, to_gather)
        except OSError as error:
            log.warning("the transfer from %s broke off: %s", worker, error)
            return GatherDepNetworkFailureEvent(worker=worker, total_nbytes=total_nbytes, stimulus_id=stimulus_id)
        if data:
            own._update_metrics_received_data(started, time.time(), data, own._get_cause(data), worker)
        if not (rest := [key for key in to_gather if key not in data]):
            return GatherDepSuccessEvent(worker=worker, total_nbytes=total_nbytes, data=data, stimulus_id=stimulus_id)
        event = await self._gather_dep(worker, rest, total_nbytes, stimulus_id=stimulus_id)
        if isinstance(event, GatherDepSuccessEvent):
            event.data.update(data)
        return event

    async def gather(self, who_has: dict[Any, list[str]]) -> Any:
        """For `replicate` and `rebalance`."""
        for key, holders in who_has.items():
            for holder in holders:
                if key not in self._worker.data:
                    try:
                        self._worker.update_data(await self._receive(holder, [key]))
                        break
                    except OSError as error:
                        log.warning("the transfer from %s broke off: %s", holder, error)
        return await self._worker.gather(who_has)

    async def _receive(self, sender: str, keys: Collection[Any]) -> dict[Any, Any]:
        """Those of the keys that hold tensors."""
        comm = await self._worker.rpc.connect(sender)
        try:
            direct = self._seat.may_pull(sender) and not all(map(self._is_for_the_client, keys))
            await comm.write({"op": _OP, "keys": list(keys), "direct": direct, "reply": True})
            if (answer := await comm.read()) is None:  # The sender has yet to get the plugin.
                return {}
            described, values = answer
            if values is None:
                values = await self._pull(comm, sender, described) or await _ask(comm, "values")
            await comm.write("done")
        except BaseException:
            comm.abort()
            raise
        finally:
            self._worker.rpc.reuse(sender, comm)
        self._seat.remote.update(described)
        return _assemble(described, values)

    def _is_for_the_client(self, key: Any) -> bool:
        state = self._worker.state.tasks.get(key)
        return state is not None and bool(state.waiters) and all(tasks.is_final(x.key) for x in state.waiters)

    async def _pull(self, comm: Comm, sender: str, described: dict[Any, Any]) -> list[Tensor] | None:
        """None if the values must come by way of the workers. A lack of memory then fails the task that needs them."""
        specs = [Spec.new(*layout) for x in described.values() if isinstance(x, _Described) for layout in x.layouts]
        try:
            device = (await asyncio.to_thread(self._seat.session)).device()
            arrival = await asyncio.to_thread(moves.Arrival, device, specs)
            return await asyncio.to_thread(arrival.take, partial(_raised, await _ask(comm, "ticket")))
        except NoRoute as error:
            moves.note_failure(device, sender, error)
            if sender not in self._warned:
                self._warned.add(sender)
                log.warning("chunks from %s pass through the Dask workers: %s", sender, error)
        except Error:
            self._seat.check()
        return None


def _raised(answer: Origin | Exception) -> Origin:
    if isinstance(answer, Exception):
        raise answer
    return answer


async def _ask(comm: Comm, wish: str) -> Any:
    await comm.write(wish)
    return await comm.read()


def _describe(held: dict[Any, Any]) -> tuple[dict[Any, Any], list[Tensor]]:
    """What has no values on a server is its own description."""
    described: dict[Any, Any] = {}
    tensors: list[Tensor] = []
    for key, value in held.items():
        skeleton, parts = (b"", []) if isinstance(value, Lost) else parcels.split(value)
        if ended := next((x.device._link.ended for x in parts if isinstance(x, Tensor) and x.device._link.ended), None):
            described[key] = Lost(SessionLost, ended)
        elif parts and all(isinstance(x, Tensor) for x in parts):
            described[key] = _Described(skeleton, [(x.shape, x.dtype) for x in parts])
            tensors += parts
        else:
            described[key] = value
    return described, tensors


def _assemble(described: dict[Any, Any], values: Any) -> dict[Any, Any]:
    data, start = {}, 0
    for key, item in described.items():
        if not isinstance(item, _Described):
            data[key] = item
        elif isinstance(values, Lost):
            data[key] = values
        else:
            parts = values[start : (start := start + len(item.layouts))]
            data[key] = (parcels.join if isinstance(parts[0], Tensor) else Parked)(item.skeleton, parts)
    return data


class _Downloading:
    """A connection that downloads the tensors in an answer before it sends that."""

    def __init__(self, comm: Comm, exchange: Exchange) -> None:
        self._comm, self._exchange = comm, exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(self._comm, name)

    async def write(self, message: dict[str, Any], **options: Any) -> Any:
        await self._exchange.download(message["data"])
        return await self._comm.write(message, **options)
