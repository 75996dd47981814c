"""The server's TLS files, which can be read again while it runs."""

import logging
from collections import deque
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import grpc

from teletensor_protocol import credentials
from teletensor_protocol.errors import Error

log = logging.getLogger("teletensor")

_NOTICE = timedelta(days=14)


class Certificates:
    def __init__(self, cert: Path, key: Path, client_ca: Path | None) -> None:
        self._cert, self._key, self._client_ca = cert, key, client_ca
        self._fresh: deque[grpc.ServerCertificateConfiguration] = deque(maxlen=1)
        self.credentials = grpc.dynamic_ssl_server_credentials(self._read(), self._take_fresh, client_ca is not None)

    def _take_fresh(self) -> Any:
        """gRPC asks before each handshake, and takes None to mean that nothing has changed."""
        return self._fresh.pop() if self._fresh else None

    def reload(self) -> None:
        """New connections get the files as they are now, if those are sound. Open ones go on as they were."""
        try:
            self._fresh.append(self._read())
        except Error as error:
            log.error("keeping the earlier certificates: %s", error)
        else:
            log.info("read the certificate in %s", self._cert)

    def _read(self) -> grpc.ServerCertificateConfiguration:
        key, chain = credentials.read_identity(self._cert, self._key)
        _warn_of_dates(self._cert, chain)
        authorities = None
        if self._client_ca is not None:
            _warn_of_dates(self._client_ca, authorities := credentials.read_authorities(self._client_ca))
        return grpc.ssl_server_certificate_configuration([(key, chain)], authorities)


def _warn_of_dates(file: Path, pem: bytes) -> None:
    """A client would only say that the handshake has failed."""
    from cryptography import x509  # A server without TLS, such as a private one, is spared its time and memory.

    try:
        certificates = x509.load_pem_x509_certificates(pem)
    except ValueError as error:  # OpenSSL has taken it, and is the more lenient.
        log.warning("cannot check the dates of the certificates in %s: %s", file, error)
        return
    now = datetime.now(UTC)
    for certificate in certificates:
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        if now < start:
            fault = f"is not valid until {start}"
        elif now > end - _NOTICE:
            fault = f"{'expired' if now > end else 'expires'} on {end}; renew it, and send the server SIGHUP"
        else:
            continue
        log.warning("the certificate %r in %s %s", certificate.subject.rfc4514_string(), file, fault)
