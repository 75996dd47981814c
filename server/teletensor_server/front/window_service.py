"""WindowService. window.proto specifies each method."""

import os
from collections.abc import Iterator

from teletensor_protocol.errors import InvalidArgument, NotFound
from teletensor_protocol.neighbours import CHALLENGE_BYTES, neighbourhood
from teletensor_protocol.v1 import window_pb2 as pb
from teletensor_server.front.rpc import Caller
from teletensor_server.front.sessions import Sessions
from teletensor_server.memory.windows import WINDOW_BYTES, Windows
from teletensor_server.worker.resources import Resources


class WindowService:
    def __init__(self, resources: Resources, sessions: Sessions) -> None:
        self._sessions = sessions
        self._windows = Windows(resources.ledger)
        self._neighbourhood = neighbourhood() if resources.config.shared_memory else ""

    def OpenWindow(self, request: pb.OpenWindowRequest, caller: Caller) -> pb.OpenWindowResponse:
        session = self._sessions.find(request.session, caller.user)
        if len(request.challenge) != CHALLENGE_BYTES:
            raise InvalidArgument(f"a challenge has {CHALLENGE_BYTES} bytes, not {len(request.challenge):,}")
        session.replace_window(None)
        if not self._neighbourhood or request.neighbourhood != self._neighbourhood:
            return pb.OpenWindowResponse()
        window = self._windows.open(caller.user, request.challenge)
        session.replace_window(window)
        return pb.OpenWindowResponse(size_bytes=WINDOW_BYTES, process=os.getpid(), descriptor=window.descriptor)

    def CopyPieces(self, pieces: Iterator[pb.CopyPiecesRequest], caller: Caller) -> Iterator[pb.CopyPiecesResponse]:
        for piece in pieces:
            session = self._sessions.find(piece.transfer.session, caller.user)
            window = session.window
            if window is None or window.challenge != piece.challenge:
                raise NotFound("the session has no such window")
            if (transfer := session.workspace.transfers.get(piece.transfer.id)) is None:
                raise InvalidArgument(f"the session has no transfer {piece.transfer.id}")
            window.copy(transfer, piece.transfer.offset, piece.place, piece.size_bytes)
            yield pb.CopyPiecesResponse()
