"""What an invoker's process is told when it starts."""

from msgspec import Struct

from testbed.invoker.engines import EngineSetup
from testbed.platforms.costs import Costs
from testbed.platforms.cpu import Machine
from testbed.scheduling.core.specs import NodeAttributes


class MachineSettings(Struct):
    """The machine that an invoker emulates."""

    costs: Costs
    machine: Machine
    seed: int
    pool_port: int | None  # None under the process engine, which is quick without a pool


class InvokerSettings(Struct):
    testbed_id: str
    token: str
    scheduler: tuple[str, int]  # the host and port of the link
    name: str
    memory: int  # the bytes that it offers to containers
    engine: EngineSetup
    attributes: NodeAttributes
    dies_with_parent: bool
    heartbeat_file: str = ""  # The invoker touches this while it is joined, for a health check.
    emulated: MachineSettings | None = None
    joined_by_hand: bool = False  # Its scheduler may come back with other settings.
    uses_tls: bool = False
    anchor: str = ""  # the certificate that a join token pins, or "" for the usual authorities
