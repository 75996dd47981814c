"""Failures in which something short of the server, such as a proxy, has answered and said no."""

import re
import time
from typing import NamedTuple

from teletensor_protocol import errors


class Refused(errors.Unavailable):
    """Unlike silence, which is waited out for a whole lease, it is unlikely to pass."""

    patience = 5.0
    """The seconds for which it is tried again before a caller is told."""


class TooLarge(errors.LimitExceeded, Refused):
    patience = 0.0


class CutOff(Refused):
    """A proxy gave no reason, or gRPC dropped it, as it now and then does while a request is still being sent."""


class Refusal(NamedTuple):
    """An unbroken run of refusals. It keeps no exception, whose traceback would keep tensors."""

    since: float
    kind: type[Refused]
    message: str

    @staticmethod
    def after(run: "Refusal | None", error: errors.Error) -> "Refusal | None":
        if not isinstance(error, Refused):
            return None
        if run and isinstance(error, CutOff):
            return run
        return Refusal(run.since if run else time.monotonic(), type(error), str(error))

    def check(self) -> None:
        if time.monotonic() - self.since >= self.kind.patience:
            raise self.kind(self.message) from None


_NO_SERVER = Refused, "it cannot reach the server; has that died?"
_TOO_SLOW = errors.Unavailable, "it gave up waiting; raise its time-outs, in nginx grpc_read_timeout and the like"
_BY_HTTP_STATUS: dict[int, tuple[type[errors.Error], str]] = {
    401: (errors.Unauthenticated, "it wants credentials of its own"),
    403: (errors.PermissionDenied, "it does not admit this client"),
    408: _TOO_SLOW,
    413: (TooLarge, "the request is over its size limit; lift that, in nginx with client_max_body_size 0"),
    429: (Refused, "it limits the rate of requests"),
    502: _NO_SERVER,
    503: _NO_SERVER,
    504: _TOO_SLOW,
}
_NO_ROUTE = Refused, "it must pass every path on as gRPC, in nginx with grpc_pass"


def recognize(address: str, details: str) -> errors.Error | None:
    """gRPC folds these into status codes that mean other things too, and keeps the cause only in its text."""
    if answer := re.search(r"http2 header with status: (\d+)", details):
        kind, cause = _BY_HTTP_STATUS.get(int(answer[1]), _NO_ROUTE)
        return kind(f"a proxy at {address} answered with HTTP status {answer[1]}: {cause}")
    if "http1.x server" in details:
        return Refused(f"{address} speaks HTTP/1, but gRPC needs HTTP/2; a proxy must turn that on")
    # HTTP/2's codes for no error, a protocol error and an internal one. The server itself only ever cancels a stream.
    if re.search(r"RST_STREAM with error code [012]\b", details):
        return CutOff(
            f"a proxy at {address} cut the call off; see its log, and its limits on the size and the duration of a "
            "request, in nginx client_max_body_size and grpc_read_timeout"
        )
    if re.search(r"handshake failed.*(CERTIFICATE_VERIFY_FAILED|SIGNATURE)", details):
        return Refused(f"the TLS certificate of {address} has expired, or is not from a trusted authority: {details}")
    return None
