"""Makes the certificate of a scheduler that was given none."""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from testbed.api.tls.identity import certificate_as_pem, key_as_pem

# It is trusted for its fingerprint, so dates would only make a wrong clock matter.
VALID_FROM = datetime(1970, 1, 1, tzinfo=UTC)
VALID_UNTIL = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # RFC 5280's date for "no expiry"


def make_certificate_and_key(hosts: Iterable[str]) -> tuple[str, str]:
    """Return both as PEM. The certificate is not a CA, so it can vouch for no other."""
    key = ec.generate_private_key(ec.SECP256R1())
    public_key = key.public_key()
    # OpenSSL looks a certificate up by this name, and a bundle may hold several testbeds'.
    title = f"testbed {secrets.token_hex(6)}"
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, title)])
    builder = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=public_key,
        serial_number=x509.random_serial_number(),
    )
    builder = builder.not_valid_before(VALID_FROM).not_valid_after(VALID_UNTIL)
    builder = builder.add_extension(x509.BasicConstraints(False, None), critical=True)
    for extension in (
        x509.SubjectAlternativeName(map(_general_name, dict.fromkeys(hosts))),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.SubjectKeyIdentifier.from_public_key(public_key),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(public_key),
    ):
        builder = builder.add_extension(extension, critical=False)
    return certificate_as_pem(builder.sign(key, SHA256())), key_as_pem(key)


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
