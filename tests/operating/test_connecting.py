"""What `connect` takes from the environment, and from the server's limits."""

import grpc
import pytest
import typer

import teletensor as tt
from teletensor import _cli
from teletensor._wire.refusals import Refused
from teletensor_protocol.stream import ENCODING
from teletensor_protocol.v1.session_pb2 import OpenRequest
from teletensor_protocol.v1.session_pb2_grpc import SessionServiceStub
from tests.support.certificates import issue
from tests.support.servers import Server, eventually, in_thread, run_python
from tests.support.users import TOKENS, write_tokens


def test_the_sdk_reads_every_variable_that_the_command_does(tmp_path, monkeypatch):
    ca = issue(tmp_path, "authority")
    ours, theirs = issue(tmp_path, "ann", ca), issue(tmp_path, "server", ca, host="localhost")
    flags = ["--tls-cert", theirs.cert, "--tls-key", theirs.key, "--tls-client-ca", ca.cert]
    with Server(*flags, "--tokens", write_tokens(tmp_path), listen="localhost:0") as server:
        settings = {"ADDRESS": server.address, "TOKEN": TOKENS["bob"], "TLS": "1", "CA": ca.cert}
        settings = {f"TELETENSOR_{name}": x for name, x in (settings | {"CERT": ours.cert, "KEY": ours.key}).items()}
        assert set(settings) == {option.envvar for option in typer.main.get_command(_cli._build()).params} - {None}
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
        with tt.connect() as session:
            assert session.publish("x", 1).item() == 1 and session.names(owner="bob") == ["x"]
        with pytest.raises(tt.errors.Unavailable, match="not from a trusted authority"):
            tt.connect(ca=issue(tmp_path, "other").cert)


def test_tls_from_the_environment_is_never_dropped_unless_the_caller_says_so(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TELETENSOR_TLS", "yes")
    with pytest.raises(tt.errors.Unavailable, match=r"it has no TLS.*TELETENSOR_TLS"):
        server.connect()
    monkeypatch.setenv("TELETENSOR_TLS", "please")
    with pytest.raises(ValueError, match="TELETENSOR_TLS must be true or false"):
        server.connect()
    monkeypatch.setenv("TELETENSOR_TLS", "0")
    monkeypatch.setenv("TELETENSOR_CA", str(issue(tmp_path, "authority").cert))
    with pytest.raises(tt.errors.Unavailable, match="it has no TLS"):
        server.connect()
    with server.connect(ca=""):
        assert tt.asarray(1).item() == 1


def test_a_certificate_that_expires_under_a_session_is_not_waited_out(tmp_path, monkeypatch):
    monkeypatch.setattr(Refused, "patience", 0.5)
    ca = issue(tmp_path, "authority")
    cert, key = issue(tmp_path, "server", ca, host="localhost")
    with Server("--tls-cert", cert, "--tls-key", key, listen="localhost:0") as server:
        session = server.connect(ca=ca.cert)
    issue(tmp_path, "server", ca, host="localhost", days=(-2, -1))
    with Server("--tls-cert", cert, "--tls-key", key, listen=server.address):
        eventually(lambda: "has expired" in str(in_thread(session.sync).exception(40)))
        session._close(wait=False)


def test_the_default_lease_gives_way_to_the_servers_limit_but_a_given_one_does_not():
    with Server("--max-lease=300") as server:
        with server.connect():
            assert tt.asarray(1).item() == 1
        for lease in (301, 600):
            with pytest.raises(tt.errors.LimitExceeded, match=f"{lease} s is longer than the limit of 300 s"):
                server.connect(lease=lease)
        # As the first SDKs ask, which know nothing of the limit.
        assert SessionServiceStub(server.channel).Open(OpenRequest(encoding=ENCODING, lease_seconds=600)).session


def test_a_lease_that_was_cut_short_is_renewed_in_time():
    with Server("--max-lease=2") as server, server.connect():
        x = tt.asarray(1)
        stub = SessionServiceStub(server.channel)
        for _ in range(2):
            idle = stub.Open(OpenRequest(encoding=ENCODING, lease_seconds=2)).session
            eventually(lambda: f"{idle} of 'anonymous' ended" in server.log())  # noqa: B023
        assert x.item() == 1
        # The first SDKs would renew theirs only every 30 s.
        with pytest.raises(grpc.RpcError, match="pass lease="):
            stub.Open(OpenRequest(encoding=ENCODING, lease_seconds=600))


@pytest.mark.parametrize("token", ["", "secret"])
def test_a_call_that_comes_just_after_its_channel_is_closed_raises(cpu, token):
    """A session's threads may make one as it ends, and gRPC's own channel would take the process down."""
    program = """if True:
        import sys, teletensor as tt
        from teletensor_protocol.v1 import admin_pb2_grpc, session_pb2
        with tt.connect(sys.argv[1], token=sys.argv[2]) as session:
            link = session._link
        for method in (lambda: link.stub.Forfeit, lambda: admin_pb2_grpc.AdminServiceStub(link.channel).GetUsage):
            try:
                method()(session_pb2.ForfeitRequest())
            except ValueError:
                print("refused")
    """
    run = run_python(program, cpu._link.endpoint.address, token)
    assert (run.returncode, run.stdout.split()) == (0, ["refused"] * 2), run.stderr
