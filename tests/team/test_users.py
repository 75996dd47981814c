"""What users can and cannot do to each other, and the limits that keep them apart."""

import operator

import grpc
import numpy as np
import pytest
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

import teletensor as tt
from teletensor._core import bundles
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_protocol.v1 import session_pb2
from teletensor_protocol.v1.session_pb2_grpc import SessionServiceStub
from tests.support.users import TOKENS, bearer, execute, get, health, names, put, refused

MIB = 2**20


def ones(session, mebibytes):
    x = tt.ones(mebibytes * MIB, dtype="uint8", device=session.device())
    assert int(x[0]) == 1
    return x


def test_names_belong_to_their_user(team, alice, bob):
    alice.publish("w", 1), bob.publish("w", 2), alice.publish("hers", 3)
    assert (int(alice.lookup("w")), int(bob.lookup("w"))) == (1, 2)
    assert (bob.names(), bob.names(owner="alice"), bob.names(owner="nobody")) == (["w"], [], [])
    with pytest.raises(KeyError):
        bob.delete("hers")
    assert alice.names() == ["hers", "w"]


def test_a_private_name_looks_like_none(team, alice, bob):
    def ask():
        with pytest.raises(tt.errors.NotFound) as caught:
            bob.lookup("w", owner="alice")
        with refused("NOT_FOUND"):
            get(team, "w", "bob", owner="alice")
        with refused("NOT_FOUND"):
            list(team.stub.Download(pb.DownloadRequest(name="w", owner="alice"), metadata=bearer("bob")))
        with refused("NOT_FOUND"):
            execute(team, "copy", {"name": "w", "owner": "alice"}, user="bob")
        return str(caught.value)

    absent = ask()
    alice.publish("w", 1, shared=True)
    assert int(bob.lookup("w", owner="alice")) == 1
    alice.publish("w", 2)
    assert ask() == absent


def test_others_see_a_shared_tensor_change(team, alice, bob):
    hers = alice.publish("w", np.zeros(3), shared=True)
    his = bob.lookup("w", owner="alice")
    hers += 1
    alice.sync()
    assert his.numpy().tolist() == get(team, "w", "bob", owner="alice").tolist() == [1, 1, 1]
    assert bob.names(owner="alice") == ["w"]


VIEWS = [lambda x: x, lambda x: x[::-1], lambda x: x.T, lambda x: tt.reshape(x, (4,)), lambda x: x[0], tt.asarray]
WRITES = [
    lambda x: operator.iadd(x, 1),
    lambda x: operator.setitem(x, ..., 5),
    lambda x: operator.setitem(x, x > 0, 5),
    lambda x: tt.add(x, 1, out=x),
    lambda x: tt.add_update(x, x),
    lambda x: tt.jit(lambda: operator.setitem(x, ..., 5))(),
    lambda x: tt.jit(lambda y: operator.setitem(y, ..., 5))(x),
]


def test_a_shared_tensor_is_read_only_through_any_view(alice, bob):
    hers = alice.publish("w", np.ones((2, 2)), shared=True)
    for view in VIEWS:
        for write in WRITES:
            with pytest.raises(ValueError, match="read-only"):
                write(view(bob.lookup("w", owner="alice")))
    copy = bob.publish("w", bob.lookup("w", owner="alice"))
    copy += 1
    bob.sync()
    assert hers.numpy().tolist() == [[1, 1], [1, 1]]


def test_the_server_does_not_rely_on_the_sdk_for_that(alice, bob):
    hers = alice.publish("w", np.ones(2), shared=True)
    command = session_pb2.Command(lookup_tree={"name": "w", "owner": "alice"})
    his = bundles.unpacked(bundles.ask(bob._link, bob._devices, command, named=True, readonly=False))
    for write in WRITES:
        write(his)
        with pytest.raises(tt.errors.InvalidArgument):
            bob.sync()
    assert hers.numpy().tolist() == [1, 1]


