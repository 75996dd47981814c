"""OpenMP's teams of threads, of which each thread that computes has its own.

Once all teams together outnumber the cores, their threads sleep between ops, and a small op takes nine times as long.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import threadpoolctl
import torch

_KEEP_SETTINGS = 1


class Teams:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        found = threadpoolctl.ThreadpoolController().select(user_api="openmp").lib_controllers
        libraries = [ctypes.PyDLL(library.filepath) for library in found]
        self._pauses = _functions(libraries, "omp_pause_resource_all")
        # `torch.set_num_threads` would also empty oneDNN's cache. MKL is part of PyTorch, and counts for itself.
        self._setters = _functions(libraries, "omp_set_num_threads")
        self._setters += _functions([ctypes.PyDLL(torch._C.__file__)], "MKL_Set_Num_Threads_Local")

    def alone(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function, run by the calling thread without its team."""
        setters, threads = self._setters, self._threads

        def run(*args: Any, **kwargs: Any) -> Any:
            torch.get_num_threads()  # PyTorch sets a new thread's count at its first use, which must come first.
            for setter in setters:
                setter(1)
            try:
                return function(*args, **kwargs)
            finally:
                for setter in setters:
                    setter(threads)

        return run if threads > 1 else function

    def dismiss(self) -> None:
        """End the calling thread's team. Its next large op starts another."""
        for pause in self._pauses:
            pause(_KEEP_SETTINGS)


def _functions(libraries: list[ctypes.PyDLL], name: str) -> list[Callable[[int], int]]:
    return [getattr(library, name) for library in libraries if hasattr(library, name)]
