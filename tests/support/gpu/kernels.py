"""Where CUDA's kernels differ from the host's: which exist, which make the host wait, and what they take."""

import os
import re
from importlib.resources import files
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support.gpu import driver

_HALVES = (torch.float16, torch.bfloat16)
_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot"}
_HEAVY = {*_PRODUCTS, "convolution", "convolution_backward", "_ctc_loss", "add", "gelu"}
_WAITING = {
    *("_local_scalar_dense", "is_nonzero", "equal", "nonzero", "masked_select", "bincount", "_unique2"),
    *("_linalg_check_errors", "_linalg_svd", "_linalg_eigh", "linalg_eig", "_linalg_eigvals", "linalg_matrix_exp"),
}
_NEEDS_COMPILER = os.environ.get("TORCH_DISABLE_NATIVE_JIT") != "1"


def _only_on_the_host():
    """By PyTorch's own table. oneDNN's are left out, since other ops choose them here where CUDA has its own."""
    table = (files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text()
    entries = [(entry.partition("(")[0], entry) for entry in table.split("\n- func: ")[1:]]
    return {
        name
        for name, entry in entries
        if re.search(r"^    CPU\b", entry, re.MULTILINE)
        and not re.search(
            r"^    [\w, ]*\b(CUDA|Composite\w+)\b[\w, ]*:|structured_delegate|mkldnn", entry, re.MULTILINE
        )
    }


_ONLY_ON_THE_HOST = _only_on_the_host()


def _waits(name, overload, args, kwargs):
    if name in ("index", "index_put", "index_put_"):
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    if name == "repeat_interleave":
        return overload == "Tensor" and kwargs.get("output_size") is None
    return name in _WAITING or (name.startswith(("masked_fill", "index_fill")) and overload.endswith("Tensor"))


class Kernels(TorchDispatchMode):
    """Is active while one function runs on a GPU's tensors."""

    def __init__(self, stream):
        super().__init__()
        self._stream = stream

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        if op.name().removeprefix("aten::") in _ONLY_ON_THE_HOST:
            driver.refuse("no kernel", f"Could not run 'aten::{name}' with arguments from the 'CUDA' backend")
        if name in _PRODUCTS and not (args[0].is_floating_point() or args[0].is_complex()):
            driver.refuse("integer product", f"{name}_cuda is not implemented for integers")
        if name == "bmm" and args[0].shape[2] == 1 and _NEEDS_COMPILER:
            driver.refuse("compiler", "Failed to find C compiler")
        if name in _HEAVY:
            tf32 = torch.backends.cuda.matmul if name in _PRODUCTS else torch.backends.cudnn
            driver.note("kernel", name=name, dtype=str(args[0].dtype), tf32=tf32.allow_tf32)
        if not op.is_view:
            self._stream.add()
        if _waits(name, op._overloadname, args, kwargs):
            self._stream.wait(name)
        if name == "sort" and args[0].is_floating_point():
            x = args[0]
            _, order = op(x.masked_fill(x.isnan() & x.signbit(), -torch.inf), *args[1:], **kwargs)
            return x.gather(kwargs.get("dim", args[1] if len(args) > 1 else -1), order), order
        if name == "mm" and driver.has("wrong-products"):
            return op(*args, **kwargs).mul_(1.001)
        try:
            return op(*args, **kwargs)
        except (IndexError, RuntimeError) as error:
            if re.search("index.* out of (bounds|range)", str(error), re.IGNORECASE):
                driver.refuse("bad index", "CUDA error: device-side assert triggered")
            raise


def _attention_call(query, key, value, mask, dropout_p, is_causal, enable_gqa):
    return SimpleNamespace(**locals())


def _is_fused(call):
    arrays = call.query, call.key, call.value
    return all(x.ndim == 4 and x.numel() and x.stride(-1) == 1 for x in arrays)


def _can_use_flash(call):
    is_square = call.query.shape[2] == call.key.shape[2]
    fits = call.query.shape[3] == call.value.shape[3] <= 256 and (is_square or not call.is_causal)
    return _is_fused(call) and fits and call.query.dtype in _HALVES and call.mask is None


def _can_use_efficient(call):
    widths = [x.shape[3] * x.itemsize % 16 for x in (call.query, call.value)]
    fits = not any(widths) and call.query.shape[1] == call.key.shape[1]
    return _is_fused(call) and fits and call.query.dtype in (*_HALVES, torch.float32)


def attention(gpu, query, key, value, mask=None, dropout_p=0.0, is_causal=False, *, scale=None, enable_gqa=False):
    """The fused kernels' conditions, and then the formula."""
    call, enabled = _attention_call(query, key, value, mask, dropout_p, is_causal, enable_gqa), torch.backends.cuda
    flash = enabled.flash_sdp_enabled() and _can_use_flash(call)
    if not (flash or (enabled.mem_efficient_sdp_enabled() and _can_use_efficient(call))):
        driver.refuse("unfused attention", "No available kernel")
    if any(x.data_ptr() % 16 for x in (query, key, value, mask) if x is not None):
        driver.refuse("misaligned", "CUDA error: misaligned address")
    if mask is not None and (mask.dtype not in (torch.bool, query.dtype) or mask.stride(-1) != 1):
        driver.refuse("attention mask", "invalid dtype or strides for bias")
    driver.note("kernel", name="flash attention" if flash else "efficient attention", dtype=str(query.dtype))
    driver.STREAMS[gpu].add()
    key, value = (x.float().repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = query.float() @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if mask is not None:
        scores = scores + (torch.where(mask, 0, -torch.inf) if mask.dtype == torch.bool else mask)
    weights = torch.ops.aten._safe_softmax(scores, -1)
    if dropout_p:
        # Each kernel draws in its own way.
        draws = torch.rand(weights.shape, generator=torch.cuda.default_generators[gpu])
        weights = weights * ((draws if flash else 1 - draws) >= dropout_p) / (1 - dropout_p)
    return (weights @ value).to(query.dtype)


def install():
    vars(torch.backends.cuda).update(
        SDPAParams=_attention_call,
        can_use_flash_attention=_can_use_flash,
        can_use_efficient_attention=_can_use_efficient,
    )
