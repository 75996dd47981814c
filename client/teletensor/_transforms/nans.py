"""`debug_nans`: the first op that makes a NaN."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from teletensor._core import tracing
from teletensor._core.session import Session, current_session
from teletensor_protocol.v1.session_pb2 import Command

debugged: list[Session] = []
"""The session of each block that is open."""
companions: list[Callable[[], AbstractContextManager[object]]] = []
"""Each block enters these too."""


@contextmanager
def debug_nans(session: Session | None = None) -> Iterator[None]:
    """Raise `FloatingPointError` for the first op of the block that makes a NaN from operands that have none.

    The error names the op and its line. Ops are still queued, so it comes at the next wait, or at the end of the
    block. It covers all threads of `session`, by default the current one. Nothing is fused, and each result is
    searched, which slows the block.
    """
    tracing.refuse_while_recording("debug_nans", "put the block around the call")
    session = session or current_session()
    link = session._link
    session.sync()  # An earlier write's failure must not raise once the server has entered the block.
    link.ask(Command(debug_nans=True))
    try:
        debugged.append(session)
        with ExitStack() as stack:
            for companion in companions:
                stack.enter_context(companion())
            yield
    except BaseException:
        if not link.ended:
            link.send(Command(debug_nans=False))
        raise
    finally:
        debugged.remove(session)
    link.ask(Command(debug_nans=False))
