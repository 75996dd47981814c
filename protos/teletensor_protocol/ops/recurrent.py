"""Recurrent networks. Kernels get the setting `net`."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Bool, Choice, Float, Int
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.ops.keeping import Keeping
from teletensor_protocol.ops.nn_rules import check_probability, float_type, require_shape
from teletensor_protocol.ops.rules import require_kind
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Shape, Spec

GATES = {"rnn_tanh": 1, "rnn_relu": 1, "lstm": 4, "gru": 3}
_NOTES = {"rnn_tanh": 0, "rnn_relu": 0, "lstm": 5, "gru": 4}
"""How many vectors, besides its output, a step leaves for the gradient."""


class Net(NamedTuple):
    """The sizes of a network and of its input. A run is one direction of one layer."""

    mode: str
    steps: int
    batch: int
    input_size: int
    hidden_size: int
    layers: int
    directions: int
    dropout: float
    """Zero outside training."""

    @property
    def runs(self) -> int:
        return self.layers * self.directions

    @property
    def rows(self) -> int:
        """Those of each matrix and bias."""
        return GATES[self.mode] * self.hidden_size

    @property
    def weight_count(self) -> int:
        inputs = self.input_size + (self.layers - 1) * self.directions * self.hidden_size
        return self.rows * (self.directions * inputs + self.runs * (self.hidden_size + 2))

    def weight_shapes(self) -> Iterator[Shape]:
        """The parts of the flat weights, in order: two matrices for each run, and then two biases for each."""
        for run in range(self.runs):
            yield self.rows, self.input_size if run < self.directions else self.directions * self.hidden_size
            yield self.rows, self.hidden_size
        for _ in range(2 * self.runs):
            yield (self.rows,)

    @property
    def by_products(self) -> tuple[Shape, Shape, Shape]:
        """The shapes of each run's notes, each layer's output, and the dropout's factors between layers."""
        output = self.steps, self.batch, self.directions * self.hidden_size
        return (
            (self.runs, self.steps, _NOTES[self.mode], self.batch, self.hidden_size),
            (self.layers, *output),
            (self.layers - 1 if self.dropout else 0, *output),
        )


def _rnn(
    x: Spec,
    weights: Spec,
    h0: Spec | None,
    c0: Spec | None,
    *,
    mode: str,
    hidden_size: int,
    num_layers: int,
    bidirectional: bool,
    dropout: float,
    training: bool,
) -> Plan:
    if x.ndim not in (2, 3):
        raise InvalidArgument(f"x must have shape (T, N, features) or (T, features), not {x.shape}")
    if min(hidden_size, num_layers) < 1:
        raise InvalidArgument(f"hidden_size and num_layers must be at least 1, not {hidden_size} and {num_layers}")
    if c0 is not None and mode != "lstm":
        raise InvalidArgument(f"only an lstm has a cell state c0, and the mode is {mode}")
    check_probability(dropout, "dropout")
    steps, *batch, features = x.shape
    net = Net(mode, steps, math.prod(batch), features, hidden_size, num_layers, 1 + bidirectional, dropout * training)
    require_shape(weights, (net.weight_count,), f"the flat weights of this {mode} with {features} input features")
    dtype = float_type(x, weights, h0, c0)
    state = Spec.new((net.runs, *batch, hidden_size), dtype)
    require_shape(h0, state.shape, "h0")
    require_shape(c0, state.shape, "c0")
    y = Spec.new((steps, *batch, net.directions * hidden_size), dtype)
    return Plan((y, state, state) if mode == "lstm" else (y, state), dtype, {"net": net})


def _by_product(position: int, plan: Plan, *_: Spec | None) -> Spec:
    return Spec.new(plan.attrs["net"].by_products[position], dtypes.widened(plan.results[0].dtype))


def _rnn_gradient(x: Spec, weights: Spec, h0: Spec | None, c0: Spec | None, *rest: Spec | None, **attrs: Any) -> Plan:
    """The gradients of all four operands, even of one that is absent."""
    forward = _rnn(x, weights, h0, c0, **attrs)
    y, state = forward.results[:2]
    for spec, shape in zip(rest, (*forward.attrs["net"].by_products, y.shape, state.shape, state.shape), strict=True):
        require_shape(spec, shape, "each by-product and gradient")
    results = Spec.new(x.shape, y.dtype), Spec.new(weights.shape, y.dtype), state, state
    return forward._replace(results=results, casts=dtypes.widened(y.dtype))


def _check_lengths(lengths: Spec, net: Net) -> None:
    require_kind(lengths.dtype, "iu", "lengths")
    require_shape(lengths, (net.batch,), "lengths")


def _ragged(rule: Callable[..., Plan]) -> Callable[..., Plan]:
    """With a first operand that gives the steps of each sequence, longest first. Its later outputs mean nothing."""

    def plan(lengths: Spec, *operands: Spec | None, **attrs: Any) -> Plan:
        found = rule(*operands, **attrs)
        _check_lengths(lengths, found.attrs["net"])
        return found._replace(casts=(dtypes.INT64, *[found.cast(0)] * len(operands)))

    return plan


def _cell(from_x: Spec, from_h: Spec, state: Spec, *, mode: str) -> Plan:
    """From the two products (N, gates × H) and the cell's state, or a GRU's h, to the new h and c and the notes."""
    if state.ndim != 2:
        raise InvalidArgument(f"the state must have shape (N, H), not {state.shape}")
    for product in (from_x, from_h):
        require_shape(product, (state.shape[0], GATES[mode] * state.shape[1]), "each product")
    new = Spec.new(state.shape, dtype := float_type(from_x, from_h, state))
    return Plan((new, new, Spec.new((state.shape[0], 5 * state.shape[1]), dtype)), dtype)


def _cell_gradient(notes: Spec, state: Spec, gh: Spec, gc: Spec, *, mode: str) -> Plan:
    """Those of the operands of `_cell`."""
    products = Spec.new((*state.shape[:-1], GATES[mode] * math.prod(state.shape[-1:])), float_type(notes))
    forward = _cell(products, products, state, mode=mode)
    for spec, result in zip((gh, gc, notes), forward.results, strict=True):
        require_shape(spec, result.shape, "each gradient and the notes")
    return Plan((products, products, forward.results[0]), forward.casts)


RNN = Op(
    "rnn",
    _rnn,
    "x weights h0? c0?",
    mode=Choice(*GATES),
    hidden_size=Int(),
    num_layers=Int(1),
    bidirectional=Bool(False),
    dropout=Float(0),
    training=Bool(False),
)

RNN_KEEPING = Keeping(RNN, *(partial(_by_product, position) for position in range(3)))
RNN_GRADIENT = Op(
    "_rnn_gradient", _rnn_gradient, "x weights h0? c0? notes outputs factors gy gh gc?", waits=False, **RNN.attributes
)

RAGGED_RNN = Op("_ragged_rnn", _ragged(RNN_KEEPING.rule), "lengths x weights h0? c0?", waits=False, **RNN.attributes)
RAGGED_RNN_GRADIENT = Op(
    "_ragged_rnn_gradient",
    _ragged(_rnn_gradient),
    "lengths x weights h0? c0? notes outputs factors gy gh gc?",
    waits=False,
    **RNN.attributes,
)

CELL = Op("_cell", _cell, "from_x from_h state", mode=Choice("lstm", "gru"))
CELL_GRADIENT = Op("_cell_gradient", _cell_gradient, "notes state gh gc", mode=Choice("lstm", "gru"))
