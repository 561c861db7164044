"""Encrypts the link between Locust's master and its workers, with ZeroMQ's own CURVE.

Both ends derive both key pairs from the testbed's token. So there is nothing more to copy, and
each end knows that the other has the token.
"""

import hmac
from typing import Any, NamedTuple, Self

import gevent
import zmq.green as zmq
from locust.rpc import zmqrpc
from zmq.utils import z85
from zmq.utils.monitor import parse_monitor_message

from testbed.loadgen.in_locust.common import abort

# ZeroMQ asks whoever listens here whether to admit each peer: https://rfc.zeromq.org/spec/27/
AUTHENTICATOR_ADDRESS = "inproc://zeromq.zap.01"
HANDSHAKE_FAILURES = (
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)


class KeyPair(NamedTuple):
    """Both keys are in ZeroMQ's text form."""

    public: bytes
    secret: bytes

    @classmethod
    def derive(cls, token: str, role: str) -> Self:
        secret = z85.encode(hmac.digest(token.encode(), f"curve {role}".encode(), "sha256"))
        return cls(zmq.curve_public(secret), secret)


def encrypt_worker_links(token: str) -> None:
    master = KeyPair.derive(token, "master")
    worker = KeyPair.derive(token, "worker")
    # Locust internals: this makes the socket, in a context of its own, before `bind` or `connect`.
    open_socket: Any = zmqrpc.BaseSocket.__init__

    def open_encrypted_socket(link: Any, *arguments: Any, **options: Any) -> None:
        open_socket(link, *arguments, **options)
        if isinstance(link, zmqrpc.Server):
            _set_up_master(link.socket, master, worker.public)
        else:
            _set_up_worker(link.socket, worker, master.public)

    zmqrpc.BaseSocket.__init__ = open_encrypted_socket  # type: ignore[method-assign, assignment]


def _set_up_master(socket: Any, keys: KeyPair, worker_key: bytes) -> None:
    socket.curve_server = True
    socket.curve_secretkey = keys.secret
    authenticator = socket.context.socket(zmq.REP)
    authenticator.bind(AUTHENTICATOR_ADDRESS)
    gevent.spawn(_admit_only, z85.decode(worker_key), authenticator)


def _admit_only(worker_key: bytes, authenticator: Any) -> None:
    while True:
        version, request_id, *_, peer_key = authenticator.recv_multipart()
        status = b"200" if peer_key == worker_key else b"400"
        authenticator.send_multipart([version, request_id, status, b"", b"", b""])


def _set_up_worker(socket: Any, keys: KeyPair, master_key: bytes) -> None:
    socket.curve_serverkey = master_key
    socket.curve_publickey = keys.public
    socket.curve_secretkey = keys.secret
    gevent.spawn(_report_failures, socket.get_monitor_socket(HANDSHAKE_FAILURES))


def _report_failures(monitor: Any) -> None:
    """ZeroMQ would try again for ever, and say nothing."""
    has_warned = False
    while True:
        event = parse_monitor_message(monitor.recv_multipart())["event"]
        if event != zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
            abort("the run is on another testbed, or reaches this one without TLS")
        if not has_warned:  # A master with other keys hangs up, but so does an idle tunnel.
            has_warned = True
            message = "The run's address hangs up. If the run has begun, it is on another testbed."
            print(message, flush=True)
