"""Starting and stopping a server, and its flags."""

import signal
import socket
import subprocess
import sys

import grpc
import pytest
import typer
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

import teletensor as tt
from teletensor._core.dispatch import apply
from teletensor_protocol import ops
from teletensor_protocol.v1 import admin_pb2, admin_pb2_grpc
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_server import cli
from teletensor_server.config import Config
from teletensor_server.front.addresses import Address
from teletensor_server.front.authentication import Access
from tests.support.servers import Server, clean_environment, eventually, run_python
from tests.support.users import execute, get, health, refused, write_tokens


def failure_to_start(*flags):
    arguments = [sys.executable, "-m", "teletensor_server", *map(str, flags)]
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=90, env=clean_environment())
    assert (result.returncode, result.stdout) == (1, "")
    assert "Traceback" not in result.stderr
    return result.stderr


def access(listen, **settings):
    """The server's checks of its settings. Nothing listens."""
    defaults = dict.fromkeys(["memory_limit", "user_memory_limit", "allow_anonymous"])
    config = Config(listen, ("cpu",), 1, max_sessions=1, max_lease=1, **defaults | settings)
    return Access(config, Address.parse(listen, "--listen"))


def test_it_refuses_to_listen_openly(tmp_path, caplog):
    for listen in ("0.0.0.0:50051", "[::]:50051", "192.0.2.1:50051"):
        with pytest.raises(ValueError, match="--tokens or --tls-client-ca, or --allow-anonymous"):
            access(listen)
    for listen in ("127.0.0.1:50051", "localhost:50051", "[::1]:50051", "unix:socket"):
        access(listen)
    access("0.0.0.0:50051", allow_anonymous=True)
    assert not caplog.text
    access("0.0.0.0:50051", tokens=write_tokens(tmp_path))
    assert "unencrypted" in caplog.text


@pytest.mark.parametrize("listen", ["50051", ":50051", "localhost", "localhost:65536", "localhost:²"])
def test_a_malformed_address(listen):
    with pytest.raises(ValueError, match="--listen takes HOST:PORT"):
        access(listen)


@pytest.mark.parametrize("setting", ["tls_cert", "tls_key", "tls_client_ca"])
def test_half_of_tls_is_refused(setting, tmp_path):
    with pytest.raises(ValueError, match="both --tls-cert and --tls-key"):
        access("127.0.0.1:0", **{setting: tmp_path})


def test_a_bad_setting_ends_the_command_with_one_line(tmp_path):
    (file := tmp_path / "tokens").write_text("s3cret\n")
    expected = f"teletensor-server: line 1 of the tokens file {file}: expected user:token\n"
    assert failure_to_start("--listen=127.0.0.1:0", "--tokens", file) == expected


def test_a_second_server_on_the_same_port_exits_and_names_it(server):
    address = server.address.replace("127.0.0.1", "localhost")
    assert f"cannot listen on {address}: it is in use" in failure_to_start("--listen", address)


def test_a_socket_file_is_not_taken_from_a_live_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    address = Address.parse("unix:socket", "--listen")
    with socket.create_server("socket", family=socket.AF_UNIX), pytest.raises(ConnectionError, match="in use"):
        address.check_free()
    address.check_free()


def test_every_flag_is_also_a_variable(tmp_path):
    app = typer.Typer(add_completion=False)
    app.command()(cli.serve)
    variables = {option.opts[0]: option.envvar for option in typer.main.get_command(app).params if not option.hidden}
    assert len(variables) >= 17
    assert variables == {flag: "TELETENSOR_" + flag[2:].upper().replace("-", "_") for flag in variables}

    env = {
        "TELETENSOR_MEMORY_LIMIT": "3MiB",
        "TELETENSOR_MAX_SESSIONS": "5",
        "TELETENSOR_THREADS": "7",
        "TELETENSOR_DATA_DIR": str(tmp_path / "a folder"),
    }
    with Server("--threads=1", env=env) as server:
        info = server.stub.GetServerInfo(pb.GetServerInfoRequest())
    assert (info.devices[0].memory_limit_bytes, info.limits.max_sessions, info.threads) == (3 * 2**20, 5, 1)
    assert (tmp_path / "a folder" / "tensors").is_dir()


@pytest.mark.parametrize("character", ["x", "🙂", "\n"])
def test_a_huge_op_name_is_shortened(server, character):
    with refused("INVALID_ARGUMENT", "there is no op") as caught:
        execute(server, character * 100_000)
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert len(caught.value.details()) < 300


def test_local_connections_ignore_a_proxy(server):
    code = """if True:
        import sys, teletensor as tt
        from teletensor._cli import main
        with tt.connect():
            print(int(tt.asarray(1) + 1))
        sys.argv[1:] = ["health"]
        main()
    """
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env = dict.fromkeys(["http_proxy", "https_proxy", "grpc_proxy"], url) | {"no_proxy": "", "no_grpc_proxy": ""}
        result = run_python(code, TELETENSOR_ADDRESS=server.address.replace("127.0.0.1", "localhost"), **env)
        assert result.stdout.split() == ["2", "SERVING"], result.stderr
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_sigterm_during_a_long_op(disk):
    with disk.server() as server:
        session = server.connect(lease=1)
        idle, written = session.publish("idle", 0.0), session.publish("written", 0.0)
        idle += 1
        written += 1
        session.sync()
        apply(ops.find("sum"), tt.broadcast_to(tt.asarray(1.0), (2**40,)), out=written)
        admin = admin_pb2_grpc.AdminServiceStub(server.channel)

        def is_being_written():
            try:
                server.stub.GetTensor(pb.GetTensorRequest(name="written"), timeout=0.3)
            except grpc.RpcError:
                return admin.ListSessions(admin_pb2.ListSessionsRequest()).sessions[0].busy

        eventually(is_being_written)
        statuses = HealthStub(server.channel).Watch(HealthCheckRequest())
        assert next(statuses).status == HealthCheckResponse.SERVING
        server.process.send_signal(signal.SIGTERM)
        assert next(statuses).status == HealthCheckResponse.NOT_SERVING
        assert health(server.channel) == "NOT_SERVING"
        with refused("UNAVAILABLE", "stopping"):
            get(server, "idle")
        assert server.process.wait(10) == 0
        assert "the latest changes to 'written' of 'anonymous' are lost" in server.log()
        session._close(wait=False)
    with disk.server() as server:
        assert (get(server, "idle"), get(server, "written")) == (1, 0)
