"""A session with the relay."""

from collections.abc import Callable, Mapping

from testbed.api.link.frames import FrameReader, ProtocolError
from testbed.api.link.messages import Invoke
from testbed.functions.package import Package
from testbed.functions.protocols import CallProtocol
from testbed.invoker.relay import link
from testbed.invoker.relay.program import Program
from testbed.invoker.relay.runtime_api import CustomRuntime
from testbed.invoker.relay.tunnel_connection import TunnelConnection
from testbed.invoker.relay.web_server import WebServer
from testbed.invoker.session import SessionListener
from testbed.scheduling.core.outcomes import ErrorKind, Failure


class RelaySession:
    """A `Session` that holds the link to the relay and, once a function is loaded, its program.

    The program can write to the relay's output, so no frame is trusted to come in its turn.
    """

    def __init__(
        self, write: Callable[[bytes], None], listener: SessionListener, is_isolated: bool
    ) -> None:
        self._link = link.RelayLink(write)
        self._listener = listener
        self._is_isolated = is_isolated
        self._frames = FrameReader(link.MAX_PAYLOAD_BYTES)
        self._program: Program | None = None
        self._has_booted = False
        self._tunnel_port = 0
        self._has_started = False

    def load(self, package: Package, variables: Mapping[str, str]) -> None:
        self._link.install(package.code)
        if package.protocol is CallProtocol.HTTP:
            has_own_ports = self._is_isolated and not package.shares_network
            self._program = WebServer(package, variables, self._link, self._listener, has_own_ports)
        else:
            self._program = CustomRuntime(package, variables, self._link, self._listener)
        self._link.send(link.LISTEN)  # for TESTBED_URL
        self._program.ask_for_port()

    def call(self, call: Invoke) -> None:
        assert self._program is not None
        self._program.call(call)

    def undelivered_requests(self) -> list[str]:
        return self._program.undelivered_requests() if self._program else []

    def tunnel_to_function(self, connection: int, data: bytes) -> None:
        if data:
            self._link.send(link.DATA, connection, data)
        else:
            self._link.close(connection)

    @property
    def web_server(self) -> WebServer | None:
        return self._program if isinstance(self._program, WebServer) else None

    def data_received(self, data: bytes) -> None:
        for kind, payload in self._frames.feed(data):
            if len(payload) < link.NUMBER.size:
                raise ProtocolError("a frame is too short")
            [number] = link.NUMBER.unpack_from(payload)
            self._frame_received(kind, number, payload[link.NUMBER.size :])

    def _frame_received(self, kind: int, number: int, body: bytes) -> None:
        if kind == link.DATA:
            self._link.data_received(number, body)
        elif kind in (link.CLOSE, link.REFUSED):
            self._link.connection_lost(number, was_refused=kind == link.REFUSED)
        elif kind == link.HELLO and not self._has_booted:
            self._has_booted = True
            self._listener.booted()
        elif self._program is None:
            raise ProtocolError(f"a frame of kind {kind} came before its function")
        elif kind == link.PORT and not self._tunnel_port:
            self._tunnel_port = number
            self._program.set_tunnel_port(number)
        elif kind == link.PORT and not self._has_started:
            self._has_started = True
            self._program.start(port=number)
        elif kind == link.ACCEPTED and body == b"%d" % self._tunnel_port:
            self._link.accept(number, TunnelConnection(number, self._listener))
        elif kind == link.EXITED:
            self._link.has_program_exited = True
        elif kind == link.FAILED:
            self._listener.failed(Failure(ErrorKind.CRASHED, body.decode(errors="replace")))
        else:
            self._program.frame_received(kind, number, body)
