"""Host arrays to and from TensorProto messages and the four file formats. Nothing here needs a server."""

import json
import os
import secrets
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import safetensors.numpy
from google.protobuf.message import DecodeError, EncodeError, Message
from numpy.lib import format as npy

from teletensor_protocol import codec, dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import (
    Error,
    InvalidArgument,
    InvalidType,
    LimitExceeded,
    OutOfMemory,
    StorageError,
    quote,
)
from teletensor_protocol.files import FLOAT8, LONE_NAME, LONE_NOTE, NOTE_KEY, TREE_KEY, needs_conversion
from teletensor_protocol.v1.tensor_pb2 import TensorProto

FilePath: TypeAlias = str | os.PathLike[str]
Contents: TypeAlias = tuple[HostArray | dict[str, HostArray], str]
"""The arrays, and if they are a tree's, its structure."""

_TREE_MEMBER = f"{TREE_KEY}.json"
_PROTOBUF_LIMIT = "a TensorProto must be under 2 GiB; use .npy or .safetensors"


class _MissingFile(StorageError, FileNotFoundError):
    """There is no such file or folder."""


class Source(NamedTuple):
    """A tensor to write. Its values are fetched only once the format is known to hold them."""

    dtype: DType
    nbytes: int
    fetch: Callable[[], HostArray]

    @staticmethod
    def of(array: HostArray) -> "Source":
        dtype = dtypes.canonical(array.dtype)
        return Source(dtype, array.nbytes, lambda: np.asarray(array, dtype, order="C"))


Sources: TypeAlias = Source | dict[str, Source]


def to_message(source: Source) -> TensorProto:
    if source.nbytes >= 2**31:
        raise LimitExceeded(f"the tensor holds {source.nbytes:,} bytes, but {_PROTOBUF_LIMIT}")
    return codec.encode_tensor(source.fetch(), raw=source.dtype not in codec.SINGA_DTYPES)


def from_message(message: object) -> HostArray:
    if isinstance(message, TensorProto):
        return codec.decode_tensor(message)
    if isinstance(message, Message) and message.DESCRIPTOR.name == "TensorProto":
        message = message.SerializeToString()  # SINGA's class for the same bytes.
    if not isinstance(message, bytes | bytearray | memoryview):
        raise InvalidType(f"expected a TensorProto or its bytes, not a {type(message).__name__}")
    try:
        return codec.decode_tensor(TensorProto.FromString(bytes(message)))
    except DecodeError:
        raise InvalidArgument("the bytes are not a serialized TensorProto") from None


def holds_numbers(array: HostArray) -> bool:
    return dtypes.kind(array.dtype) in "biufc" or needs_conversion(array.dtype)


def read(path: FilePath, *, converts: bool = False, keeps_others: bool = False) -> Contents:
    """What the file holds. The arrays may be read-only, and in any layout or byte order.

    The flags say that the caller can do with numbers of any dtype, and with entries that hold no numbers.
    """
    path, kind = _identify(path)
    with _os_errors("read", path):
        path.open("rb").close()  # So that the system's own complaint is not taken for damage.
    try:
        contents, structure = kind.read(path)
    except MemoryError as error:
        raise OutOfMemory(f"cannot read {quote(str(path))}: {error}") from None
    except Exception as error:  # Each library has errors of its own for bytes that it cannot parse.
        raise InvalidArgument(f"{quote(str(path))} is not a valid {path.suffix} file of tensors: {error}") from None
    for name, array in contents.items() if isinstance(contents, dict) else [(None, contents)]:
        what = f"{quote(str(path))} holds {quote(str(array.dtype))}{'' if name is None else f' in {quote(name)}'}"
        if needs_conversion(array.dtype) and not converts:
            raise InvalidType(f"{what}, which is not a tensor's dtype; convert it with load(path, dtype=...)")
        if not holds_numbers(array) and (name is None or not keeps_others):
            raise InvalidType(f"{what}, which is not a tensor's dtype")
    return contents, structure


def write(path: FilePath, sources: Sources, structure: str = "") -> None:
    """Replace the file whole, or leave it as it was. The sources are fetched in order."""
    path, kind = _identify(path)
    if isinstance(sources, dict):
        _check_names(path.suffix, kind, sources)
    for source in sources.values() if isinstance(sources, dict) else [sources]:
        if source.dtype not in dtypes.ALL and not (isinstance(sources, dict) and kind is _FORMATS[".npz"]):
            raise InvalidType(f"{quote(str(source.dtype))} is not a tensor's dtype; only a dict in an .npz may have it")
        if source.dtype in kind.lacks:
            others = " or ".join(suffix for suffix, other in _FORMATS.items() if source.dtype not in other.lacks)
            raise InvalidType(f"a {path.suffix} file cannot hold {source.dtype}; use {others}")
    with _os_errors("write", path), _replacing(path.resolve()) as draft:
        kind.write(draft, sources, structure)


def _identify(path: FilePath) -> tuple[Path, "_Format"]:
    if not isinstance(path, str | os.PathLike):
        raise InvalidType(f"expected a path, not {quote(path)}")
    path = Path(path)
    if path.suffix.lower() not in _FORMATS or "\0" in str(path):
        raise InvalidArgument(f"{quote(str(path))} is not a path that ends in one of {', '.join(_FORMATS)}")
    return path, _FORMATS[path.suffix.lower()]


