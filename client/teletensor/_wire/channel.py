"""What the SDK adds to a gRPC channel."""

from typing import Any, Self

import grpc

from teletensor_protocol.credentials import TOKEN_KEY


class Channel(grpc.Channel):
    """It raises once it is closed. gRPC's own would crash the process there, as it registered a stub's method."""

    def __init__(self, channel: grpc.Channel, token: str) -> None:
        self._channel: Any = grpc.intercept_channel(channel, _Bearer(token)) if token else channel

    def unary_unary(self, *args: Any, _registered_method: bool = False, **options: Any) -> Any:
        return self._channel.unary_unary(*args, **options)

    def unary_stream(self, *args: Any, _registered_method: bool = False, **options: Any) -> Any:
        return self._channel.unary_stream(*args, **options)

    def stream_unary(self, *args: Any, _registered_method: bool = False, **options: Any) -> Any:
        return self._channel.stream_unary(*args, **options)

    def stream_stream(self, *args: Any, _registered_method: bool = False, **options: Any) -> Any:
        return self._channel.stream_stream(*args, **options)

    def subscribe(self, *args: Any, **options: Any) -> None:
        self._channel.subscribe(*args, **options)

    def unsubscribe(self, callback: Any) -> None:
        self._channel.unsubscribe(callback)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Bearer(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    """Sends a token with each call. gRPC's own call credentials would refuse a channel without TLS."""

    def __init__(self, token: str) -> None:
        self._metadata = (TOKEN_KEY, f"Bearer {token}")

    def _start(self, proceed: Any, details: Any, request: Any) -> Any:
        return proceed(details._replace(metadata=(*(details.metadata or ()), self._metadata)), request)

    intercept_unary_unary = intercept_unary_stream = intercept_stream_unary = intercept_stream_stream = _start  # type: ignore[assignment]
