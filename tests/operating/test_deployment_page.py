"""docs/deployment.md, as typed but for the host, the port and the folders."""

import configparser
import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import teletensor as tt
from tests.support.certificates import issue
from tests.support.pages import ROOT, blocks
from tests.support.servers import clean_environment
from tests.support.tools import free_port, tool
from tests.support.users import TOKENS, write_tokens

PAGE = ROOT / "docs/deployment.md"
PROGRAMS = Path(sys.executable).parent


def on_loopback(text, port):
    return text.replace("0.0.0.0", "127.0.0.1").replace("gpu-box", "localhost").replace("50051", str(port))


def test_the_shell_blocks_work_in_the_order_in_which_they_stand(tmp_path):
    for name in ("grpcurl", "openssl", "rsync"):
        tool(name)
    script = on_loopback(blocks(PAGE, "sh"), free_port())
    # Something to restore from: the tensor goes once the backup has been made.
    assert script.count("kill $server;") == 1
    script = script.replace("kill $server;", "teletensor rm first; kill $server;") + "kill $server; wait $server\n"
    env = clean_environment(PATH=f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(["sh", "-ec", script], cwd=tmp_path, env=env, start_new_session=True, **pipes) as shell:
        try:
            shell.wait(100)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        shown, log = shell.communicate()
    assert shell.returncode == 0, log
    assert "teletensor.v1.TensorService" in shown and shown.endswith("[1 2 3]\n")
    assert "read the certificate" in log and "WARNING" not in log and "ERROR" not in log


def test_the_units_commands_start_and_reload_a_server(tmp_path):
    text = on_loopback(blocks(PAGE, "ini"), 0).replace("\\\n", "").replace("/opt/teletensor/bin", str(PROGRAMS))
    unit = configparser.ConfigParser()
    unit.read_string(text.replace("/var/lib/teletensor", str(tmp_path / "state")))
    write_tokens(tmp_path)
    issue(tmp_path, "server", ca := issue(tmp_path, "authority"), host="localhost")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    start = shlex.split(unit["Service"]["ExecStart"])
    with subprocess.Popen(start, cwd=tmp_path, env=clean_environment(), **pipes) as server:
        try:
            address = server.stdout.readline().split()[-1].replace("127.0.0.1", "localhost")
            subprocess.run(unit["Service"]["ExecReload"].replace("$MAINPID", str(server.pid)).split(), check=True)
            assert any("read the certificate" in line for line in server.stderr)
            with tt.connect(address, ca=ca.cert, token=TOKENS["alice"]) as session:
                session.publish("x", 1)
        finally:
            server.terminate()
    assert server.returncode == 0 and len(list((tmp_path / "state/tensors").iterdir())) == 1
