"""Tokens: on the wire, in the SDK and in their file."""

import queue
import traceback
import warnings

import grpc
import numpy as np
import pytest
from grpc_reflection.v1alpha import reflection_pb2

import teletensor as tt
from teletensor._wire.endpoint import Endpoint
from teletensor_protocol.v1 import admin_pb2, service_pb2, session_pb2, window_pb2
from teletensor_server.front.tokens import Tokens
from tests.support.servers import Server, eventually
from tests.support.users import TOKENS, bearer, health, names, refused, write_tokens

METHODS = [
    f"/{service.full_name}/{method.name}"
    for module in (service_pb2, session_pb2, window_pb2, admin_pb2, reflection_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]


def whoami(server, token):
    try:
        request, metadata = service_pb2.GetServerInfoRequest(), [("authorization", f"Bearer {token}")]
        return server.stub.GetServerInfo(request, metadata=metadata).user
    except grpc.RpcError as error:
        assert error.code() == grpc.StatusCode.UNAUTHENTICATED
        return None


@pytest.mark.parametrize("value", [None, "", "Bearer", "Bearer 4lice", "Bearer 4lice-s3cret!", "Basic 4lice-s3cret"])
def test_every_call_but_health_needs_a_valid_token(team, value):
    for method in METHODS:
        with refused("UNAUTHENTICATED") as caught:
            metadata = [] if value is None else [("authorization", value)]
            list(team.channel.unary_stream(method)(b"", metadata=metadata))
        assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED
        assert "4lice" not in caught.value.details()
    assert health(team.channel) == "SERVING"


def test_a_stranger_is_refused_before_it_sends_its_request(team):
    never = queue.SimpleQueue()
    with refused("UNAUTHENTICATED"):
        team.channel.stream_unary("/teletensor.v1.TensorService/PutTensor")(iter(never.get, None), timeout=20)
    never.put(None)


def test_the_token_says_who_calls(team):
    assert {user: whoami(team, token) for user, token in TOKENS.items()} == {user: user for user in TOKENS}


def test_the_sdk_sends_it_on_every_channel(alice):
    large = np.arange(2**20, dtype=np.float32)
    np.testing.assert_array_equal(alice.publish("large", large).numpy(), large)
    alice.cancel()
    assert alice.names() == ["large"]


def test_the_variable_is_the_default(team, monkeypatch):
    monkeypatch.setenv("TELETENSOR_TOKEN", TOKENS["bob"] + "\n")
    with team.connect() as bob, team.connect(token=TOKENS["alice"]) as alice:
        bob.publish("by variable", 1)
        alice.publish("by keyword", 1)
    assert (names(team, "bob"), names(team, "alice")) == (["by variable"], ["by keyword"])


def test_a_private_server_ignores_credentials(monkeypatch, tmp_path):
    monkeypatch.delenv("TELETENSOR_ADDRESS", raising=False)
    monkeypatch.setenv("TELETENSOR_TOKEN", "not even well formed")
    monkeypatch.setenv("TELETENSOR_TOKENS", str(write_tokens(tmp_path)))
    with tt.connect(tls=True):
        assert int(tt.asarray(1) + 1) == 2


@pytest.mark.parametrize(
    ("token", "error"),
    [("wr0ng", PermissionError), ("wr0ng one", ValueError), ("wr0ngé", ValueError), (b"wr0ng", TypeError)],
)
def test_a_bad_token_is_never_shown(team, token, error):
    with pytest.raises(error, match="token") as caught:
        team.connect(token=token)
    assert isinstance(caught.value, tt.Error)
    assert "wr0ng" not in "".join(traceback.format_exception(caught.value)) + team.log()


def test_no_repr_shows_it(alice):
    assert "s3cret" not in repr([alice, alice.device(), alice._link.endpoint])


def test_the_sdk_warns_before_a_token_goes_in_clear():
    """Making an endpoint dials nothing."""
    with pytest.warns(UserWarning, match="box.invalid:50051 unencrypted") as caught:
        Endpoint.at("box.invalid", token="s3cret")
    assert "s3cret" not in str(caught[0].message)
    with warnings.catch_warnings(action="error"):
        Endpoint.at("box.invalid", token="s3cret", tls=True)
        Endpoint.at("box.invalid", token="")
        for address in ("localhost", "127.0.0.1:1", "[::1]:1", "unix:socket"):
            Endpoint.at(address, token="s3cret")


def test_the_file_is_read_again_when_it_changes(tmp_path):
    file = write_tokens(tmp_path)
    with Server("--tokens", file, "--allow-anonymous", "--no-shared-memory") as server:
        assert whoami(server, "") is None
        alice, bob = server.connect(token=TOKENS["alice"]), server.connect(token=TOKENS["bob"])
        kept, lost = tt.ones(3, device=alice.device()), tt.ones(2**20, device=bob.device())
        lost.device.session.sync()
        chunks = queue.SimpleQueue()
        chunks.put(service_pb2.UploadRequest(header={"name": "x", "shape": [2**20]}))
        upload = server.stub.Upload.future(iter(chunks.get, None), metadata=bearer("root"))

        def used():
            info = server.stub.GetServerInfo(service_pb2.GetServerInfoRequest(), metadata=bearer("alice"))
            return info.devices[0].memory_used_bytes

        eventually(lambda: used() > 12 * 2**20)

        file.write_text("alice:4lice-s3cret\nn3w-s3cret\n")
        eventually(lambda: "keeping the earlier tokens: line 2" in server.log())
        file.write_text("")
        eventually(lambda: "is empty" in server.log())
        file.unlink()
        eventually(lambda: "No such file" in server.log())
        assert whoami(server, TOKENS["bob"]) == "bob"

        write_tokens(tmp_path, {"alice": TOKENS["alice"], "root": "n3w-s3cret"})
        assert [whoami(server, token) for token in ("n3w-s3cret", TOKENS["root"], TOKENS["bob"])] == [
            "root",
            None,
            None,
        ]
        eventually(upload.done)
        assert upload.code() == grpc.StatusCode.CANCELLED
        chunks.put(None)
        eventually(lambda: used() < 2**20)
        with pytest.raises(tt.errors.SessionLost, match="token"):
            lost.numpy()
        assert float(tt.sum(kept)) == 3
        alice.close(), bob.close()
        assert "s3cret" not in server.log()


@pytest.mark.parametrize(
    "content",
    [
        b"ann:a#1:x\nZo\xc3\xab B:b2",
        b"\xef\xbb\xbfann:a#1:x\r\nZo\xc3\xab B:b2\r\n",
        b"# user:token\n\n  ann : a#1:x \t\n \nZo\xc3\xab B:\tb2  # laptop\n#old:c3\nann:a#1:x\n\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (file := tmp_path / "tokens").write_bytes(content)
    tokens = Tokens(file)
    assert [tokens.user(token) for token in ("a#1:x", "b2", "c3", "token", "")] == ["ann", "Zoë B", None, None, None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ann:a\n\ns3cret\n", "line 3 .* expected user:token"),
        (b":s3cret", "line 1 .* expected user:token"),
        (b"s3cret:", "line 1 .* expected user:token"),
        (b"ann:s3cret too", "line 1 .* without spaces"),
        (b'ann:"s3cret"', "line 1 .* without quotes"),
        (b"ann:s3cret\nbob:s3cret", "line 2 .* another user"),
        ("ann:s3cret".encode("utf-16"), "not UTF-8"),
        (b"# nobody yet\n", "holds no line"),
    ],
)
def test_a_malformed_file_names_the_line_but_not_the_token(tmp_path, content, message):
    (file := tmp_path / "tokens").write_bytes(content)
    with pytest.raises(tt.errors.InvalidArgument, match=message) as caught:
        Tokens(file)
    assert "s3cret" not in str(caught.value).replace(str(file), "")