def test_execute_cannot_write_to_it(team):
    put(team, "w", [1.0, 1.0], "alice", shared=True)
    hers = {"name": "w", "owner": "alice"}
    with refused("INVALID_ARGUMENT", "read-only"):
        execute(team, "add_update", hers, 1.0, user="bob")
    with refused("INVALID_ARGUMENT", "read-only"):
        execute(team, "setitem", hers, 5.0, attrs={"index": "0"}, user="bob")
    with refused("NOT_FOUND"):
        execute(team, "add", hers, 1.0, out="w", user="bob")
    # The result is a view, which a name must not be bound to.
    execute(team, "getitem", hers, attrs={"index": ":"}, outputs=["w"], user="bob")
    execute(team, "add", "w", hers, out="w", user="bob")
    assert (get(team, "w", "alice").tolist(), get(team, "w", "bob").tolist()) == ([1, 1], [2, 2])


def test_execute_may_normalize_by_shared_statistics_but_not_train_them(team):
    for name, values in {"mean": [1.0], "var": [4.0]}.items():
        put(team, name, values, "alice", shared=True)
    put(team, "x", [[3.0], [5.0]], "bob")
    inputs = ("x", {"name": "mean", "owner": "alice"}, {"name": "var", "owner": "alice"})
    execute(team, "batch_norm", *inputs, attrs={"eps": 0.0}, outputs=["y"], user="bob")
    assert get(team, "y", "bob").tolist() == [[1], [2]]
    with refused("INVALID_ARGUMENT", "running_mean is read-only"):
        execute(team, "batch_norm", *inputs, attrs={"training": True}, user="bob")


def test_another_users_session_is_out_of_reach_even_for_an_admin(team, alice):
    x, id, stub = ones(alice, 1), alice._link.session, SessionServiceStub(team.channel)
    transfer = {"session": id, "id": 1}
    for metadata in (bearer("bob"), bearer("root")):
        for method, request in [
            (stub.Run, iter([session_pb2.RunRequest(session=id)])),
            (stub.Renew, session_pb2.RenewRequest(session=id)),
            (stub.Cancel, session_pb2.CancelRequest(session=id, marker=1)),
            (stub.Close, session_pb2.CloseRequest(session=id)),
            (team.stub.Download, pb.DownloadRequest(transfer=transfer)),
            (team.stub.Upload, iter([pb.UploadRequest(header={"transfer": transfer})])),
        ]:
            with refused("PERMISSION_DENIED"):
                next(method(request, metadata=metadata))
    assert int(x[0] + 1) == 2


def test_a_spent_quota_leaves_others_alone(team, alice, bob):
    held = ones(alice, 30)
    with pytest.raises(MemoryError, match=r"this user .* limit of 32 MiB"):
        ones(alice, 3)
    with refused("OUT_OF_MEMORY", "this user"):
        put(team, "x", np.ones(3 * MIB, np.uint8), "alice")
    ones(bob, 10)
    del held
    ones(alice, 30)


def test_users_share_the_devices_limit(alice, bob):
    held = ones(alice, 30)
    with pytest.raises(MemoryError, match=r"the device cpu .* limit of 48 MiB"):
        ones(bob, 20)
    assert int(held[0]) == 1


def test_names_count_until_they_are_deleted(team):
    put(team, "x", np.ones(20 * MIB, np.uint8), "alice")
    with team.connect(token=TOKENS["alice"]) as session:
        with pytest.raises(MemoryError):
            ones(session, 20)
        session.delete("x")
        ones(session, 20)


def test_get_server_info_states_every_limit(team):
    info = team.stub.GetServerInfo(pb.GetServerInfoRequest(), metadata=bearer("bob"))
    assert info.devices[0].memory_limit_bytes == 48 * MIB
    assert {field.name: getattr(info.limits, field.name) for field in pb.Limits.DESCRIPTOR.fields} == {
        "max_rank": 32,
        "max_elements": 2**40,
        "max_message_bytes": 64 * MIB,
        "default_reply_bytes": 4 * MIB,
        "max_operands": 10**6,
        "max_program_ops": 10**6,
        "max_loop_depth": 32,
        "max_name_bytes": 1024,
        "max_sessions": 6,
        "max_lease_seconds": 700,
        "user_memory_limit_bytes": 32 * MIB,
        "user_max_sessions": 0,
        "spill_limit_bytes": 0,
    }


