"""Makes tensors on the host pass for a GPU's. Each storage is tagged with its place, and every function is checked."""

import sys
import threading

import torch
from torch.overrides import TorchFunctionMode

from tests.support.gpu import driver, kernels, sharing
from tests.support.gpu.driver import STREAMS

_PACKING = {"_pack_padded_sequence", "_pad_packed_sequence", "lstm", "gru", "rnn_tanh", "rnn_relu"}
"""Their integers are on the host."""
_FACTS = {
    *("untyped_storage", "data_ptr", "stride", "size", "numel", "dim", "__len__", "is_contiguous", "is_complex"),
    *("is_floating_point", "is_conj", "is_neg", "__set__"),
}


def _tensors(x):
    if isinstance(x, torch.Tensor):
        return [x]
    items = x.values() if isinstance(x, dict) else x if isinstance(x, list | tuple) else ()
    return [t for item in items for t in _tensors(item)]


def _gpu(t):
    return getattr(t.untyped_storage(), "gpu", None)


def _place(results, gpu):
    for t in _tensors(results):
        if gpu is not None and _gpu(t) is None:
            if t.nbytes > 1024 and driver.has("full"):
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB.")
            t.untyped_storage().gpu = gpu
            STREAMS[gpu].allocations += 1
    return results


def _transfer(source, target, pinned, non_blocking=False):
    """Between two places, of which None is the host."""
    stream = STREAMS[source if target is None else target]
    stream.add()
    driver.note("copy", source=source, target=target, pinned=pinned)
    if non_blocking and target is None:
        driver.refuse("unsafe download", "the stand-in cannot tell when a download that does not block is read")
    if None in (source, target) and not (non_blocking and pinned):
        stream.wait("copy")


def _is_pinned(t):
    return hasattr(t.untyped_storage(), "pinned")


def _moved(x, device):
    source, target = _gpu(x), driver.index_of(device)
    if source == target:
        return x
    _transfer(source, target, _is_pinned(x))
    return _place(x.clone(), target)


class Places(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in _FACTS:
            return function(*args, **kwargs)
        if name == "cpu" or (name == "to" and any(isinstance(x, str | torch.device) for x in args)):
            return _moved(args[0], "cpu" if name == "cpu" else args[1])
        if name == "copy_" and _gpu(args[0]) != _gpu(args[1]):
            _transfer(_gpu(args[1]), _gpu(args[0]), any(map(_is_pinned, args[:2])), **kwargs)
            return function(*args)
        if name in ("numpy", "__array__", "tolist") and _gpu(args[0]) is not None:
            if name != "tolist" and not kwargs.get("force"):
                driver.refuse("numpy", "can't convert a cuda tensor to numpy")
            return function(_moved(args[0], "cpu"), *args[1:], **kwargs)
        if kwargs.pop("pin_memory", False):
            pinned = function(*args, **kwargs)
            pinned.untyped_storage().pinned = True
            return pinned
        return self._computed(function, name, args, kwargs)

    def _attribute(self, getter, x):
        attribute, gpu = getattr(getter.__self__, "__name__", ""), _gpu(x)
        if gpu is None:
            return getter(x)
        pretended = {"device": torch.device("cuda", gpu), "is_cpu": False, "is_cuda": True}
        return pretended[attribute] if attribute in pretended else _place(getter(x), gpu)

    def _computed(self, function, name, args, kwargs):
        tensors = [t for t in _tensors([args, kwargs]) if name not in _PACKING or t.is_floating_point()]
        gpus = {_gpu(t) for t in tensors} - {None}
        if kwargs.get("device") is not None and (gpu := driver.index_of(kwargs["device"])) is not None:
            kwargs["device"] = "cpu"
            if name in ("tensor", "as_tensor", "asarray"):
                return _moved(function(*args, **kwargs), f"cuda:{gpu}")
            gpus = {gpu}
        if (generator := kwargs.get("generator")) and {getattr(generator, "gpu", None)} - {None} != gpus:
            driver.refuse("generator", "Expected a generator of the tensor's device type")
        if not gpus:
            return function(*args, **kwargs)
        gpu, *others = gpus
        if others or any(t.ndim and _gpu(t) is None for t in tensors):
            driver.refuse("mixed devices", "Expected all tensors to be on the same device")
        if name in ("__getitem__", "__setitem__"):
            self._index(gpu, *args[1:])
        if name == "scaled_dot_product_attention":
            return _place(kernels.attention(gpu, *args, **kwargs), gpu)
        if name in _PACKING:
            driver.note("kernel", name=name, dtype=str(tensors[0].dtype))
        with kernels.Kernels(STREAMS[gpu]):
            results = function(*args, **kwargs)
        _place([t for t in _tensors(results) if name not in _PACKING or t.is_floating_point()], gpu)
        return results

    def _index(self, gpu, index, *value):
        """A list of positions is uploaded, and so is a number that is put at an array of them."""
        parts = index if isinstance(index, tuple) else (index,)
        is_put = value and not _tensors(value) and any(t.ndim and t.dtype != torch.bool for t in _tensors(parts))
        if is_put or any(isinstance(part, list) for part in parts):
            _transfer(None, gpu, pinned=False)


def _enter(*_):
    sys.setprofile(None)
    Places().__enter__()


def install():
    driver.install()
    kernels.install()
    sharing.install()
    threading.setprofile(_enter)  # A mode holds for one thread, and this is each new thread's first call.
    _enter()
