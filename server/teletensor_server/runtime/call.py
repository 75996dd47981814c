"""One checked signature, ready to run on any operands that fit it. Every op on the server runs here."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from operator import call
from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.errors import Cancelled, InternalError, InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.plan import View
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Engine
from teletensor_server.kernels import registry
from teletensor_server.kernels.scope import Scope
from teletensor_server.kernels.scratch import scratch_bytes
from teletensor_server.memory.accounts import HANDLE_BYTES, Account
from teletensor_server.memory.locks import hold_all
from teletensor_server.memory.values import (
    Result,
    SpoiledOperand,
    Storage,
    Value,
    allocate,
    borrowed,
    from_number,
    usable,
)
from teletensor_server.runtime.context import Context, typed
from teletensor_server.runtime.fusion import chain
from teletensor_server.runtime.operands import Loader, as_number, loader


class Call:
    """Operands are values, numbers or None, as their specs say. The tensor for `out` comes last."""

    def __init__(
        self, op: Op, specs: Sequence[Spec | None], attrs: Mapping[str, Any], engine: Engine, out: Spec | None = None
    ) -> None:
        self.op = op
        self.engine = engine
        self.plan = plan = op.plan(specs, attrs, engine.dtypes, out)
        self.out = out
        self._attrs = attrs
        specs = op.pad(specs)
        self.specs = specs if out is None else [*specs, out]
        self.result_count = len(plan.results) if out is None else 0
        self.results: Sequence[Spec] | None = None if plan.dynamic else plan.results[: self.result_count]
        self.depth = 0
        self.writes: Sequence[int] = op.changed(specs, attrs, out)
        self.has_effects = bool(self.writes) and not plan.donates
        self._tensors = [(i, _interned(spec)) for i, spec in enumerate(self.specs) if spec and not spec.number]
        # Not a bound method, whose cycle would leave each dead call to the garbage collector.
        self._execute: Callable[[Call, Context, Account, list[Any]], Sequence[Value]] = Call._general
        self.fusible: Shape | None = None
        self.is_light = True
        """Whether it takes little time and memory."""
        if plan.views:
            self._execute = Call._views
            return

        settings = {**attrs, **plan.attrs, "result": plan.results[0] if plan.results else None}
        seen = [plan.narrow.spec, *specs[1:]] if plan.narrow else specs
        kernel = registry.find(op, engine.library, seen, settings)
        if kernel is None:
            raise InternalError(f"{op.name}: there is no kernel for {engine.name}")
        self.kernel = kernel
        self.function = kernel.bind(engine, settings)
        self.loaders: list[Loader] = [loader(s, plan.cast(i), kernel.widen, engine) for i, s in enumerate(seen)]
        self._wants_scope = kernel.wants_scope
        self._edited = [0] if plan.edits_copy else [i for i in self.writes if i < len(specs)]
        self._only_read = [i for i, _ in self._tensors if i < len(specs) and i not in self._edited]
        self.takes_out = (
            kernel.elementwise and engine.takes_out(self.function) and plan.results[0].dtype not in dtypes.HALVES
        )
        fresh = replace(plan, results=()) if plan.donates else plan
        self._scratch = scratch_bytes(fresh, seen, kernel, settings, engine, takes_out=self.takes_out)
        self._sizes = [] if plan.dynamic else [spec.nbytes + HANDLE_BYTES for spec in fresh.results]
        self._charge = self._scratch + sum(self._sizes)
        self.is_light = self._charge < chain.MIN_ELEMENTS and not self._wants_scope
        self.is_pure = len(plan.results) == 1 and not (self._edited or plan.narrow or plan.dynamic or self._wants_scope)
        """Whether the kernel just gives one result from its arrays."""
        self.fusible = chain.fusible_shape(self)
        arrays = [*plan.results, *(spec for _, spec in self._tensors if spec.shape)]
        if plan.results and not (self.writes or plan.dynamic or self._wants_scope or any(x.size for x in arrays)):
            self._execute = Call._empty
        elif self.is_pure and out is None:
            self._execute, self._result = Call._single, _interned(plan.results[0])
            # The libraries lay a result out like its operands, and NumPy makes a 0-d one a scalar.
            self._allocates = self.takes_out and not (
                plan.results[0].shape and all(spec.is_row_major for _, spec in self._tensors)
            )
        elif self.takes_out and out is not None and (out.shape, out.dtype) == plan.results[0][:2]:
            self._execute = Call._direct
        elif self._edited and not (plan.results or plan.narrow or self._wants_scope):
            self._execute = Call._in_place

    def run(self, context: Context, operands: list[Any], site: int) -> Sequence[Result]:
        """Never raises: a failure spoils the results, and is reported if the op was to write."""
        engine = self.engine
        if context.chain is not None and not context.chain.allows(self, operands):
            context.settle()
        try:
            if context.cancelled:
                raise Cancelled("cancelled before it ran")
            guarded = False
            for position, spec in self._tensors:
                value = operands[position]
                if (value.spec is not spec and value.spec != spec) or value.storage.account.engine is not engine:
                    operands[position] = value = self._refit(context, value, spec)
                if value.storage.guard is not None:
                    guarded = True
            if self.fusible and context.fuses and (results := chain.defer(self, context, operands, site)) is not None:
                return results
            if guarded or context.profile is not None:
                return self._execute_with_care(context, operands)
            return self._execute(self, context, context.accounts[engine], operands)
        except SpoiledOperand as operand:
            spoiled = operand.spoiled
        except Exception as error:
            spoiled = context.spoil(self.op.blame(typed(error, engine)), site)
        if follow_up := registry.AFTER_FAILURE.get(self.op):
            follow_up(context, spoiled.error(), **registry.named_by(follow_up, self._attrs))
        if self.has_effects or not self.result_count:
            context.report(spoiled)
        return [spoiled] * self.result_count

    def _refit(self, context: Context, result: Result, spec: Spec) -> Value:
        """Only a recorded function's number may come from another device."""
        value = usable(result)
        if value.spec == spec and spec.weak:
            return from_number(context.accounts[self.engine], as_number(value), spec)
        device = value.storage.account.engine.name
        raise InvalidArgument(f"expected {spec!r} on {self.engine.name}, but got {value.spec!r} on {device}")

    def _execute_with_care(self, context: Context, operands: list[Any]) -> Sequence[Value]:
        """Under the guards of named storage, and timed if the session is being profiled."""
        guards = {operands[position].storage.guard: False for position, _ in self._tensors}
        guards.update({operands[position].storage.guard: True for position in self.writes})
        guards.pop(None, None)
        with hold_all(guards):
            started = time.perf_counter()
            results = self._execute(self, context, context.accounts[self.engine], operands)
        if context.profile is not None:
            self.engine.synchronize()
            context.profile.add(self.op.name, time.perf_counter() - started)
        return results

    def _views(self, context: Context, account: Account, operands: list[Any]) -> Sequence[Value]:
        views = [operands[v.operand].handle(account, v.spec, _offset(v, operands)) for v in self.plan.views]
        if self.out is None:
            return views
        self._write_out(operands[-1], views[0].copy(account).array)
        return ()

    def _empty(self, context: Context, account: Account, operands: list[Any]) -> Sequence[Value]:
        """No elements go in or come out. A library might still allocate for the other axes, or loop over them."""
        return [allocate(account, spec) for spec in self.plan.results]

    def _single(self, context: Context, account: Account, operands: list[Any]) -> Sequence[Value]:
        """The common case, and a short cut of `_general`: one fresh result."""
        account.charge(self._charge)
        storage, spec = Storage(None, account, self._charge), self._result
        if self._allocates:
            array = self.function(*map(call, self.loaders, operands), out=self.engine.allocate(spec))
        elif self.takes_out:
            array = self.function(*map(call, self.loaders, operands))
        else:
            arrays = [*map(call, self.loaders, operands)]
            array = self._own(self.function(*arrays), spec, arrays)
        storage.buffer = array
        if self._scratch:
            storage.charged -= self._scratch
            account.refund(self._scratch)
        return (Value(storage, 0, spec, array),)

    def _direct(self, context: Context, account: Account, operands: list[Any]) -> Sequence[Value]:
        """A short cut of `_general` for an element-wise primitive, which cannot fail halfway."""
        *inputs, out = operands
        if out.array is None:
            return self._general(context, account, operands)
        with borrowed(account, self._scratch):
            inputs = [x.copy(account) if _overlap(x, out) and not _same_view(x, out) else x for x in inputs]
            arrays = [*map(call, self.loaders, inputs)]
            out.storage.will_change()
            self.function(*arrays, out=out.array)
        return ()

    def _in_place(self, context: Context, account: Account, operands: list[Any]) -> Sequence[Value]:
        """A short cut of `_general` for a kernel that only writes, where no two operands share storage."""
        if len({operands[position].storage for position, _ in self._tensors}) < len(self._tensors):
            return self._general(context, account, operands)
        account.charge(self._scratch)
        try:
            arrays = [*map(call, self.loaders, operands)]
            for position in self._edited:
                operands[position].storage.will_change()
            self.function(*arrays)
            for position in self._edited:
                if arrays[position] is not operands[position].array:
                    operands[position].write(arrays[position])
        finally:
            account.refund(self._scratch)
        return ()

    def _general(self, context: Context, account: Account, operands: list[Any]) -> Sequence[Value]:
        plan, scope = self.plan, Scope(context, account, operands)
        inputs = operands[: len(self.loaders)]
        try:
            scope.reserve(self._scratch if plan.edits_copy else self._charge)
            if plan.edits_copy:
                inputs[0] = inputs[0].copy(account)
            elif plan.donates:
                inputs[0] = inputs[0].handle(account, inputs[0].spec)
            results = inputs[:1] if plan.edits_copy or plan.donates else []
            if plan.narrow:
                inputs[0] = inputs[0].view(plan.narrow.spec, _offset(plan.narrow, inputs))
            edited = [inputs[position] for position in self._edited]
            if edited:
                written = [target.storage for target in edited]
                for position in self._only_read:
                    if inputs[position].storage in written and not self._assigns_to_itself(inputs):
                        inputs[position] = inputs[position].copy(account)
            arrays = [*map(call, self.loaders, inputs)]
            for target in edited:
                target.storage.will_change()
            returned = self.function(*arrays, scope=scope) if self._wants_scope else self.function(*arrays)
            for position, target in zip(self._edited, edited, strict=True):
                if arrays[position] is not target.array:
                    target.write(arrays[position])
            if plan.results and not results:
                results = self._adopt(returned, arrays, scope, account)
        finally:
            account.refund(scope.reserved)
        if self.out is None:
            return results
        self._write_out(operands[-1], results[0].array)
        return ()

    def _assigns_to_itself(self, inputs: list[Any]) -> bool:
        """`x[i] += 1` ends with `x[i] = x[i]`, which is safe without a copy."""
        return self.plan.narrow is not None and len(self._tensors) == 2 and _same_view(inputs[1], inputs[0])

    def _adopt(self, returned: Any, operands: list[Array], scope: Scope, account: Account) -> list[Value]:
        """Give a kernel's results their storage, paid for out of what the scope has reserved."""
        arrays = returned if isinstance(returned, (tuple, list)) else (returned,)
        results = []
        for array, spec in zip(arrays, self.plan.results, strict=True):
            spec = Spec.new(array.shape, spec.dtype) if self.plan.dynamic else spec
            size = spec.nbytes + HANDLE_BYTES
            if size > scope.reserved:
                scope.reserve(size - scope.reserved)
            buffer = self._own(array, spec, operands)
            scope.reserved -= size
            results.append(Value(Storage(buffer, account, size), 0, spec, buffer))
            operands.append(buffer)
        return results

    def _own(self, array: Array, spec: Spec, operands: list[Array]) -> Array:
        if array.shape != spec.shape:
            raise InternalError(f"the kernel gave shape {tuple(array.shape)}, but the rule {spec.shape}")
        return self.engine.own(array, spec.dtype, operands)

    def _write_out(self, out: Value, array: Array) -> None:
        out.storage.will_change()
        out.write(array)


@lru_cache(maxsize=4096)
def _interned(spec: Spec) -> Spec:
    """Equal specs are then mostly one object, which is quicker to compare."""
    return spec


def _offset(view: View, operands: Sequence[Any]) -> int:
    offset = view.offset
    for term in view.terms:
        offset += term.offset(int(as_number(operands[term.operand]).real))
    return offset


def _overlap(operand: object, target: Value) -> bool:
    """Whether an operand may share elements with `target`."""
    return isinstance(operand, Value) and operand.storage is target.storage


def _same_view(operand: object, target: Value) -> bool:
    place = (target.storage, target.offset, target.spec)
    return isinstance(operand, Value) and (operand.storage, operand.offset, operand.spec) == place
