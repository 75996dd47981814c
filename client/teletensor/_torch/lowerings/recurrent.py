"""Recurrent networks, as one op over all layers and steps; and their cells.

PyTorch has such an op only for cuDNN, and loops over the cells elsewhere. That loop still serves what ours cannot:
an LSTM with projections, a second derivative, and tensors that a transform or the compiler has wrapped.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

import teletensor._ops as xp
from teletensor._core.dispatch import apply_many
from teletensor._core.tensor import Tensor
from teletensor._torch import private, storage
from teletensor._torch.lowering import lowering, recipe
from teletensor._torch.private import Overload, aten
from teletensor_protocol.ops import recurrent as ops


class _Network(NamedTuple):
    """The arguments that all of PyTorch's recurrent ops share."""

    op: Overload
    batch_sizes: torch.Tensor | None
    has_biases: bool
    num_layers: int
    dropout: float
    training: bool
    bidirectional: bool

    @property
    def mode(self) -> str:
        return str(self.op.overloadpacket.__name__)

    @property
    def state_count(self) -> int:
        return 1 + (self.mode == "lstm")

    def by_cells(self, x: torch.Tensor, *rest: torch.Tensor) -> Any:
        states, parameters = rest[: self.state_count], rest[self.state_count :]
        arguments = states if self.mode == "lstm" else states[0], parameters, *self[2:]
        if self.batch_sizes is None:
            return private.composite(self.op)(x, *arguments, False)
        return private.composite(self.op)(x, self.batch_sizes, *arguments)

    def is_matrix(self, position: int) -> bool:
        return not self.has_biases or position % 4 < 2

    def flat_order(self, count: int) -> list[int]:
        """The positions of the parameters: all matrices, then all biases."""
        return sorted(range(count), key=lambda position: not self.is_matrix(position))


class _Packing:
    """Between a packed sequence and the rectangle (T, N, features)."""

    def __init__(self, batch_sizes: torch.Tensor, like: Tensor) -> None:
        running = torch.arange(int(batch_sizes[0]), device="cpu") < batch_sizes[:, None]
        self.shape, self.lengths = running.shape, xp.asarray(running.sum(0), device=like.device)
        self.index = tuple(xp.asarray(part, device=like.device) for part in running.nonzero(as_tuple=True))

    def padded(self, rows: Tensor) -> Tensor:
        rectangle = xp.zeros((*self.shape, rows.shape[-1]), rows.dtype, device=rows.device)
        rectangle[self.index] = rows
        return rectangle


def _as_results(*results: Tensor) -> list[torch.Tensor]:
    return [storage.to_torch(x) for x in results]


class _Whole(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, net: _Network, keeps: bool, *tensors: torch.Tensor) -> Any:
        x, *rest = map(storage.from_torch, tensors)
        states, parameters = [*rest[: net.state_count], None][:2], rest[net.state_count :]
        parts = [parameters[position] for position in net.flat_order(len(parameters))]
        if not net.has_biases:
            parts.append(xp.zeros(len(parts) * len(parts[0]), x.dtype, device=x.device))
        weights, packing = xp.concat(parts, axis=None), None
        settings = {name: getattr(net, name) for name in ("mode", "num_layers", "dropout", "training", "bidirectional")}
        settings["hidden_size"] = rest[0].shape[-1]
        if net.batch_sizes is None:
            operands = [x, weights, *states]
            y, *others = apply_many(ops.RNN_KEEPING if keeps else ops.RNN, *operands, **settings)
        else:
            packing = _Packing(net.batch_sizes, x)
            operands = [packing.lengths, packing.padded(x), weights, *states]
            y, *others = apply_many(ops.RAGGED_RNN, *operands, **settings)
            y = y[packing.index]
        if keeps:
            kept = [x for x in (*operands, *others[net.state_count :]) if x is not None]
            ctx.save_for_backward(*tensors, *_as_results(*kept))
            ctx.net, ctx.packing, ctx.settings, ctx.count = net, packing, settings, len(tensors)
        return tuple(_as_results(y, *others[: net.state_count]))

    @staticmethod
    def backward(ctx: Any, *gs: torch.Tensor) -> Any:
        net, packing, saved = ctx.net, ctx.packing, ctx.saved_tensors
        tensors, kept = saved[: ctx.count], [storage.from_torch(t) for t in saved[ctx.count :]]
        if torch.is_grad_enabled():
            return None, None, *_differentiable_gradients(net, tensors, gs)
        gy, *by_states = map(storage.from_torch, gs)
        operands = *kept[:-3], *[None] * (2 - net.state_count), *kept[-3:]
        op, gy = (ops.RNN_GRADIENT, gy) if packing is None else (ops.RAGGED_RNN_GRADIENT, packing.padded(gy))
        by_x, by_weights, *by_states = apply_many(op, *operands, gy, *by_states, **ctx.settings)
        parameters, flat, start = tensors[1 + net.state_count :], storage.to_torch(by_weights), 0
        parts = list(parameters)
        for position in net.flat_order(len(parts)):
            parts[position] = flat[start : (start := start + parts[position].numel())].view_as(parts[position])
        by_x = by_x if packing is None else by_x[packing.index]
        return None, None, *_as_results(by_x, *by_states[: net.state_count]), *parts


