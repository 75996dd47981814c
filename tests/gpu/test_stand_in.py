"""Each of the stand-in's checks finds a fault that is planted for it."""

import json

import pytest

from tests.support.gpu import Machine
from tests.support.servers import run_python

ATTEND = "torch.nn.functional.scaled_dot_product_attention"
PLANTED = {
    "x + torch.ones(4)": "mixed devices",
    "x + torch.ones(4, device='cuda:1')": "mixed devices",
    "x[torch.tensor([0])]": "mixed devices",
    "x.numpy()": "numpy",
    "torch.rand(2, device='cuda:0', generator=torch.Generator())": "generator",
    "i @ i": "integer product",
    "x[i + 4]": "bad index",
    "x.gather(0, i - 1)": "bad index",
    "torch.histogram(x)": "no kernel",
    "torch.bmm(x.view(1, 4, 1), x.view(1, 1, 4))": "compiler",
    "torch.empty(4, pin_memory=True).copy_(x, non_blocking=True)": "unsafe download",
    f"{ATTEND}(q.double(), q.double(), q.double())": "unfused attention",
    f"{ATTEND}(q.new_zeros(33)[1:].view(q.shape), q, q)": "misaligned",
    f"{ATTEND}(q, q, q, q.new_zeros(4, 4).half())": "attention mask",
    "x.sum().item()": "wait",
    "bool(x[0])": "wait",
    "x[i[0]]": "wait",
    "x.cpu()": "wait",
    "x.tolist()": "wait",
    "x.nonzero()": "wait",
    "x[x > 0]": "wait",
    "x[[0, 1]]": "wait",
    "x[i] = 1": "wait",
    "x.masked_fill(x > 0, x[0])": "wait",
    "x.repeat_interleave(i)": "wait",
    "torch.linalg.inv(x.diag())": "wait",
    "torch.as_tensor(1.0, device='cuda:0')": "wait",
    "x.copy_(torch.ones(4), non_blocking=True)": "wait",
    "x.copy_(torch.ones(4, pin_memory=True))": "wait",
    "torch.cuda.synchronize('cuda:0')": "wait",
    "x + 1; torch.cuda.current_stream('cuda:0').record_event().synchronize()": "wait",
    "x.copy_(torch.ones(4, pin_memory=True), non_blocking=True)": None,
    "x.to('cuda:1') * torch.tensor(2.0)": None,
    f"{ATTEND}(q, q, q)": None,
    "assert (x * -torch.nan).copysign(-x).where(i > 0, 1).sort().values[0].isnan()": "wait",
}

PROGRAM = """
import json, os, sys, torch
from tests.support.gpu import stand_in
stand_in.install()
x, i, q = torch.ones(4, device="cuda:0"), torch.arange(4, device="cuda:0"), torch.ones(1, 1, 4, 8, device="cuda:0")
with open(os.path.join(os.environ["STAND_IN_FOLDER"], "notes")) as notes:
    for line in json.loads(sys.argv[1]):
        try:
            exec(line)
        except RuntimeError as error:
            print(error, file=sys.stderr)
        found = {note.get("fault", note["kind"]) for note in map(json.loads, notes)} - {"copy", "kernel"}
        print(json.dumps(sorted(found)))
"""


@pytest.fixture(scope="module")
def findings():
    machine = Machine()
    done = run_python(PROGRAM, json.dumps([*PLANTED]), **machine.env, TORCH_DISABLE_NATIVE_JIT="0")
    assert done.returncode == 0, done.stderr
    return dict(zip(PLANTED, map(json.loads, done.stdout.splitlines()), strict=True))


def test_each_planted_fault_is_found(findings):
    assert findings == {line: [found] if found else [] for line, found in PLANTED.items()}
