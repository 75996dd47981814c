"""The tensors in safetensors, npy and npz files, as streams of bytes. Nothing is mapped, or held whole."""

import json
import math
import zipfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import IO, BinaryIO, NamedTuple

from numpy.lib import format as npy

from teletensor_protocol import dtypes, files
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import quote
from teletensor_protocol.spec import Shape, check_shape

MAX_JSON_BYTES = 64 * 2**20

_SAFETENSORS_DTYPES = {files.safetensors_name(dtype): dtype for dtype in dtypes.ALL} | files.FLOAT8


class Stored(NamedTuple):
    shape: Shape
    dtype: DType
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    """Gives a stream at the first of its bytes."""
    is_column_major: bool = False


class Contents(NamedTuple):
    tensors: dict[str, Stored]
    is_lone: bool = False
    structure: str = ""


def _at(file: BinaryIO, offset: int) -> AbstractContextManager[IO[bytes]]:
    file.seek(offset)
    return nullcontext(file)


def _read_safetensors(file: BinaryIO, size: int) -> Contents:
    length = int.from_bytes(file.read(8), "little")
    if length > min(size - 8, MAX_JSON_BYTES):
        raise ValueError("its header is too long")
    entries, tensors, end = json.loads(file.read(length)), {}, 0
    metadata = entries.pop("__metadata__", None) or {}
    for key, entry in sorted(entries.items(), key=lambda item: item[1]["data_offsets"]):
        if entry["dtype"] not in _SAFETENSORS_DTYPES:
            raise ValueError(f"{quote(key)} has the unknown dtype {quote(entry['dtype'])}")
        shape, dtype = check_shape(entry["shape"]), _SAFETENSORS_DTYPES[entry["dtype"]]
        start, end = end, end + math.prod(shape) * dtype.itemsize
        if entry["data_offsets"] != [start, end]:
            raise ValueError(f"the offsets of {quote(key)} do not match its shape")
        tensors[key] = Stored(shape, dtype, partial(_at, file, 8 + length + start))
    if size != 8 + length + end:
        raise ValueError(f"it has {size:,} bytes, not {8 + length + end:,}")
    return Contents(tensors, metadata == {files.NOTE_KEY: files.LONE_NOTE}, str(metadata.get(files.TREE_KEY, "")))


def _npy_header(stream: IO[bytes], size: int) -> tuple[Shape, DType, bool]:
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, is_column_major, dtype = read(stream)
    if not dtype.hasobject and size < (expected := stream.tell() + math.prod(shape) * dtype.itemsize):
        raise ValueError(f"an array has {size:,} bytes, not {expected:,}")
    return check_shape(shape), dtype, is_column_major


def _read_npy(file: BinaryIO, size: int) -> Contents:
    shape, dtype, is_column_major = _npy_header(file, size)
    return Contents({files.LONE_NAME: Stored(shape, dtype, partial(_at, file, file.tell()), is_column_major)}, True)


def _read_npz(file: BinaryIO, size: int) -> Contents:
    archive, tensors, structure = zipfile.ZipFile(file), {}, ""

    def past_header(member: zipfile.ZipInfo) -> IO[bytes]:
        _npy_header(stream := archive.open(member), member.file_size)
        return stream

    for member in archive.infolist():
        with archive.open(member) as stream:
            if member.filename == f"{files.TREE_KEY}.json":
                structure = stream.read(MAX_JSON_BYTES).decode()
                continue
            shape, dtype, is_column_major = _npy_header(stream, member.file_size)
        key = member.filename.removesuffix(".npy")
        tensors[key] = Stored(shape, dtype, partial(past_header, member), is_column_major)
    return Contents(tensors, archive.comment == files.LONE_NOTE.encode(), structure)


READERS = {".safetensors": _read_safetensors, ".npy": _read_npy, ".npz": _read_npz}
"""By suffix. Each takes a file and its size, and raises whatever its library does if the file is damaged."""
