"""Commands that give tensors whose number and shapes only the server knows."""

from collections.abc import Mapping
from typing import Any

from teletensor._core import structures
from teletensor._core.handle import Device, Handle, Storage
from teletensor._core.structures import Flat
from teletensor._core.tensor import Tensor
from teletensor._wire.downloads import Ticket
from teletensor._wire.link import Link
from teletensor_protocol import dtypes
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1.session_pb2 import Command
from teletensor_protocol.v1.tensor_pb2 import IntList


def ask(link: Link, devices: Mapping[str, Device], command: Command, *, named: bool, readonly: bool = False) -> Flat:
    """It waits once. The tensors get their ids afterwards, in the queue."""
    ticket = Ticket(link)
    try:
        command.id = ticket.id
        answer, tensors = link.ask(command), {}
        for info in answer.tensors:
            spec = Spec.new(info.shape, dtypes.from_wire(info.data_type))._replace(readonly=readonly)
            storage = Storage(0, named=True) if named else None
            tensors[info.name] = Tensor._of(Handle.new(devices[info.device]._kind(spec), storage))
        link.send(Command(id=ticket.id, unbundle=IntList(values=[x._handle.id for x in tensors.values()])))
    finally:
        del ticket  # A notebook keeps the last traceback, and this frame with it.
    return Flat(tensors, answer.structure)


def unpacked(flat: Flat) -> Any:
    """The tree, or the lone tensor."""
    return structures.unflatten(*flat) if flat.structure else next(iter(flat.leaves.values()))
