"""The system calls that Python lacks, or that conda's builds of it do."""

import ctypes
import os
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_ssize_t, c_ulong, c_void_p
from functools import cache
from typing import Any

_SIGNATURES: dict[str, list[Any]] = {
    "fallocate": [c_int, c_int, c_int64, c_int64],
    "fcntl": [c_int, c_int, c_int, c_char_p],
    "madvise": [c_int, c_void_p, c_size_t, c_int],
    "memfd_create": [c_int, c_char_p, c_int],
    "mmap": [c_ssize_t, c_void_p, c_size_t, c_int, c_int, c_int, c_int64],
    "munmap": [c_int, c_void_p, c_size_t],
    "prctl": [c_int, c_int, c_ulong],
    "shmat": [c_ssize_t, c_int, c_void_p, c_int],
    "shmctl": [c_int, c_int, c_int, c_void_p],
    "shmget": [c_int, c_int, c_size_t, c_int],
}
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2


@cache
def _function(name: str, is_quick: bool) -> Any:
    function = getattr((ctypes.PyDLL if is_quick else ctypes.CDLL)(None, use_errno=True), name)
    function.restype, *function.argtypes = _SIGNATURES[name]
    return function


def call(name: str, *args: object, is_quick: bool = False) -> int:
    """A quick call keeps the GIL, which a busy thread would take milliseconds to give back."""
    result: int = _function(name, is_quick)(*args)
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def memory_file(name: str) -> int:
    """The descriptor of a new file that lives in memory and can be sealed."""
    return call("memfd_create", name.encode(), _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