def _check_names(suffix: str, kind: "_Format", sources: dict[str, Source]) -> None:
    if kind.takes_name is None:
        raise InvalidType(f"a {suffix} file holds one tensor; for several use .npz or .safetensors")
    for name in sources:
        if name.encode(errors="replace").decode() != name or not kind.takes_name(name):
            raise InvalidArgument(f"a {suffix} file cannot hold the name {quote(name)}")


@contextmanager
def _os_errors(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except Error:
        raise  # From fetching the values: a lost connection is an OSError too.
    except (OSError, safetensors.SafetensorError) as error:
        kind = _MissingFile if isinstance(error, FileNotFoundError) else StorageError
        raise kind(f"cannot {verb} {quote(str(path))}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A new file beside `path`, which takes its place and its permissions if the block succeeds."""
    draft = path.with_name(f".teletensor-{secrets.token_hex(8)}")
    draft.touch(exist_ok=False)
    try:
        if path.exists():
            shutil.copymode(path, draft)
        mode = draft.stat().st_mode
        yield draft
        with draft.open("r+b") as file:  # Windows syncs only what is open for writing.
            os.fsync(file.fileno())
        draft.chmod(mode)  # safetensors puts a file of its own there.
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _named(sources: Sources) -> dict[str, Source]:
    return sources if isinstance(sources, dict) else {LONE_NAME: sources}


def _read_npy(path: Path) -> Contents:
    # Mapped, so that a header cannot claim more memory than the file has bytes. This refuses pickles.
    return np.asarray(npy.open_memmap(path, mode="r")), ""


def _write_npy(path: Path, sources: Sources, structure: str) -> None:
    with path.open("wb") as file:
        npy.write_array(file, _named(sources)[LONE_NAME].fetch(), allow_pickle=False)


def _read_npz(path: Path) -> Contents:
    arrays, structure = {}, ""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                if member.filename == _TREE_MEMBER:
                    structure = file.read().decode()
                    continue
                name = member.filename.removesuffix(".npy")
                try:
                    arrays[name] = npy.read_array(file, allow_pickle=False)
                except ValueError as error:
                    raise ValueError(f"the entry {quote(name)}: {error}") from None
        return arrays[LONE_NAME] if archive.comment == LONE_NOTE.encode() else arrays, structure


def _write_npz(path: Path, sources: Sources, structure: str) -> None:
    # Not numpy.savez, which takes the names as keywords beside its own `file`, and all the values at once.
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = b"" if isinstance(sources, dict) else LONE_NOTE.encode()
        if structure:
            archive.writestr(_TREE_MEMBER, structure)
        for name, source in _named(sources).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                npy.write_array(file, source.fetch(), allow_pickle=False)


def _read_safetensors(path: Path) -> Contents:
    with safetensors.safe_open(path, "np") as file:
        kinds = {name: file.get_slice(name).get_dtype() for name in file.offset_keys()}
        float8 = _read_float8(path) if FLOAT8.keys() & kinds.values() else {}
        arrays = {name: float8[name] if name in float8 else file.get_tensor(name) for name in kinds}
        metadata = file.metadata() or {}
        return arrays[LONE_NAME] if metadata == {NOTE_KEY: LONE_NOTE} else arrays, metadata.get(TREE_KEY, "")


def _read_float8(path: Path) -> dict[str, HostArray]:
    """The library has checked the header, but gives such entries only to PyTorch."""
    data = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: data[start:][slice(*entry["data_offsets"])].view(FLOAT8[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in json.loads(bytes(data[8:start])).items()
        if name != "__metadata__" and entry["dtype"] in FLOAT8
    }


def _write_safetensors(path: Path, sources: Sources, structure: str) -> None:
    arrays = {name: source.fetch() for name, source in _named(sources).items()}
    note = None if isinstance(sources, dict) else {NOTE_KEY: LONE_NOTE}
    safetensors.numpy.save_file(arrays, path, {TREE_KEY: structure} if structure else note)


def _read_pb(path: Path) -> Contents:
    return from_message(path.read_bytes()), ""


def _write_pb(path: Path, sources: Sources, structure: str) -> None:
    message = to_message(_named(sources)[LONE_NAME])
    try:
        path.write_bytes(message.SerializeToString())
    except EncodeError:  # A negative int32 takes ten bytes.
        raise LimitExceeded(_PROTOBUF_LIMIT) from None


class _Format(NamedTuple):
    read: Callable[[Path], Contents]
    write: Callable[[Path, Sources, str], None]
    lacks: tuple[DType, ...] = ()
    takes_name: Callable[[str], bool] | None = None
    """None if the format holds one tensor, and so no names."""


_FORMATS = {
    ".npy": _Format(_read_npy, _write_npy, (dtypes.BFLOAT16,)),
    ".npz": _Format(_read_npz, _write_npz, (dtypes.BFLOAT16,), lambda n: "\0" not in n and len(n.encode()) < 65_000),
    ".safetensors": _Format(_read_safetensors, _write_safetensors, (dtypes.COMPLEX128,), lambda n: n != "__metadata__"),
    ".pb": _Format(_read_pb, _write_pb),
}
