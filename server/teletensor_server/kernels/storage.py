"""Kernels that copy, convert or update whole tensors."""

from teletensor_protocol.ops import storage as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.scratch import packed
from teletensor_server.kernels.registry import kernel


@kernel(ops.COPY, ops.ASTYPE, scratch=0, widen=False, elementwise=True)
def identity(xp: Namespace, x: Array) -> Array:
    """Every result is made fresh, row-major and of its planned dtype, which is all that these ops ask."""
    return x


@kernel(ops.COPY_DATA, scratch=packed, widen=False)
def copy_data(
    xp: Namespace, dst: Array, src: Array, *, count: int, dst_offset: int, src_offset: int, is_flat: bool
) -> None:
    whole = dst if is_flat else xp.copy(dst)
    xp.copyto(whole.reshape(-1)[dst_offset : dst_offset + count], src.reshape(-1)[src_offset : src_offset + count])
    if not is_flat:
        xp.copyto(dst, whole)


def _add_update_scratch(
    dest: Spec, delta: Spec, alpha: Spec | None, beta: Spec | None, bias: Spec | None, disable: Spec | None
) -> int:
    copies = (beta is not None) + (disable is not None or delta.dtype != dest.dtype) + (disable is not None) * 2
    return copies * dest.size * delta.dtype.itemsize


@kernel(ops.ADD_UPDATE, scratch=_add_update_scratch)
def add_update(
    xp: Namespace,
    dest: Array,
    delta: Array,
    alpha: Array | None,
    beta: Array | None,
    bias: Array | None,
    disable: Array | None,
) -> None:
    # All that may fail to allocate comes before the first write. The plain forms then work right in `dest`.
    step = delta if beta is None else beta * delta
    new = dest if disable is None else xp.copy(dest)
    new = xp.astype(new, delta.dtype)
    if alpha is not None:
        new *= alpha
    new += step
    if bias is not None:
        new += bias
    if disable is not None:
        new = xp.where(disable, dest, xp.astype(new, dest.dtype))
    if new is not dest:
        xp.copyto(dest, new)
