"""The operator's view: AdminService, `teletensor sessions`, `teletensor top` and the metrics."""

import json
import os
import pty
import re
import select
import subprocess
import sys
import termios

import numpy as np
import pytest

import teletensor as tt
from teletensor_protocol.v1 import admin_pb2 as pb
from teletensor_protocol.v1.admin_pb2_grpc import AdminServiceStub
from tests.support.servers import clean_environment, eventually
from tests.support.users import TOKENS, bearer, execute, get, metrics, put, refused, usage

MIB = 2**20
ODD_NAME = "[red]a\x1b[2J\nb"


def sessions(team, user):
    return AdminServiceStub(team.channel).ListSessions(pb.ListSessionsRequest(), metadata=bearer(user)).sessions


def close(team, user, id):
    AdminServiceStub(team.channel).CloseSession(pb.CloseSessionRequest(id=id), metadata=bearer(user))


def start(team, user, *words, **options):
    env = clean_environment(TELETENSOR_ADDRESS=team.address, TELETENSOR_TOKEN=TOKENS[user], TERM="xterm")
    return subprocess.Popen([sys.executable, "-m", "teletensor._cli", *words], env=env, **options)


def run(team, user, *words):
    process = start(team, user, *words, stdout=subprocess.PIPE, text=True)
    text, _ = process.communicate(timeout=90)
    assert process.returncode == 0
    return text


@pytest.fixture
def held(alice, bob):
    """Alice holds 4 MiB through two views, and 1 MiB by name. Bob holds 2 MiB."""
    x = tt.zeros((4, MIB), dtype="uint8", device=alice.device())
    tensors = [x[0], x[1:], alice.publish(ODD_NAME, x[0]), tt.zeros(MIB, dtype="int16", device=bob.device())]
    del x
    alice.sync(), bob.sync()
    yield tensors


def test_users_see_their_own_sessions_and_an_admin_all(team, alice, bob, held):
    hers, his = sessions(team, "root")
    assert (hers.user, hers.tensors, hers.memory_bytes, hers.ops) == ("alice", 3, 5 * MIB, alice.stats().ops)
    assert (his.user, his.tensors, his.memory_bytes) == ("bob", 1, 2 * MIB)
    assert hers.age_seconds > his.age_seconds > 0 and 400 < his.lease_left_seconds <= 600
    assert [session.id for session in sessions(team, "bob")] == [his.id]


def test_usage_counts_each_storage_once(team, held):
    everyone, own = usage(team, "root"), usage(team, "bob")
    largest = [(t.user, t.info.name, bool(t.session), list(t.info.shape), t.memory_bytes) for t in everyone.largest]
    assert largest == [
        ("alice", "", True, [3, MIB], 4 * MIB),
        ("bob", "", True, [MIB], 2 * MIB),
        ("alice", ODD_NAME, False, [MIB], MIB),
    ]
    users = {user.user: (user.memory_bytes["cpu"] // MIB, user.sessions, user.names) for user in everyone.users}
    assert (users["alice"], users["bob"]) == ((5, 1, 1), (2, 1, 0))
    assert [user.user for user in own.users] == [tensor.user for tensor in own.largest] == ["bob"]
    assert own.server.devices[0].memory_used_bytes // MIB == 7


def test_only_its_user_or_an_admin_closes_a_session(team, alice, bob, held):
    hers, his = sessions(team, "root")
    with refused("PERMISSION_DENIED"):
        close(team, "bob", hers.id)
    assert int(held[0][0]) == 0
    close(team, "bob", his.id)
    with refused("NOT_FOUND"):
        close(team, "bob", his.id)
    run(team, "root", "sessions", "--kill", hers.id)
    for tensor in (held[0], held[-1]):
        with pytest.raises(tt.errors.SessionLost):
            tensor.numpy()
    assert usage(team, "root").server.devices[0].memory_used_bytes // MIB == 1
    assert f"session {hers.id} of 'alice' ended: the user 'root' closed it" in team.log()


def test_the_command_sessions(team, held):
    hers, his = sessions(team, "root")
    header, *rows = (line.split() for line in run(team, "root", "sessions").splitlines())
    assert header == ["SESSION", "USER", "STATE", "AGE", "LEASE", "TENSORS", "MEMORY", "OPS"]
    assert [row[:3] + row[5:8] for row in rows] == [
        [hers.id, "alice", "idle", "3", "5", "MiB"],
        [his.id, "bob", "idle", "1", "2", "MiB"],
    ]
    (listed,) = json.loads(run(team, "bob", "sessions", "--json"))
    assert (listed["id"], listed["memory_bytes"], listed["busy"]) == (his.id, 2 * MIB, False)


def test_top_measures_op_rates(team, bob, held):
    process, his = start(team, "root", "top", "--json", stdout=subprocess.PIPE), held[-1][:1]
    while process.poll() is None:
        his += 1
        bob.sync()
    reading = json.loads(process.communicate()[0])
    rates = {user["user"]: user["ops_per_second"] for user in reading["users"]}
    assert rates["alice"] == 0 < rates["bob"] < bob.stats().ops
    assert [tensor["name"] for tensor in reading["largest"]] == [None, None, ODD_NAME]


def test_top_on_a_terminal(team, alice, held):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (30, 100))
    settings, seen = termios.tcgetattr(terminal), bytearray()
    process = start(team, "root", "top", stdin=terminal, stdout=terminal)

    def shows(text):
        while select.select([screen], [], [], 0)[0]:
            seen.extend(os.read(screen, 2**16))
        return text in seen

    try:
        eventually(lambda: shows(rb"[red]a\x1b[2J\nb"), 60)
        alice.publish("newcomer", np.ones(3))
        eventually(lambda: shows(b"newcomer"))
        os.write(screen, b"q")
        eventually(lambda: shows(b"\x1b[?1049l") and process.poll() == 0)  # It has left the alternate screen.
        assert termios.tcgetattr(terminal) == settings
    finally:
        process.kill()
        process.wait()
        os.close(screen), os.close(terminal)


def test_metrics_are_totals_without_users_text(team):
    before = metrics(team)
    with team.connect(token=TOKENS["alice"]) as session:
        session.publish("hers", tt.zeros(MIB, dtype="uint8") + 1)
        assert metrics(team)["teletensor_sessions",] == 1
    execute(team, "sum", "hers", user="alice")
    with refused("UNAUTHENTICATED"):
        put(team, "x", 1)
    with refused("NOT_FOUND"):
        get(team, "hers", "bob")
    after = metrics(team)

    def growth(*key):
        return after[key] - before.get(key, 0)

    assert growth("teletensor_ops_total") == 3
    assert growth("teletensor_calls_total", "PutTensor", "UNAUTHENTICATED") == 1
    assert growth("teletensor_calls_total", "GetTensor", "NOT_FOUND") == 1
    assert growth("teletensor_calls_total", "Execute", "OK") == growth("teletensor_call_seconds_count", "Execute") == 1
    assert (after["teletensor_sessions",], after["teletensor_named_tensors",]) == (0, 1)
    assert after["teletensor_memory_used_bytes", "cpu"] // MIB == 1
    assert after["teletensor_memory_limit_bytes", "cpu"] == 48 * MIB
    assert not re.search("alice|bob|hers", str(after))
