"""One named tensor as a safetensors file, streamed both ways. docs/storage-format.md is the specification.

The safetensors library writes only from whole arrays in host memory, and checks no data.
"""

import hashlib
import json
import os
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from teletensor_protocol import dtypes
from teletensor_protocol.chunks import CHUNK_BYTES
from teletensor_protocol.errors import Error, StorageError, quote
from teletensor_protocol.spec import Spec

FORMAT = "1"

_LENGTH = struct.Struct("<Q")
_MAX_HEADER_BYTES = 2**20
_BLANK = b"0" * 64
_CHECKSUM_AT = _LENGTH.size + len('{"__metadata__":{"sha256":"')


class Label(NamedTuple):
    """All that is stored of a named tensor besides its values."""

    user: str
    name: str
    device: str
    shared: bool
    spec: Spec


class Damaged(Exception):
    """The file is not as it was written."""


def write(file: BinaryIO, label: Label, chunks: Iterable[bytes]) -> None:
    head = _head(label)
    checksum = hashlib.sha256(head)
    file.write(head)
    for chunk in chunks:
        checksum.update(chunk)
        file.write(chunk)
    file.seek(_CHECKSUM_AT)
    file.write(checksum.hexdigest().encode())


def _head(label: Label) -> bytes:
    spec = label.spec
    metadata = {
        "sha256": _BLANK.decode(),
        "teletensor_format": FORMAT,
        "user": label.user,
        "name": label.name,
        "device": label.device,
        "shared": json.dumps(label.shared),
        "dtype": spec.dtype.name,
    }
    # safetensors has no complex128, and its older releases no complex64.
    shape = [*spec.shape, 2] if spec.kind == "c" else list(spec.shape)
    tensor = {"dtype": _element_type(spec), "shape": shape, "data_offsets": [0, spec.nbytes]}
    header = json.dumps({"__metadata__": metadata, "tensor": tensor}, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    return _LENGTH.pack(len(header)) + header


def _element_type(spec: Spec) -> str:
    real = dtypes.to_real(spec.dtype)
    return {dtypes.BOOL: "BOOL", dtypes.BFLOAT16: "BF16"}.get(real) or f"{real.kind.upper()}{8 * real.itemsize}"


class Reader:
    """Raises `Damaged` as soon as it can tell, which for wrong values is after the last chunk."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        try:
            self.label = self._read_label()
        except StorageError:
            raise
        except (struct.error, ValueError, LookupError, TypeError, RecursionError, Error):
            raise Damaged("its header cannot be read") from None
        size, expected = os.fstat(file.fileno()).st_size, file.tell() + self.label.spec.nbytes
        if size != expected:
            raise Damaged(f"it has {size:,} bytes, not {expected:,}")

    def _read_label(self) -> Label:
        head = self._file.read(_LENGTH.size)
        head += self._file.read(min(*_LENGTH.unpack(head), _MAX_HEADER_BYTES))
        end = _CHECKSUM_AT + len(_BLANK)
        self._stated = head[_CHECKSUM_AT:end]
        self._checksum = hashlib.sha256(head[:_CHECKSUM_AT] + _BLANK + head[end:])
        header = json.loads(head[_LENGTH.size :])
        metadata = header["__metadata__"]
        if (version := metadata["teletensor_format"]) != FORMAT:
            for _ in self.chunks():  # The number itself may be what is damaged.
                pass
            raise StorageError(f"{self._file.name} has format {quote(version)}, from a newer release than this one")
        dtype, shape = dtypes.canonical(metadata["dtype"]), header["tensor"]["shape"]
        spec = Spec.new(shape[:-1] if dtype.kind == "c" else shape, dtype)
        user, name, device = (str(metadata[key]) for key in ("user", "name", "device"))
        return Label(user, name, device, metadata["shared"] == "true", spec)

    def chunks(self) -> Iterator[bytes]:
        while chunk := self._file.read(CHUNK_BYTES):
            self._checksum.update(chunk)
            yield chunk
        if self._checksum.hexdigest().encode() != self._stated:
            raise Damaged("its checksum does not match")
