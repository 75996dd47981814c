"""The chunks of Upload, Feed and Download, framed by hand.

Parsing a chunk as a message copies it twice more, which halves the speed of a transfer. Their messages keep
their chunk in field 2, so one that holds nothing else is a tag, a length and the bytes.
"""

from google.protobuf.message import DecodeError

from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.v1.service_pb2 import UploadRequest

CHUNK_BYTES = 2**20
HEADER_TAG = bytes([1 << 3 | 2])
"""How a message that holds a header starts."""

_TAG = 2 << 3 | 2


def _prefix(length: int) -> bytes:
    prefix = bytearray([_TAG])
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length])


def frame(chunk: memoryview) -> bytes:
    """The serialized UploadRequest or DownloadResponse that holds `chunk`."""
    return b"".join((_prefix(len(chunk)), chunk))


def unframe(message: bytes) -> memoryview:
    """The chunk in a serialized UploadRequest or DownloadResponse."""
    for size in range(2, 7):
        if len(message) >= size and message[:size] == _prefix(len(message) - size):
            return memoryview(message)[size:]
    # Protobuf allows other spellings of the same message, such as with unknown fields.
    try:
        parsed = UploadRequest.FromString(message)
    except DecodeError:
        raise InvalidArgument("a chunk is not a valid protobuf message") from None
    if parsed.HasField("header"):
        raise InvalidArgument("only the first message may be a header")
    return memoryview(parsed.chunk)
