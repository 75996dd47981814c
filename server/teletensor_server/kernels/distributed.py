"""Kernels for groups of servers."""

from teletensor_protocol import dtypes
from teletensor_protocol.errors import Error, InvalidArgument, Unavailable
from teletensor_protocol.index import along
from teletensor_protocol.ops import distributed as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.groups import member as members
from teletensor_server.kernels.registry import kernel, on_failure
from teletensor_server.kernels.scope import Caller, Scope

_SUMMABLE = (dtypes.INT8, dtypes.UINT8, dtypes.INT32, dtypes.INT64)


@on_failure(ops.JOIN, ops.LEAVE, ops.BROADCAST, ops.ALL_REDUCE, ops.ALL_GATHER, ops.REDUCE_SCATTER)
def _break_group(context: Caller, error: Error, *, group: str) -> None:
    """The others must not wait for a member whose input was spoiled, or that has no memory."""
    members.break_group(context, group, error)


@kernel(ops.OPEN)
def open_group(xp: Namespace, *, group: str, hosts: str, rank: int, timeout: float, scope: Scope) -> Array:
    return xp.full((), members.open_member(scope, group, hosts, rank, timeout).port, dtypes.INT64)


@kernel(ops.JOIN)
def join_group(xp: Namespace, *, group: str, port: int, scope: Scope) -> None:
    members.find_member(scope.context, group).join(scope, port)


@kernel(ops.LEAVE)
def leave_group(xp: Namespace, *, group: str, why: str, scope: Scope) -> None:
    members.leave(scope.context, group, Unavailable(why))


def _run(scope: Scope, group: str, size: int, call: str, collective: str, buffer: Array, root: int = 0) -> None:
    member = members.find_member(scope.context, group)
    if size != member.size:
        raise InvalidArgument(f"the group has {member.size} members, not {size}")
    x = scope.operands[0]
    member.run(scope, f"{call} of {getattr(x, 'spec', type(x).__name__)}", collective, buffer, root)


def _sum(xp: Namespace, x: Array, scope: Scope, group: str, size: int, call: str) -> Array:
    # Gloo sums only some integer dtypes. In int64 the others wrap around just the same.
    direct = dtypes.is_inexact(xp.dtype_of(x)) or xp.dtype_of(x) in _SUMMABLE
    total = xp.copy(x if direct else xp.astype(x, dtypes.INT64))
    _run(scope, group, size, call, "sum", total)
    return total


def _gather(xp: Namespace, x: Array, scope: Scope, group: str, size: int, call: str) -> Array:
    """The members' values, on a new first axis."""
    rows = xp.zeros((size, *x.shape), x.dtype)
    xp.copyto(rows[members.find_member(scope.context, group).rank % size, ...], x)
    _run(scope, group, size, call, "gather", rows)
    return rows


def _reduce_scratch(x: Spec, *, op: str = "sum", size: int, result: Spec) -> int:
    """Gloo gathers into a buffer of its own."""
    if op in ("min", "max"):
        return 2 * size * x.size * dtypes.widened(x.dtype).itemsize
    return x.size * (result.dtype.itemsize if dtypes.is_inexact(result.dtype) else 16)


@kernel(ops.ALL_REDUCE, scratch=_reduce_scratch)
def all_reduce(xp: Namespace, x: Array, *, op: str, parts: str, group: str, size: int, scope: Scope) -> Array:
    call = f"all_reduce ({op}{parts and ', a dict '}{parts[:16]})"
    if op in ("min", "max"):
        # Gloo's own would drop NaN.
        return getattr(xp, op)(_gather(xp, x, scope, group, size, call), axis=0)
    total = _sum(xp, x, scope, group, size, call)
    if op == "mean":
        total /= size
    return total


@kernel(ops.BROADCAST, scratch=0, widen=False)
def broadcast(xp: Namespace, x: Array, *, root: int, group: str, size: int, scope: Scope) -> Array:
    values = xp.copy(x)
    _run(scope, group, size, f"broadcast (root {root})", "broadcast", values, root)
    return values


@kernel(ops.ALL_GATHER, scratch=2, widen=False)
def all_gather(xp: Namespace, x: Array, *, axis: int, group: str, size: int, result: Spec, scope: Scope) -> Array:
    rows = _gather(xp, x, scope, group, size, f"all_gather (axis {axis})")
    return xp.moveaxis(rows, 0, axis).reshape(result.shape)


@kernel(ops.REDUCE_SCATTER, scratch=_reduce_scratch)
def reduce_scatter(xp: Namespace, x: Array, *, axis: int, group: str, size: int, result: Spec, scope: Scope) -> Array:
    total = _sum(xp, x, scope, group, size, f"reduce_scatter (axis {axis})")
    start = members.find_member(scope.context, group).rank * result.shape[axis]
    return total[along(axis, slice(start, start + result.shape[axis]))]
