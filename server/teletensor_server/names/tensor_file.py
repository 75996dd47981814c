"""What a name is bound to as a safetensors file, streamed both ways. docs/storage-format.md is the specification.

The safetensors library writes only from whole arrays in host memory, and checks no data.
"""

import hashlib
import itertools
import json
import os
import struct
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

from teletensor_protocol import dtypes
from teletensor_protocol.chunks import CHUNK_BYTES
from teletensor_protocol.errors import Error, StorageError, quote
from teletensor_protocol.files import TREE_KEY, safetensors_name
from teletensor_protocol.spec import Spec

TENSOR_FORMAT, TREE_FORMAT = "1", "2"
LONE_KEY = "tensor"

_LENGTH = struct.Struct("<Q")
_MAX_HEADER_BYTES = 64 * 2**20
_BLANK = b"0" * 64
_CHECKSUM_AT = _LENGTH.size + len('{"__metadata__":{"sha256":"')


class Leaf(NamedTuple):
    key: str
    device: str
    spec: Spec


class Label(NamedTuple):
    """All that is stored of a name besides the values."""

    user: str
    name: str
    shared: bool
    leaves: tuple[Leaf, ...]
    structure: str = ""
    """Of a tree. Without it there is just one leaf."""

    def leaf_names(self) -> list[str]:
        return [f"{self.name}/{leaf.key}" for leaf in self.leaves] if self.structure else [self.name]


class Damaged(Exception):
    """The file is not as it was written."""


def write(file: BinaryIO, label: Label, chunks: Iterable[bytes | memoryview]) -> None:
    head = _head(label)
    checksum = hashlib.sha256(head)
    file.write(head)
    for chunk in chunks:
        checksum.update(chunk)
        file.write(chunk)
    file.seek(_CHECKSUM_AT)
    file.write(checksum.hexdigest().encode())


def _head(label: Label) -> bytes:
    metadata = {
        "sha256": _BLANK.decode(),
        "teletensor_format": TREE_FORMAT if label.structure else TENSOR_FORMAT,
        "user": label.user,
        "name": label.name,
        "device": ",".join(leaf.device for leaf in label.leaves),
        "shared": json.dumps(label.shared),
        "dtype": ",".join(leaf.spec.dtype.name for leaf in label.leaves),
    }
    entries: dict[str, Any] = {"__metadata__": metadata | ({TREE_KEY: label.structure} if label.structure else {})}
    ends = itertools.accumulate(leaf.spec.nbytes for leaf in label.leaves)
    for (key, _, spec), end in zip(label.leaves, ends, strict=True):
        # safetensors has no complex128, and its older releases no complex64.
        shape = [*spec.shape, 2] if spec.kind == "c" else list(spec.shape)
        element = safetensors_name(dtypes.to_real(spec.dtype))
        entries[key] = {"dtype": element, "shape": shape, "data_offsets": [end - spec.nbytes, end]}
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    return _LENGTH.pack(len(header)) + header


class Reader:
    """Raises `Damaged` as soon as it can tell, which for wrong values is after the last chunk."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        try:
            self.label = self._read_label()
        except StorageError:
            raise
        except (struct.error, ValueError, LookupError, TypeError, AttributeError, RecursionError, Error):
            raise Damaged("its header cannot be read") from None
        size = os.fstat(file.fileno()).st_size
        if size != (expected := file.tell() + sum(leaf.spec.nbytes for leaf in self.label.leaves)):
            raise Damaged(f"it has {size:,} bytes, not {expected:,}")

    def _read_label(self) -> Label:
        head = self._file.read(_LENGTH.size)
        head += self._file.read(min(*_LENGTH.unpack(head), _MAX_HEADER_BYTES))
        end = _CHECKSUM_AT + len(_BLANK)
        self._stated = head[_CHECKSUM_AT:end]
        self._checksum = hashlib.sha256(head[:_CHECKSUM_AT] + _BLANK + head[end:])
        entries = json.loads(head[_LENGTH.size :])
        metadata = entries.pop("__metadata__")
        if (version := metadata["teletensor_format"]) not in (TENSOR_FORMAT, TREE_FORMAT):
            for _ in self.chunks():  # The number itself may be what is damaged.
                pass
            raise StorageError(f"{self._file.name} has format {quote(version)}, from a newer release than this one")
        structure = str(metadata[TREE_KEY]) if version == TREE_FORMAT else ""
        leaves = []
        columns = zip(entries, metadata["device"].split(","), metadata["dtype"].split(","), strict=bool(entries))
        for key, device, name in columns:
            dtype, shape = dtypes.canonical(name), entries[key]["shape"]
            leaves.append(Leaf(key, device, Spec.new(shape[:-1] if dtype.kind == "c" else shape, dtype)))
        if not structure and list(entries) != [LONE_KEY]:
            raise ValueError("a lone tensor has one entry")
        return Label(
            str(metadata["user"]), str(metadata["name"]), metadata["shared"] == "true", tuple(leaves), structure
        )

    def chunks(self) -> Iterator[bytes]:
        while chunk := self._file.read(CHUNK_BYTES):
            self._checksum.update(chunk)
            yield chunk
        if self._checksum.hexdigest().encode() != self._stated:
            raise Damaged("its checksum does not match")
