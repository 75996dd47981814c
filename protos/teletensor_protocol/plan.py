"""What an op's rule works out from the specs of its operands."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import OutOfRange
from teletensor_protocol.spec import Spec


class Pass(Enum):
    AS_NUMBER = "as a Python number"
    """For a number or a 0-d tensor that the kernel needs on the host, such as a position."""


Cast: TypeAlias = DType | Pass | None
"""How an operand reaches the kernel. None means as an array of its own dtype."""


class Term(NamedTuple):
    """The part of a view's offset that an integer operand decides."""

    operand: int
    stride: int
    low: int
    high: int
    """The operand must lie from `low` to `high`, both included."""
    length: int
    """That of the axis, which a negative operand counts back from."""

    def offset(self, position: int) -> int:
        if not self.low <= position <= self.high:
            raise OutOfRange(f"index {position} is out of range for an axis of length {self.length}")
        return (position + self.length if position < 0 else position) * self.stride


class View(NamedTuple):
    """A view of an operand's storage, with its offset counted from the operand's own."""

    spec: Spec
    offset: int = 0
    terms: tuple[Term, ...] = ()
    operand: int = 0


class Plan(NamedTuple):
    """The results of a call, and how the server is to get them."""

    results: tuple[Spec, ...] = ()
    """Empty for an op that only writes in place."""
    casts: tuple[Cast, ...] | DType = ()
    """One for each of the first operands, or one dtype for all."""
    attrs: Mapping[str, Any] = MappingProxyType({})
    """Settings that the rule has worked out for the kernel. They add to, or replace, the op's attributes."""
    views: tuple[View, ...] = ()
    """If there are any, they are the results, and no kernel runs."""
    narrow: View | None = None
    """The kernel gets this view in place of the first operand."""
    edits_copy: bool = False
    """The result is a row-major copy of the first operand. The kernel gets the copy and changes it."""
    donates: bool = False
    """The first operand is given up, and is the result. So a failure spoils the result, and is no failed write."""
    dynamic: bool = False
    """The results' shapes depend on the data, so only their ranks and dtypes hold."""

    @staticmethod
    def new(shape: Iterable[int], dtype: DType, casts: Sequence[Cast] | DType = (), /, **attrs: Any) -> "Plan":
        """One fresh result."""
        return Plan((Spec.new(shape, dtype),), casts if isinstance(casts, np.dtype) else tuple(casts), attrs)

    @staticmethod
    def of_views(*views: View | Spec) -> "Plan":
        """Results that share storage with an operand: the first, from its start, for a bare spec."""
        whole = tuple([view if isinstance(view, View) else View(view) for view in views])
        return Plan(tuple([view.spec for view in whole]), views=whole)

    def cast(self, operand: int) -> Cast:
        if not isinstance(self.casts, tuple):
            return self.casts
        return self.casts[operand] if operand < len(self.casts) else None
