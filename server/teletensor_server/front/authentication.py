"""Who may call, and who each caller is."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import grpc

from teletensor_protocol import credentials
from teletensor_protocol.errors import InvalidArgument, Unauthenticated, Unavailable
from teletensor_server.complaints import Complaints
from teletensor_server.config import Config
from teletensor_server.front.addresses import Address
from teletensor_server.front.certificates import Certificates
from teletensor_server.front.tokens import Tokens

log = logging.getLogger("teletensor")

ANONYMOUS = "anonymous"

Identify: TypeAlias = Callable[[grpc.ServicerContext], str]
"""Gives the user of a call from its metadata, or raises."""

_WATCH_SECONDS = 0.5


class Access:
    """The door that every call but health comes through. It knows the calls that are inside."""

    def __init__(self, config: Config, listen: Address) -> None:
        self.tls = _tls(config)
        self._tokens = None if config.tokens is None else Tokens(config.tokens)
        self._by_certificate = config.tls_client_ca is not None
        self._inside: dict[grpc.ServicerContext, tuple[str, str]] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._strangers = Complaints()
        if listen.is_local:
            return
        if not (self._tokens or self._by_certificate or config.allow_anonymous):
            raise InvalidArgument(
                f"listening on {listen} would let anyone who can reach it use the server; "
                "pass --tokens or --tls-client-ca, or --allow-anonymous if that is meant"
            )
        if self._tokens and self.tls is None:
            log.warning("tokens and tensors cross the network unencrypted; see --tls-cert")

    def __str__(self) -> str:
        users = "users by token" if self._tokens else "users by certificate" if self._by_certificate else "no users"
        return f"{users}, {'no TLS' if self.tls is None else 'mutual TLS' if self._by_certificate else 'TLS'}"

    @contextmanager
    def admit(self, rpc: grpc.ServicerContext, identify: Identify | None = None) -> Iterator[str]:
        """The caller's user, for as long as the call runs. `identify` stands in for tokens and certificates."""
        token = _bearer(rpc) if self._tokens and identify is None else ""
        try:
            user = self._identify(rpc, token) if identify is None else identify(rpc)
        except Unauthenticated as error:
            self._strangers.add("refused a call from %r: %s", rpc.peer(), str(error))
            raise
        with self._changed:
            if self._closed:
                raise Unavailable("the server is stopping")
            self._inside[rpc] = user, token
        try:
            yield user
        finally:
            with self._changed:
                del self._inside[rpc]
                self._changed.notify_all()

    def _identify(self, rpc: grpc.ServicerContext, token: str) -> str:
        if self._tokens:
            if not token:
                raise Unauthenticated(
                    "this server needs a token: set TELETENSOR_TOKEN, or send the metadata authorization: Bearer TOKEN"
                )
            self._tokens.refresh()
            if user := self._tokens.user(token):
                return user
            raise Unauthenticated("the token is not valid on this server")
        if not self._by_certificate:
            return ANONYMOUS
        for name in (*rpc.auth_context().get("x509_common_name", ()), *(rpc.peer_identities() or ())):
            if name:
                return name.decode(errors="backslashreplace")
        raise Unauthenticated("the client certificate has no name")

    def reload(self) -> None:
        """Read the tokens and the certificates again. Files that are not sound change nothing."""
        if self._tokens:
            self._tokens.refresh(force=True)
        if self.tls:
            self.tls.reload()

    def warn_of_absentees(self, admins: Collection[str], owners: Collection[str]) -> None:
        """Log those who have no way in. Where certificates name the users, anyone may have one."""
        if self._by_certificate and not self._tokens:
            return
        users = self._tokens.users if self._tokens else {ANONYMOUS}
        why = "has no token" if self._tokens else f"cannot call, since without --tokens everyone is {ANONYMOUS!r}"
        for admin in sorted(set(admins) - users):
            log.warning("the admin %r %s", admin, why)
        for owner in sorted(set(owners) - users):
            log.warning("the user %r owns tensors but %s; an admin can run ls --owner and rm --owner", owner, why)

    def watch(self, expel: Callable[[str], None]) -> None:
        """From now on, cut the calls of a revoked token, and `expel` a user whose last token is revoked."""
        if self._tokens:
            threading.Thread(target=self._watch, args=(self._tokens, expel), name="tokens", daemon=True).start()

    def _watch(self, tokens: Tokens, expel: Callable[[str], None]) -> None:
        users = tokens.users
        while True:
            time.sleep(_WATCH_SECONDS)
            tokens.refresh()
            with self._changed:
                inside = list(self._inside.items())
            for rpc, (user, token) in inside:
                if token and tokens.user(token) != user:
                    rpc.cancel()
            before, users = users, tokens.users
            for user in before - users:
                expel(user)

    def close(self) -> None:
        """Admit no more calls."""
        with self._changed:
            self._closed = True

    def drain(self, seconds: float) -> None:
        """Wait for the calls that are inside, and cut those that take longer."""
        with self._changed:
            self._changed.wait_for(lambda: not self._inside, seconds)
            late = list(self._inside)
        for rpc in late:
            rpc.cancel()


def _bearer(rpc: grpc.ServicerContext) -> str:
    for key, value in rpc.invocation_metadata():
        if key == credentials.TOKEN_KEY:
            scheme, _, token = str(value).partition(" ")
            return token.strip() if scheme.lower() == "bearer" else ""
    return ""


def _tls(config: Config) -> Certificates | None:
    cert, key, client_ca = config.tls_cert, config.tls_key, config.tls_client_ca
    if cert is None and key is None and client_ca is None:
        return None
    if cert is None or key is None:
        raise InvalidArgument("TLS needs both --tls-cert and --tls-key")
    return Certificates(cert, key, client_ca)
