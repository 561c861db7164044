"""What the scheduler's process is told when it starts."""

import os

import msgspec

from testbed.platforms.emulation import Emulation
from testbed.scheduling.core.specs import Limits
from testbed.scheduling.placement.config import PlacementConfig
from testbed.supervisor.settings import ServerProcess
from testbed.util.errors import BadInputError
from testbed.util.quantities import Duration

RETRY_DELAY_VARIABLE = "TESTBED_RETRY_DELAY"
DEFAULT_RETRY_DELAY = Duration.parse("1m")


class TlsSettings(msgspec.Struct):
    """The identity that `testbed scheduler` checked at its start, and where renewals appear."""

    pem: str  # the chain and the key
    anchor: str
    host: str  # the name in the join token
    certificate_file: str
    key_file: str


class SchedulerSettings(msgspec.Struct):
    testbed_id: str
    token: str
    link_port: int
    gateway_port: int
    # The supervisor holds the listening sockets, and each scheduler inherits them.
    http_fd: int
    gateway_fd: int
    link_fd: int
    functions_folder: str
    state_folder: str
    policy: str
    seed: int
    limits: Limits
    launch_limit: int | None  # concurrent launches per engine; None means its number of cores
    placement_config: PlacementConfig = PlacementConfig()
    local_invokers: list[str] = []  # those that its supervisor starts
    emulation: Emulation | None = None
    pool_port: int | None = None
    holds_timers: bool = False  # Timers run only during a run's load.
    retry_delay_s: float = float(DEFAULT_RETRY_DELAY)  # before Lambda's first retry of an event
    tls: TlsSettings | None = None

    def as_process(self) -> ServerProcess:
        encoded = msgspec.Raw(msgspec.json.encode(self, enc_hook=str))
        return ServerProcess(encoded, [self.http_fd, self.gateway_fd, self.link_fd])


def retry_delay_from_environment() -> float:
    text = os.environ.get(RETRY_DELAY_VARIABLE)
    try:
        return float(Duration.parse(text) if text else DEFAULT_RETRY_DELAY)
    except BadInputError as error:
        raise BadInputError(f"{RETRY_DELAY_VARIABLE}: {error}") from None
