"""A private authority, and the certificates that users bring from one."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256

from testbed.api.tls.identity import certificate_as_pem, key_as_pem

LOOPBACK_NAME = x509.IPAddress(ip_address("127.0.0.1"))


class Certificate:
    """Without `names` it is an authority. `days` are its first and last, counted from now."""

    def __init__(self, title, issuer=None, names=(), days=(-1, 1)):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.subject = x509.Name.from_rfc4514_string(f"CN={title}")
        issuer = issuer or self
        start, end = (datetime.now(UTC) + timedelta(days=day) for day in days)
        builder = x509.CertificateBuilder(
            issuer.subject, self.subject, self.key.public_key(), x509.random_serial_number()
        )
        builder = builder.not_valid_before(start).not_valid_after(end)
        builder = builder.add_extension(x509.BasicConstraints(not names, None), critical=True)
        if names:
            builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
        self.certificate = builder.sign(issuer.key, SHA256())
        self.pem = certificate_as_pem(self.certificate)
        self.key_pem = key_as_pem(self.key)
        self.chain = self.pem if issuer is self else self.pem + issuer.chain

    def issue(self, names=(LOOPBACK_NAME,), days=(-1, 1)):
        return Certificate("server", self, names, days)

    def write(self, folder):
        """Returns the paths of the chain and of the key."""
        (folder / "chain.pem").write_text(self.chain)
        (folder / "key.pem").write_text(self.key_pem)
        return folder / "chain.pem", folder / "key.pem"
