"""Tensors that move from one session to another without passing through the client."""

import socket
import time
import warnings
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import teletensor as tt
import teletensor.torch
from teletensor._core import moves
from teletensor._wire import peers
from teletensor_protocol.v1 import peer_pb2 as pb
from teletensor_protocol.v1.peer_pb2_grpc import PeerServiceStub
from teletensor_protocol.v1.service_pb2 import GetServerInfoRequest
from teletensor_server.front import tickets
from teletensor_server.front.addresses import Address
from teletensor_server.front.peers import Peers
from tests.support.certificates import issue
from tests.support.public import DTYPES, assert_identical, extremes
from tests.support.relay import DOWN, Relay
from tests.support.servers import Server, in_thread
from tests.support.users import TOKENS, bearer, refused, write_tokens

PEERS = "--peers=127.0.0.1"
VALUES = np.arange(2.0**19)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Neither knows the other's user."""
    files = [
        write_tokens(tmp_path_factory.mktemp("tokens"), {user: TOKENS[user] for user in users})
        for users in (("alice", "root"), ("bob",))
    ]
    starts = [in_thread(Server, PEERS, "--tokens", file, "--memory-limit=128MiB") for file in files]
    with starts[0].result() as source, starts[1].result() as target:
        yield source, target
        assert "unexpected failure" not in source.log() + target.log()
        assert TOKENS["alice"] not in target.log()


@pytest.fixture
def pair(servers):
    with servers[1].connect(token=TOKENS["bob"]) as target, servers[0].connect(token=TOKENS["alice"]) as source:
        yield source, target


@contextmanager
def past_the_client(*sessions):
    def carried():
        return sum(stats.bytes_sent + stats.bytes_received for stats in map(tt.Session.stats, sessions))

    before = carried()
    yield
    assert carried() - before < 5000


@contextmanager
def offered(x):
    with peers.Offer(x.device._link, [x._handle.id]) as offer:
        yield offer.origin()


def pull(target, x, origin, *addresses):
    origin.addresses[:] = addresses
    return moves.Arrival(target.device(), [x._handle.kind.spec]).take(lambda: origin)[0]


def redeem(server, ticket):
    chunks = PeerServiceStub(server.channel).Redeem(pb.RedeemRequest(), metadata=[("teletensor-ticket", ticket)])
    return b"".join(message.chunk for message in chunks)


def test_every_dtype_and_layout_arrives_as_it_was(pair):
    source, target = pair
    for dtype in DTYPES:
        values = np.tile(extremes(dtype), (300, 400))
        x = tt.asarray(values)
        with past_the_client(source, target):
            y = x.T[::-1, ::2].to_device(target.device())
        x[...] = 0
        assert y.device is target.device()
        assert_identical(y.numpy(), np.ascontiguousarray(values.T[::-1, ::2]))
    del x, y
    assert source.stats().memory_bytes == target.stats().memory_bytes == 0


def test_gradients_and_the_pytorch_device_move_directly_too(pair):
    source, target = pair
    x = tt.asarray(VALUES)
    t, there = teletensor.torch.to_torch(x), teletensor.torch.device(target.device())
    with past_the_client(source, target):
        slope = tt.grad(lambda x: (x.to_device(target.device()) ** 2).sum())(x)
        moved = t.to(there)
        copied = (moved * 0).copy_(t)
    assert slope.device is source.device() and moved.device == copied.device == there
    np.testing.assert_array_equal(slope.numpy(), 2 * VALUES)
    np.testing.assert_array_equal((moved + copied).cpu(), 2 * VALUES)


def test_the_servers_find_each_other_whatever_the_client_calls_them(servers):
    with (
        Relay(servers[0].address) as relay,
        servers[1].connect(token=TOKENS["bob"]) as target,
        tt.connect(relay.address, token=TOKENS["alice"]),
    ):
        y = tt.arange(len(VALUES), dtype=float).to_device(target.device())
        assert relay.carried[DOWN] < VALUES.nbytes / 100
        np.testing.assert_array_equal(y.numpy(), VALUES)


def test_several_tensors_go_on_after_a_cut_between_the_servers(servers, pair):
    arrays = [np.arange(size, dtype=dtype) for size, dtype in [(3, "u1"), (0, "f4"), (2**21 + 1, "i8"), (2**20, "f8")]]
    tensors = list(map(tt.asarray, arrays))
    with Relay(servers[0].address) as relay, peers.Offer(pair[0]._link, [x._handle.id for x in tensors]) as offer:
        origin = offer.origin()
        origin.addresses[:] = [relay.address]
        # A cut loses what is still in buffers, so the receiver gets time to take that.
        relay.after(12 * 2**20, DOWN, lambda _: (time.sleep(1), relay.cut()))
        moved = moves.Arrival(pair[1].device(), [x._handle.kind.spec for x in tensors]).take(lambda: origin)
        assert relay.cuts == 1 and relay.carried[DOWN] < 30 * 2**20
    for x, array in zip(moved, arrays, strict=True):
        assert_identical(x.numpy(), array)


def test_a_failure_on_either_side_raises_and_keeps_no_memory(servers, pair):
    target = pair[1]
    with pytest.raises(IndexError):
        tt.zeros(4)[tt.full(2**17, 9)].to_device(target.device())
    x, filler = tt.zeros(2**23), tt.zeros(2**23, device=target.device())
    with pytest.raises(MemoryError):
        x.to_device(target.device())
    del x, filler
    for server, session, user in zip(servers, pair, ("alice", "bob"), strict=True):
        session.sync()
        info = server.stub.GetServerInfo(GetServerInfoRequest(), metadata=bearer(user))
        assert info.devices[0].memory_used_bytes < 2**20


