"""The collectives. Every member must issue the same ones in the same order, on equal shapes and dtypes."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any, overload

import teletensor._ops as xp
from teletensor._core import tracing
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Operand, Tensor
from teletensor._nn.group import Group, current_member
from teletensor._ops.gradients import gradient
from teletensor._transforms.tape import tapes
from teletensor_protocol.dtypes import DType, is_inexact
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.op import Op
from teletensor_protocol.ops import distributed as ops


def _running(name: str) -> tuple[Group, int]:
    member = current_member()
    if member is None:
        raise InvalidArgument(f"{name}: there is no group; call it inside group.map, or pass group=")
    return member


def _collective(collective: Op, x: Operand, group: Group | None, /, **attrs: Any) -> Tensor:
    name = collective.name.lstrip("_")
    group = _running(name)[0] if group is None else group
    x = xp.asarray(x)
    if x.device.session not in group._sessions:
        raise InvalidArgument(f"{name}: the tensor's session is not a member of the group")
    if current_member() is None:
        # This thread has yet to issue the other members' calls, without which this server cannot catch up.
        x.device._link.pace.limit = math.inf
    member: dict[str, Any] = {"group": group._name, "rank": group._sessions.index(x.device.session), "size": len(group)}
    # Named storage must not stay locked while this member waits for the others.
    return apply(collective, x.copy() if x._handle.storage.named else x, **attrs, **member)


def rank() -> int:
    """This member's position in the group whose `map` is running."""
    return _running("rank")[1]


def world_size() -> int:
    """The number of members of the group whose `map` is running."""
    return len(_running("world_size")[0])


def broadcast(x: Tensor, root: int = 0, group: Group | None = None) -> Tensor:
    """In place: every member's `x` ends with the values of member `root`. Returns `x`."""
    if type(x) is not Tensor:
        raise InvalidType(f"broadcast works in place on a tensor, not {quote(type(x))}")
    for tape in tapes()[-1:]:
        if is_inexact(x.dtype) and tape.saw_made(x) and not tape.has_live_view(x):
            # What arrives may depend on the root's arguments, and then the root waits for this member's gradient.
            tape.track(x)
        if tracing.is_tracked(x):
            if x._handle.is_parameter or tape.has_live_view(x):
                raise InvalidArgument("broadcast: a gradient cannot follow this write; broadcast a copy of the tensor")
            return tape.replace(x, _collective(ops.BROADCAST, x, group, root=root))
    x[...] = _collective(ops.BROADCAST, x, group, root=root)
    return x


@gradient(ops.BROADCAST, takes_complex=True)
def _broadcast_gradient(g: Tensor, out: Tensor, x: Tensor, *, root: int, **member: Any) -> Tensor:
    # `where`, so that every member's second gradient has the same collectives.
    return xp.where(member["rank"] == root, apply(ops.ALL_REDUCE, g, op="sum", **member), 0)


@overload
def all_reduce(x: Mapping[str, Tensor], op: str = "sum", group: Group | None = None) -> dict[str, Tensor]: ...
@overload
def all_reduce(x: Operand, op: str = "sum", group: Group | None = None) -> Tensor: ...
def all_reduce(x: Any, op: str = "sum", group: Group | None = None) -> Any:
    """The `sum`, `mean`, `min` or `max` of the members' tensors. A dict of them takes one transfer for each dtype."""
    if not isinstance(x, Mapping):
        return _collective(ops.ALL_REDUCE, x, group, op=op)
    by_dtype: dict[DType, dict[str, Tensor]] = {}
    for key in sorted(x, key=repr):
        tensor = xp.asarray(x[key])
        by_dtype.setdefault(tensor.dtype, {})[key] = tensor
    reduced: dict[str, Tensor] = {}
    for tensors in by_dtype.values():
        shapes = {key: tensor.shape for key, tensor in tensors.items()}
        parts = hashlib.sha256(ascii(shapes).encode()).hexdigest()[:16]
        flat = _collective(ops.ALL_REDUCE, xp.concat(list(tensors.values()), axis=None), group, op=op, parts=parts)
        reduced.update(zip(shapes, xp.param_pack_split(flat, list(shapes.values())), strict=True))
    return {key: reduced[key] for key in x}


@gradient(ops.ALL_REDUCE, keeps="x result", takes_complex=True)
def _all_reduce_gradient(g: Tensor, out: Tensor, x: Tensor, *, op: str, **member: Any) -> Tensor:
    if op in ("sum", "mean"):
        return apply(ops.ALL_REDUCE, g, op=op, **member)
    wins = xp.astype(x == out, g.dtype)
    total, winners = apply(ops.ALL_REDUCE, xp.stack([g, wins]), op="sum", **member)
    return wins * total / winners


def all_gather(x: Operand, axis: int = 0, group: Group | None = None) -> Tensor:
    """The members' tensors joined along `axis`, in order of rank. 0-d tensors give a vector."""
    return _collective(ops.ALL_GATHER, x, group, axis=axis)


@gradient(ops.ALL_GATHER, takes_complex=True)
def _all_gather_gradient(g: Tensor, out: Tensor, x: Tensor, **attrs: Any) -> Tensor:
    return apply(ops.REDUCE_SCATTER, g, **attrs).reshape(x.shape)


def reduce_scatter(x: Operand, axis: int = 0, group: Group | None = None) -> Tensor:
    """This member's equal share, along `axis`, of the sum of the members' tensors."""
    return _collective(ops.REDUCE_SCATTER, x, group, axis=axis)


@gradient(ops.REDUCE_SCATTER, takes_complex=True)
def _reduce_scatter_gradient(g: Tensor, out: Tensor, x: Tensor, **attrs: Any) -> Tensor:
    return apply(ops.ALL_GATHER, g, **attrs)
