import inspect
import itertools
import json
import pickle

import numpy as np
import pytest

import teletensor as tt


def test_a_profile_counts_ops_waits_and_bytes(session):
    x = tt.ones((400, 400))
    with tt.profile() as p:
        for _ in range(3):
            y = tt.tanh(x @ x) + 1
        tt.while_loop(lambda i: i < 5, lambda i: i - -1, 0)
        y[0].numpy()
        tt.asarray(np.zeros(1000))
    assert {name: p.ops[name].calls for name in ("matmul", "tanh", "add", "subtract")} == {
        "matmul": 3,
        "tanh": 3,
        "add": 3,
        "subtract": 5,
    }
    assert "ones" not in p.ops
    assert 0 < sum(op.seconds for op in p.ops.values()) < p.seconds
    assert p.waits == 1
    assert 8000 < p.bytes_sent < 16_000
    assert 3200 < p.bytes_received < 6400
    assert str(p).splitlines()[1].split()[0] == next(iter(p.ops))


def test_a_profile_ends_with_its_block(cpu):
    with pytest.raises(ZeroDivisionError), tt.profile():
        tt.ones(1), 1 / 0
    with tt.profile() as p, pytest.raises(ValueError, match="already"), tt.profile():
        pass
    assert p.ops == {}


def here():
    return f"{__file__}, line {inspect.currentframe().f_back.f_lineno}"


def test_time_goes_by_line_and_shape(session):
    lines = []

    def loss(x):
        y, _ = tt.tanh(x), lines.append(here())
        return tt.sum(y)

    a, b, large = tt.ones((3, 4)), tt.ones((4, 4)), tt.ones(2**18)
    with tt.profile() as p:
        _, products = [(x @ b, x @ b) for x in (a, b, b)], here()
        _, fused = tt.exp(large + 1), here()
        tt.jit(tt.grad(loss))(a)
    calls = {(x.line, x.op, x.shapes): x.calls for x in p.by_shape}
    assert {key: count for key, count in calls.items() if key[0] in (products, fused, lines[0])} == {
        (products, "matmul", ((3, 4), (4, 4))): 2,
        (products, "matmul", ((4, 4), (4, 4))): 4,
        (fused, "add", ((2**18,),)): 1,
        (fused, "exp", ((2**18,),)): 1,
        (lines[0], "tanh", ((3, 4),)): 1,
    }
    assert p.by_line[products].calls == 6 and f"{lines[0]}, in its gradient" in p.by_line
    assert sum(x.seconds for x in p.by_line.values()) == pytest.approx(sum(x.seconds for x in p.ops.values()))
    assert any(row.endswith(products) and "(3, 4) (4, 4)" in row for row in str(p).splitlines())
    assert pickle.loads(pickle.dumps(p)) == p and b"teletensor._" not in pickle.dumps(p)


def test_a_chrome_trace_has_each_op_and_each_wait(cpu, tmp_path):
    x = tt.ones((200, 200))
    with tt.profile() as p:
        y, computed = tt.tanh(x @ x), here()
        _, read = y.sum().item(), here()
    p.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    spans = {name: [x for x in events if x["ph"] == "X" and x["pid"] == pid] for pid, name in names.items()}
    assert [(x["name"], x["args"]["line"]) for x in spans["server"]] == [
        ("matmul", computed),
        ("tanh", computed),
        ("sum", read),
    ]
    assert [x["args"]["line"] for x in spans["client"]] == [read]
    assert spans["server"][0]["args"]["shapes"] == "(200, 200) (200, 200)"
    assert spans["server"][0]["dur"] == pytest.approx(p.ops["matmul"].seconds * 1e6)
    assert all(0 <= a["ts"] <= b["ts"] - a["dur"] for a, b in itertools.pairwise(spans["server"]))


@pytest.mark.slow
def test_a_trace_says_what_it_had_no_room_for(cpu, tmp_path):
    with tt.profile() as p:
        tt.while_loop(lambda i: i < 140_000, lambda i: i + 1, 0)
    assert p.ops["add"].calls == 140_000
    with pytest.warns(UserWarning, match="the trace has 262,144 of the 280,0"):
        p.export_chrome_trace(tmp_path / "trace.json")
