"""A function that is a web server: it listens on $PORT, as on Knative and Cloud Run."""

import asyncio
from collections.abc import Mapping

from testbed.api.link.messages import Invoke
from testbed.functions.package import Package
from testbed.functions.protocols import split_command
from testbed.invoker.relay import link
from testbed.invoker.relay.client_connection import ClientConnection
from testbed.invoker.relay.program import Program
from testbed.invoker.relay.socket_tables import listening_addresses
from testbed.invoker.session import SessionListener
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.util.constants import LOOPBACK
from testbed.util.text import format_list

DEFAULT_PORT = 8080
ANY_FREE_PORT = 0
# A server that listens only on other ports for this long is taken to ignore $PORT.
WRONG_PORT_AFTER_S = 9.0
# The failure is reported this long before the scheduler would give up, since it can say more.
TIMEOUT_MARGIN_S = 0.5


class WebServer(Program):
    """Holds the server's port, and the connections to it."""

    def __init__(
        self,
        package: Package,
        variables: Mapping[str, str],
        relay: link.RelayLink,
        listener: SessionListener,
        has_own_ports: bool,
    ) -> None:
        super().__init__(package, variables, relay, listener)
        self._has_own_ports = has_own_ports
        self._port = 0
        self._is_listening = False
        self._is_out_of_time = False
        self._checks: list[asyncio.TimerHandle] = []
        self._busy: set[ClientConnection] = set()
        self._idle: ClientConnection | None = None

    # Starting

    def ask_for_port(self) -> None:
        default = DEFAULT_PORT if self._has_own_ports else ANY_FREE_PORT
        self._link.send(link.FIND_PORT, self._package.fixed_port or default)

    def start(self, port: int) -> None:
        self._port = port
        variables = {"PORT": str(port)} | self._variables
        if not self._has_own_ports:  # Many servers would otherwise be open to other machines.
            variables.setdefault("HOST", LOOPBACK)
        command = split_command(self._package.command, variables) or [link.IMAGE_ENTRY_POINT]
        self._link.start(command, variables)
        self._link.send(link.PROBE, port)

        loop = asyncio.get_running_loop()
        timeout_s = self._package.init_timeout_s - TIMEOUT_MARGIN_S
        self._checks.append(loop.call_later(timeout_s, self._give_up))
        if self._has_own_ports and self._package.fixed_port is None:
            self._checks.append(loop.call_later(WRONG_PORT_AFTER_S, self._list_sockets))

    def frame_received(self, kind: int, number: int, body: bytes) -> None:
        if kind == link.READY and self._port and not self._is_listening:
            self._is_listening = True
            for check in self._checks:
                check.cancel()
            self._listener.loaded()
        elif kind == link.SOCKETS:
            addresses = listening_addresses(body) if self._has_own_ports else []
            own_addresses = [address for address in addresses if address != self._tunnel_address]
            self._fail_if_not_listening(own_addresses)
        else:
            super().frame_received(kind, number, body)

    def _give_up(self) -> None:
        self._is_out_of_time = True
        self._list_sockets()

    def _list_sockets(self) -> None:
        self._link.send(link.LIST_SOCKETS)

    def _fail_if_not_listening(self, addresses: list[str]) -> None:
        name = self._package.name
        if self._is_listening:
            return
        if addresses:
            message = (
                f"{name} listens on {format_list(addresses)}, but not on {LOOPBACK}:{self._port}; "
                "have it listen on $PORT and on 0.0.0.0, or name its port with --container-port"
            )
        elif self._is_out_of_time:
            message = (
                f"{name} did not listen on port {self._port}, which $PORT names, within "
                f"{self._package.init_timeout_s:g}s; a slow start needs a longer --timeout"
            )
        else:
            return
        self._listener.failed(Failure(ErrorKind.INIT_FAILED, message))

    # Serving

    def call(self, call: Invoke) -> None:
        connection = self._idle
        if connection is None or not connection.is_reusable:
            self._close_idle_connection()
            name = self._package.name
            connection = ClientConnection(name, self._link, self._listener, self._call_ended)
        self._idle = None
        self._busy.add(connection)
        connection.send_request(call)

    def undelivered_requests(self) -> list[str]:
        return [each.refused_request for each in self._busy if each.refused_request]

    def terminate(self) -> None:
        self._close_idle_connection()
        self._link.send(link.TERMINATE)

    def _call_ended(self, connection: ClientConnection) -> None:
        self._busy.remove(connection)
        self._idle = connection
        if self._busy:  # A server with one thread serves no other while this one is open.
            self._close_idle_connection()

    def _close_idle_connection(self) -> None:
        if self._idle is not None:
            self._idle.close()
            self._idle = None
