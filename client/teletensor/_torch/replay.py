"""What a lowering has issued, as one packed message that is sent again for other tensors of the same kinds."""

import struct
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from teletensor._core.dispatch import word_of
from teletensor._core.handle import Handle
from teletensor._core.tensor import Tensor
from teletensor._core.tracing import Record, Tracer
from teletensor._wire import sites
from teletensor._wire.link import next_id
from teletensor._wire.outbox import Release

_new = object.__new__


class Listener(Tracer):
    def __init__(self) -> None:
        self.records: list[Record] = []

    def record(self, record: Record) -> None:
        self.records.append(record)


class Replay:
    """Its words come from a list: the site, the inputs, the results' ids, and constants.

    A temporary has the same id each time, since it is released within the message.
    """

    def __init__(self, records: Sequence[Record], inputs: Sequence[Any], results: Sequence[Tensor]) -> None:
        """Tensors and numbers are told apart by identity. Raises KeyError if a call used a tensor from elsewhere."""
        self._link = records[0].signature.link
        self._signatures = [record.signature for record in records]  # The server knows them while they live.
        self._costs = [signature.cost for signature in self._signatures if signature.cost]
        self._kinds = [x._handle.kind for x in results]
        self._constants: list[Any] = []
        places = {id(x): place for place, x in enumerate([*inputs, *results], 1)}
        written = {id(record.inputs[position]) for record in records for position in record.signature.writes}
        self._written = [position for position, x in enumerate(inputs) if id(x) in written]
        first_constant = 1 + len(inputs) + len(results)

        def constant(word: Any) -> int:
            self._constants.append(word)
            return first_constant + len(self._constants) - 1

        last_use = {id(x): step for step, record in enumerate(records) for x in (*record.inputs, *record.outputs)}
        temporaries: dict[int, int] = {}
        order, formats = [], []
        for step, (signature, operands, outputs, _) in enumerate(records):
            for x in outputs:
                if id(x) not in places:
                    temporaries[id(x)] = next_id()
                    places[id(x)] = constant(temporaries[id(x)])
            order += [constant(signature.id), 0]
            order += [
                places[id(x)] if type(x) is Tensor or id(x) in places else constant(word_of(x))
                for x in (*outputs, *operands)
            ]
            dead = [
                temporaries.pop(id(x))
                for x in (*operands, *outputs)
                if id(x) in temporaries and last_use[id(x)] == step
            ]
            order += [constant(-temporary) for temporary in dead]
            formats.append(signature.format[1:] + "q" * len(dead))
        self.uses_all_numbers = all(place in order for place, x in enumerate(inputs, 1) if type(x) is not Tensor)
        self._pack, self._pick = struct.Struct("<" + "".join(formats)).pack, itemgetter(*order)

    def __len__(self) -> int:
        return len(self._signatures)

    def issue(self, inputs: Sequence[Any]) -> list[Tensor]:
        link = self._link
        outbox = link.outbox
        if outbox.queue.qsize() > link.room:
            link.stall()
        for cost in self._costs:
            link.spend(cost)
        words, results = [sites.current(3)], []
        for x in inputs:
            words.append(x._handle.id if type(x) is Tensor else x)
        for kind in self._kinds:
            results.append(result := _new(Tensor))  # Spelled out, as in `dispatch.issue`.
            result._handle = handle = Handle(id := next_id(), kind)
            outbox.owners[Release(handle, outbox.put)] = id
            words.append(id)
        for position in self._written:
            inputs[position]._handle.storage.version += 1
        outbox.put(self._pack(*self._pick(words + self._constants)))
        return results