def test_a_ticket_reads_one_transfer_while_it_lasts_and_nothing_else(servers, pair):
    source, server = pair[0], servers[0]
    x = tt.asarray(VALUES)
    with offered(x) as origin:
        x += 1
        assert redeem(server, origin.ticket) == VALUES.tobytes()
        with refused("UNAUTHENTICATED", "ticket"):
            redeem(server, origin.ticket[::-1])
        with refused("UNAUTHENTICATED", "ticket"):
            next(PeerServiceStub(server.channel).Redeem(pb.RedeemRequest(), metadata=bearer("alice")))
        with refused("UNAUTHENTICATED"):
            server.stub.GetServerInfo(GetServerInfoRequest(), metadata=[("authorization", f"Bearer {origin.ticket}")])
        with refused("PERMISSION_DENIED", "another user"):
            PeerServiceStub(server.channel).Offer(
                pb.OfferRequest(session=source._link.session), metadata=bearer("root")
            )
        request = pb.PullRequest(origin=origin, transfer={"session": source._link.session})
        with refused("PERMISSION_DENIED", "another user"):
            next(PeerServiceStub(server.channel).Pull(request, metadata=bearer("root")))
    source.sync()
    with refused("INVALID_ARGUMENT", "no transfer"):
        redeem(server, origin.ticket)


def test_a_ticket_expires(monkeypatch):
    class Session:
        id, user = "id", "alice"

    book, session = tickets.Tickets(), Session()
    secret = book.issue(session, 1).secret
    assert book.find(secret).transfer == 1 and book.issue(session, 1).secret == secret
    monkeypatch.setattr(tickets, "LIFE_SECONDS", -1)
    assert book.find(book.issue(session, 2).secret) is None


def test_a_server_on_every_interface_knows_which_peer_it_is():
    known = Peers(SimpleNamespace(peers=("192.0.2.1", "LocalHost"), tls_cert=None, tls_key=None))
    known.listening = Address.parse("0.0.0.0:50051", "--listen")  # Nothing listens, and nothing is dialled.
    assert known.own_addresses() == ["localhost:50051"]


def test_a_server_dials_only_its_peers(pair):
    x = tt.asarray(VALUES)
    with socket.create_server(("127.0.0.2", 0)) as listener, offered(x) as origin:
        port = listener.getsockname()[1]
        for address in (f"127.0.0.2:{port}", f"[::ffff:127.0.0.2]:{port}", f"127.0.0.1:1,127.0.0.2:{port}"):
            with pytest.raises(peers.NoRoute, match="not among the destination's --peers"):
                pull(pair[1], x, origin, address)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_without_peers_on_both_servers_it_goes_through_the_client(server, pair):
    with server.connect() as closed, warnings.catch_warnings():
        warnings.simplefilter("error")
        x = tt.asarray(VALUES)
        back = x.to_device(pair[1].device()).to_device(closed.device())
        stats = closed.stats()
        assert stats.bytes_received > VALUES.nbytes and stats.bytes_sent > 2 * VALUES.nbytes
        np.testing.assert_array_equal(back.numpy(), VALUES)
        waits = closed.stats().round_trips
        x.to_device(pair[1].device())
        assert closed.stats().round_trips == waits + 1  # It does not try again.


def test_sessions_of_one_server_need_no_peers(server, device):
    with server.connect(device=device) as target, server.connect() as source:
        x = tt.asarray(VALUES)
        with past_the_client(source, target):
            y = x.to_device(target.device())
        np.testing.assert_array_equal(y.numpy(), VALUES)


@pytest.mark.parametrize("unknown", ["Offer", "Pull"])
def test_a_server_that_lacks_the_calls(pair, monkeypatch, unknown):
    class Stub(PeerServiceStub):
        def __init__(self, channel):
            super().__init__(channel)
            make = channel.unary_unary if unknown == "Offer" else channel.unary_stream
            setattr(self, unknown, make("/teletensor.v1.Later/Call", lambda request: request.SerializeToString()))

    monkeypatch.setattr(peers, "PeerServiceStub", Stub)
    y = tt.asarray(VALUES).to_device(pair[1].device())
    assert pair[1].stats().bytes_sent > VALUES.nbytes
    np.testing.assert_array_equal(y.numpy(), VALUES)


def test_tls_and_client_certificates(tmp_path, pair):
    ca = issue(tmp_path, "authority")

    def serve(name):
        cert, key = issue(tmp_path, name, ca, host="localhost")
        return Server(PEERS, "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", ca.cert)

    def connect(server):
        return tt.connect(server.address.replace("127.0.0.1", "localhost"), ca=ca.cert, **ann._asdict())

    ann, starts = issue(tmp_path, "ann", ca), [in_thread(serve, name) for name in ("one", "two")]
    with starts[0].result() as one, starts[1].result() as two, connect(two) as target, connect(one) as source:
        x = tt.asarray(VALUES)
        with past_the_client(source, target):
            y = x.to_device(target.device())
        np.testing.assert_array_equal(y.numpy(), VALUES)

        # The destination checks the source as the client would.
        for wrong in ({"tls_name": "other.invalid"}, {"tls_authorities": issue(tmp_path, "other").cert.read_bytes()}):
            with offered(x) as origin, pytest.raises(peers.NoRoute, match=r"(?i)verif|handshake"):
                origin.MergeFrom(pb.Origin(**wrong))
                pull(target, x, origin, one.address)

        with pytest.warns(UserWarning, match="pass through this process"):  # That server has no certificate to show.
            y = x.to_device(pair[1].device())
        np.testing.assert_array_equal(y.numpy(), VALUES)
