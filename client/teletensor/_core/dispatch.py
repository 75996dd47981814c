"""The one path from a public function to the session's queue."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from teletensor._core import tracing
from teletensor._core.handle import Device, Handle
from teletensor._core.host_data import from_host
from teletensor._core.session import resolve_device
from teletensor._core.signatures import Routine, Signature, cache
from teletensor._core.tensor import DeviceLike, Tensor
from teletensor._core.tracing import Record
from teletensor._wire import sites
from teletensor._wire.link import Link, next_id
from teletensor._wire.outbox import Release
from teletensor_protocol import dtypes
from teletensor_protocol.errors import Error, InvalidArgument, InvalidType, quote
from teletensor_protocol.op import Op
from teletensor_protocol.spec import Spec, number_spec
from teletensor_protocol.stream import COMPLEX
from teletensor_protocol.v1.session_pb2 import Command
from teletensor_protocol.v1.tensor_pb2 import IntList

_cached = cache.get
_new = object.__new__
_site = sites.current
_differentiating = tracing.differentiating
_thread = tracing.thread


def apply(op: Op, /, *operands: Any, out: Tensor | None = None, device: DeviceLike = None, **attrs: Any) -> Tensor:
    """Queue an op, and return its one result; or `out`; or, for an op with no result, what it wrote.

    `device` is for ops that may have no tensor operand.
    """
    key: list[Any] = [op, device, None]
    words: list[Any] = []
    for operand in operands:
        kind = type(operand)
        if kind is Tensor:
            handle = operand._handle
            key.append(handle.kind)
            words.append(handle.id)
        elif kind is float or (kind is int and -(2**63) <= operand < 2**63):
            key.append(kind)
            words.append(operand)
        elif operand is None or is_number(operand):
            key.append(spec_of(operand))
            words.append(word_of(operand))
        else:
            return apply(op, *_uploaded(op, operands, out, device), out=out, device=device, **attrs)
    if out is not None:
        if type(out) is not Tensor:
            raise InvalidType(f"{op.name}: out must be a tensor, not {type(out).__name__}")
        key[2] = out._handle.kind
        words.append(out._handle.id)
    if attrs or op.attributes:
        attrs = op.canonical(attrs)
        key += attrs.values()

    signature = _cached(tuple(key))
    if signature is None:
        found = _device_of(op, (*operands, out), device)
        if len(operands) < len(padded := op.pad(operands)) or (device is not found and _is_free(operands, out, device)):
            return apply(op, *padded, out=out, device=found if _is_free(operands, out, device) else None, **attrs)
        specs = [spec_of(operand) for operand in operands]
        signature = Signature(op, specs, attrs, found, None if out is None else spec_of(out))
        cache.add(tuple(key), signature)
    if signature.ranges:
        signature.check_numbers(words)
    results = issue(signature, operands if out is None else (*operands, out), words)
    if len(results) == 1:
        return results[0]
    if results or not signature.writes:
        return tuple(results)  # type: ignore[return-value]
    return operands[signature.writes[0]] if out is None else out


def apply_many(op: Op, /, *operands: Any, device: DeviceLike = None, **attrs: Any) -> tuple[Tensor, ...]:
    """`apply` for an op that has, or may have, several results or none."""
    results: Any = apply(op, *operands, device=device, **attrs)
    return results if isinstance(results, tuple) else (results,)


def issue(routine: Routine, inputs: Sequence[Any], words: list[Any]) -> Sequence[Tensor]:
    """Queue a call, unless a tracer takes it. Every op, program and loop comes through here."""
    link, tracers = routine.link, _thread.stack
    outbox = link.outbox
    if outbox.queue.qsize() > link.room:
        link.stall()
    if tracers:
        for tracer in reversed(tracers):
            if (others := tracer.intercept(routine, inputs)) is not None:
                return others
    elif _differentiating:
        for tracer in _differentiating.copy():
            tracer.miss(inputs)
    runs = not (tracers and tracers[0].defers)
    if routine.cost and runs:
        link.spend(routine.cost)
    results, head = [], [routine.id, _site(3)]
    for kind, viewed in routine.results:
        # `Tensor._of(Handle.new(...))`, whose four calls would take a fifth of a small op's time.
        result = _new(Tensor)
        result._handle = handle = _new(Handle)
        handle.kind, handle._storage = kind, None if viewed is None else inputs[viewed]._handle.storage
        handle.id = outbox.owners[Release(handle, outbox.put)] = id = next_id()
        results.append(result)
        head.append(id)
    if routine.writes:
        for position in routine.writes:
            inputs[position]._handle.storage.version += 1
    if runs:
        outbox.put(routine.pack(*head + words))
        if routine.waits:
            settle(link, results)
    if tracers:
        for tracer in tracers:
            tracer.record(Record(routine, inputs, results, head[1]))
    return results


def settle(link: Link, results: Sequence[Tensor]) -> None:
    """Wait for the results, so that a failure raises here, and learn their shapes."""
    answer = link.ask(Command(describe=IntList(values=[result._handle.id for result in results])))
    for result, info in zip(results, answer.tensors, strict=True):
        if tuple(info.shape) != result.shape:
            result._handle.kind = result.device._kind(Spec.new(info.shape, result.dtype))


def is_number(operand: object) -> bool:
    if isinstance(operand, int):
        return -(2**63) <= operand < 2**64
    return isinstance(operand, float | complex | np.number | np.bool) and not isinstance(operand, np.timedelta64)


def spec_of(operand: Any) -> Spec | None:
    if type(operand) is Tensor:
        operand._handle.kind.check_usable()
        return operand._handle.kind.spec
    if isinstance(operand, np.generic):
        return Spec((), dtypes.canonical(operand.dtype), (), number=True)
    return None if operand is None else number_spec(operand)


def shape_of(operand: Any) -> tuple[int, ...]:
    return operand.shape if type(operand) is Tensor else np.shape(operand)


def word_of(operand: Any) -> Any:
    """What stands for an operand in a packed call."""
    if type(operand) is Tensor:
        return operand._handle.id
    if isinstance(operand, complex | np.complexfloating):
        return COMPLEX.pack(operand.real, operand.imag)
    return 0 if operand is None else operand.item() if isinstance(operand, np.generic) else operand


def _is_free(operands: Sequence[Any], out: Tensor | None, device: DeviceLike) -> bool:
    """Whether the call's device is not fixed by its tensors alone, and so must be spelled out in its key."""
    return device is not None or Tensor not in map(type, (*operands, out))


