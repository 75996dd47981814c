"""The recurrent layers, with PyTorch's arguments, weight layouts and key names."""

from collections.abc import Sequence
from typing import Any, ClassVar

import teletensor._ops as xp
from teletensor._core.tensor import DeviceLike, Operand, Tensor
from teletensor._nn.layers import Layer, checked_input, fixed_device, uniform
from teletensor._nn.settings import Fixed
from teletensor._ops.recurrent import rnn
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote


class _Recurrent(Layer):
    _mode: str
    _gates: ClassVar[int]
    bias = Fixed(lambda self: self._has_bias)
    input_size = Fixed(lambda self: self.weight_ih_l0.shape[1])
    hidden_size = Fixed(lambda self: self._options["hidden_size"])
    num_layers = Fixed(lambda self: self._options["num_layers"])
    bidirectional = Fixed(lambda self: self._options["bidirectional"])
    device = fixed_device()

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: DeviceLike = None,
    ) -> None:
        if hidden_size < 1 or num_layers < 1:
            raise InvalidArgument(f"{type(self).__name__}: hidden_size and num_layers must be positive")
        self._options: dict[str, Any] = {
            "hidden_size": hidden_size,
            "num_layers": num_layers,
            "bidirectional": bidirectional,
            "dropout": dropout,
        }
        self.batch_first, self._has_bias = batch_first, bias
        self._suffixes: list[str] = []
        rows = self._gates * hidden_size
        for layer in range(num_layers):
            columns = hidden_size * (1 + bidirectional) if layer else input_size
            for suffix in [f"l{layer}", f"l{layer}_reverse"][: 1 + bidirectional]:
                shapes: dict[str, Sequence[int]] = {"weight_ih": (rows, columns), "weight_hh": (rows, hidden_size)}
                if bias:
                    shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
                for name, shape in shapes.items():
                    setattr(self, f"{name}_{suffix}", uniform(shape, hidden_size, device))
                self._suffixes.append(suffix)

    @property
    def dropout(self) -> Any:
        return vars(self).get("dropout", self._options["dropout"])

    @dropout.setter
    def dropout(self, value: Any) -> None:
        # A subclass may have a part of this name.
        vars(self)["dropout"] = value
        if not callable(value) and "_options" in vars(self):
            self._options = {**self._options, "dropout": value}

    def _named(self, kind: str) -> list[Tensor]:
        return [getattr(self, f"{kind}_{side}_{suffix}") for suffix in self._suffixes for side in ("ih", "hh")]

    def _run(self, x: Operand, states: Sequence[Operand]) -> tuple[Tensor, list[Tensor]]:
        matrices = self._named("weight")
        biases = self._named("bias") if self._has_bias else [xp.zeros_like(matrix[:, 0]) for matrix in matrices]
        x, *first = (checked_input(self, operand, matrices[0]) for operand in (x, *states))
        single = x.ndim == 2
        if single:
            x, *first = (xp.expand_dims(operand, 1) for operand in (x, *first))
        elif self.batch_first:
            x = xp.swapaxes(x, 0, 1)
        weights = xp.concat([*matrices, *biases], axis=None)
        y, *last = rnn(x, weights, *first, mode=self._mode, training=self.training, **self._options)
        if single:
            return y[:, 0], [state[:, 0] for state in last]
        return xp.swapaxes(y, 0, 1) if self.batch_first else y, last


class _OneState(_Recurrent):
    def forward(self, x: Operand, hx: Operand | None = None) -> tuple[Tensor, Tensor]:
        y, (h,) = self._run(x, [] if hx is None else [hx])
        return y, h


class RNN(_OneState):
    """Elman layers with `"tanh"` or `"relu"`. A call takes `x` and an optional `h0`, and returns `(y, h)`."""

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: DeviceLike = None,
    ) -> None:
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, device=device)

    @property
    def nonlinearity(self) -> str:
        return self._mode.removeprefix("rnn_")

    @nonlinearity.setter
    def nonlinearity(self, name: str) -> None:
        if name not in ("tanh", "relu"):
            raise InvalidArgument(f"RNN: nonlinearity must be 'tanh' or 'relu', not {quote(name)}")
        self._mode = f"rnn_{name}"


class GRU(_OneState):
    """Gated recurrent layers. A call takes `x` and an optional `h0`, and returns `(y, h)`."""

    _mode, _gates = "gru", 3


class LSTM(_Recurrent):
    """Long short-term memory layers. A call takes `x` and an optional `(h0, c0)`, and returns `(y, (h, c))`."""

    _mode, _gates = "lstm", 4

    def forward(self, x: Operand, hx: tuple[Operand, Operand] | None = None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise InvalidType("LSTM: the first state is a pair (h0, c0)")
        y, (h, c) = self._run(x, hx or ())
        return y, (h, c)
