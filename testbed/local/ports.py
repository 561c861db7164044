"""Opens the sockets that a scheduler listens on."""

import errno
import socket
from contextlib import suppress
from pathlib import Path

from testbed.system.limits import LISTEN_BACKLOG
from testbed.util.constants import DEFAULT_PORT, LOOPBACK, MAX_PORT
from testbed.util.errors import BadInputError

ANY_FREE_PORT = 0


def listen(port: int, address: str = LOOPBACK, flag: str = "--port") -> socket.socket:
    try:
        return socket.create_server((address, port), backlog=LISTEN_BACKLOG)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]  # The rest repeats the address.
        if error.errno in (errno.EADDRINUSE, errno.EACCES):
            message = f"cannot use port {port} of {address}: {cause}; {flag} 0 takes a free one"
        else:
            message = f"cannot listen on {address}: {cause}; give an IPv4 address of this machine"
        raise BadInputError(message) from None


def listen_for_api(port: int | None) -> socket.socket:
    """A port of None means the default, or any other if that is taken."""
    return _listen_preferring(DEFAULT_PORT, LOOPBACK) if port is None else listen(port)


def listen_for_gateway(port: int | None, api_port: int, address: str) -> socket.socket:
    """A port of None means the one after the API's, or any other if that is taken.

    If the API was asked to take any free port, so is the gateway.
    """
    if port is not None:
        return listen(port, address, "--gateway-port")
    if api_port in (ANY_FREE_PORT, MAX_PORT):
        return listen(ANY_FREE_PORT, address)
    return _listen_preferring(api_port + 1, address)


def listen_for_links(port: int, address: str, last_port_file: Path) -> socket.socket:
    """In place of any free port, prefer the last one, where invokers may be trying to rejoin."""
    if port != ANY_FREE_PORT:
        return listen(port, address, "--link-port")
    last_port = ANY_FREE_PORT
    with suppress(OSError, ValueError):
        last_port = int(last_port_file.read_text())
    listening = _listen_preferring(last_port, address)
    last_port_file.write_text(str(port_of(listening)))
    return listening


def port_of(listening: socket.socket) -> int:
    return int(listening.getsockname()[1])


def _listen_preferring(port: int, address: str) -> socket.socket:
    with suppress(BadInputError):
        return listen(port, address)
    return listen(ANY_FREE_PORT, address)
