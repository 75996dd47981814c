"""What a session can call, and how its calls are encoded."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from teletensor_protocol import codec, ops, stream
from teletensor_protocol.errors import Error, InvalidArgument, LimitExceeded
from teletensor_protocol.limits import MAX_OPERANDS
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1.session_pb2 import Layout, Signature
from teletensor_server.errors import typed
from teletensor_server.memory.values import Result, Spoiled
from teletensor_server.runtime import activity
from teletensor_server.runtime.fusion.chain import FusingCall
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.runtime.queued_call import QueuedCall

_BYTES_PER_WEIGHT = 64
"""What the server's own objects take for each unit of a declaration's weight."""


class Runnable(Protocol):
    results: Sequence[Spec] | None = None
    """None if their shapes are not known before it runs."""
    has_effects: bool = False
    """Whether it changes something in place that is not among its results, so that a failure must be reported."""
    depth: int = 0
    """How deep its loops nest."""

    def run(self, context: OpContext, operands: list[Any], site: int) -> Sequence[Result]:
        """Never raises: a failure spoils the results."""


class Refused(Runnable):
    """A signature that failed its check, such as a newer SDK's op. Each call of it fails the same way."""

    def __init__(self, error: Error, results: int) -> None:
        self.spoiled, self._results = Spoiled(error, 0), results

    def run(self, context: OpContext, operands: list[Any], site: int) -> Sequence[Result]:
        spoiled = context.spoil(self.spoiled.error(), site)
        if not self._results:
            context.report(spoiled)
        return [spoiled] * self._results


class Declared:
    __slots__ = (
        "complex_numbers", "first_operand", "nbytes", "runnable", "size", "specs", "task", "tensors", "unpack",
    )  # fmt: skip

    def __init__(self, name: str, results: int, operands: Sequence[Layout], check: Callable[..., Runnable]) -> None:
        """`check` gets the operands' specs. If it fails, the calls can still be decoded, and each one fails."""
        if max(results, len(operands)) > MAX_OPERANDS:
            raise LimitExceeded(f"a call has more operands or results than the limit of {MAX_OPERANDS:,}")
        self.specs = specs = [stream.decode_layout(layout) for layout in operands]
        try:
            self.runnable = check(specs)
        except Exception as error:
            self.runnable = Refused(typed(error), results)
        self.task = activity.task(name)
        words = stream.call_format(results, specs)
        self.unpack, self.size = words.unpack_from, words.size
        self.first_operand = 2 + results
        self.tensors = [i for i, spec in enumerate(specs) if spec and not spec.number]
        self.complex_numbers = stream.complex_numbers(specs)
        self.nbytes = _BYTES_PER_WEIGHT * stream.declared_weight(results, len(specs))


def check_signature(signature: Signature, context: OpContext) -> Declared:
    has_out = signature.HasField("out")

    def check(specs: list[Spec | None]) -> Runnable:
        op = ops.find(signature.op)
        attrs = op.canonical({name: codec.decode_scalar(value) for name, value in signature.attrs.items()})
        engine = context.account(signature.device).engine
        kind = FusingCall if engine.on_host else QueuedCall
        call = kind(op, specs[: len(signature.operands)], attrs, engine, specs[-1] if has_out else None)
        if (call.result_count, len(call.specs)) != (signature.results, len(specs)):
            raise InvalidArgument(f"{op.name}: the signature has the wrong number of operands or results")
        return call

    return Declared(signature.op, signature.results, [*signature.operands, *[signature.out] * has_out], check)
