"""Private ops that a function issues in place of its own op, for the sake of gradients."""

from collections.abc import Callable
from typing import Any

from teletensor_protocol.errors import Error
from teletensor_protocol.op import Op
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Spec


class StandIn(Op):
    """A private op whose errors name the public `op`, since that is what the user called."""

    def __init__(self, op: Op, name: str, rule: Callable[..., Plan], operands: str, /, **attributes: Any) -> None:
        super().__init__(name, rule, operands, **attributes)
        self.op = op

    def blame(self, error: Error) -> Error:
        return self.op.blame(error)


class Keeping(StandIn):
    """The private twin of `op`, which also returns by-products such as a mask or the batch's statistics.

    Each function in `by_products` gives the spec of one, from the plan of `op` and its operands' specs. One kernel
    serves both ops: for the twin it gets `keep=True`, and returns the by-products after the results.
    """

    def __init__(self, op: Op, *by_products: Callable[..., Spec]) -> None:
        def rule(*specs: Spec | None, **attrs: Any) -> Plan:
            plan = op.rule(*specs, **attrs)
            kept = [by_product(plan, *specs) for by_product in by_products]
            return plan._replace(results=(*plan.results, *kept), attrs={**plan.attrs, "keep": True})

        operands = " ".join(o.name + "!" * o.written + "?" * o.optional for o in op.operands)
        super().__init__(op, f"_{op.name}_keeping", rule, operands, **op.attributes)
        self.kept = len(by_products)
