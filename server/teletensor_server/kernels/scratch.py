"""How much memory a call takes besides its operands and results."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.plan import Pass, Plan
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Engine
from teletensor_server.engines.scratch import allocated_by
from teletensor_server.kernels.registry import Kernel, named_by


def scratch_bytes(
    plan: Plan,
    specs: Sequence[Spec | None],
    kernel: Kernel,
    settings: Mapping[str, Any],
    engine: Engine,
    *,
    takes_out: bool,
) -> int:
    """The most that a call holds at one time besides its operands and results."""
    total, row_major, arrays, results = 0, True, [*specs], []
    for position, spec in enumerate(specs):
        cast = plan.cast(position)
        if spec is None or cast is Pass.AS_NUMBER:
            continue
        converted = spec if cast is None or cast is spec.dtype else spec._replace(dtype=cast)
        arrays[position] = wide = _widened(converted, kernel)
        if not spec.number:
            row_major = row_major and spec.is_row_major
            if wide is not spec:
                total += converted.nbytes * (converted != spec) + wide.nbytes * (wide != converted)
            total += reversed_bytes(engine, spec)
    for result in plan.results:
        results.append(wide := _widened(result, kernel))
        # The kernel's own result may be wider, or laid out like its operands, and is then copied.
        if wide != result or not (row_major or takes_out):
            total += wide.nbytes
    if isinstance(kernel.function, str):
        return total + allocated_by(getattr(engine.xp, kernel.function), *arrays)
    if callable(kernel.scratch):
        return total + kernel.scratch(*arrays, **named_by(kernel.scratch, {**settings, "xp": engine.xp}))
    if not kernel.scratch:
        return total
    return total + math.ceil(kernel.scratch * max((x.nbytes for x in (*arrays, *results) if x), default=0))


def reversed_bytes(engine: Engine, *specs: Spec | None) -> int:
    """The copies that it takes to read these once, or to write them."""
    return 0 if engine.negative_strides else sum(x.nbytes for x in specs if x and min(x.strides, default=0) < 0)


def _widened(spec: Spec, kernel: Kernel) -> Spec:
    dtype = dtypes.widened(spec.dtype) if kernel.widen else spec.dtype
    return spec if dtype is spec.dtype else spec._replace(dtype=dtype)
