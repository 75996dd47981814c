"""All that this package uses of PyTorch's private interfaces. A new release of PyTorch need be checked only here."""

import ctypes
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial, wraps
from types import ModuleType
from typing import Any, TypeAlias, TypeVar, cast

import torch
import torch.utils._device

from teletensor_protocol.errors import InvalidArgument

NAME = "teletensor"
KEY = "PrivateUse1"
AUTOGRAD_KEY = "AutogradPrivateUse1"
AUTOCAST_KEY = "AutocastPrivateUse1"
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

_Function = TypeVar("_Function", bound=Callable[..., Any])

Overload: TypeAlias = Any
"""One overload of an aten op, such as `aten.add.Tensor`."""

_C: Any = torch._C
aten: Any = torch.ops.aten
_CPU = _C.DispatchKeySet(_C.DispatchKey.CPU)
_AUTOCAST = _C.DispatchKeySet(_C.DispatchKey.AutocastPrivateUse1)
_has_started_cuda: Callable[[], bool] = torch.cuda.is_initialized
_set_storage = aten.set_.source_Storage_storage_offset._handle.redispatch_boxed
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


def composite(op: Overload) -> Callable[..., Any]:
    """PyTorch's own way to split an op up before autograd, for a recipe that has taken its place."""
    return partial(op._op_dk, _C.DispatchKey.CompositeImplicitAutograd)


def on_metadata(op: Overload) -> Callable[..., Any]:
    """The CPU's kernel for an op that never touches the elements, as a view does not."""
    redispatch = op._handle.redispatch_boxed
    return lambda *args, **kwargs: redispatch(_CPU, *args, **kwargs)


def below_autocast() -> AbstractContextManager[None]:
    guard: AbstractContextManager[None] = _C._ExcludeDispatchKeyGuard(_AUTOCAST)
    return guard


def running_node() -> Any:
    """The node of the graph that autograd is running in this thread, if any."""
    return _C._current_autograd_node()


# Patches.


def patch(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """From now on a call of the function goes to `replacement`, with the original as its first argument."""
    original = getattr(owner, name)

    @wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    if owner is torch:
        cast(
            Any, torch.utils
        )._device._device_constructors()  # Kept from its first call on, and compared with the originals.
        if builtin := torch.jit._builtins._find_builtin(original):
            torch.jit._builtins._register_builtin(patched, builtin)
    setattr(owner, name, staticmethod(patched) if name == "__new__" else patched)


def patch_storage(new: Callable[..., Any], write_file: Callable[..., Any], set_from_file: Callable[..., Any]) -> None:
    for name, replacement in {"__new__": new, "_write_file": write_file, "_set_from_file": set_from_file}.items():
        patch(torch.UntypedStorage, name, replacement)


def patch_saving(save: Callable[..., Any], meet: Callable[..., str]) -> None:
    """Both formats of `torch.save`, and the function that each calls for every storage that it pickles."""
    for name, replacement in {"_save": save, "_legacy_save": save, "location_tag": meet}.items():
        patch(torch.serialization, name, replacement)


def patch_printing(text: Callable[..., str]) -> None:
    patch(torch._tensor_str, "_tensor_str", text)


def print_options() -> tuple[float, int]:
    """How many elements are shown in full, and how many at each end of an axis otherwise."""
    return torch._tensor_str.PRINT_OPTS.threshold, torch._tensor_str.PRINT_OPTS.edgeitems


printing = torch._tensor_str.printoptions


def takers_of_devices() -> Iterator[tuple[Any, str]]:
    """The functions through which a program names the device of a new tensor."""
    names = {op.overloadpacket.__name__ for op in overloads() if any(a.name == "device" for a in op._schema.arguments)}
    for name in sorted(names - {"to", "is_pinned", "pin_memory"} | {"tensor", "as_tensor", "asarray", "new_tensor"}):
        yield from ((owner, name) for owner in (torch, torch.Tensor) if name[0] != "_" and hasattr(owner, name))
    yield from ((torch.fft, "fftfreq"), (torch.fft, "rfftfreq"), (torch, "set_default_device"))
    yield from ((torch.utils._device.DeviceContext, "__init__"), (_C._nn, "_parse_to"))


def refuse_real_cuda() -> None:
    def refuse() -> None:
        raise InvalidArgument("this needs CUDA on this machine, as a custom kernel does; it cannot run on a server")

    torch.cuda._lazy_init = refuse


# The compiler.


def hidden_from_compiler(function: _Function) -> _Function:
    """Dynamo would take a kernel that runs between two graphs for a part of the program. This costs a call nothing."""
    frames = _C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def split_for_autograd(graph: Any, inputs: Sequence[Any], compile: Callable[[Any], Any]) -> Callable[..., Any]:
    """Compile a graph of aten ops for the forward pass, and one for the backward. Each gets its inputs as a list."""
    from torch._dynamo.backends.common import aot_autograd

    def compile_boxed(graph: Any, _: Any) -> Any:
        compiled = compile(graph)
        compiled._boxed_call = True
        return compiled

    return aot_autograd(fw_compiler=compile_boxed, keep_inference_input_mutations=True)(graph, inputs)


def set_up_compiler(backend: Callable[..., Any]) -> None:
    """The default backend writes kernels of its own, so it must leave the device's graphs to ours."""

    def choose(original: Callable[..., Any], wrapper: Any, graph: Any, inputs: Sequence[Any], **options: Any) -> Any:
        values = tree_leaves([node.meta.get("example_value") for node in graph.graph.nodes])
        if any(isinstance(x, torch.Tensor) and x.device.type == NAME for x in values):
            return backend(graph, inputs)
        return original(wrapper, graph, inputs, **options)

    patch(torch._TorchCompileInductorWrapper, "__call__", choose)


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


def is_plain(t: torch.Tensor) -> bool:
    """Whether it has a storage of its own, unlike the tensors of `torch.func` and of the compiler."""
    wrapped = _C._functorch.is_functorch_wrapped_tensor(t) or torch._is_functional_tensor(t)
    return not (wrapped or _C._dispatch_keys(t).has(_C.DispatchKey.Python))


def new_storage(device: torch.device, size: int) -> Any:
    storage = _storage_at(_next_address(), device, size)
    storage.views = {}
    return storage


def new_tensor(storage: Any, offset: int, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Any:
    blank = _reinterpret(_template(storage.device, dtype), (), (), 0)
    return _set_storage(_CPU, blank, storage, offset, [*shape], [*strides])  # Tuples take twice as long.


def set_storage(t: torch.Tensor, storage: Any, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Any:
    return _set_storage(_CPU, t, storage, offset, [*shape], [*strides])


# The device.

_pending: list[BaseException] = []
_raise_pending = ctypes.pythonapi.PyErr_Occurred
"""ctypes looks for an exception after each such call. The interpreter does not, once it has specialised a call."""


class _Guard(_C._acc.DeviceGuard):  # type: ignore[misc]
    @hidden_from_compiler
    def type_(self) -> Any:
        """Autograd calls this while a hook's exception unwinds, and would abort the process if the call failed."""
        try:
            _raise_pending()
        except BaseException as error:
            _pending.append(error)
        return _C._autograd.DeviceType.PrivateUse1


def _run_backward_here(run: Callable[..., Any]) -> Callable[..., Any]:
    """In the caller's thread, since autograd has one only for index 0, and errors are to name the caller's line."""

    @wraps(run)
    def run_backward(*args: Any, **kwargs: Any) -> Any:
        try:
            with torch.autograd.set_multithreading_enabled(_has_started_cuda()):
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