def _differentiable_gradients(net: _Network, tensors: Sequence[torch.Tensor], gs: Sequence[torch.Tensor]) -> list[Any]:
    if net.dropout and net.training and net.num_layers > 1:
        raise RuntimeError("a recurrent network with dropout between its layers has no second derivative")
    # Views, so that a tensor that comes twice gets each part of its gradient once.
    tensors = [t.view_as(t) for t in tensors]
    found = iter(
        torch.autograd.grad(net.by_cells(*tensors), [t for t in tensors if t.requires_grad], gs, create_graph=True)
    )
    return [next(found) if t.requires_grad else None for t in tensors]


def _run(net: _Network, x: torch.Tensor, hx: Any, parameters: Sequence[torch.Tensor]) -> Any:
    tensors = x, *(hx if net.mode == "lstm" else [hx]), *parameters
    projects = tensors[1].shape != tensors[net.state_count].shape
    if projects or not all(private.is_plain(t) and storage.is_ours(t) and t.is_floating_point() for t in tensors):
        return net.by_cells(*tensors)
    keeps = torch.is_grad_enabled() and any(t.requires_grad for t in tensors)
    return _Whole.apply(net, keeps, *tensors)  # type: ignore[no-untyped-call]


def _register(packet: Any) -> None:
    @recipe(packet.input)
    @recipe(packet.input, key=private.AUTOGRAD_KEY)
    def padded(x: torch.Tensor, hx: Any, parameters: Any, *settings: Any) -> Any:
        *shared, batch_first = settings
        y, *states = _run(
            _Network(packet.input, None, *shared), x.transpose(0, 1) if batch_first else x, hx, parameters
        )
        return y.transpose(0, 1) if batch_first else y, *states

    @recipe(packet.data)
    @recipe(packet.data, key=private.AUTOGRAD_KEY)
    def packed(x: torch.Tensor, batch_sizes: torch.Tensor, hx: Any, parameters: Any, *settings: Any) -> Any:
        return _run(_Network(packet.data, batch_sizes, *settings), x, hx, parameters)


for _packet in (aten.lstm, aten.gru, aten.rnn_tanh, aten.rnn_relu):
    _register(_packet)


def _cell(mode: str, from_x: Tensor, from_h: Tensor, state: Tensor, x_bias: Any, h_bias: Any) -> tuple[Tensor, ...]:
    products = (x if bias is None else x + bias for x, bias in ((from_x, x_bias), (from_h, h_bias)))
    return apply_many(ops.CELL, *products, state, mode=mode)


@lowering(aten._thnn_fused_lstm_cell.default)
def lstm_cell(*arguments: Any) -> Any:
    return _cell("lstm", *arguments)


@lowering(aten._thnn_fused_gru_cell.default)
def gru_cell(*arguments: Any) -> Any:
    return _cell("gru", *arguments)[::2]


@lowering(aten._thnn_fused_lstm_cell_backward_impl.default)
def lstm_cell_backward(
    gh: Tensor | None, gc: Tensor | None, c: Tensor, new: Tensor, notes: Tensor, biased: bool
) -> Any:
    gh, gc = (xp.zeros_like(c) if g is None else g for g in (gh, gc))
    by_products, _, by_c = apply_many(ops.CELL_GRADIENT, notes, c, gh, gc, mode="lstm")
    return by_products, by_c, by_products.sum(0) if biased else None


@lowering(aten._thnn_fused_gru_cell_backward.default)
def gru_cell_backward(gh: Tensor, notes: Tensor, biased: bool) -> Any:
    by_x, by_h, by_state = apply_many(ops.CELL_GRADIENT, notes, notes[:, 4 * gh.shape[1] :], gh, gh, mode="gru")
    return by_x, by_h, by_state, *(by.sum(0) if biased else None for by in (by_x, by_h))
