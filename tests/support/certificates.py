"""Certificates and their keys, as files."""

import datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Issued(NamedTuple):
    cert: Path
    key: Path


def issue(folder, name, authority=None, host=None, days=(-1, 365)):
    """`days` are the first and the last on which it is valid, counted from now."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    signer, issuer = key, subject
    if authority:
        signer = serialization.load_pem_private_key(authority.key.read_bytes(), None)
        issuer = x509.load_pem_x509_certificate(authority.cert.read_bytes()).subject
    start, end = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=day) for day in days)
    builder = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), start, end)
        .add_extension(x509.BasicConstraints(ca=not authority, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host or "laptop.invalid")]), critical=False)
    )
    issued, pem = Issued(folder / f"{name}.crt", folder / f"{name}.key"), serialization.Encoding.PEM
    issued.cert.write_bytes(builder.sign(signer, hashes.SHA256()).public_bytes(pem))
    issued.key.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return issued
