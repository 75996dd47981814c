"""Tracers, which watch the calls that a thread issues. Gradient tapes and the recorder of a program are such."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, TypeAlias

from teletensor._core.signatures import Routine
from teletensor._core.tensor import Tensor
from teletensor_protocol.errors import InvalidArgument

Backward: TypeAlias = Callable[[list[Tensor], list[Tensor], list[Any]], Sequence[Any]]
"""From the outputs' gradients, the outputs and the inputs, to an entry for each input, as a gradient rule gives."""


class Record(NamedTuple):
    """One call. The tensor for `out` is the last of its inputs."""

    signature: Routine
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    site: int


class Tracer:
    """Each method is a hook, which by default does nothing."""

    defers = False
    """Whether it keeps the calls, which then do not run. It is first on its stack, since outer ones cannot see in."""

    def intercept(self, signature: Routine, inputs: Sequence[Any]) -> Sequence[Tensor] | None:
        """Called before a call, innermost tracer first. It may issue others in its place, and give their results."""
        return None

    def record(self, record: Record) -> None:
        """Called after a call."""

    def tracks(self, x: object) -> bool:
        """Whether a gradient may be asked to flow into `x`."""
        return False

    def miss(self, inputs: Sequence[Any]) -> None:
        """Called, if it is `differentiating`, before a call that it will not see."""

    def follow(self, name: str, backward: Backward, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> None:
        """Told of a step that is no op, such as a move between devices. `backward` gets no values of either side."""

    def depend_on(self, owner: object, attribute: str) -> None:
        """Told that the calls depend on an attribute."""


class _Thread(threading.local):
    stack: tuple[Tracer, ...] = ()
    """Outermost first."""


thread = _Thread()
differentiating: list[Tracer] = []
"""The tapes of all threads, while their functions run."""


@contextmanager
def using(*stack: Tracer) -> Iterator[None]:
    before = thread.stack
    try:
        thread.stack = stack
        yield
    finally:
        thread.stack = before


def without_gradients() -> AbstractContextManager[None]:
    return using(*thread.stack[: is_recording()])


def is_recording() -> bool:
    return bool(thread.stack) and thread.stack[0].defers


def is_tracked(*operands: object) -> bool:
    """Whether a gradient may be asked to flow into any of these. Within a rule, that means a higher derivative."""
    return any(tracer.tracks(x) for tracer in thread.stack for x in operands)


def follow(name: str, backward: Backward, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> None:
    for tracer in thread.stack:
        tracer.follow(name, backward, inputs, outputs)


def depend_on(owner: object, attribute: str) -> None:
    """Have a function that is being recorded record again when this attribute changes."""
    for tracer in thread.stack:
        tracer.depend_on(owner, attribute)


def refuse_while_recording(what: str, instead: str) -> None:
    if is_recording():
        raise InvalidArgument(
            f"{what} is not possible while jit or a loop records a function, which then runs on the server "
            f"with no Python in between; {instead}"
        )
