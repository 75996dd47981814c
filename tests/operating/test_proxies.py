"""A real nginx between the client and its server."""

import os
import socket
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from typer.testing import CliRunner

import teletensor as tt
from teletensor import _cli
from teletensor._wire.refusals import Refused
from tests.support.certificates import issue
from tests.support.pages import ROOT, blocks
from tests.support.servers import Server, eventually, in_thread
from tests.support.tools import free_port, tool
from tests.support.users import TOKENS, write_tokens

SOON = 40
"""Seconds. Far less than a lease, which is how long silence is waited out."""


@pytest.fixture(scope="module")
def behind():
    """A proxy's clients are on other hosts, so nothing may go around it."""
    with Server("--no-shared-memory") as server:
        yield server


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    monkeypatch.setattr(Refused, "patience", 0.5)


class Nginx:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.address = f"localhost:{self.port}"

    def log(self):
        return (self.folder / "log").read_text()

    def passing(self, server, settings=""):
        route = f"location / {{ grpc_pass {server.address}; }}"
        return self.running(f"server {{ listen 127.0.0.1:{self.port} http2; {settings} {route} }}")

    @contextmanager
    def running(self, block):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = " ".join(f"{kind}_temp_path {self.folder / kind};" for kind in kinds)
        (self.folder / "nginx.conf").write_text(
            f"{'user root;' * (os.geteuid() == 0)} daemon off; master_process off; pid pid; error_log log info;"
            f"events {{}} http {{ access_log off; {paths} {block} }}"
        )
        command = [tool("nginx"), "-p", self.folder, "-e", "log", "-c", self.folder / "nginx.conf"]
        with subprocess.Popen(command) as process:
            try:
                eventually(lambda: process.poll() is not None or self._listens())
                assert process.poll() is None, self.log()
                yield
            finally:
                process.kill()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
def nginx(tmp_path):
    return Nginx(tmp_path)


def failure(function, *args):
    return in_thread(function, *args).exception(SOON)


def upload(values):
    return tt.asarray(values).sum().item()


def test_an_upload_over_the_default_limit_fails_at_once_and_the_session_goes_on(behind, nginx, tmp_path):
    with nginx.passing(behind), tt.connect(nginx.address):
        x = tt.arange(2**20)
        error = failure(upload, np.ones(2**20))
        assert isinstance(error, tt.errors.LimitExceeded)
        assert "413" in str(error) and "client_max_body_size" in str(error)
        np.testing.assert_array_equal(x.numpy(), np.arange(2**20))

        np.save(file := tmp_path / "x.npy", np.ones(2**20))
        result = CliRunner().invoke(_cli._build(), ["--address", nginx.address, "put", "x", str(file)])
        assert result.exit_code == 1 and "client_max_body_size" in result.output


def test_a_batch_over_the_limit_is_reported_and_runs_once_the_limit_is_lifted(behind, nginx):
    """The proxy has answered the stream already, so all that it can do is to cut it off."""
    with nginx.passing(behind, "client_max_body_size 64k;"):
        session = tt.connect(nginx.address)
        total = tt.asarray(np.ones(2**14)).sum()
        error = failure(float, total)
        assert isinstance(error, tt.errors.LimitExceeded) and "client_max_body_size" in str(error)
    with nginx.passing(behind, "client_max_body_size 0;"), session:
        eventually(lambda: failure(float, total) is None)
        assert float(total) == 2**14


def test_a_stream_or_an_upload_that_gets_further_each_time_goes_on(behind, nginx):
    with nginx.passing(behind, "client_max_body_size 8m;"), tt.connect(nginx.address):
        total = tt.asarray(np.zeros(2**22)).sum() + tt.asarray(np.zeros(2**23)).sum()
        for count in range(1, 41):
            total += tt.asarray(np.ones(2**15)).mean()
            assert float(total) == count
        assert "SessionService/Run" in nginx.log() and "SessionService/Feed" in nginx.log()


