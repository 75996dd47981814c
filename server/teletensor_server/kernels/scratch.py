"""How much memory a call takes besides its operands and results."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.plan import Pass, Plan
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Engine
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

    def size(spec: Spec, dtype: DType) -> int:
        return spec.size * (dtypes.widened(dtype) if kernel.widen else dtype).itemsize

    total, sizes, row_major = 0, [size(result, result.dtype) for result in plan.results], True
    for position, spec in enumerate(specs):
        cast = plan.cast(position)
        if spec is None or spec.number or cast is Pass.AS_NUMBER:
            continue
        dtype = spec.dtype if cast is None else cast
        sizes.append(size(spec, dtype))
        row_major = row_major and spec.is_row_major
        total += spec.size * dtype.itemsize * (dtype != spec.dtype)
        total += sizes[-1] * (kernel.widen and dtype in dtypes.HALVES)
        total += spec.nbytes * (not engine.negative_strides and min(spec.strides, default=0) < 0)
    for result in plan.results:
        # The kernel's own result may be wider, or laid out like its operands, and is then copied.
        if (kernel.widen and result.dtype in dtypes.HALVES) or not (row_major or takes_out):
            total += size(result, result.dtype)
    if callable(kernel.scratch):
        return total + kernel.scratch(*specs, **named_by(kernel.scratch, {**settings, "library": engine.library}))
    return total + math.ceil(kernel.scratch * max(sizes, default=0))
