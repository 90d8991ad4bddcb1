"""The certificate authority with which the proxy ends TLS. Only sandboxes trust it.

Its key is never stored. No sandbox outlives Prime, so each start makes a new one.
"""

import os
import re
import ssl
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, pkcs12
from cryptography.x509.oid import ExtendedKeyUsageOID

from bridges.host.hosts import address_of

KEPT_HOSTS = 256
_LEEWAY = timedelta(days=3650)  # Each way, so that no step of the clock matters.
_NAME = x509.Name.from_rfc4514_string("CN=Zoo of Souls proxy")
_SERVER = x509.Name.from_rfc4514_string("O=Zoo of Souls proxy")


class Authority:
    def __init__(self) -> None:
        self._key, self._server_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self._certificate = (
            _builder(_NAME, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(signs_certificates, critical=True)
            .sign(self._key, hashes.SHA256())
        )
        self.context = lru_cache(KEPT_HOSTS)(self._context)

    @property
    def pem(self) -> str:
        return self._certificate.public_bytes(Encoding.PEM).decode()

    @property
    def java_store(self) -> bytes:
        return pkcs12.serialize_java_truststore([pkcs12.PKCS12Certificate(self._certificate, b"zoo")], NoEncryption())

    def _context(self, host: str) -> ssl.SSLContext:
        """Make what answers as this host, or as the one that the client names in its greeting."""
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        certificate = (
            _builder(_SERVER, self._server_key)
            .add_extension(x509.SubjectAlternativeName([_general_name(host)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(issuer, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with open(os.memfd_create("certificate"), "wb", buffering=0) as file:
            key = self._server_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            file.write(certificate.public_bytes(Encoding.PEM) + self.pem.encode() + key)
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        context.set_alpn_protocols(["http/1.1"])
        context.sni_callback = self._answer_as
        return context

    def _answer_as(self, connection: ssl.SSLObject | ssl.SSLSocket, untrusted_name: str | None, _: object) -> None:
        if untrusted_name and re.fullmatch(r"[\w.-]{1,253}", untrusted_name, re.ASCII):
            connection.context = self.context(untrusted_name.lower().removesuffix("."))


def _builder(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now, public = datetime.now(UTC), key.public_key()
    builder = x509.CertificateBuilder(_NAME, subject, public, x509.random_serial_number(), now - _LEEWAY, now + _LEEWAY)
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)


def _general_name(host: str) -> x509.GeneralName:
    return x509.IPAddress(address) if (address := address_of(host)) else x509.DNSName(host)
