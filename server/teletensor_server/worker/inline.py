"""Tensors inside unary replies, which must fit what the caller can take."""

from teletensor_protocol import codec
from teletensor_protocol.errors import LimitExceeded
from teletensor_protocol.limits import DEFAULT_REPLY_BYTES, MAX_MESSAGE_BYTES, format_size
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1.tensor_pb2 import TensorProto
from teletensor_server.memory.values import Value

_FRAMING_BYTES = 16


class InlineReply:
    """Counts the tensors of one reply against its limit."""

    def __init__(self, max_reply_bytes: int) -> None:
        if max_reply_bytes > MAX_MESSAGE_BYTES:
            raise LimitExceeded(f"max_reply_bytes is more than the limit of {format_size(MAX_MESSAGE_BYTES)}")
        self._limit = max_reply_bytes or DEFAULT_REPLY_BYTES
        self._used = 0

    def check(self, spec: Spec, *, raw: bool) -> None:
        """Refuse a tensor that cannot fit, before any work is done. An integer may take just one byte."""
        self._check(spec, spec.size if spec.kind in "iu" and not raw else spec.nbytes)

    def encode(self, value: Value, *, raw: bool) -> TensorProto:
        self.check(value.spec, raw=raw)
        with value.storage.reading():
            message = codec.encode_tensor(value.to_host(), raw=raw)
        size = message.ByteSize() + _FRAMING_BYTES
        self._check(value.spec, size)
        self._used += size
        return message

    def _check(self, spec: Spec, size: int) -> None:
        if self._used + size > self._limit:
            raise LimitExceeded(
                f"a tensor of {spec} holds {spec.nbytes:,} bytes ({format_size(spec.nbytes)}), and does not fit "
                f"the reply's limit of {self._limit:,} bytes ({format_size(self._limit)}); read it by name "
                "with Download, or raise max_reply_bytes"
            )
