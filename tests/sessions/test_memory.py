"""What holds a session's memory: `session.memory()`, and the holders that a `MemoryError` names."""

import inspect
import pickle
import re

import numpy as np
import pytest

import teletensor as tt
from tests.support.servers import Server, run_python
from tests.support.users import TOKENS, execute, refused, write_tokens

MIB = 2**20


def here(further=0):
    return f"{__file__}, line {inspect.currentframe().f_back.f_lineno + further}"


def mebibytes(count, **options):
    return tt.ones(count * MIB, tt.uint8, **options)


def tensors(session):
    return {x.line: (x.number, x.memory_bytes) for x in session.memory().holders if x.kind == "tensors"}


def named_in(result):
    """The holders that the error of a result names."""
    with pytest.raises(MemoryError) as caught:
        result.numpy()
    return re.search(r" \[largest holders: (.*)\] \(issued at ", str(caught.value))[1].split("; ")


@pytest.fixture(scope="module")
def small():
    with Server("--memory-limit=64MiB", "--device=cpu") as server:
        yield server


def test_storage_counts_once_under_the_line_that_made_it(session):
    x, made = tt.ones((300, 10)), here()
    many, listed = [x * 2, tt.exp(x), tt.sort(x), x.T], here()
    uploads, uploaded = [tt.asarray(np.ones(100)), tt.asarray(np.ones(100_000))], here()
    row, kept = tt.zeros((50, 50), tt.float32)[0], here()
    x += 1
    tt.ones(10**6)
    assert tensors(session) == {made: (1, 24_000), listed: (3, 72_000), uploaded: (2, 800_800), kept: (1, 10_000)}
    assert sum(size for _, size in tensors(session).values()) == session.stats().memory_bytes
    del x, many, uploads, row
    assert tensors(session) == {}


def test_fused_results_have_their_own_lines(cpu):
    x = tt.ones(2**18)
    cpu.sync()
    first, one = x + 1, here()
    first += 1
    second, two = tt.exp(x) * 2, here()
    del x  # One of them takes over its buffer.
    assert tensors(cpu) == {one: (1, first.nbytes), two: (1, second.nbytes)}


def test_a_programs_results_have_the_lines_that_recorded_them(cpu):
    lines = here(3), here(4)

    def stretch(x):
        a = x + 1
        return a, tt.exp(a[:5]) * 2

    stretch = tt.jit(stretch)
    results, called = stretch(tt.ones(10)), here()
    assert tensors(cpu) == {lines[0]: (1, results[0].nbytes), lines[1]: (1, results[1].nbytes)}
    assert [(x.line, x.number) for x in cpu.memory().holders if x.kind == "programs"] == [(called, 1)]


def test_a_state_dict_takes_memory_once_its_module_has_changed(cpu):
    layer, built = tt.nn.Linear(100, 100), here()
    _saved, copied = layer.state_dict(), here()
    size = sum(x.nbytes for x in layer.parameters().values())
    assert tensors(cpu) == {built: (2, size), copied: (2, 0)}
    for parameter in layer.parameters().values():
        parameter += 1
    assert tensors(cpu) == {built: (2, size), copied: (2, size)}


def test_the_rows_add_up_to_what_the_server_has_charged(small):
    with small.connect() as session:
        step = tt.jit(lambda x: tt.while_loop(lambda y: y.sum() < 1000, lambda y: y * 2, x))
        _held = step(tt.ones(100)), [mebibytes(1)[i] for i in range(3)]
        session.sync()
        assert session.memory().memory_bytes == small.used_bytes()


def test_named_tensors_have_a_row_of_their_own(small):
    with small.connect() as session:
        _named = session.publish("w", mebibytes(2))
        session.delete("w")
        largest = session.memory().holders[0]
        assert (largest.kind, largest.number, largest.memory_bytes) == ("named", 1, 2 * MIB)


def test_the_peak_is_the_sessions_own_and_can_start_afresh(server, session):
    kept = mebibytes(1)
    _, line = tt.concat([mebibytes(4)] * 2)[0].item(), here()
    with server.connect(device=session.device().name):
        mebibytes(64)[0].item()
    memory = session.memory(reset_peak=True)
    size, at = memory.peaks[session.device().name]
    assert 13 * MIB < size < 24 * MIB and at == line
    assert kept.nbytes < session.memory().peak_bytes < kept.nbytes + MIB


def test_it_prints_as_a_table_and_pickles(cpu):
    _x, line = [tt.ones((512, 512)), tt.ones(512 * 256)], here()
    memory = cpu.memory()
    head, first, *_, total, peak = repr(memory).splitlines()
    assert head.split() == ["size", "device", "what", "line"]
    assert re.split(r"\s\s+", first.strip()) == ["3 MiB", "cpu", "2 tensors, up to float64 (512, 512)", line]
    assert re.fullmatch(r"3\.\d+ MiB in all", total)
    assert peak.startswith("peak on cpu: 3.") and peak.endswith(line)
    assert pickle.loads(pickle.dumps(memory)) == memory and b"teletensor._" not in pickle.dumps(memory)


