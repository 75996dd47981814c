"""Functions that copy, convert, move or update whole tensors."""

from typing import Any

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core import moves, tracing
from teletensor._core.dispatch import apply
from teletensor._core.handle import Device, Handle
from teletensor._core.host_data import host_array
from teletensor._core.tensor import DeviceLike, Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor._wire import sites
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.ops import storage as ops
from teletensor_protocol.ops.tape import ALIAS
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1.session_pb2 import Command, Move


def scalar(value: Operand, /, dtype: DTypeLike | None = None, device: DeviceLike = None) -> Tensor:
    """A 0-d tensor of one number."""
    wanted = None if dtype is None else dtypes.canonical(dtype)
    shape = value.shape if isinstance(value, Tensor) else host_array(value, wanted).shape
    if shape:
        raise InvalidArgument(f"scalar: expected one number, not shape {shape}")
    return xp.asarray(value, wanted, device=device, copy=True)


def astype(x: Operand, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None) -> Tensor:
    """The values converted to `dtype`. With `copy=False`, `x` itself if nothing has to change."""
    return xp.asarray(x, dtypes.canonical(dtype), device=device, copy=True if copy else None)


def copy(x: Operand, /) -> Tensor:
    """A row-major copy with storage of its own."""
    return apply(ops.COPY, x)


def ascontiguousarray(x: Operand, /, dtype: DTypeLike | None = None) -> Tensor:
    """`x` itself if it is row-major and of `dtype`, else such a copy. A 0-d tensor stays 0-d."""
    x = xp.asarray(x, dtype)
    return x if x._handle.kind.spec.is_row_major else copy(x)


@gradient(ops.ASTYPE, ops.COPY, ALIAS, takes_complex=True)
def _identity_gradient(g: Tensor, out: Tensor, *operands: Tensor, **_: Any) -> Tensor:
    return g


def move(x: Tensor, device: Device) -> Tensor:
    """A copy on another device. Between sessions the values pass through the client only if they must."""
    tracing.refuse_while_recording("moving a tensor between devices", "move it before the call")
    x._handle.kind.check_usable()
    if x.dtype not in device._dtypes:
        raise InvalidType(f"the device {device} cannot hold {x.dtype}")
    if device.session is x.device.session:
        handle = Handle.new(device._kind(Spec.new(x.shape, x.dtype)))
        action = Move(source=x._handle.id, device=device.name)
        device._link.send(Command(id=handle.id, site=sites.current(), move=action))
        moved = Tensor._of(handle)
    else:
        moved = moves.move(x, device)
    tracing.follow("to_device", lambda gs, _, xs: [move(gs[0], xs[0].device)], [x], [moved])
    return moved


def copy_data(
    dst: Tensor, src: Operand, count: int | None = None, *, dst_offset: int = 0, src_offset: int = 0
) -> Tensor:
    """In place: copy `count` elements, by default the rest of `src`, in row-major order. Returns `dst`.

    The shapes may differ, but not the dtypes. `src` may be a host array, or on another device.
    """
    attrs: dict[str, Any] = {"count": count, "dst_offset": dst_offset, "src_offset": src_offset}
    if isinstance(dst, Tensor) and isinstance(src, Tensor) and src.device is not dst.device:
        # Only the part that is wanted travels, once the rule has passed the call as a whole.
        attrs = ops.COPY_DATA.canonical(attrs)
        plan = ops.COPY_DATA.plan([x._handle.kind.spec for x in (dst, src)], attrs, dst.device._dtypes)
        start = attrs.pop("src_offset")
        src = move(src.reshape(-1)[start : start + plan.attrs["count"]], dst.device)
    return apply(ops.COPY_DATA, dst, src, **attrs)


def add_update(
    dest: Tensor, delta: Operand, *, alpha: Operand = 1, beta: Operand = 1, bias: Operand = 0, disable: Operand = False
) -> Tensor:
    """In place: `dest = alpha*dest + beta*delta + bias`, unless `disable` is true. Returns `dest`.

    Each keyword is a number or a tensor. A tensor is read when the op runs, so a recorded program follows it.
    """
    given = zip((alpha, beta, bias, disable), (1, 1, 0, False), strict=True)
    terms = [None if type(term) is type(neutral) and term == neutral else term for term, neutral in given]
    return apply(ops.ADD_UPDATE, dest, delta, *terms)