def test_a_backlog_over_the_limit_goes_on_if_each_batch_fits(behind, nginx):
    limits = "client_max_body_size 64k; grpc_read_timeout 500ms;"
    with nginx.passing(behind, limits), tt.connect(nginx.address) as session:
        tt.while_loop(lambda n: n >= 0, lambda n: n * 1, tt.asarray(1))
        parts = []
        for _ in range(10):
            parts.append(tt.asarray(np.ones(2**10)))
            # So that each is a batch of its own.
            eventually(lambda: session._link.outbox.queue.empty() or "too large" in nginx.log())
        # A stream that lives to time out has not been sent the whole backlog again.
        eventually(lambda: "timed out" in nginx.log().partition("too large")[2])
        session.cancel()
        assert float(tt.concat(parts).sum()) == 10 * 2**10


def test_work_that_outlasts_the_proxys_time_out_goes_on(behind, nginx):
    with nginx.passing(behind, "grpc_read_timeout 200ms;"), tt.connect(nginx.address) as session:
        x = tt.asarray(1)
        endless = tt.while_loop(lambda n: n >= 0, lambda n: n * 1, x)
        waiter = in_thread(session.sync)
        eventually(lambda: nginx.log().count("timed out") >= 6)
        assert not waiter.done()
        session.cancel()
        waiter.result(SOON)
        assert int(x + 1) == 2
        del endless


@pytest.mark.parametrize(
    ("status", "advice"),
    [(400, "grpc_pass"), (404, "grpc_pass"), (429, "rate"), (444, "cut the call off"), (503, "cannot reach")],
)
def test_other_refusals_of_a_transfer_are_not_retried_for_a_lease(behind, nginx, status, advice):
    with nginx.passing(behind, f"location ~ (load|Feed)$ {{ return {status}; }}"), tt.connect(nginx.address):
        for error in failure(upload, np.ones(2**16)), failure(tt.ones(2**16).numpy):
            assert isinstance(error, tt.errors.Unavailable) and "a proxy" in str(error)
        assert advice in str(error)  # gRPC may drop the answer to an upload, but not to a download.


def test_the_death_of_the_server_behind_the_proxy_is_noticed(nginx):
    with Server() as server, nginx.passing(server):
        session = tt.connect(nginx.address)
        x = tt.ones(1)
        server.stop(9)
        error = failure(x.numpy)
        session._close(wait=False)
        assert isinstance(error, tt.errors.Unavailable) and "502" in str(error)


@pytest.mark.parametrize(
    ("protocol", "route", "kind", "advice"),
    [
        ("", "grpc_pass SERVER", tt.errors.Unavailable, "needs HTTP/2"),
        ("http2", "proxy_pass http://SERVER", tt.errors.Unavailable, "grpc_pass"),
        ("http2", "return 401", tt.errors.Unauthenticated, "credentials of its own"),
        ("http2", "deny all", tt.errors.PermissionDenied, "does not admit"),
        ("http2", "return 504", tt.errors.Unavailable, "grpc_read_timeout"),
    ],
)
def test_connecting_says_what_is_wrong_with_the_proxy(behind, nginx, protocol, route, kind, advice):
    route = route.replace("SERVER", behind.address)
    block = f"server {{ listen 127.0.0.1:{nginx.port} {protocol}; location / {{ {route}; }} }}"
    with nginx.running(block), pytest.raises(kind, match=advice):
        tt.connect(nginx.address)


def test_the_manuals_set_up(nginx, tmp_path):
    ca = issue(tmp_path, "authority")
    issue(tmp_path, "server", ca, host="localhost")
    with Server("--no-shared-memory", "--tokens", write_tokens(tmp_path)) as server:
        block = blocks(ROOT / "docs/deployment.md", "nginx").replace("127.0.0.1:50051", server.address)
        block = block.replace("listen 443", f"listen 127.0.0.1:{nginx.port}").replace("/etc/teletensor", str(tmp_path))
        with nginx.running(block), tt.connect(nginx.address, ca=ca.cert, token=TOKENS["bob"]) as session:
            large = np.arange(2**22)
            np.testing.assert_array_equal((tt.asarray(large) + 1).numpy(), large + 1)
            assert int(sum(tt.asarray(np.ones(2**15)).sum() for _ in range(40))) == 40 * 2**15
            with pytest.raises(tt.errors.NotFound):
                session.lookup("absent")
            with pytest.raises(tt.errors.Unauthenticated, match="token"):
                tt.connect(nginx.address, ca=ca.cert)
            assert "[error]" not in nginx.log()
