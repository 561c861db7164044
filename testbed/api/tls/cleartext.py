"""Warns of traffic that leaves this machine unencrypted."""

import logging
import os
import socket
from functools import cache
from ipaddress import ip_address

# Whoever sets this knows that no one else can read the network, as with Compose's or a VPN.
PRIVATE_NETWORK_VARIABLE = "TESTBED_PRIVATE_NETWORK"

logger = logging.getLogger(__name__)


@cache  # so that a process warns once
def warn_if_sent_in_clear(host: str) -> None:
    """For a client that reaches its scheduler at `host` without TLS."""
    if not _is_network_private() and _is_another_machine(host):
        logger.warning(
            "warning: the token, functions' secrets and calls cross the network to %s "
            "unencrypted; start the scheduler with --tls, and set TESTBED_JOIN",
            host,
        )


def warn_if_served_in_clear(address: str, what: str) -> None:
    """For a server that listens on this IP address without TLS."""
    if not _is_network_private() and not ip_address(address).is_loopback:
        logger.warning(
            "warning: %s cross the network unencrypted; start the scheduler with --tls", what
        )


def _is_network_private() -> bool:
    return os.environ.get(PRIVATE_NETWORK_VARIABLE, "").lower() not in ("", "0", "false", "no")


def _is_another_machine(host: str) -> bool:
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        return False  # Nothing will be sent to a host that cannot be found.
    try:
        with socket.socket(family, kind) as probe:
            probe.bind(address)  # Only this machine's own addresses can be bound.
    except OSError:
        return True
    return False
