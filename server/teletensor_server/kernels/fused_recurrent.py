"""Recurrent networks on PyTorch's own kernels.

What those keep for the gradient has no shape that a rule could give, so it stays as a memo with the by-product
`outputs`, which holds zeros. A gradient that finds no memo runs the network again.
"""

from functools import partial
from typing import Any, NamedTuple

from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops import recurrent as ops
from teletensor_protocol.ops.recurrent import Net
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels import recurrent
from teletensor_server.kernels.dropout import draw_factors
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope
from teletensor_server.memory.accounts import Reservation

_PADDING = 16
"""oneDNN pads each row."""
_STEP_BYTES = 16 * 2**10
"""Autograd's own objects, where PyTorch loops over the steps."""


class _Memo(NamedTuple):
    net: Net
    recording: Any
    reservation: Reservation


def _recorded_bytes(net: Net, itemsize: int) -> int:
    widest = max(net.input_size, net.directions * net.hidden_size) + _PADDING
    per_step = net.batch * (3 * net.rows + 10 * widest) * itemsize + _STEP_BYTES
    return (net.steps + 2) * net.runs * per_step + 3 * net.weight_count * itemsize


def _scratch(*operands: Spec | None, net: Net, result: Spec, keep: bool = True) -> int:
    itemsize = max(result.dtype.itemsize, 4)
    working = recurrent.scratch(result, net=net._replace(input_size=net.input_size + _PADDING)) * itemsize
    return working // result.dtype.itemsize + keep * _recorded_bytes(net, itemsize)


def _has_steps(*_: Spec | None, net: Net) -> bool:
    return net.steps * net.batch * net.input_size > 0


_fused = partial(kernel, library="torch", when=_has_steps)


def _operands(xp: Namespace, net: Net, x: Array, weights: Array, h0: Array | None, c0: Array | None) -> list[Array]:
    states = [recurrent.first_state(xp, state, x, net) for state in (h0, c0)[: 1 + (net.mode == "lstm")]]
    return [x.reshape(net.steps, net.batch, net.input_size), weights, *states]


def _on_host(scope: Scope, net: Net, lengths: Array | None) -> HostArray | None:
    found = None if lengths is None else scope.engine.to_host(lengths).copy()
    if found is not None and (found[0] > net.steps or found[-1] < 1 or (found[1:] > found[:-1]).any()):
        raise InvalidArgument(f"the lengths must be from 1 to {net.steps}, and the longest must come first")
    return found


@_fused(ops.RNN, scratch=partial(_scratch, keep=False))
def rnn(xp: Namespace, x: Array, *rest: Array, net: Net, scope: Scope) -> Any:
    factors = draw_factors(xp, scope, net.by_products[2], x, net.dropout)
    return recurrent.batched_like(x, *xp.fused_rnn(net, factors, None, *_operands(xp, net, x, *rest)))


@_fused(ops.RNN_KEEPING, scratch=_scratch)
def rnn_keeping(xp: Namespace, x: Array, *rest: Array, net: Net, scope: Scope, lengths: Array | None = None) -> Any:
    factors = draw_factors(xp, scope, net.by_products[2], x, net.dropout)
    # Copies all round, since the memo outlasts this op, and whatever else has storage may change.
    network = partial(xp.fused_rnn, net, xp.copy(factors), _on_host(scope, net, lengths))
    recording = xp.Recording(network, *map(xp.copy, _operands(xp, net, x, *rest)))
    scope.memos[-2] = _Memo(net, recording, scope.hold(_recorded_bytes(net, x.itemsize)))
    results = recurrent.batched_like(x, *map(xp.copy, recording.results))
    return *results, *(xp.zeros(shape, x.dtype) for shape in net.by_products[:2]), factors


@_fused(ops.RNN_GRADIENT, scratch=_scratch)
def rnn_gradient(xp: Namespace, x: Array, *rest: Array, net: Net, scope: Scope, lengths: Array | None = None) -> Any:
    weights, h0, c0, _, _, factors, gy, gh, gc = rest
    outputs = scope.operands[-5].storage
    memo, outputs.memo = outputs.memo, None
    if isinstance(memo, _Memo) and memo.net == net and memo.recording.results[0].dtype == x.dtype:
        recording = memo.recording
    else:
        network = partial(xp.fused_rnn, net, factors, _on_host(scope, net, lengths))
        recording = xp.Recording(network, *_operands(xp, net, x, weights, h0, c0))
    gs = gy.reshape(net.by_products[1][1:]), *_operands(xp, net, x, weights, gh, gc)[2:]
    by_x, by_weights, *by_states = recording.gradients(*gs)
    by_h, by_c = (*by_states, recurrent.first_state(xp, gc, x, net))[:2]
    return by_x.reshape(x.shape), by_weights, by_h.reshape(gh.shape), by_c.reshape(gh.shape)


@_fused(ops.RAGGED_RNN, scratch=_scratch)
def ragged_rnn(xp: Namespace, lengths: Array, *operands: Array, net: Net, scope: Scope) -> Any:
    return rnn_keeping(xp, *operands, net=net, scope=scope, lengths=lengths)


@_fused(ops.RAGGED_RNN_GRADIENT, scratch=_scratch)
def ragged_rnn_gradient(xp: Namespace, lengths: Array, *operands: Array, net: Net, scope: Scope) -> Any:
    return rnn_gradient(xp, *operands, net=net, scope=scope, lengths=lengths)
