"""Decides which certificates a client accepts, and says why it has refused one."""

import os
import socket
import ssl
from contextlib import closing, suppress
from hashlib import sha256
from http import HTTPStatus
from http.client import HTTPException, HTTPSConnection

from testbed.util.errors import BadInputError, UnavailableError

ANCHOR_PATH = "/v1/certificate"
MAX_ANCHOR_BYTES = 2**16
TIMEOUT_S = 30.0
PROBE_TIMEOUT_S = 2.0
SHOWN_DIGITS = 16  # of a fingerprint
CA_FILE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")

# OpenSSL's X509_V_ERR codes
NOT_YET_VALID = 9
EXPIRED = 10
UNKNOWN_ISSUER = {2, 7, 18, 19, 20, 21}
WRONG_NAME = {62, 64}
# Its reasons for an answer that is not TLS at all. They differ between its versions.
NOT_TLS = {"WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG"}


class TlsError(UnavailableError):
    """The two ends disagree about TLS, so trying again would not help."""


def fingerprint_of(certificate: str) -> str:
    return sha256(ssl.PEM_cert_to_DER_cert(certificate)).hexdigest()


def client_context(anchor: str) -> ssl.SSLContext:
    """Trust only the anchor or, given none, the authorities that this machine trusts."""
    if anchor:
        context = ssl.create_default_context(cadata=anchor)
    else:
        context = _context_with_usual_authorities()
    # Python 3.13 changed these flags, and every machine must judge a chain alike.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # An anchor need not be a root.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _context_with_usual_authorities() -> ssl.SSLContext:
    import certifi

    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # Not every Python finds the system's.
    for variable in CA_FILE_VARIABLES:
        path = os.environ.get(variable)
        if not path:
            continue
        try:
            if os.path.isdir(path):  # noqa: PTH112
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(path)
        except ssl.SSLError:
            raise BadInputError(f"{variable}: {path} is not a file of PEM certificates") from None
        except OSError as error:
            raise BadInputError(f"{variable}: cannot read {path}: {error.strerror}") from None
    return context


def fetch_anchor(address: str, fingerprint: str) -> str:
    """Return the certificate that has this fingerprint, from the scheduler at HOST:PORT."""
    url = f"https://{address}"
    try:
        try:
            anchor = _download_anchor(address)
        except (ConnectionResetError, ssl.SSLEOFError):
            anchor = _download_anchor(address)  # A killed scheduler's successor will answer.
        found = fingerprint_of(anchor)
    except (HTTPException, ValueError):
        raise TlsError(f"{url} does not answer like a testbed with TLS") from None
    except OSError as error:
        raise refusal_in(error, url, is_pinned=True) or UnavailableError(
            f"the scheduler at {url} does not answer ({error}); start it, or check that its "
            "--bind and --advertise let this machine reach it"
        ) from None
    if found != fingerprint:
        raise TlsError(
            f"the certificate of {url} has the fingerprint {found[:SHOWN_DIGITS]}, but the join "
            f"token has {fingerprint[:SHOWN_DIGITS]}, so the secret was not sent; either the token "
            "is out of date, or another server answers at that address"
        )
    # Only the bytes that were compared may be trusted, whatever else the reply held.
    return ssl.DER_cert_to_PEM_cert(ssl.PEM_cert_to_DER_cert(anchor))


def _download_anchor(address: str) -> str:
    connection = HTTPSConnection(address, timeout=TIMEOUT_S, context=_unverified_context())
    with closing(connection):
        connection.request("GET", ANCHOR_PATH)
        response = connection.getresponse()
        if response.status != HTTPStatus.OK:
            raise HTTPException(response.status)
        return response.read(MAX_ANCHOR_BYTES).decode("ascii")


def speaks_tls(host: str, port: int) -> bool:
    with (
        suppress(OSError),
        socket.create_connection((host, port), PROBE_TIMEOUT_S) as connection,
        _unverified_context().wrap_socket(connection),
    ):
        return True
    return False


def _unverified_context() -> ssl.SSLContext:
    """No secret may be sent over a connection with this context."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def refusal_in(error: BaseException | None, peer: str, is_pinned: bool) -> TlsError | None:
    """Explain an error that TLS caused. Return None if the connection merely failed."""
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    if isinstance(error, ssl.SSLCertVerificationError):
        return TlsError(f"the certificate of {peer} {_problem_with_certificate(error, is_pinned)}")
    if getattr(error, "reason", None) in NOT_TLS:
        return TlsError(
            f"{peer} does not speak TLS; start the scheduler with --tls, "
            "or reach it with TESTBED_URL=http://... and no TESTBED_JOIN"
        )
    return None


def _problem_with_certificate(error: ssl.SSLCertVerificationError, is_pinned: bool) -> str:
    code = error.verify_code
    if code == EXPIRED:
        return "has expired; renew it, or check this machine's clock"
    if code == NOT_YET_VALID:
        return "is not valid yet; check this machine's clock"
    if code in WRONG_NAME:
        return "is for another name; reach the scheduler by a name that its certificate lists"
    if code in UNKNOWN_ISSUER and is_pinned:
        return (
            "does not match the join token's fingerprint; either the token is out of date, "
            "or another server answers at that address"
        )
    if code in UNKNOWN_ISSUER:
        return (
            "is from an unknown authority; set TESTBED_JOIN to the scheduler's join token, "
            "or SSL_CERT_FILE to the authority's certificate"
        )
    return f"is refused: {error.verify_message}"
