"""A session's call on a GPU, which is only queued there. It leaves its checks of values unread if it can."""

from collections.abc import Sequence
from typing import Any

from teletensor_server.kernels import registry
from teletensor_server.kernels.checks import PUT_OFF
from teletensor_server.memory.checks import Check, Checks, Unchecked
from teletensor_server.memory.values import Result, Storage
from teletensor_server.runtime.call import Call
from teletensor_server.runtime.op_context import OpContext


class QueuedCall(Call):
    def __init__(self, *signature: Any) -> None:
        super().__init__(*signature)
        self._shared = {*self.writes, *(view.operand for view in self.plan.views)}
        """The operands whose storage it changes or hands out."""
        self._reaches_out = self.op in registry.AFTER_FAILURE or not (self.result_count or self.writes)
        """Whether it tells other servers of its operands, or changes the session by them."""

    def run(self, context: OpContext, operands: list[Any], site: int, may_defer: bool = True) -> Sequence[Result]:
        context.queued.add(self.engine)
        try:
            return self._run(context, operands, site)
        except Exception as error:
            return self.fail(context, error, site)

    def _run(self, context: OpContext, operands: list[Any], site: int) -> Sequence[Result]:
        checks, mask = context.open_checks(), 0
        storages = {i: operands[i].storage for i, _ in self._tensors if operands[i].spec is not None}
        for storage in storages.values():
            mask |= _mask(storage, checks)
        shared = [storages[i] for i in self._shared if i in storages]
        is_own = self.plan.donates and not any(storage.lock for storage in shared)
        is_contained = not self._reaches_out and (is_own or not shared)
        if mask and not is_contained:
            # Storage that would be spoiled anyway has no values to protect.
            if self._reaches_out or any(_mask(storage, checks) != mask for storage in shared):
                Unchecked(checks, mask).verify()
            elif self.has_effects:
                checks.of_writes |= mask
        own: list[Check] = []
        token = PUT_OFF.set(own if is_contained else None)
        try:
            results = super().run(context, operands, site)
        finally:
            PUT_OFF.reset(token)
        return self._marked(context, results, Unchecked(checks, mask), own, site) if mask or own else results

    def _marked(
        self, context: OpContext, results: Sequence[Result], inherited: Unchecked, own: list[Check], site: int
    ) -> Sequence[Result]:
        checks, mask = inherited
        if checks.is_read:
            inherited.verify()
            checks, mask = context.open_checks(), 0
        for check in own:
            mask |= checks.add(check, self.engine, self.op, site)
        for result in results if mask else ():
            if result.spec is None:
                # What a failed check let through may be the cause.
                return [checks.failure(mask) or result] * len(results)
            result.storage.unchecked = Unchecked(checks, mask)
        return results


def _mask(storage: Storage, checks: Checks) -> int:
    """Those of `checks` that the storage depends on. Any earlier ones have been read, and it raises if one failed."""
    if isinstance(storage.unchecked, Unchecked) and storage.unchecked.checks is checks:
        return storage.unchecked.mask
    storage.verify()
    return 0
