"""Running one of Dask's tasks on a worker's session."""

from typing import Any

from teletensor._core.tensor import Tensor
from teletensor._dask import parcels
from teletensor._dask.parcels import Lost, Parked
from teletensor._dask.seat import Seat
from teletensor._wire import sites
from teletensor._wire.link import next_id
from teletensor_protocol.errors import Error, OutOfMemory


def is_final(key: object) -> bool:
    """Whether the task joins an array's chunks for `compute`. The whole may well fit no server."""
    return isinstance(key, str) and key.startswith("finalize-")


def _advise(error: Exception) -> None:
    cause = error.__cause__
    if isinstance(error, OutOfMemory):
        error.add_note("Dask may hold a second copy of an array. Use smaller chunks, or servers with --spill-dir.")
    elif isinstance(cause, AttributeError) and cause.name == "base" and isinstance(cause.obj, Tensor):
        error.add_note('Tensors cannot be rechunked by "p2p". Set array.rechunk.method to "tasks".')


class Checked:
    """A task that ends only once its ops have run, so that their failure is its own, and Dask learns their time."""

    def __init__(self, task: Any, key: object, seat: Seat) -> None:
        self._task, self._key, self._seat = task, key, seat

    def __getattr__(self, name: str) -> Any:
        return getattr(self._task, name)

    def __repr__(self) -> str:
        return repr(self._task)

    def __call__(self, inputs: dict[Any, Any]) -> Any:
        seat, first_id = self._seat, next_id()
        try:
            with seat.working() as failed_writes:
                result = self._task({key: self._prepared(key, value) for key, value in inputs.items()})
                if next_id() > first_id + 1 or not seat.remote.isdisjoint(inputs) or type(result) is Tensor:
                    result = self._finished(result)
                    if failed_writes:
                        raise sites.to_error(failed_writes[0])
            return result
        except Exception as error:
            seat.check()
            _advise(error)
            if failed_writes and not isinstance(error, Error):
                raise sites.to_error(failed_writes[0]) from error
            raise

    def _prepared(self, key: object, value: Any) -> Any:
        if isinstance(value, Lost):
            value.fail()
        if is_final(self._key):
            return parcels.on_host(value) if self._seat.holds(key, value) else value
        if isinstance(value, Parked):
            return value.on(self._seat.session().device())
        return self._here(value) if type(value) is Tensor else value

    def _here(self, x: Tensor) -> Tensor:
        """One that came in a pickle is on the process's latest session, which may be another worker's."""
        own = self._seat.session()
        return x if x.device.session is own else x.to_device(own.device())

    def _finished(self, result: Any) -> Any:
        seat = self._seat
        if not (tensors := parcels.tensors_in(result)):
            seat.sync()
            return result
        if any(x.device.session is not seat.session() for x in tensors):
            skeleton, parts = parcels.split(result)
            result = parcels.join(skeleton, tensors := list(map(self._here, parts)))
        parcels.wait_for(tensors)
        seat.remote.add(self._key)
        return result
