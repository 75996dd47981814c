"""The private ops behind PyTorch's general ops allocate no more than they are charged."""

import pytest
import torch

import teletensor.torch
from tests.conftest import DEVICES
from tests.ops.test_scratch import LARGE, LAYOUTS, SLACK, engine_of
from tests.support.allocations import measure
from tests.support.spy import spying

CALLS = {
    "_addmm": lambda x, i: torch.baddbmm(*[x.bfloat16()] * 3, beta=2, alpha=3),
    "_checked": lambda x, i: i // (i + 1),
    "_positions": lambda x, i: x.gather(0, i.int()),
    "_accumulate": lambda x, i: x.scatter_add(0, i, x),
    "_reduce_at": lambda x, i: x.scatter_reduce(0, i, x, "amax"),
    "_special": lambda x, i: torch.special.i0e(x),
    "_lu_factor": lambda x, i: torch.linalg.lu_factor_ex(x),
    "_try_cholesky": lambda x, i: torch.linalg.cholesky_ex(x),
    "_solve_triangular": lambda x, i: torch.linalg.solve_triangular(x[0], x, upper=True),
    "_matrix_exp": lambda x, i: torch.linalg.matrix_exp(x),
}


@pytest.mark.parametrize(
    "layouts", [LAYOUTS[3:4], pytest.param(LAYOUTS, marks=pytest.mark.slow)], ids=["single", "all"]
)
@pytest.mark.parametrize("name", CALLS)
def test_scratch(cpu, name, layouts):
    place = teletensor.torch.device(cpu.device())
    for shape in ((4, 192, 192), (2048, 8, 8)):
        x, i = torch.rand(shape, dtype=torch.float64).to(place), torch.randint(4, shape).to(place)
        with spying() as calls:
            CALLS[name](x, i)
        (call,) = (call for call in calls if call.op.name == name)
        for device in DEVICES:
            for layout in layouts:
                usage = measure(engine_of(device), call.op, call.operands, call.attrs, layout)
                assert usage.allocated <= usage.charged + SLACK[LARGE] // 4, (device, layout.__name__, usage)
