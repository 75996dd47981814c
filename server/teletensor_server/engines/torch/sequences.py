"""PyTorch's own kernels for recurrent networks and CTC. They take nothing empty."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from teletensor_protocol.ops.recurrent import Net
from teletensor_server.engines.base import Array

__all__ = ["Recording", "fused_ctc", "fused_rnn"]

_aten = torch.ops.aten


class Recording:
    """A function's run under PyTorch's autograd, which alone knows what its kernels keep for their gradients."""

    def __init__(self, function: Callable[..., Sequence[Array]], *inputs: Array) -> None:
        self._inputs = [x.detach().requires_grad_() for x in inputs]
        self._outputs = function(*self._inputs)
        self.results = [y.detach() for y in self._outputs]

    def gradients(self, *gs: Array) -> Sequence[Array]:
        """Of the inputs, given those of the results. It can be asked only once."""
        return torch.autograd.grad(self._outputs, self._inputs, gs, materialize_grads=True)


def fused_rnn(net: Net, factors: Array, lengths: Array | None, x: Array, weights: Array, *states: Array) -> Any:
    """`x` is (T, N, features). With dropout's `factors` each layer runs by itself. `lengths` are on the host."""
    shapes, runs = list(net.weight_shapes()), 2 * net.runs
    parts = [part.reshape(shape) for part, shape in zip(weights.split([*map(math.prod, shapes)]), shapes, strict=True)]
    layers, finals = 1 if len(factors) else net.layers, []
    for first in range(0, net.layers, layers):
        own = range(first * net.directions, (first + layers) * net.directions)
        parameters = [parts[2 * run + offset].contiguous() for run in own for offset in (0, 1, runs, runs + 1)]
        hidden = [state[own.start : own.stop].contiguous() for state in states]
        settings = parameters, True, layers, 0.0, weights.requires_grad, net.directions == 2
        x, *final = _layers(net, x * factors[first - 1] if first else x, hidden, lengths, settings)
        finals.append(final)
    return x, *map(torch.cat, zip(*finals, strict=True))


def _layers(net: Net, x: Array, hidden: list[Array], lengths: Array | None, settings: tuple[Any, ...]) -> Any:
    op, state = getattr(torch, net.mode), hidden if net.mode == "lstm" else hidden[0]
    if lengths is None:
        return op(x.contiguous(), state, *settings, False)
    packed = pack_padded_sequence(x, torch.from_numpy(lengths))
    rows, *final = op(packed.data, packed.batch_sizes, state, *settings)
    return pad_packed_sequence(PackedSequence(rows, packed.batch_sizes), total_length=len(x))[0], *final


def fused_ctc(logs: Array, labels: Array, lengths: Array, counts: Array, blank: int, keep: bool) -> Any:
    """Each sequence's loss, and with `keep` its gradient for the logits, which is zero for an impossible target."""
    labels = torch.nn.functional.pad(labels, (0, 1), value=blank)
    operands = logs.contiguous(), labels, *torch.stack([lengths, counts]).tolist()
    losses, alphas = _aten._ctc_loss.default(*operands, blank)
    if not keep:
        return losses, None
    return losses, _aten._ctc_loss_backward.default(torch.ones_like(losses), *operands, losses, alphas, blank, True)
