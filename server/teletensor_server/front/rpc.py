"""Binds a service's methods to gRPC. Callers are identified, and errors translated, here and nowhere else."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeAlias

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from teletensor_protocol.errors import REASON_KEY, Cancelled, Error, InvalidArgument, shorten, status_of
from teletensor_server.errors import parse, typed
from teletensor_server.front.authentication import Access, Identify
from teletensor_server.front.metrics import CallMetrics

OnFailure: TypeAlias = Callable[[str, Error], None]
"""Is told the user, if one was admitted, and the error of a call."""

# A status is percent-encoded, up to 12 bytes for a character, and clients refuse one past 8 KiB.
_MAX_STATUS_CHARACTERS = 600


class Caller(NamedTuple):
    user: str
    rpc: grpc.ServicerContext


class _Status(NamedTuple):
    """A failure as plain values, so that no traceback keeps the call's tensors alive."""

    code: grpc.StatusCode
    reason: str
    message: str


class Binder:
    """Serves services. Their methods take a request, or an iterator of them, and a `Caller`, and may give bytes."""

    def __init__(self, server: grpc.Server, access: Access, metrics: CallMetrics) -> None:
        self._server = server
        self._access = access
        self._metrics = metrics

    def add(
        self,
        stubs: Any,
        service: object,
        unparsed: Collection[str] = (),
        on_failure: OnFailure = lambda *_: None,
        identify: Mapping[str, Identify] = {},
    ) -> str:
        """Serve the one service of a `_pb2` module, and give its name.

        `unparsed` methods get requests as bytes. Those in `identify` know their callers in a way of their own.
        """
        (descriptor,) = stubs.DESCRIPTOR.services_by_name.values()
        handlers = {
            method.name: self._handler(
                method, getattr(service, method.name), method.name in unparsed, on_failure, identify.get(method.name)
            )
            for method in descriptor.methods
        }
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(descriptor.full_name, handlers)])
        return str(descriptor.full_name)

    def _handler(
        self,
        method: MethodDescriptor,
        function: Callable[[Any, Caller], Any],
        unparsed: bool,
        on_failure: OnFailure,
        identify: Identify | None,
    ) -> Any:
        kind = message_factory.GetMessageClass(method.input_type)
        admit = partial(self._access.admit, identify=identify)
        record = self._metrics.recorder(method.name, timed=not method.server_streaming)

        def call(messages: Iterator[bytes], caller: Caller) -> Any:
            requests = messages if unparsed else map(partial(parse, kind), messages)
            if method.client_streaming:
                return function(requests, caller)
            for request in requests:
                return function(request, caller)
            raise InvalidArgument("the call has no request")

        def unary(messages: Iterator[bytes], rpc: grpc.ServicerContext) -> Any:
            started, user = time.monotonic(), ""
            try:
                with admit(rpc) as user:
                    response = call(messages, Caller(user, rpc))
                record("OK", started)
                return response
            except Exception as error:
                status = _status(error, user, on_failure)
            record(status.reason, started)
            _abort(rpc, status)

        def streaming(messages: Iterator[bytes], rpc: grpc.ServicerContext) -> Iterator[Any]:
            started, reason, user = time.monotonic(), Cancelled.reason, ""
            try:
                with admit(rpc) as user:
                    yield from call(messages, Caller(user, rpc))
                reason = "OK"
                return
            except Exception as error:
                status = _status(error, user, on_failure)
                reason = status.reason
            finally:
                record(reason, started)
            _abort(rpc, status)

        # On the wire one request is a stream of one. Taken as such, it is not read until its caller is known.
        if method.server_streaming:
            return grpc.stream_stream_rpc_method_handler(streaming, response_serializer=_serialize)
        return grpc.stream_unary_rpc_method_handler(unary, response_serializer=_serialize)


def _serialize(response: Message | bytes) -> bytes:
    return response if isinstance(response, bytes) else response.SerializeToString()


def _status(failure: Exception, user: str, on_failure: OnFailure) -> _Status:
    error = Cancelled("the caller has gone") if isinstance(failure, grpc.RpcError) else typed(failure)
    failure.__traceback__ = None  # Or its frames, and what they hold, would wait for the collector.
    on_failure(user, error)
    return _Status(status_of(error), error.reason, shorten(str(error), _MAX_STATUS_CHARACTERS))


def _abort(rpc: grpc.ServicerContext, status: _Status) -> NoReturn:
    rpc.set_trailing_metadata(((REASON_KEY, status.reason),))
    rpc.abort(status.code, status.message)
