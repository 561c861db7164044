"""A small HTTPS server that shows a certificate as a scheduler does, and notes what it is sent."""

from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from testbed.api.endpoint import Endpoint
from testbed.api.models import REQUEST_ID_HEADER
from testbed.api.tls.identity import server_context
from testbed.api.tls.trust import ANCHOR_PATH, fingerprint_of

SECRET = "the-secret"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.heads.append(f"{self.path}\n{self.headers}")
        body = self.server.anchor.encode() if self.path == ANCHOR_PATH else b"{}"
        self.send_response(200)
        self.send_header(REQUEST_ID_HEADER, "r1")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_DELETE = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, certificate, anchor):
        super().__init__(("127.0.0.1", 0), Handler)
        if certificate:
            context = server_context(certificate.chain + certificate.key_pem)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.anchor = anchor.pem
        self.heads = []
        self.url = f"https://127.0.0.1:{self.server_port}"

    def pinned_to(self, anchor):
        return Endpoint(self.url, SECRET, fingerprint_of(anchor.pem))

    @property
    def has_seen_the_secret(self):
        return any(SECRET in head for head in self.heads)


@contextmanager
def serving(certificate, anchor):
    """With no certificate, it speaks plain HTTP."""
    with Server(certificate, anchor) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
