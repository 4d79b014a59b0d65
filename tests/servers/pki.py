"""A throw-away certificate authority."""

import ipaddress
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

# RFC 3820: the proxyCertInfo extension, with the policy "inherit all".
_PROXY = x509.UnrecognizedExtension(
    x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14"), bytes.fromhex("300c300a06082b06010505071501")
)
_LOOPBACK = x509.SubjectAlternativeName([x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])


@dataclass
class Identity:
    certificate: x509.Certificate
    key: rsa.RSAPrivateKey
    chain: bytes = b""

    @property
    def pem(self):
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    def save(self, path):
        """The certificate, its key and its chain in one file, as a grid proxy has them."""
        encoding = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL)
        path.touch(0o600)
        path.write_bytes(self.pem + self.key.private_bytes(*encoding, serialization.NoEncryption()) + self.chain)
        return path

    def proxy(self, hours=24):
        proxy = _issue([*self.certificate.subject, _common_name("4711")], self, [(_PROXY, True)], hours)
        proxy.chain = self.pem
        return proxy


class Authority:
    def __init__(self, folder):
        self._root = _issue(_subject("authority"), None, [(x509.BasicConstraints(True, None), True)])
        self.file, self.directory = folder / "ca.pem", folder / "certificates"
        self.file.write_bytes(self._root.pem)
        self.directory.mkdir()
        digest = subprocess.check_output(["openssl", "x509", "-noout", "-hash", "-in", self.file], text=True)
        (self.directory / f"{digest.strip()}.0").write_bytes(self._root.pem)

    def issue(self, name):
        return _issue(_subject(name), self._root, [(x509.BasicConstraints(False, None), True), (_LOOPBACK, False)])


def _common_name(name):
    return x509.NameAttribute(x509.NameOID.COMMON_NAME, name)


def _subject(name):
    return [x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, "Tests"), _common_name(name)]


def _issue(subject, issuer, extensions, hours=24 * 30):
    key, now, is_root = rsa.generate_private_key(65537, 2048), datetime.now(UTC), issuer is None
    signer = key if is_root else issuer.key
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name(subject) if is_root else issuer.certificate.subject,
        subject_name=x509.Name(subject),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number() % 2**48,
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(hours=hours),
    )
    for extension, critical in (
        *extensions,
        (x509.KeyUsage(True, False, not is_root, not is_root, False, is_root, is_root, False, False), True),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
    ):
        builder = builder.add_extension(extension, critical)
    return Identity(builder.sign(signer, hashes.SHA256()), key)
