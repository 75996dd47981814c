"""A row of the op table, and the checks that all ops share."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Attribute
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import Error, InvalidArgument, InvalidType, LimitExceeded, quote
from teletensor_protocol.limits import MAX_OPERANDS
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Spec, broadcasts_to

TABLE: dict[str, "Op"] = {}


class Operand(NamedTuple):
    name: str
    optional: bool
    variadic: bool
    written: bool


class Op:
    """Declares an op and enters it in the table. A name that starts with `_` is not listed.

    `operands` names them in order: `bias?` may be absent, `*arrays` takes the rest, and `dest!` is changed
    in place (`mean!?` for both). The `rule` gets a spec for each, None if absent, and the attributes by
    keyword. A rule that names the keyword `supported` also gets the device's dtypes.

    With `waits`, the client waits for the op, so that a failure raises on the calling line.
    """

    def __init__(
        self,
        name: str,
        rule: Callable[..., Plan],
        operands: str = "x",
        /,
        *,
        waits: bool = False,
        **attributes: Attribute,
    ) -> None:
        if TABLE.setdefault(name, self) is not self:
            raise ValueError(f"the op {name} is declared twice")
        self.name = name
        self.rule = rule
        self.operands = tuple(
            Operand(word.strip("*!?"), "?" in word, "*" in word, "!" in word) for word in operands.split()
        )
        self.attributes = attributes
        self.waits = waits
        self.writes = tuple(i for i, operand in enumerate(self.operands) if operand.written)
        self._fixed = sum(not operand.variadic for operand in self.operands)
        self._wants_supported = "supported" in inspect.signature(rule).parameters

    def __repr__(self) -> str:
        return f"Op({self.name})"

    def blame(self, error: Error) -> Error:
        """The same error, with this op's name in front."""
        return type(error)(f"{self.name.lstrip('_')}: {error}")

    def canonical(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """All the attributes in their declared order, with defaults filled in."""
        if not (attrs or self.attributes):
            return {}
        try:
            if not attrs.keys() <= self.attributes.keys():
                unknown = min(attrs.keys() - self.attributes.keys())
                known = ", ".join(self.attributes) or "none"
                raise InvalidArgument(f"there is no attribute {quote(unknown)}; it has {known}")
            return {
                name: attribute.canonical(name, attrs.get(name, attribute.default))
                for name, attribute in self.attributes.items()
            }
        except Error as error:
            raise self.blame(error) from None

    def changed(self, specs: Sequence[Spec | None], attrs: Mapping[str, Any], out: Spec | None = None) -> list[int]:
        """The positions of the operands that a call changes in place. `out` follows the others."""
        written = [i for i in self.writes if specs[i] is not None] if self.writes else []
        return written if out is None else [*written, len(specs)]

    def pad(self, operands: Sequence[Any]) -> list[Any]:
        """The operands, with None for trailing ones that were left out."""
        return [*operands, *[None] * (self._fixed - len(operands))]

    def plan(
        self,
        specs: Sequence[Spec | None],
        attrs: Mapping[str, Any],
        supported: Collection[DType],
        out: Spec | None = None,
    ) -> Plan:
        """Check a call, given canonical attributes and the device's dtypes, and work out its results."""
        try:
            specs = self.pad(specs)
            self._check_operands(specs, self.changed(specs, attrs))
            extra = {"supported": supported} if self._wants_supported else {}
            plan = self.rule(*specs, **attrs, **extra)
            _check_plan(plan, specs, supported)
            if out is not None:
                _check_out(plan, out)
        except Error as error:
            raise self.blame(error) from None
        return plan

    def _check_operands(self, specs: Sequence[Spec | None], changed: Collection[int]) -> None:
        if len(specs) > MAX_OPERANDS:
            raise LimitExceeded(f"{len(specs):,} operands are more than the limit of {MAX_OPERANDS:,}")
        if len(specs) > self._fixed == len(self.operands):
            names = ", ".join(operand.name for operand in self.operands) or "none"
            raise InvalidArgument(f"its operands are {names}, but {len(specs)} came")
        for position, spec in enumerate(specs):
            if spec is not None and position not in changed:
                continue
            operand = self.operands[min(position, len(self.operands) - 1)]
            if spec is None and not operand.optional:
                raise InvalidType(f"the operand {operand.name} is required")
            if spec is not None:
                _check_writable(spec, operand.name)


def _check_writable(spec: Spec, name: str) -> None:
    if spec.number or spec.weak:
        raise InvalidType(f"{name} is changed in place, so it must be a tensor, not a number")
    if spec.readonly:
        raise InvalidArgument(f"{name} is read-only, as are broadcast views and other users' tensors")


def _check_plan(plan: Plan, specs: Sequence[Spec | None], supported: Collection[DType]) -> None:
    for view in plan.views:
        _check_viewable(specs[view.operand])
    if plan.narrow is not None or plan.edits_copy:
        _check_viewable(specs[0])
    for result in plan.results:
        if result.dtype not in supported:
            raise _unsupported(result.dtype)
    for position, spec in enumerate(specs):
        if spec is not None:
            cast = plan.cast(position)
            dtype = spec.dtype if cast is None else cast
            if isinstance(dtype, np.dtype) and dtype not in supported:
                raise _unsupported(dtype)


def _check_viewable(spec: Spec | None) -> None:
    if spec is None or spec.number:
        raise InvalidType("expected a tensor, not a number")


def _unsupported(dtype: DType) -> Error:
    return InvalidType(f"this device cannot compute in {dtype}")


def _check_out(plan: Plan, out: Spec) -> None:
    _check_writable(out, "out")
    if len(plan.results) != 1 or plan.dynamic:
        raise InvalidArgument("out needs an op with one result, whose shape does not depend on the data")
    if plan.donates:
        raise InvalidArgument("the result is the first operand itself, so there can be no out")
    (result,) = plan.results
    if not broadcasts_to(result.shape, out.shape):
        raise InvalidArgument(f"the result has shape {result.shape}, but out has shape {out.shape}")
    if not dtypes.can_cast_same_kind(result.dtype, out.dtype):
        raise InvalidType(f"the result is {result.dtype}, which cannot be written to out of {out.dtype}")
