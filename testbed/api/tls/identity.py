"""Reads a scheduler's certificates and key, and checks them as its clients will."""

import ssl
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from tempfile import NamedTemporaryFile

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from testbed.api.tls import trust
from testbed.util.errors import BadInputError
from testbed.util.files import read_bytes, read_text
from testbed.util.quantities import Size
from testbed.util.text import format_list

MAX_FILE_SIZE = Size.parse("256Ki")
DER_SEQUENCES = (b"\x30\x81", b"\x30\x82", b"\x30\x77", b"\x30\x2e")  # how DER and PKCS #12 begin
HANDSHAKE_ROUNDS = 3


class Identity:
    """Holds a chain of certificates, with the server's own first, and that certificate's key."""

    def __init__(self, certificate_file: Path, key_file: Path) -> None:
        self.certificate_file = certificate_file.absolute()
        self.key_file = key_file.absolute()
        self._chain = _read_chain(certificate_file)
        key = read_key(key_file)
        self._check_order(key)
        self.anchor = certificate_as_pem(self._chain[-1])
        self.pem = "".join(map(certificate_as_pem, self._chain)) + key_as_pem(key)

    @property
    def names(self) -> list[str]:
        """The host names and addresses that the certificate is for."""
        try:
            extension = self._chain[0].extensions.get_extension_for_class(
                x509.SubjectAlternativeName
            )
        except x509.ExtensionNotFound:
            return []
        hosts = (x509.DNSName, x509.IPAddress)
        return [str(name.value) for name in extension.value if isinstance(name, hosts)]

    def is_for(self, host: str) -> bool:
        """Whether a client that connects to `host` accepts the name. Other faults are raised."""
        try:
            _handshake(server_context(self.pem), trust.client_context(self.anchor), host)
        except ssl.SSLCertVerificationError as error:
            if error.verify_code in trust.WRONG_NAME:
                return False
            raise BadInputError(f"{self.certificate_file}: {self._problem(error)}") from None
        except ssl.SSLError as error:
            message = f"{self.certificate_file}: OpenSSL refuses the certificate: {error.reason}"
            raise BadInputError(message) from None
        return True

    def check_is_for(self, host: str, advice: str = "") -> None:
        if not self.is_for(host):
            names = format_list(self.names, most=10) if self.names else "no name (subjectAltName)"
            problem = f"{self.certificate_file} is for {names}, and not for {host}"
            raise BadInputError(f"{problem}; {advice}" if advice else problem)

    def _problem(self, error: ssl.SSLCertVerificationError) -> str:
        if error.verify_code == trust.EXPIRED:
            end = min(certificate.not_valid_after_utc for certificate in self._chain)
            return f"a certificate expired at {end:%Y-%m-%d %H:%M} UTC; renew it"
        if error.verify_code == trust.NOT_YET_VALID:
            start = max(certificate.not_valid_before_utc for certificate in self._chain)
            return f"a certificate is not valid until {start:%Y-%m-%d %H:%M} UTC; check the clock"
        return f"clients would refuse the certificate: {error.verify_message}"

    def _check_order(self, key: PrivateKeyTypes) -> None:
        path = self.certificate_file
        if all(certificate.public_key() != key.public_key() for certificate in self._chain):
            raise BadInputError(f"the key in {self.key_file} does not match {path}")
        is_chain = all(lower.issuer == upper.subject for lower, upper in pairwise(self._chain))
        if self._chain[0].public_key() != key.public_key() or not is_chain:
            raise BadInputError(
                f"the certificates in {path} are not a chain; put the server's first, "
                "and after each one the certificate of its issuer"
            )


def _read_chain(path: Path) -> list[x509.Certificate]:
    text = _read_pem(path, "openssl x509 -inform der")
    if "BEGIN CERTIFICATE-" not in text:
        raise BadInputError(f"{path} holds no certificate{_what_it_holds(text)}")
    try:
        chain = x509.load_pem_x509_certificates(text.encode())
    except ValueError:
        chain = []
    if len(chain) != text.count("BEGIN CERTIFICATE-"):
        raise BadInputError(f"a certificate in {path} is cut short or damaged")
    return list(dict.fromkeys(chain))  # `cat cert.pem fullchain.pem` repeats the first


def read_key(path: Path) -> PrivateKeyTypes:
    text = _read_pem(path, "openssl pkey -inform der")
    if "PRIVATE KEY-" not in text:
        raise BadInputError(f"{path} holds no private key{_what_it_holds(text)}")
    if "ENCRYPTED" in text:
        raise BadInputError(
            f"the key in {path} is encrypted, and a service cannot ask for its passphrase; "
            f"`openssl pkey -in {path} -out KEY` writes it without one"
        )
    try:
        return serialization.load_pem_private_key(text.encode(), password=None)
    except (ValueError, UnsupportedAlgorithm):
        raise BadInputError(f"the key in {path} is cut short, damaged or not for TLS") from None


def _read_pem(path: Path, converter: str) -> str:
    """Return the text, without the indents and blank lines that pasting adds."""
    if read_bytes(path, MAX_FILE_SIZE).startswith(DER_SEQUENCES):
        raise BadInputError(
            f"{path} is DER or PKCS #12, and must be PEM; "
            f"`{converter}` or `openssl pkcs12 -noenc` converts it"
        )
    lines = map(str.strip, read_text(path, MAX_FILE_SIZE).splitlines())
    return "".join(f"{line}\n" for line in lines if line)


def _what_it_holds(text: str) -> str:
    _, begin, rest = text.partition("-----BEGIN ")
    if not begin:
        return "; it must be PEM, with a line that begins with -----BEGIN"
    label, _, _ = rest.partition("-")
    return f", but a {label[:40].lower()}"


def certificate_as_pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def key_as_pem(key: PrivateKeyTypes) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def server_context(pem: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_identity(context, pem)
    return context


def load_identity(context: ssl.SSLContext, pem: str) -> None:
    """`ssl` reads a key only from a file. This one is private, and is gone at once."""
    with NamedTemporaryFile("w") as file:
        file.write(pem)
        file.flush()
        context.load_cert_chain(file.name)


def _handshake(server: ssl.SSLContext, client: ssl.SSLContext, host: str) -> None:
    """Connect the two contexts in memory, so that OpenSSL is the one judge of a certificate."""
    to_server = ssl.MemoryBIO()
    to_client = ssl.MemoryBIO()
    client_end = client.wrap_bio(to_client, to_server, server_hostname=host)
    server_end = server.wrap_bio(to_server, to_client, server_side=True)
    for end in (client_end, server_end) * HANDSHAKE_ROUNDS:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
