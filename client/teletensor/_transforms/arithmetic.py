"""Arithmetic among a recorded function's numbers, which the server does in 64 bits and Python without bounds."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from teletensor._core.dispatch import is_number
from teletensor._core.signatures import Signature
from teletensor._core.tensor import Tensor
from teletensor._core.tracing import Record
from teletensor_protocol.spec import number_spec

_OPERATORS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "negative": operator.neg,
    "positive": operator.pos,
    "square": lambda x: x**2,
    "pow": pow,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "bitwise_invert": operator.invert,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_left_shift": operator.lshift,
    "bitwise_right_shift": operator.rshift,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


class Arithmetic:
    """The calls that Python's own operators would have made, had the function been given its numbers as they are."""

    def __init__(self) -> None:
        self.known: set[int] = set()
        """The ids of the tensors that stand for Python numbers."""
        self._steps: list[tuple[Callable[..., Any], list[tuple[int, Any]], int, object]] = []

    def note(self, record: Record) -> None:
        signature, inputs, outputs, _ = record
        if self.known and isinstance(signature, Signature) and signature.op.name in _OPERATORS and outputs:
            operands = [(x._handle.id, None) if type(x) is Tensor else (0, x) for x in inputs]
            if all(id in self.known or type(x) in (bool, int, float, complex) for id, x in operands):
                self.known.add(id := outputs[0]._handle.id)
                self._steps.append((_OPERATORS[signature.op.name], operands, id, outputs[0].dtype))

    def agrees(self, numbers: Mapping[int, Any]) -> bool:
        """Whether for these inputs, by id, Python would raise nothing, and give numbers of the server's dtypes."""
        values = dict(numbers)
        for function, operands, result, dtype in self._steps:
            try:
                values[result] = value = function(*(values.get(id, x) for id, x in operands))
            except (ArithmeticError, TypeError, ValueError):
                return False
            if not is_number(value) or number_spec(value).dtype != dtype:
                return False
        return True
