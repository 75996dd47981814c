"""Takes calls out of a loop's body, to run once before it."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from teletensor._core.dispatch import issue, word_of
from teletensor._core.handle import Storage
from teletensor._core.signatures import Signature
from teletensor._core.tensor import Tensor
from teletensor._core.tracing import Record
from teletensor._transforms.recorder import Name, Recorder
from teletensor_protocol.ops.tape import ALIAS


def _names(items: Iterable[Any]) -> list[Name]:
    return [x for x in items if type(x) is Name]


def _written(record: Record) -> set[Storage]:
    return {record.inputs[position].storage for position in record.signature.writes}


def _needed(records: Sequence[Record], results: Iterable[Tensor], optional: Container[int]) -> list[Record]:
    """The records, less those at the addresses in `optional` that neither the results nor the others depend on."""
    needed = {part for x in results for part in (x._handle.id, x._handle.storage)}
    kept = []
    for record in reversed(records):
        if id(record) not in optional or needed & {*(y.id for y in record.outputs), *_written(record)}:
            needed.update(*_names(record.inputs))
            kept.append(record)
    return kept[::-1]


def sources(records: Sequence[Record], x: Tensor) -> list[Record]:
    return _needed(records, [x], set(map(id, records)))


def without_unused(records: list[Record], repeated: Container[int], outputs: Iterable[Tensor]) -> list[Record]:
    return _needed(records, outputs, repeated) if repeated else records


def obstacle(records: Sequence[Record], x: Tensor, recorder: Recorder, *, has_gradient: bool) -> str | None:
    """Why the `sources` of `x` cannot run before the loop, if they cannot."""
    known = {*recorder.captured, *(y.id for record in records for y in record.outputs)}
    if not {x._handle.id, *(y.id for record in records for y in _names(record.inputs))} <= known:
        return "depends on a state or on the counter"
    if any(storage.first_id < recorder.start for record in records for storage in _written(record)):
        return "depends on a write to a tensor from outside"
    # Only the body's own tape knows what the gradient of these is.
    if has_gradient and any(not isinstance(r.signature, Signature) or r.signature.op is ALIAS for r in records):
        return "passes through a loop, stop_gradient or custom_vjp"
    return None


def repeat(records: Sequence[Record], captured: Mapping[int, Tensor]) -> dict[int, Tensor]:
    """Issue the calls again. Returns the new tensor for each id."""
    tensors = dict(captured)
    for signature, names, outputs, _ in records:
        inputs = [tensors[x.id] if type(x) is Name else x for x in names]
        tensors.update(zip((y.id for y in outputs), issue(signature, inputs, list(map(word_of, inputs))), strict=False))
    return tensors