def test_a_limit_may_be_reached_but_not_passed(team, bob):
    def broadcast(size):
        return tt.broadcast_to(tt.ones(1, device=bob.device()), (size,))

    def nest(depth, x=None):
        x = tt.ones((), device=bob.device()) if x is None else x
        return tt.while_loop(lambda x: x < 2, lambda x: nest(depth - 1, x), x) if depth else x + 1

    for attempt, limit in [
        (lambda depth: float(nest(depth)), 32),
        (lambda rank: bob.publish("x", tt.ones((1,) * rank, device=bob.device())), 32),
        (broadcast, 2**40),
        (lambda size: bob.publish("é" * 500 + "e" * (size - 1000), 1), 1024),
        (lambda lease: team.connect(token=TOKENS["bob"], lease=lease).close(), 700),
    ]:
        attempt(limit)
        with pytest.raises(tt.errors.LimitExceeded, match="limit"):
            attempt(limit + 1)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_program_past_its_limit_is_refused(bob):
    @tt.jit
    def endless(x):
        while True:
            x = -x

    with pytest.raises(tt.errors.LimitExceeded, match="1,000,000 ops"):
        endless(tt.ones((), device=bob.device()))


def test_the_public_calls_hold_to_the_limits(team):
    for shape in ([1] * 33, [2**20, 2**20 + 1]):
        with refused("LIMIT_EXCEEDED"):
            team.stub.Upload(iter([pb.UploadRequest(header={"name": "x", "shape": shape})]), metadata=bearer("bob"))
    with refused("LIMIT_EXCEEDED", "1,000,001 inputs"):
        request = pb.ExecuteRequest.FromString(b"\x0a\x06concat" + b"\x12\x00" * (10**6 + 1))
        team.stub.Execute(request, metadata=bearer("bob"))
    put(team, "x", np.ones(MIB + 1, np.float32), "bob")
    with refused("LIMIT_EXCEEDED", "Download"):
        team.stub.GetTensor(pb.GetTensorRequest(name="x"), metadata=bearer("bob"))
    with pytest.raises(grpc.RpcError) as caught:
        put(team, "y", np.zeros(64 * MIB, np.uint8), "bob")
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_with_every_session_slot_taken_the_rest_still_answers(team):
    sessions = [team.connect(token=TOKENS["alice"]) for _ in range(6)]
    try:
        for session in sessions:
            session.sync()
        with pytest.raises(tt.errors.LimitExceeded, match="--max-sessions"):
            team.connect(token=TOKENS["bob"])
        assert health(team.channel) == "SERVING"
        requests = iter([ServerReflectionRequest(list_services="")])
        (answer,) = ServerReflectionStub(team.channel).ServerReflectionInfo(requests, metadata=bearer("bob"))
        assert "teletensor.v1.AdminService" in [service.name for service in answer.list_services_response.service]
        sessions.pop().close()
        sessions.append(team.connect(token=TOKENS["bob"]))
    finally:
        for session in sessions:
            session.close()


def test_a_failed_execute_changes_nothing(team):
    put(team, "x", np.ones((2, 6 * MIB), np.uint8), "bob")
    put(team, "a", [7.0], "bob")
    put(team, "ballast", np.ones(10 * MIB, np.uint8), "bob")
    for outputs, reason in [
        (["a", "b"], "OUT_OF_MEMORY"),  # There is room for the first only.
        (["a", ""], "INVALID_ARGUMENT"),
        (["a", "a"], "INVALID_ARGUMENT"),
        (["a", "b" * 1025], "LIMIT_EXCEEDED"),
    ]:
        with refused(reason):
            execute(team, "unstack", "x", outputs=outputs, user="bob")
    with refused("OUT_OF_MEMORY"):
        execute(team, "setitem", "x", 0.0, attrs={"index": "..."}, outputs=["copy"], user="bob")
    assert names(team, "bob") == ["a", "ballast", "x"]
    assert get(team, "a", "bob").tolist() == [7]
    assert get(team, "x", "bob").all()
