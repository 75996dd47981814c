"""WindowService. window.proto specifies each method."""

from collections.abc import Iterator

from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.neighbours import CHALLENGE_BYTES
from teletensor_protocol.v1 import window_pb2 as pb
from teletensor_server.front.rpc import Caller
from teletensor_server.front.sessions import Sessions


class WindowService:
    def __init__(self, sessions: Sessions, neighbourhood: str) -> None:
        self._sessions = sessions
        self._neighbourhood = neighbourhood

    def OpenWindow(self, request: pb.OpenWindowRequest, caller: Caller) -> pb.OpenWindowResponse:
        session = self._sessions.find(request.session, caller.user)
        if len(request.challenge) != CHALLENGE_BYTES:
            raise InvalidArgument(f"a challenge has {CHALLENGE_BYTES} bytes, not {len(request.challenge):,}")
        session.work.worker.close_window()
        if not self._neighbourhood or request.neighbourhood != self._neighbourhood:
            return pb.OpenWindowResponse()
        return session.work.worker.open_window(request.challenge)

    def CopyPieces(self, pieces: Iterator[pb.CopyPiecesRequest], caller: Caller) -> Iterator[pb.CopyPiecesResponse]:
        for piece in pieces:
            transfer, session = piece.transfer, self._sessions.find(piece.transfer.session, caller.user)
            session.work.worker.copy_piece(piece.challenge, transfer.id, transfer.offset, piece.place, piece.size_bytes)
            yield pb.CopyPiecesResponse()
