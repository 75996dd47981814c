"""TLS and client certificates."""

import numpy as np
import pytest

import teletensor as tt
from tests.support.certificates import issue
from tests.support.servers import Server
from tests.support.users import TOKENS, write_tokens


@pytest.fixture
def ca(tmp_path):
    return issue(tmp_path, "authority")


def serve(tmp_path, ca, *flags):
    identity = issue(tmp_path, "server", ca, host="localhost")
    return Server("--tls-cert", identity.cert, "--tls-key", identity.key, *flags, listen="localhost:0")


def test_tls_with_tokens(tmp_path, ca):
    with serve(tmp_path, ca, "--tokens", write_tokens(tmp_path)) as server:
        with server.connect(ca=str(ca.cert), token=TOKENS["alice"]):
            large = np.arange(2**20)
            np.testing.assert_array_equal((tt.asarray(large) + 1).numpy(), large + 1)
        with pytest.raises(tt.errors.Unauthenticated):
            server.connect(ca=ca.cert)
        for options in ({}, {"tls": True}, {"ca": issue(tmp_path, "other").cert}):
            with pytest.raises(tt.errors.Unavailable, match=r"(?i)TLS|SSL"):
                server.connect(token=TOKENS["alice"], **options)
        with pytest.raises(tt.errors.Unavailable):  # The certificate is for another host name.
            tt.connect(server.address.replace("localhost", "127.0.0.1"), ca=ca.cert, token=TOKENS["alice"])


def test_a_client_certificate_names_its_user(tmp_path, ca):
    with serve(tmp_path, ca, "--tls-client-ca", ca.cert) as server:
        ann, zoe = (server.connect(ca=ca.cert, **issue(tmp_path, name, ca)._asdict()) for name in ("ann", "Zoë B"))
        with ann, zoe:
            zoe.publish("mine", 1)
            zoe.publish("ours", 2, shared=True)
            assert (ann.names(), ann.names(owner="Zoë B")) == ([], ["ours"])
        for options in ({}, issue(tmp_path, "ann", issue(tmp_path, "other"))._asdict()):
            with pytest.raises(tt.errors.Unavailable):
                server.connect(ca=ca.cert, **options)


def test_with_both_the_token_names_the_user(tmp_path, ca):
    with serve(tmp_path, ca, "--tls-client-ca", ca.cert, "--tokens", write_tokens(tmp_path)) as server:
        files = {"ca": ca.cert, **issue(tmp_path, "root", ca)._asdict()}
        with server.connect(token=TOKENS["bob"], **files) as session:
            session.publish("x", 1)
            assert session.names(owner="bob") == ["x"]
        with pytest.raises(tt.errors.Unauthenticated):
            server.connect(**files)


def test_unfit_files_are_named_before_anything_is_dialled(tmp_path, ca):
    other = issue(tmp_path, "other")
    for options, error, message in [
        ({"ca": tmp_path / "absent"}, OSError, "absent.*No such file"),
        ({"ca": ca.key}, ValueError, "no PEM certificate"),
        ({"cert": ca.cert}, ValueError, "both cert and key"),
        ({"cert": ca.cert, "key": other.key}, ValueError, "its unencrypted private key"),
        ({"cert": ca.cert, "key": ca.key.read_text()}, TypeError, "^a certificate or a key is given as the path"),
    ]:
        with pytest.raises(error, match=message) as caught:
            tt.connect("127.0.0.1:1", **options)
        assert isinstance(caught.value, tt.Error)
