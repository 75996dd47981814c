"""Kernels for recurrent networks, step by step. Only the product with the hidden state is inside the loop."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from teletensor_protocol.ops import recurrent as ops
from teletensor_protocol.ops.recurrent import GATES, Net
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.cells import CELLS
from teletensor_server.kernels.dropout import draw_factors
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope


class _Parameters(NamedTuple):
    """Those of one run."""

    input_matrix: Array
    hidden_matrix: Array
    input_bias: Array
    hidden_bias: Array


def _unpack(weights: Array, net: Net) -> list[_Parameters]:
    """Views of the flat weights."""
    parts, start = [], 0
    for shape in net.weight_shapes():
        parts.append(weights[start : (start := start + math.prod(shape))].reshape(shape))
    matrices, biases = parts[: 2 * net.runs], parts[2 * net.runs :]
    return list(map(_Parameters, matrices[::2], matrices[1::2], biases[::2], biases[1::2]))


def _times(net: Net, run: int) -> range:
    """The steps, in the order in which a run takes them."""
    return range(net.steps)[:: -1 if run % net.directions else 1] if net.batch else range(0)


def _own_columns(y: Array, net: Net, run: int) -> Array:
    start = run % net.directions * net.hidden_size
    return y[..., start : start + net.hidden_size]


def first_state(xp: Namespace, state: Array | None, like: Array, net: Net) -> Array:
    shape = net.runs, net.batch, net.hidden_size
    return xp.zeros(shape, like.dtype) if state is None else xp.copy(state).reshape(shape)


def _rows(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _by_gate(products: Array, net: Net, *steps: int) -> Array:
    """A view (..., gates, N, H) of products (..., N, gates × H)."""
    return products.reshape(*steps, net.batch, GATES[net.mode], net.hidden_size).swapaxes(-3, -2)


def scratch(x: Spec, *_: Spec | None, net: Net) -> int:
    widest = max(net.input_size, net.directions * net.hidden_size)
    per_step = net.batch * (4 * net.rows + (6 + net.layers) * widest)
    views = 2048 * net.runs
    return ((net.steps + 4) * per_step + 2 * net.weight_count) * x.dtype.itemsize + views


@kernel(ops.RNN, ops.RNN_KEEPING, scratch=scratch, calls_blas=True)
def rnn(
    xp: Namespace,
    x: Array,
    weights: Array,
    h0: Array | None,
    c0: Array | None,
    *,
    net: Net,
    scope: Scope,
    keep: bool = False,
    lengths: Array | None = None,
) -> Any:
    h, c = first_state(xp, h0, x, net), first_state(xp, c0, x, net)
    steps = x.reshape(net.steps, net.batch, net.input_size)
    kept = _forward(xp, scope, net, _unpack(weights, net), steps, h, c, keep, lengths)
    results = batched_like(x, kept[1][-1], *([h, c] if net.mode == "lstm" else [h]))
    return (*results, *kept) if keep else results


def batched_like(x: Array, *results: Array) -> list[Array]:
    return [array.reshape(len(array), *x.shape[1:-1], array.shape[-1]) for array in results]


def _forward(
    xp: Namespace,
    scope: Scope,
    net: Net,
    parameters: Sequence[_Parameters],
    x: Array,
    hs: Array,
    cs: Array,
    keep: bool,
    lengths: Array | None,
) -> tuple[Array, Array, Array]:
    """Turn the first states into the last, in place, and return the by-products: the notes only with `keep`."""
    shapes: Sequence[Shape] = net.by_products
    notes, outputs = xp.zeros(shapes[0], x.dtype) if keep else None, xp.zeros(shapes[1], x.dtype)
    factors, cell = draw_factors(xp, scope, shapes[2], x, net.dropout), CELLS[net.mode].forward
    for run, own in enumerate(parameters):
        layer = run // net.directions
        from_x = _rows(_layer_input(x, outputs, factors, layer)) @ own.input_matrix.T + own.input_bias
        from_x, y, h, c = _by_gate(from_x, net, net.steps), _own_columns(outputs[layer], net, run), hs[run], cs[run]
        for step in _times(net, run):
            scope.check_cancelled()
            *new, noted = cell(xp, from_x[step], _by_gate(h @ own.hidden_matrix.T + own.hidden_bias, net), h, c)
            h, c = _where_running(xp, lengths, step, new, (h, c))
            y[step] = h
            if notes is not None:
                _fill(notes[run, step], (*noted[:-1], c) if net.mode == "lstm" else noted)
        hs[run], cs[run] = h, c
    return notes, outputs, factors


def _where_running(xp: Namespace, lengths: Array | None, step: int, new: Sequence[Array], old: Sequence[Array]) -> Any:
    if lengths is None:
        return new
    return [xp.where(lengths[:, None] > step, *pair) for pair in zip(new, old, strict=True)]


def _layer_input(x: Array, outputs: Array, factors: Array, layer: int) -> Array:
    if not layer:
        return x
    return outputs[layer - 1] * factors[layer - 1] if len(factors) else outputs[layer - 1]


def _fill(target: Array, parts: Sequence[Array]) -> None:
    for position, part in enumerate(parts):
        target[position] = part


@kernel(ops.RNN_GRADIENT, scratch=scratch, calls_blas=True)
def rnn_gradient(
    xp: Namespace,
    x: Array,
    weights: Array,
    h0: Array | None,
    c0: Array | None,
    notes: Array,
    outputs: Array,
    factors: Array,
    gy: Array,
    gh: Array,
    gc: Array | None,
    *,
    net: Net,
    scope: Scope,
    lengths: Array | None = None,
) -> tuple[Array, ...]:
    shape, state_shape = x.shape, gh.shape
    x, gy = x.reshape(net.steps, net.batch, net.input_size), gy.reshape(outputs.shape[1:])
    h0, c0, gh, gc = (first_state(xp, state, x, net) for state in (h0, c0, gh, gc))
    by_weights = xp.zeros(tuple(weights.shape), x.dtype)
    parameters, gradients = _unpack(weights, net), _unpack(by_weights, net)
    for layer in reversed(range(net.layers)):
        inputs = _layer_input(x, outputs, factors, layer)
        by_inputs = xp.zeros(tuple(inputs.shape), x.dtype)
        for run in range(layer * net.directions, (layer + 1) * net.directions):
            y, own = _own_columns(outputs[layer], net, run), gradients[run]
            hs = _before_each_step(xp, net, run, h0[run], y)
            cs = _before_each_step(xp, net, run, c0[run], notes[run, :, -1]) if net.mode == "lstm" else hs
            trace = notes[run], hs, cs, y, _own_columns(gy, net, run), lengths
            by_x, by_h, gh[run], gc[run] = _backward(xp, scope, net, run, parameters[run], trace, gh[run], gc[run])
            own.input_matrix[...], own.input_bias[...] = by_x.T @ _rows(inputs), xp.sum(by_x, axis=0)
            own.hidden_matrix[...], own.hidden_bias[...] = by_h.T @ _rows(hs), xp.sum(by_h, axis=0)
            by_inputs += (by_x @ parameters[run].input_matrix).reshape(inputs.shape)
        gy = by_inputs * factors[layer - 1] if layer and len(factors) else by_inputs
    return gy.reshape(shape), by_weights, gh.reshape(state_shape), gc.reshape(state_shape)


def _before_each_step(xp: Namespace, net: Net, run: int, first: Array, after: Array) -> Array:
    """The state that each step started from, given the one that it left."""
    if run % net.directions:
        return xp.concat([after, first[None]])[1:]
    return xp.concat([first[None], after])[:-1]


def _backward(
    xp: Namespace, scope: Scope, net: Net, run: int, own: _Parameters, trace: Sequence[Array], gh: Array, gc: Array
) -> tuple[Array, Array, Array, Array]:
    """Walk one run back. Returns the gradients of the two products, (T × N, rows), and of the first h and c."""
    notes, hs, cs, y, gy, lengths = trace
    by_x = xp.zeros((net.steps, net.batch, net.rows), y.dtype)
    by_h = xp.zeros_like(by_x) if net.mode == "gru" else by_x
    x_gates, h_gates, cell = _by_gate(by_x, net, net.steps), _by_gate(by_h, net, net.steps), CELLS[net.mode].backward
    for step in reversed(_times(net, run)):
        scope.check_cancelled()
        later = gh + gy[step], gc
        of_x, of_h, direct, gc = cell(xp, notes[step], hs[step], cs[step], y[step], *later)
        _fill(x_gates[step], of_x)
        _fill(h_gates[step], of_h or ())
        if lengths is not None:
            by_x[step] *= (running := lengths[:, None] > step)
            by_h[step] *= running
        gh = by_h[step] @ own.hidden_matrix
        if direct is not None:
            gh += direct
        gh, gc = _where_running(xp, lengths, step, (gh, gc), later)
    return _rows(by_x), _rows(by_h), gh, gc


def _ragged_scratch(lengths: Spec, x: Spec, *_: Spec | None, net: Net) -> int:
    return scratch(x, net=net)


@kernel(ops.RAGGED_RNN, scratch=_ragged_scratch, calls_blas=True)
def ragged_rnn(xp: Namespace, lengths: Array, *operands: Array, net: Net, scope: Scope) -> Any:
    return rnn(xp, *operands, net=net, scope=scope, keep=True, lengths=lengths)


@kernel(ops.RAGGED_RNN_GRADIENT, scratch=_ragged_scratch, calls_blas=True)
def ragged_rnn_gradient(xp: Namespace, lengths: Array, *operands: Array, net: Net, scope: Scope) -> Any:
    return rnn_gradient(xp, *operands, net=net, scope=scope, lengths=lengths)
