"""Between PyTorch's tensors and ours.

A PyTorch storage on the device holds no bytes. It carries a dict, `views`, with our tensor under None, so the server
frees that with the last of PyTorch's views. Those are only shapes and strides, and cost the server nothing until an op
uses one. Our view for each layout that was used lately is in the dict too.
"""

import weakref
from typing import Any, NamedTuple

import torch

import teletensor._ops as xp
from teletensor._core import signatures, tracing
from teletensor._core.dispatch import apply, issue, spec_of
from teletensor._core.signatures import Signature
from teletensor._core.tensor import Tensor
from teletensor._torch import devices, dtypes, private
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.ops.storage import AS_STRIDED, span
from teletensor_protocol.spec import Shape

_MAX_VIEWS = 8


class Layout(NamedTuple):
    """All of a PyTorch tensor but its storage."""

    offset: int
    shape: Shape
    strides: Shape
    dtype: torch.dtype


def is_ours(t: object) -> bool:
    return isinstance(t, torch.Tensor) and t.device.type == private.NAME


def to_torch(x: Tensor, /) -> torch.Tensor:
    """A PyTorch tensor that shares the storage of `x`. PyTorch has no negative strides, so `x` must have none."""
    if type(x) is not Tensor:
        raise InvalidType(f"to_torch takes a teletensor.Tensor, not {quote(type(x))}")
    if min(x._handle.kind.spec.strides, default=0) < 0:
        raise InvalidArgument("PyTorch has no tensors whose axes run backwards; pass a copy")
    return wrap(Tensor._of(x._handle), *describe(x))


def from_torch(t: torch.Tensor, /) -> Tensor:
    """A tensor that shares the storage of `t`, which is on the teletensor device."""
    if not is_ours(t):
        where = f"one on {t.device}" if isinstance(t, torch.Tensor) else quote(type(t))
        raise InvalidType(f"from_torch takes a tensor on the teletensor device, not {where}; asarray uploads others")
    if t.is_conj() or t.is_neg():
        raise InvalidArgument(
            "this tensor is a lazy conjugate or negative; call resolve_conj() and resolve_neg() first"
        )
    return Tensor._of(remote(t)._handle)


def describe(x: Tensor) -> tuple[torch.device, int, Layout]:
    """What `wrap` needs. It is the same for all tensors of one kind."""
    spec = x._handle.kind.spec
    layout = Layout(0, spec.shape, spec.strides, dtypes.THEIRS[spec.dtype])
    return devices.device(x.device), span(spec.shape, spec.strides) * spec.dtype.itemsize, layout


def holding(x: Tensor, device: torch.device, size: int, layout: Layout) -> Any:
    """A storage for `x`, which has that layout."""
    storage = private.new_storage(device, size)
    storage.views = {None: x, layout: x}
    return storage


def wrap(x: Tensor, device: torch.device, size: int, layout: Layout) -> torch.Tensor:
    t: torch.Tensor = private.new_tensor(holding(x, device, size, layout), *layout)
    return t


def remote(t: Any) -> Tensor:
    """Our tensor for the elements of `t` as they are stored, whatever its conjugate and negative bits say."""
    storage, layout = t.untyped_storage(), (t.storage_offset(), t.shape, t.stride(), t.dtype)
    try:
        x: Tensor = storage.views[layout]
    except (AttributeError, KeyError):
        x = _view(storage, Layout(*layout))
    return x


def move(old: Any, grown: Any) -> None:
    """PyTorch cannot be told that a storage has grown. So the views of `old`, and of what that grew from, follow."""
    base = remote(grown)
    earlier = [old, *(known for ref in getattr(old, "earlier", ()) if (known := ref()) is not None)]
    for known in earlier:
        known.views = {None: base}
    grown.untyped_storage().earlier = list(map(weakref.ref, earlier))


def is_allocated(t: torch.Tensor) -> bool:
    """`empty` leaves that to the first use, which may well replace all the elements."""
    return bool(getattr(t.untyped_storage(), "views", None))


def _view(storage: Any, layout: Layout) -> Tensor:
    offset, shape, strides, _ = layout
    dtype = dtypes.ours(layout.dtype)
    if not hasattr(storage, "views") and storage.nbytes():
        raise InvalidArgument("this tensor was made from the address of another, but the device has no addresses")
    if not getattr(storage, "views", None):
        length = -(-storage.nbytes() // dtype.itemsize)
        storage.views = {None: xp.zeros(length, dtype, device=devices.ours(storage.device))}
    base: Tensor = storage.views[None]
    if dtype == xp.bool != base.dtype:
        return _as_bools(storage, layout)
    x = _strided(base, offset if all(shape) else 0, shape, strides, dtype)
    if not tracing.is_recording():
        if len(storage.views) > _MAX_VIEWS:
            storage.views = {None: base}
        storage.views[layout] = x
    return x


def _strided(base: Tensor, offset: int, shape: Shape, strides: Shape, dtype: DType) -> Tensor:
    """As `apply(AS_STRIDED, ...)`, in a third of its time: nearly every op of a model takes a new view."""
    kind = base._handle.kind
    if (signature := signatures.cache.get(key := (kind, shape, strides, dtype))) is None:
        attrs = AS_STRIDED.canonical({"shape": tuple(shape), "strides": strides, "dtype": dtype})
        signature = Signature(AS_STRIDED, [spec_of(base), spec_of(offset)], attrs, kind.device, None)
        signatures.cache.add(key, signature)
    if not offset and signature.plan.results[0] == kind.spec:
        return base
    signature.check_numbers(words := [base._handle.id, offset])
    return issue(signature, (base, offset), words)[0]


def _as_bools(storage: Any, layout: Layout) -> Tensor:
    """The server never takes other bytes for bools. `torch.load` needs that, and then all of the storage is bools."""
    truths = _view(storage, Layout(0, (storage.nbytes(),), (1,), torch.uint8)) != 0
    if storage.views[None].dtype == xp.uint8 and span(layout.shape, layout.strides) == storage.nbytes():
        storage.views = {None: truths}
        return _view(storage, layout)
    view = apply(AS_STRIDED, truths, layout.offset, shape=layout.shape, strides=layout.strides, dtype=xp.bool)
    return xp.broadcast_to(view, view.shape)  # Read-only, since a write to this copy would be lost.
