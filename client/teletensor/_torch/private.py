"""All that this package uses of PyTorch's private interfaces. A new release of PyTorch need be checked only here."""

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, wraps
from types import ModuleType
from typing import Any, TypeAlias

import torch

NAME = "teletensor"
KEY = "PrivateUse1"
AUTOGRAD_KEY = "AutogradPrivateUse1"
_TESTED = ("2.13",)

_release = ".".join(torch.__version__.split(".")[:2])
if _release not in _TESTED:
    _message = f"the teletensor device is tested with PyTorch {' and '.join(_TESTED)}, but this is {torch.__version__}"
    if not hasattr(torch._C, "_acc"):
        raise ImportError(f"{_message}, which cannot have a device that is written in Python")
    warnings.warn(f"{_message}; install one of those if anything fails", stacklevel=2)

from torch._decomp import decomposition_table  # noqa: E402
from torch.utils._pytree import tree_leaves, tree_map  # noqa: E402
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend  # noqa: E402

__all__ = ["tree_leaves", "tree_map"]

Overload: TypeAlias = Any
"""One overload of an aten op, such as `aten.add.Tensor`."""

_C: Any = torch._C
aten: Any = torch.ops.aten
_CPU = _C.DispatchKeySet(_C.DispatchKey.CPU)
_set_storage = aten.set_.source_Storage_storage_offset.redispatch
_storage_at = _C._construct_storage_from_data_pointer
_reinterpret = _C._dynamo.guards._reinterpret_tensor
# Never mapped, and unique, since `torch.save` and others tell storages apart by their addresses.
_next_address = itertools.count(2**62, 2**8).__next__


# Ops.


def overloads() -> Iterator[Overload]:
    for name in _C._dispatch_get_all_op_names():
        if name.startswith("aten::"):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            yield getattr(getattr(aten, packet), overload or "default")


def schema(op: Overload) -> Any:
    return op._schema


def has_kernel(op: Overload, key: str) -> bool:
    return bool(_C._dispatch_has_kernel_for_dispatch_key(op.name(), key))


def decomposition(op: Overload) -> Callable[..., Any] | None:
    return decomposition_table.get(op)


def on_metadata(op: Overload) -> Callable[..., Any]:
    """The CPU's kernel for an op that never touches the elements, as a view does not."""
    redispatch = op.redispatch
    return lambda *args, **kwargs: redispatch(_CPU, *args, **kwargs)


# Tensors.


class _Seed(torch.Tensor):
    """Only a subclass can be made on a device of any index from nothing."""

    @classmethod
    def __torch_dispatch__(cls, *args: Any, **kwargs: Any) -> Any:
        return NotImplemented


@cache
def _template(device: torch.device, dtype: torch.dtype) -> Any:
    with torch.inference_mode(False):
        return _reinterpret(torch.Tensor._make_wrapper_subclass(_Seed, (0,), dtype=dtype, device=device), (0,), (1,), 0)


def new_storage(device: torch.device, size: int) -> Any:
    return _storage_at(_next_address(), device, size)


def new_tensor(storage: Any, offset: int, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Any:
    return _set_storage(
        _CPU, _reinterpret(_template(storage.device, dtype), (0,), (1,), 0), storage, offset, shape, strides
    )


def set_storage(t: torch.Tensor, storage: Any, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Any:
    return _set_storage(_CPU, t, storage, offset, shape, strides)


# The device.

_pending: list[BaseException] = []


class _Guard(_C._acc.DeviceGuard):  # type: ignore[misc]
    def type_(self) -> Any:
        """Autograd calls this while a hook's exception unwinds, and would abort the process if the call failed."""
        try:
            int("0")  # Any call into C raises the exception that is pending.
        except BaseException as error:
            _pending.append(error.__cause__ or error)
        return _C._autograd.DeviceType.PrivateUse1


def _run_backward_here(run: Callable[..., Any]) -> Callable[..., Any]:
    """In the caller's thread, since autograd has one only for index 0, and errors are to name the caller's line."""

    @wraps(run)
    def run_backward(*args: Any, **kwargs: Any) -> Any:
        try:
            with torch.autograd.set_multithreading_enabled(torch.cuda.is_initialized()):
                return run(*args, **kwargs)
        except BaseException:
            if not _pending:
                raise
            error, _pending[:] = _pending[0], []
            raise error from None

    return run_backward


def set_up_device(module: ModuleType) -> None:
    _setup_privateuseone_for_python_backend(NAME, backend_module=module, device_guard=_Guard())
    autograd: Any = torch.autograd
    autograd._engine_run_backward = autograd.graph._engine_run_backward = _run_backward_here(
        autograd._engine_run_backward
    )
