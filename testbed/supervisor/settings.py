"""What the supervisor is told when it starts. It passes each child's settings on unread."""

from pathlib import Path

from msgspec import Raw, Struct


class ServerProcess(Struct):
    """A child's encoded settings, and the listening sockets that it inherits."""

    settings: Raw
    listening_fds: list[int]


class SupervisorSettings(Struct):
    testbed_id: str
    scheduler: ServerProcess
    invokers: dict[str, Raw] = {}  # the encoded settings of each, by name
    pool: ServerProcess | None = None
    logs_folder: str = ""  # Without one, the children write to the supervisor's own output.
    dies_with_parent: bool = False

    def log_of(self, child: str) -> Path | None:
        return Path(self.logs_folder, f"{child}.log") if self.logs_folder else None
