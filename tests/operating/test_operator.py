"""What an operator can do to a running server, and what it tells them."""

import json
import re
import shutil
import signal
import urllib.request

import pytest
from typer.testing import CliRunner

import teletensor as tt
from teletensor import _cli
from teletensor._wire.refusals import Refused
from tests.support.certificates import issue
from tests.support.servers import Server, eventually
from tests.support.users import TOKENS, execute, get, names, put, refused, write_tokens


def reload(server, until):
    before = server.log().count(until)
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: server.log().count(until) > before)


def warnings(server):
    return re.findall(r"WARNING (.*)", server.log())


def test_sighup_reloads_certificates_and_tokens_and_keeps_sessions(tmp_path, monkeypatch):
    monkeypatch.setattr(Refused, "patience", 0.5)

    def new_authority(name):
        (folder := tmp_path / name).mkdir()
        ca = issue(folder, "authority")
        issue(tmp_path, "server", ca, host="localhost")
        shutil.copy(ca.cert, tmp_path / "clients.crt")
        return {"ca": ca.cert, "token": TOKENS["alice"], **issue(folder, "client", ca)._asdict()}

    old = new_authority("old")
    files = {"tls-cert": "server.crt", "tls-key": "server.key", "tls-client-ca": "clients.crt"}
    flags = [f"--{flag}={tmp_path / file}" for flag, file in files.items()]
    with Server(*flags, "--tokens", write_tokens(tmp_path), listen="localhost:0") as server, server.connect(**old):
        x = tt.asarray(1)
        (tmp_path / "server.key").write_text("half a key")
        reload(server, until="keeping the earlier certificates")
        assert "read 3 tokens" in server.log()
        server.connect(**old).close()

        new = new_authority("new")
        reload(server, until="read the certificate")
        for _ in range(3):
            server.connect(**new).close()
        for stale in (new | {"ca": old["ca"]}, old | {"ca": new["ca"]}):
            with pytest.raises(tt.errors.Unavailable):
                server.connect(**stale)
        assert (x + 1).item() == 2
        with pytest.raises(tt.errors.Unavailable, match="trusted authority"):
            tt.ones(2**16).numpy()  # It takes a new connection.


def test_an_admin_lists_and_removes_what_a_user_has_left_but_cannot_read_it(tmp_path):
    def command(user, *words, status=0):
        words = ["--address", server.address, "--token", TOKENS[user], "--json", *words]
        result = CliRunner().invoke(_cli._build(), words)
        assert result.exit_code == status, result.output
        return json.loads(result.output)

    flags = ["--tokens", write_tokens(tmp_path), "--admin=root", "--data-dir", tmp_path / "data"]
    with Server(*flags) as server:
        for user, name, shared in [("bob", "private", False), ("bob", "shared", True), ("root", "private", False)]:
            put(server, name, [1.0], user, shared=shared)
        assert warnings(server) == []
    write_tokens(tmp_path, {user: TOKENS[user] for user in ("alice", "root")})
    with Server(*flags) as server:
        (warning,) = warnings(server)
        assert warning.startswith("the user 'bob' owns tensors but has no token")
        assert [info["name"] for info in command("root", "ls", "--owner=bob")] == ["private", "shared"]
        assert [info["name"] for info in command("alice", "ls", "--owner=bob")] == ["shared"]

        assert command("root", "get", "private", "--owner=bob", status=1)["error"]["reason"] == "NOT_FOUND"
        with refused("NOT_FOUND"):
            get(server, "private", "root", owner="bob")
        with refused("NOT_FOUND"):
            execute(server, "copy", {"name": "private", "owner": "bob"}, user="root")
        with server.connect(token=TOKENS["root"]) as session, pytest.raises(tt.errors.NotFound):
            session.lookup("private", owner="bob")

        for name in ("shared", "private", "absent"):
            assert command("alice", "rm", name, "--owner=bob", status=1)["error"]["reason"] == "PERMISSION_DENIED"
        assert "empty" in command("root", "rm", "private", "--owner=", status=1)["error"]["message"]
        error = command("root", "rm", "private", "absent", "shared", "--owner=bob", status=1)["error"]
        assert error["message"] == "the user 'bob' has no tensor named 'absent'"
        assert (command("root", "ls", "--owner=bob"), names(server, "root")) == ([], ["private"])
        assert len(list((tmp_path / "data/tensors").iterdir())) == 1
        assert "the user 'root' removed the tensor 'private' of 'bob'" in server.log()
    with Server("--data-dir", tmp_path / "data") as server:
        assert "'root' owns tensors but cannot call, since without --tokens" in warnings(server)[0]


def test_doubtful_settings_are_warned_of_at_the_start_and_at_a_reload(tmp_path):
    ca = issue(tmp_path, "authority", days=(-1, 3))
    cert, key = issue(tmp_path, "server", ca, days=(-2, -1))
    tls = ["--tls-cert", cert, "--tls-key", key, "--tls-client-ca", ca.cert]
    limits = ["--memory-limit=100TiB", "--user-memory-limit=200TiB"]
    with Server(*tls, *limits, "--tokens", write_tokens(tmp_path), "--admin=root,alcie") as server:
        expected = [
            r"'CN=server' in \S+ expired on",
            r"'CN=authority' in \S+ expires on",
            "--memory-limit lets cpu take 100 TiB, but there is only",
            "--user-memory-limit has no effect",
            "the admin 'alcie' has no token",
        ]
        assert all(re.search(*pair) for pair in zip(expected, warnings(server), strict=True))
        issue(tmp_path, "server", ca, days=(1, 100))
        reload(server, until="'alcie' has no token")
        assert "is not valid until" in warnings(server)[len(expected)]


def test_devices_that_share_the_hosts_memory_count_together(device):
    with Server("--device=cpu", f"--device={device}", "--memory-limit=100TiB") as server:
        sharers = "cpu and torch-cpu" if device == "torch-cpu" else "cpu"
        assert f"lets {sharers} take 100 TiB" in warnings(server)[0]


def test_refusals_reach_the_log_sparingly_and_the_metrics_in_full(tmp_path):
    flags = ["--tokens", write_tokens(tmp_path), "--memory-limit=16MiB", "--max-sessions=1"]
    with Server(*flags, "--metrics-listen=127.0.0.1:0") as server, server.connect(token=TOKENS["alice"]) as session:
        tt.ones(2**18).numpy()  # There is no room for a window, but chunks take over.
        for _ in range(200):
            tt.sum(tt.zeros(2**30) + 1)  # Never read, and only the first op of the three is refused.
        session.sync()
        with refused("OUT_OF_MEMORY"):
            execute(server, "zeros", attrs={"shape": (2**30,)}, outputs=["large"], user="bob")
        with refused("OUT_OF_MEMORY"):
            put(server, "large", bytearray(2**24), "bob")
        with pytest.raises(tt.errors.LimitExceeded):
            server.connect(token=TOKENS["bob"])

        with urllib.request.urlopen(re.search(r"metrics at (\S+)", server.log())[1]) as page:
            assert b"\nteletensor_out_of_memory_total 202.0\n" in page.read()
        log = server.log()
        assert 1 <= log.count("refused the user 'alice' for lack of memory: zeros: needs 8 GiB") < 10
        assert "refused the user 'bob' for lack of memory" in log
        assert "refused the user 'bob' a session" in log