def test_spilled_tensors_count_in_full(tmp_path):
    with Server("--memory-limit=32MiB", "--device=cpu", "--spill-dir", tmp_path) as server, server.connect() as session:
        _held, line = [tt.ones(MIB) for _ in range(8)], here()
        largest = (memory := session.memory()).holders[0]
        assert (largest.line, largest.memory_bytes) == (line, 64 * MIB)
        assert 32 * MIB <= largest.spilled_bytes < 64 * MIB and "spilled" in str(memory)
        assert memory.peak_bytes <= 32 * MIB
        assert [x[0].item() for x in _held] == [1] * 8
        assert tensors(session) == {line: (8, 64 * MIB)}


_NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in ("import teletensor as tt; s = tt.connect()", "\\nx = tt.ones(9999)", "print(s.memory().holders[0].line)"):
    shell.run_cell(cell, store_history=True).raise_error()
"""


def test_in_a_notebook_the_line_is_a_cells(server, tmp_path):
    pytest.importorskip("IPython")
    done = run_python(_NOTEBOOK, TELETENSOR_ADDRESS=server.address, IPYTHONDIR=str(tmp_path))
    assert re.fullmatch(r"Cell In\[2\], line \d\n", done.stdout), done.stderr


def test_an_error_names_the_three_largest_lines_at_the_time(small):
    with small.connect():
        a, third = tt.ones(MIB), here()
        b, first = [tt.ones(MIB), tt.ones(MIB), tt.ones(MIB)], here()
        c, second = tt.ones((2, MIB)), here()
        d = tt.ones(100_000)
        failed = tt.ones(4 * MIB)
        del a, b, c, d
        assert named_in(failed + 1) == [
            f"24 MiB on cpu in 3 tensors, up to float64 (1048576,), from {first}",
            f"16 MiB on cpu in 1 tensor, float64 (2, 1048576), from {second}",
            f"8 MiB on cpu in 1 tensor, float64 (1048576,), from {third}",
        ]


@pytest.mark.parametrize("flags", [[], ["--single-process"]], ids=["workers", "one process"])
def test_an_error_names_other_sessions_and_names(flags):
    with Server("--memory-limit=256MiB", "--device=cpu", *flags) as server, server.connect() as other:
        _named = other.publish("w", mebibytes(40))
        _held = mebibytes(80), tt.asarray(np.ones(4 * MIB))  # The upload opens a window, which is no name.
        other.sync()
        with server.connect() as session:
            _also_named = session.lookup("w")
            sibling, names, *_ = named_in(mebibytes(200))
        assert sibling == f"112 MiB on cpu in your other session {other._link.session}"
        assert names == "40 MiB on cpu in your named tensors"
        with refused("OUT_OF_MEMORY", f"[largest holders: {sibling}; {names}]"):
            execute(server, "ones", attrs={"shape": (25 * MIB,)}, outputs=["y"])


def test_an_error_counts_other_users_without_naming_them(tmp_path):
    flags = "--memory-limit=64MiB", "--device=cpu", "--tokens", write_tokens(tmp_path)
    with Server(*flags) as server, server.connect(token=TOKENS["alice"]) as alice:
        _held = mebibytes(40)
        alice.sync()
        with server.connect(token=TOKENS["bob"]):
            assert named_in(mebibytes(40)) == ["40 MiB on cpu in other users' tensors"]


def test_an_error_names_what_running_programs_and_loops_hold(small):
    lines = []

    def unrolled(x):
        copies, _ = [tt.flip(x).copy() for _ in range(100)], lines.append(here())
        return tt.stack(copies)

    def rolled(x):
        def body(loop):
            y = loop.add_input(x, has_assign=True)
            loop.assign(y, tt.sin(y)), lines.append(here())
            loop.add_output(y, mode="last")
            loop.set_loop_condition(tt.sum(y) > -1)

        return tt.sum(tt.make_loop(body)[0])

    with small.connect():
        for function in (tt.jit(unrolled), tt.grad(rolled)):
            largest = named_in(function(tt.ones(100_000)))[0]
            assert re.fullmatch(rf"6\d\.\d+ MiB on cpu in \d+ tensors, .*, from {re.escape(lines[-1])}", largest)


def test_an_error_names_programs(small):
    @tt.jit
    def long(x):
        for _ in range(2000):
            x = -x
        return x

    with small.connect():
        _, line = long(tt.ones(1)), here()
        assert named_in(mebibytes(64))[0].endswith(f"on cpu in 1 program, from {line}")


def test_a_run_of_failures_among_many_handles_shares_surveys(small):
    with small.connect():
        held, failed = [tt.ones(1) for _ in range(20_000)], []
        for _ in range(500):
            failed.append(mebibytes(64))
            held.pop()
        heads = set()
        for result in failed[::25]:
            with pytest.raises(MemoryError) as caught:
                result.numpy()
            heads.add(re.search(r"\[(.*?):", str(caught.value))[1])
        assert heads == {"largest holders", "largest holders, at an earlier failure"}
