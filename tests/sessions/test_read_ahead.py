"""What the front holds of uploads that it cannot pass on yet, and of calls that are over."""

import platform
import random
from contextlib import ExitStack
from queue import SimpleQueue

import grpc
import numpy as np
import psutil
import pytest
from packaging.version import Version

import teletensor as tt
from teletensor_protocol.v1 import session_pb2 as pb
from tests.support.loops import start_endless_loop
from tests.support.relay import UP, Relay
from tests.support.servers import Server, eventually, in_thread, peak_bytes
from tests.support.wire import RawSession, put

MIB = 2**20

needs_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators keep what they like")


@pytest.fixture
def server():
    """It has 32 MiB for early chunks."""
    with Server("--no-shared-memory", "--memory-limit=256MiB") as server:
        yield server
        assert "unexpected failure" not in server.log(), server.log()[-4000:]


def _front_bytes(server):
    return psutil.Process(server.process.pid).memory_info().rss


def _feed(raw):
    """The queue of a Feed call's messages, and its responses."""
    (messages := SimpleQueue()).put(pb.FeedRequest(header=pb.FeedHeader(session=raw.id, next=1)))
    return messages, raw.stub.Feed(iter(messages.get, None), timeout=60)


@needs_glibc
def test_busy_sessions_send_only_what_the_server_has_room_for_and_each_gets_some(server):
    values = np.arange(2 * MIB)
    with Relay(server.address) as relay, ExitStack() as stack:
        sessions = [stack.enter_context(tt.connect(relay.address)) for _ in range(8)]
        start, carried, uploads = peak_bytes(server.process.pid), relay.carried[UP], []
        for session, room in zip(sessions, (16, 8, 4, 2, 1, 1, 1, 1), strict=True):
            start_endless_loop(server, session)
            stack.callback(session.cancel)
            uploads.append(tt.asarray(values, device=session.device()))
            carried += room * MIB
            eventually(lambda: relay.carried[UP] > carried)  # noqa: B023
        assert relay.carried[UP] < carried + MIB
        assert peak_bytes(server.process.pid) - start < 56 * MIB
        for session in sessions:
            session.cancel()
        assert all(np.array_equal(x.numpy(), values) for x in uploads)


def test_uploads_of_any_sizes_get_through_the_least_room():
    chance = random.Random(0)
    sizes = [chance.randrange(MIB // 4 + 1, 2 * MIB) for _ in range(100)]

    def upload_all(session):
        return [tt.asarray(np.ones(size, np.uint8), device=session.device()).sum() for size in sizes]

    with Server("--no-shared-memory", "--memory-limit=16MiB") as server, server.connect() as session:
        assert in_thread(lambda: list(map(int, upload_all(session)))).result(30) == sizes


def test_a_feed_that_ends_gives_its_room_to_the_next(server):
    for _ in range(2):
        with RawSession(server) as first, RawSession(server) as second:
            allowed = []
            for raw in (first, second):
                messages, responses = _feed(raw)
                messages.put(pb.FeedRequest(chunk=bytes(MIB)))
                allowed.append(next(responses).allowed_bytes)
                messages.put(None)
                assert not list(responses)
            # The first still holds its chunk.
            assert allowed == [16 * MIB, 31 * MIB // 2]


def test_a_new_feed_fences_off_the_one_before(server):
    with RawSession(server) as raw:
        feeds = []
        for _ in range(2):
            feeds.append(feed := _feed(raw))
            feed[0].put(pb.FeedRequest(chunk=b"1"))
            next(feed[1])
        feeds[0][0].put(pb.FeedRequest(chunk=b"2"))
        with pytest.raises(grpc.RpcError, match="a newer call"):
            next(feeds[0][1])
        feeds[1][0].put(None)


@pytest.mark.parametrize(("size", "count"), [(MIB, 17), (1, 2000)])
def test_chunks_beyond_the_room_are_not_read(server, size, count):
    with RawSession(server) as raw:
        header = pb.FeedRequest(header=pb.FeedHeader(session=raw.id, next=1))
        with pytest.raises(grpc.RpcError) as refusal:
            list(raw.stub.Feed(iter([header, *[pb.FeedRequest(chunk=bytes(size))] * count]), timeout=1.5))
        assert refusal.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED


@needs_glibc
@pytest.mark.skipif(Version(grpc.__version__) < Version("1.84"), reason="an older gRPC cannot bound its buffers")
def test_a_connection_keeps_little_of_a_burst(server):
    with ExitStack() as stack:
        sessions = [stack.enter_context(server.connect()) for _ in range(32)]
        start = _front_bytes(server)
        for session in sessions:
            assert tt.asarray(np.ones(2 * MIB), device=session.device()).sum().item() == 2 * MIB
        eventually(lambda: _front_bytes(server) - start < 12 * MIB, 15)


@needs_glibc
def test_an_idle_stream_keeps_nothing_of_its_last_batch(server):
    with RawSession(server) as raw:
        start = _front_bytes(server)
        assert not raw.run(*(put(id, np.ones(2**15)) for id in range(1, 200))).HasField("failure")
        eventually(lambda: _front_bytes(server) - start < 24 * MIB, 15)


@needs_glibc
def test_the_front_keeps_no_chunk_of_a_worker_that_has_died(server):
    front = psutil.Process(server.process.pid)

    def shared_bytes():
        return sum(area.rss for area in front.memory_maps() if "SYSV" in area.path)

    with server.connect() as session:
        assert tt.asarray(np.ones(MIB), device=session.device()).sum().item() == MIB
    assert shared_bytes() >= MIB
    server.workers()[0].kill()
    eventually(lambda: shared_bytes() < MIB)
