"""Carries the containers' reports to the scheduler, and holds them while there is none."""

from collections import defaultdict, deque
from collections.abc import Callable

from testbed.api.link.messages import LogLines, ToScheduler, Tunnel

MAX_HELD_LOGS = 1000  # batches of lines
MAX_HELD_TUNNEL_BYTES = 2**26

Send = Callable[[ToScheduler], None]
CloseTunnel = Callable[[str, int], None]  # takes a container and the number of its connection


class Reports:
    """Holds the link that reports go to, and the connections that functions have open over it."""

    def __init__(self, close_tunnel: CloseTunnel) -> None:
        self._close_tunnel = close_tunnel
        self._send: Send | None = None
        self._open_tunnels = defaultdict[str, set[int]](set)  # by container
        self._held_tunnels: list[Tunnel] = []
        self._held_tunnel_bytes = 0
        self._held_logs = deque[LogLines](maxlen=MAX_HELD_LOGS)
        self._held_changes: list[ToScheduler] = []

    def send(self, report: ToScheduler) -> None:
        if self._send is None:
            self._hold(report)
            return
        if type(report) is Tunnel:
            self.note_tunnel(report)
        self._send(report)

    def note_tunnel(self, message: Tunnel) -> None:
        """Take note of bytes that cross the link, in either direction."""
        if message.data:
            self._open_tunnels[message.container].add(message.connection)
        elif message.container in self._open_tunnels:
            self._open_tunnels[message.container].discard(message.connection)

    def container_gone(self, container: str) -> None:
        self._open_tunnels.pop(container, None)

    def attach(self, send: Send) -> None:
        self._send = send
        held = [*self._held_logs, *self._held_tunnels, *self._held_changes]
        self._held_logs.clear()
        self._held_tunnels = []
        self._held_tunnel_bytes = 0
        self._held_changes = []
        for report in held:
            self.send(report)

    def detach(self) -> None:
        """The link has gone, and nobody will answer on the connections that crossed it."""
        self._send = None
        open_tunnels = self._open_tunnels
        self._open_tunnels = defaultdict(set)
        for container, connections in open_tunnels.items():
            for connection in connections:
                self._close_tunnel(container, connection)

    def drop_changes(self) -> None:
        """An inventory is being sent, which takes the place of the replies and events so far."""
        self._held_changes = []

    def _hold(self, report: ToScheduler) -> None:
        if isinstance(report, LogLines):
            self._held_logs.append(report)
        elif not isinstance(report, Tunnel):
            self._held_changes.append(report)
        elif self._held_tunnel_bytes + len(report.data) > MAX_HELD_TUNNEL_BYTES:
            self._close_tunnel(report.container, report.connection)
            self._held_tunnels.append(Tunnel(report.container, report.connection, b""))
        else:
            self._held_tunnel_bytes += len(report.data)
            self._held_tunnels.append(report)
