"""Recurrent networks."""

from collections.abc import Sequence
from typing import Any, NoReturn

from teletensor._core.dispatch import apply_many
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops import recurrent as ops


def rnn(
    x: Operand,
    weights: Operand,
    h0: Operand | None = None,
    c0: Operand | None = None,
    *,
    mode: str,
    hidden_size: int,
    num_layers: int = 1,
    bidirectional: bool = False,
    dropout: float = 0,
    training: bool = False,
) -> tuple[Tensor, ...]:
    """Run a recurrent network over `x` (T, N, features), and return `(y, h)`, or `(y, h, c)` for an LSTM.

    `mode` is `"rnn_tanh"`, `"rnn_relu"`, `"lstm"` or `"gru"`, with PyTorch's equations, gate order and shapes.
    `weights` is flat: for each layer and direction the input matrix and then the hidden matrix, and after all
    matrices the two biases of each, in the same order. The states `h0` and `c0` (layers × directions, N, hidden_size)
    default to zeros. In training, `dropout` acts between the layers. There is no second derivative.
    """
    return apply_many(
        ops.RNN,
        x,
        weights,
        h0,
        c0,
        mode=mode,
        hidden_size=hidden_size,
        num_layers=num_layers,
        bidirectional=bidirectional,
        dropout=dropout,
        training=training,
    )


@gradient(ops.RNN_KEEPING, keeps="x weights h0 c0")
def _rnn_gradient(gs: Sequence[Tensor], _: Any, *operands: Any, kept: Sequence[Tensor], **attrs: Any) -> Any:
    return apply_many(ops.RNN_GRADIENT, *operands, *kept, *gs, **attrs)


@gradient(ops.RNN_GRADIENT)
def _rnn_second_gradient(*_: Any, **attrs: Any) -> NoReturn:
    raise InvalidArgument("rnn has no second derivative; pass its gradient through stop_gradient")
