"""Where a daemon is, and how to connect to it."""

import socket
import ssl
from functools import cache
from urllib.parse import urlsplit

from msgspec import Struct

from testbed.invoker.dockerd.ssh_tunnel import forwarded_socket_path


class TlsFiles(Struct, frozen=True):
    """Absolute paths, since `down` may run in another folder and without the variables."""

    ca: str  # empty to trust the system's authorities
    certificate: str  # empty, with `key`, for a daemon that asks for none
    key: str
    verifies: bool = True


class Endpoint(Struct, frozen=True):
    url: str  # unix://PATH, tcp://HOST:PORT, or ssh://[USER@]HOST[:PORT]/PATH
    tls: TlsFiles | None = None

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0]

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or "localhost"

    @property
    def tls_context(self) -> ssl.SSLContext | None:
        return _load_tls_context(self.tls) if self.tls else None

    def open_socket(self, timeout_s: float) -> socket.socket:
        """Return a connected socket, on which TLS has not begun. This blocks."""
        if self.scheme == "ssh":
            return _connect_to_path(forwarded_socket_path(self.url), timeout_s)
        if self.scheme == "unix":
            return _connect_to_path(self.url.removeprefix("unix://"), timeout_s)
        connection = socket.create_connection((self.host, urlsplit(self.url).port), timeout_s)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection


def _connect_to_path(path: str, timeout_s: float) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout_s)
    try:
        connection.connect(path)
    except OSError:
        connection.close()
        raise
    return connection


@cache
def _load_tls_context(files: TlsFiles) -> ssl.SSLContext:
    # From Python 3.13, `create_default_context` refuses an authority with no key usage. Docker's
    # own instructions make one, and `docker` accepts it.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not files.verifies:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif files.ca:
        context.load_verify_locations(files.ca)
    else:
        context.load_default_certs()
    if files.certificate:
        # Without a password, OpenSSL would wait for one on the terminal.
        context.load_cert_chain(files.certificate, files.key, password="")
    return context