def _device_of(op: Op, operands: Sequence[Any], device: DeviceLike) -> Device:
    tensors = [operand for operand in operands if type(operand) is Tensor]
    if tensors and device is None:
        first: Device = tensors[0]._handle.kind.device
        for tensor in tensors:
            if tensor._handle.kind.device is not first:
                break
        else:
            return first
    # A recorded function's numbers go wherever they are needed.
    devices = list({x.device: None for x in [x for x in tensors if not x._handle.kind.spec.weak] or tensors[:1]})
    if device is not None or not devices:
        asked = resolve_device(device, devices[0].session if devices else None)
        devices = list(dict.fromkeys([*devices, asked]))
    if len(devices) > 1:
        devices[0]._link.check()
        devices[1]._link.check()
        sessions = " of different sessions" if devices[0].session is not devices[1].session else ""
        raise InvalidArgument(
            f"{op.name}: the operands are on {devices[0]!r} and {devices[1]!r}{sessions}; move one with to_device"
        )
    return devices[0]


def _uploaded(op: Op, operands: Sequence[Any], out: Tensor | None, device: DeviceLike) -> list[Any]:
    """The operands, with each host array as a tensor."""
    found = _device_of(op, (*operands, out), device)
    floats = any(type(operand) is Tensor and dtypes.is_inexact(operand.dtype) for operand in operands)

    def convert(position: int, operand: Any) -> Any:
        if operand is None or type(operand) is Tensor or is_number(operand):
            return operand
        if position in op.writes:
            raise InvalidType(f"{op.operands[position].name} must be a tensor, not {quote(type(operand))}")
        if isinstance(operand, int):
            if not floats or operand.bit_length() >= 1024:
                number_spec(operand)  # Raises, since it fits no dtype.
            return float(operand)
        return from_host(operand, None, found)

    try:
        return [convert(position, operand) for position, operand in enumerate(operands)]
    except Error as error:
        raise op.blame(error) from None
