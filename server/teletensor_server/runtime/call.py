"""One checked signature, ready to run on any operands that fit it. Every op on the server runs here."""

import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import call
from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import Cancelled, InternalError, InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.plan import View
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Engine
from teletensor_server.errors import typed
from teletensor_server.kernels import registry
from teletensor_server.kernels.scope import Scope
from teletensor_server.kernels.scratch import reversed_bytes, scratch_bytes
from teletensor_server.memory.accounts import HANDLE_BYTES, Account, Reservation
from teletensor_server.memory.values import Result, SpoiledOperand, Storage, Value, allocate, from_number, usable
from teletensor_server.memory.writes import Access, locked
from teletensor_server.runtime import turns
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.runtime.operands import as_number, is_viewable, loader

_new = object.__new__


class Call:
    """Operands are values, numbers or None, as their specs say. The tensor for `out` comes last."""

    def __init__(
        self, op: Op, specs: Sequence[Spec | None], attrs: Mapping[str, Any], engine: Engine, out: Spec | None = None
    ) -> None:
        self.op = op
        self.engine = engine
        self.plan = plan = op.plan(specs, attrs, _supported(engine.dtypes), out)
        self.out = out
        self._attrs = attrs
        specs = op.pad(specs)
        self.specs = specs if out is None else [*specs, out]
        self.result_count = len(plan.results) if out is None else 0
        self.results: Sequence[Spec] | None = None if plan.dynamic else plan.results[: self.result_count]
        self.writes: Sequence[int] = op.changed(specs, attrs, out)
        self.has_effects = bool(self.writes) and not plan.donates
        self._tensors = [(i, _interned(spec)) for i, spec in enumerate(self.specs) if spec and not spec.number]
        self.depth = self.charge = 0
        self.wants_scope = self.is_pure = False
        self.fusible: Shape | None = None
        """The shape that it would be swept over, for a subclass that can `defer`."""
        # Not a bound method, whose cycle would leave each dead call to the garbage collector.
        self._execute: Callable[[Call, OpContext, Account, list[Any]], Sequence[Value]] = Call._views
        if plan.views:
            return

        settings = {**attrs, **plan.attrs, "result": plan.results[0] if plan.results else None}
        seen = [plan.narrow.spec, *specs[1:]] if plan.narrow else specs
        kernel = registry.find(op, engine.library, seen, {**settings, "emulated": engine.emulated})
        if kernel is None:
            raise InternalError(f"{op.name}: there is no kernel for {engine.name}")
        self.kernel = kernel
        function = kernel.bind(engine, settings)
        self.function = self._writer = (
            function if kernel.elementwise else engine.tuned(function, (*seen, *plan.results))
        )
        self.loaders = [loader(spec, plan.cast(i), kernel.widen, engine) for i, spec in enumerate(seen)]
        self.wants_scope = kernel.wants_scope
        self.takes_out = (
            kernel.elementwise
            and engine.takes_out(self.function)
            and not (kernel.widen and plan.results[0].dtype in dtypes.HALVES)
        )
        fresh = plan._replace(results=()) if plan.donates else plan
        self._scratch = scratch_bytes(fresh, seen, kernel, settings, engine, takes_out=self.takes_out)
        targets = [0] if plan.edits_copy else [i for i in self.writes if i < len(specs)]
        if targets or out:
            copied = specs[0] if plan.edits_copy else None
            self._scratch += reversed_bytes(engine, out, *(seen[i] for i in targets), copied)
        self.charge = self._scratch
        for spec in () if plan.dynamic else fresh.results:
            self.charge += spec.nbytes + HANDLE_BYTES
        sources = [i for i, _ in self._tensors if i < len(specs) and i not in targets]
        # `x[i] += 1` ends with `x[i] = x[i]`.
        self._access = Access(self.loaders, targets, sources, pointwise=plan.narrow is not None and sources == [1])
        self.is_pure = len(plan.results) == 1 and not (targets or plan.narrow or plan.dynamic or self.wants_scope)
        """Whether the kernel just gives one result from its arrays."""
        if plan.results and not (self.writes or plan.dynamic or self.wants_scope or self._has_elements()):
            self._execute = Call._empty
        elif self.is_pure and out is None:
            self._execute, self._result = Call._single, _interned(plan.results[0])
            # The libraries lay a result out like its operands, and NumPy makes a 0-d one a scalar.
            self._allocates = self.takes_out and not (
                plan.results[0].shape and all(spec.is_row_major for _, spec in self._tensors)
            )
        elif self.takes_out and out and out[:2] == plan.results[0][:2] and is_viewable(out, engine):
            # An element-wise primitive cannot fail halfway, so it may write straight to `out`.
            self._execute, self._writer = Call._in_place, partial(into_last, self.function)
            self._access = Access([*self.loaders, Value.read], self.writes, sources, pointwise=True)
        else:
            self._execute = Call._general if plan.results or plan.narrow or self.wants_scope else Call._in_place
        # A collective waits for others, who may be waiting for their turn.
        if engine.on_host and turns.is_large(kernel, *seen, *plan.results) and op not in registry.AFTER_FAILURE:
            self._execute = partial(turns.in_turn, self._execute, kernel.calls_blas or engine.library == "torch")

    def _has_elements(self) -> bool:
        for result in self.plan.results:
            if 0 not in result.shape:
                return True
        return any(spec.shape and spec.size for _, spec in self._tensors)

    def run(self, context: OpContext, operands: list[Any], site: int, may_defer: bool = True) -> Sequence[Result]:
        """Never raises: a failure spoils the results, and is reported if the op was to write."""
        engine = self.engine
        if context.chain is not None and not context.chain.allows(self, operands):
            context.settle()
        try:
            if context.cancelled:
                raise Cancelled("cancelled before it ran")
            account, named = context.accounts[engine], False
            account.site = site
            for position, spec in self._tensors:
                value = operands[position]
                if (value.spec is not spec and value.spec != spec) or value.storage.engine is not engine:
                    operands[position] = value = self._refit(context, value, spec)
                if value.storage.lock is not None:
                    named = True
            if self.fusible and may_defer and (results := self.defer(context, operands, site)) is not None:
                return results
            if named or context.is_watched:
                return self._execute_with_care(context, account, operands, site)
            return self._execute(self, context, account, operands)
        except Exception as error:
            return self.fail(context, error, site)

    def fail(self, context: OpContext, error: Exception, site: int) -> Sequence[Result]:
        cause = error if isinstance(error, SpoiledOperand) else self.op.blame(typed(error))
        traceback.clear_frames(error.__traceback__)  # What the call has reserved is no holder of memory.
        spoiled = context.spoil(cause, site, self.engine)
        if follow_up := registry.AFTER_FAILURE.get(self.op):
            follow_up(context, spoiled.error(), **registry.named_by(follow_up, self._attrs))
        if self.has_effects or not self.result_count:
            context.report(spoiled)
        return [spoiled] * self.result_count

    def defer(self, context: OpContext, operands: list[Any], site: int) -> Sequence[Value] | None:
        """Put the call off and give what stands for its results, or None if it must run now."""

    def _refit(self, context: OpContext, result: Result, spec: Spec) -> Value:
        """Only a recorded function's number may come from another device."""
        value = usable(result)
        if value.spec == spec and spec.weak:
            return from_number(context.accounts[self.engine], as_number(value), spec)
        device = value.storage.engine.name
        raise InvalidArgument(f"expected {spec!r} on {self.engine.name}, but got {value.spec!r} on {device}")

    def _execute_with_care(
        self, context: OpContext, account: Account, operands: list[Any], site: int
    ) -> Sequence[Value]:
        """Under the locks of named storage, and timed or searched for NaNs if the session has asked for that."""
        with locked([operands[i] for i, _ in self._tensors], [operands[i] for i in self.writes], context.journal):
            if context.nans is None or (self.plan.views and self.out is None):
                return self._execute_timed(context, account, operands, site)
            run = partial(self._execute_timed, context, account, operands, site)
            return context.nans.watch(self.op, site, *self._sources_and_targets(operands), run)

    def _execute_timed(self, context: OpContext, account: Account, operands: list[Any], site: int) -> Sequence[Value]:
        started = time.perf_counter()
        results = self._execute(self, context, account, operands)
        if context.profile is not None:
            self.engine.synchronize()
            context.profile.add(
                self.op.name, self.engine.name, self.specs, site, started, time.perf_counter() - started
            )
        return results

    def _sources_and_targets(self, operands: list[Any]) -> tuple[list[Any], list[Value]]:
        """The operands that it reads, and those that it writes."""
        operands, narrow = operands.copy(), self.plan.narrow
        if narrow and 0 in self.writes:
            operands[0] = operands[0].view(narrow.spec, _offset(narrow, operands))
        sources = [x for x, spec in zip(operands, self.specs, strict=True) if spec]
        return sources if self.out is None else sources[:-1], [operands[i] for i in self.writes]

    def _views(self, context: OpContext, account: Account, operands: list[Any]) -> Sequence[Value]:
        views = []
        for view in self.plan.views:
            views.append(operands[view.operand].handle(account, view.spec, _offset(view, operands)))
        if self.out is None:
            return views
        operands[-1].write(views[0].copy(account).read())
        return ()

    def _empty(self, context: OpContext, account: Account, operands: list[Any]) -> Sequence[Value]:
        """No elements go in or come out. A library might still allocate for the other axes, or loop over them."""
        return [allocate(account, spec) for spec in self.plan.results]

    def _single(self, context: OpContext, account: Account, operands: list[Any]) -> Sequence[Value]:
        """One fresh result. A short cut of `_general`, in which a small op takes 60% longer."""
        # `Reservation(account, self.charge)`, whose own call would take 3% of a small op's time.
        reservation, spec = _new(Reservation), self._result
        reservation.account, reservation.size = account, 0
        reservation.grow(self.charge)
        if len(operands) == 2:  # The most common case, in which `map` takes a tenth of a small op's time.
            first, second = self.loaders
            arrays = [first(operands[0]), second(operands[1])]
        else:
            arrays = [*map(call, self.loaders, operands)]
        if self._allocates:
            array = self.function(*arrays, out=self.engine.allocate(spec))
        else:
            array = self.function(*arrays) if self.takes_out else self._own(self.function(*arrays), spec, arrays)
        if self._scratch:
            reservation.release(keep=self.charge - self._scratch)
        return (Value(Storage(reservation, spec, array), 0, spec),)

    def _in_place(self, context: OpContext, account: Account, operands: list[Any]) -> Sequence[Value]:
        """No result to build. A short cut of `_general`, in which a small op takes twice as long."""
        _scratch = Reservation(account, self._scratch) if self._scratch else None
        self._access.apply(self._writer, operands, account)
        return ()

    def _general(self, context: OpContext, account: Account, operands: list[Any]) -> Sequence[Value]:
        plan, function, inputs = self.plan, self.function, operands[: len(self.loaders)]
        reservation = Reservation(account, self._scratch if plan.edits_copy else self.charge)
        try:
            scope = Scope(context, reservation, operands) if self.wants_scope else None
            if scope:
                function = partial(function, scope=scope)
            if plan.edits_copy:
                inputs[0] = inputs[0].copy(account)
            elif plan.donates:
                inputs[0] = inputs[0].handle(account, inputs[0].spec)
            results = inputs[:1] if plan.edits_copy or plan.donates else []
            if plan.narrow:
                inputs[0] = inputs[0].view(plan.narrow.spec, _offset(plan.narrow, inputs))
            returned, arrays = self._access.apply(function, inputs, account)
            if plan.results and not results:
                results = self._adopt(returned, arrays, reservation)
            for position, memo in scope.memos.items() if scope else ():
                results[position].storage.memo = memo
        finally:
            reservation.release()
        if self.out is None:
            return results
        operands[-1].write(results[0].read())
        return ()

    def _adopt(self, returned: Any, operands: list[Array], reservation: Reservation) -> list[Value]:
        """Give a kernel's results their storage, paid for out of the call's reservation."""
        arrays = returned if isinstance(returned, (tuple, list)) else (returned,)
        results = []
        for array, spec in zip(arrays, self.plan.results, strict=True):
            spec = Spec.new(array.shape, spec.dtype) if self.plan.dynamic else spec
            storage = Storage(reservation.split(spec.nbytes + HANDLE_BYTES), spec, self._own(array, spec, operands))
            results.append(Value(storage, 0, spec))
            operands.append(storage.buffer)
        return results

    def _own(self, array: Array, spec: Spec, operands: list[Array]) -> Array:
        if array.shape != spec.shape:
            raise InternalError(f"the kernel gave shape {tuple(array.shape)}, but the rule {spec.shape}")
        return self.engine.own(array, spec.dtype, operands)


@lru_cache(maxsize=16)
def _supported(listed: tuple[DType, ...]) -> frozenset[DType]:
    """Unequal dtypes are slow to compare, and a set compares none."""
    return frozenset(listed)


@lru_cache(maxsize=4096)
def _interned(spec: Spec) -> Spec:
    """Equal specs are then mostly one object, which is quicker to compare."""
    return spec


def into_last(primitive: Callable[..., Array], *arrays: Array) -> None:
    primitive(*arrays[:-1], out=arrays[-1])


def _offset(view: View, operands: Sequence[Any]) -> int:
    offset = view.offset
    for term in view.terms:
        offset += term.offset(int(as_number(operands[term.operand]).real))
    return offset
