"""One step of each kind of recurrent network, forwards and backwards.

A step gets the products of the input and of the hidden state with their matrices, biases added, as (gates, N, H).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from teletensor_protocol.ops import recurrent as ops
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel

Gates: TypeAlias = Sequence[Array]


class Cell(NamedTuple):
    forward: Callable[..., tuple[Array, Array, Gates]]
    """From the two products and the old h and c, to the new h and c and the notes for `backward`."""
    backward: Callable[..., tuple[Gates, Gates | None, Array | None, Array]]
    """From the notes, the old h and c, the new h, and the gradients of the new h and c, to the gradients of: the
    input's product; the state's, or None if that is the same; the old h, by any other way; and the old c."""


def _tanh(xp: Namespace, from_x: Array, from_h: Array, h: Array, c: Array) -> tuple[Array, Array, Gates]:
    return xp.tanh(from_x[0] + from_h[0]), c, ()


def _tanh_back(
    xp: Namespace, notes: Gates, h: Array, c: Array, new: Array, gh: Array, gc: Array
) -> tuple[Gates, None, None, Array]:
    return [gh * (1 - new * new)], None, None, gc


def _relu(xp: Namespace, from_x: Array, from_h: Array, h: Array, c: Array) -> tuple[Array, Array, Gates]:
    return xp.relu(from_x[0] + from_h[0]), c, ()


def _relu_back(
    xp: Namespace, notes: Gates, h: Array, c: Array, new: Array, gh: Array, gc: Array
) -> tuple[Gates, None, None, Array]:
    return [xp.relu_gradient(gh, new)], None, None, gc


def _lstm(xp: Namespace, from_x: Array, from_h: Array, h: Array, c: Array) -> tuple[Array, Array, Gates]:
    sums = from_x + from_h
    (admit, forget), candidate, emit = xp.sigmoid(sums[:2]), xp.tanh(sums[2]), xp.sigmoid(sums[3])
    c = forget * c + admit * candidate
    return emit * xp.tanh(c), c, (admit, forget, candidate, emit, c)


def _lstm_back(
    xp: Namespace, notes: Gates, h: Array, c: Array, new: Array, gh: Array, gc: Array
) -> tuple[Gates, None, None, Array]:
    admit, forget, candidate, emit, cell = notes
    gc = gc + gh * (emit - new * xp.tanh(cell))
    admitted, remembered = gc * admit, gc * forget
    gates = (
        admitted * candidate * (1 - admit),
        remembered * c * (1 - forget),
        admitted * (1 - candidate * candidate),
        gh * new * (1 - emit),
    )
    return gates, None, None, remembered


def _gru(xp: Namespace, from_x: Array, from_h: Array, h: Array, c: Array) -> tuple[Array, Array, Gates]:
    reset, update = xp.sigmoid(from_x[:2] + from_h[:2])
    candidate = xp.tanh(from_x[2] + reset * from_h[2])
    return candidate + update * (h - candidate), c, (reset, update, candidate, from_h[2])


def _gru_back(
    xp: Namespace, notes: Gates, h: Array, c: Array, new: Array, gh: Array, gc: Array
) -> tuple[Gates, Gates, Array, Array]:
    reset, update, candidate, recalled = notes
    replaced = gh * (1 - update)
    by_candidate = replaced * (1 - candidate * candidate)
    by_recalled = by_candidate * reset
    gates = by_recalled * recalled * (1 - reset), replaced * (h - candidate) * update
    return (*gates, by_candidate), (*gates, by_recalled), gh * update, gc


CELLS = {
    "rnn_tanh": Cell(_tanh, _tanh_back),
    "rnn_relu": Cell(_relu, _relu_back),
    "lstm": Cell(_lstm, _lstm_back),
    "gru": Cell(_gru, _gru_back),
}


def _split(x: Array, state: Array, count: int) -> Array:
    return x.reshape(len(x), count, state.shape[1]).swapaxes(0, 1)


@kernel(ops.CELL)
def cell(xp: Namespace, from_x: Array, from_h: Array, state: Array, *, mode: str) -> tuple[Array, Array, Array]:
    """A GRU has one note fewer, and keeps its old h in that place."""
    h, c, notes = CELLS[mode].forward(xp, *(_split(x, state, ops.GATES[mode]) for x in (from_x, from_h)), state, state)
    return h, c, xp.concat([*notes, state][:5], axis=1)


@kernel(ops.CELL_GRADIENT)
def cell_gradient(xp: Namespace, notes: Array, state: Array, gh: Array, gc: Array, *, mode: str) -> tuple[Array, ...]:
    notes = _split(notes, state, 5)
    if mode == "lstm":
        of_x, _, _, by_state = _lstm_back(xp, notes, state, state, notes[3] * xp.tanh(notes[4]), gh, gc)
        of_h = of_x
    else:
        of_x, of_h, by_state, _ = _gru_back(xp, notes[:4], state, state, state, gh, gc)
    return xp.concat(of_x, axis=1), xp.concat(of_h, axis=1), by_state
