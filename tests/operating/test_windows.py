"""What Linux can show of Windows: programs run without the modules and calls that it lacks."""

import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.pages import ROOT
from tests.support.public import tidying
from tests.support.servers import clean_environment, eventually, run_python

WINDOWS = {"PYTHONPATH": str(ROOT / "tests/support/windows")}
COMMAND = [sys.executable, "-m", "teletensor._cli"]


def output(code, *args, **env):
    done = run_python(code, *args, **env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_saving_and_loading(server, tmp_path):
    program = """if True:
        import sys, teletensor as tt
        for suffix in (".npy", ".npz", ".safetensors", ".pb"):
            for length in (2**18, 3):
                tt.save(sys.argv[1] + suffix, tt.arange(length))
            print(tt.load(sys.argv[1] + suffix).tolist())
    """
    assert output(program, tmp_path / "x", TELETENSOR_ADDRESS=server.address, **WINDOWS) == "[0, 1, 2]\n" * 4


@pytest.mark.parametrize("obstacle", ["Windows", "a long path"])
def test_a_private_server_without_a_socket_file_admits_only_its_parent(tmp_path, obstacle):
    program = """if True:
        import os, numpy, teletensor as tt
        session = tt.connect()
        print(session.address.partition(":")[0], tt.asarray(numpy.ones(2**18)).sum().item())
        try:
            tt.connect(session.address)
        except tt.errors.Unauthenticated:
            print("refused", flush=True)
        os._exit(0)
    """
    folder = Path(tmp_path, "long" * 30 * (obstacle == "a long path"))
    folder.mkdir(exist_ok=True)
    env = WINDOWS if obstacle == "Windows" else {}
    assert output(program, TMPDIR=str(folder), **env).split() == ["127.0.0.1", "262144.0", "refused"]
    eventually(lambda: not any(folder.iterdir()))


def test_what_windows_cannot_do_is_refused_by_name(tmp_path):
    done = run_python("import teletensor as tt; tt.connect('unix:socket')", **WINDOWS)
    assert "InvalidArgument: this system has no Unix sockets" in done.stderr
    serve = "from teletensor_server.cli import main; main()"
    done = run_python(serve, "--listen=127.0.0.1:0", "--data-dir", tmp_path / "data", **WINDOWS)
    assert done.stderr.startswith("teletensor-server: --data-dir needs") and not any(tmp_path.iterdir())
    assert run_python(serve, "--listen=unix:socket", **WINDOWS).stderr.startswith("teletensor-server: this system has")


def test_top_on_a_terminal(server):
    screen, terminal = pty.openpty()
    env, seen = clean_environment(TELETENSOR_ADDRESS=server.address, TERM="xterm", **WINDOWS), bytearray()

    def has_drawn_twice():
        while select.select([screen], [], [], 0)[0]:
            seen.extend(os.read(screen, 2**16))
        return seen.count(b"DEVICE") >= 2 or process.poll() is not None

    with subprocess.Popen([*COMMAND, "top"], stdin=terminal, stdout=terminal, env=env) as process:
        try:
            eventually(has_drawn_twice, 60)
            os.write(screen, b"q\n")
            eventually(lambda: has_drawn_twice() and process.poll() is not None)
            assert process.returncode == 0
        finally:
            process.kill()
            os.close(screen), os.close(terminal)


@pytest.mark.parametrize("command", ["ls", "top"])
def test_a_pipe_with_a_narrow_code_page(server, cpu, command):
    env = clean_environment(TELETENSOR_ADDRESS=server.address, PYTHONIOENCODING="cp1252")
    with tidying(server.stub):
        cpu.publish("权重", 1)
        done = subprocess.run([*COMMAND, command], env=env, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
    assert (rb"\u6743\u91cd" if command == "ls" else b"DEVICE") in done.stdout
