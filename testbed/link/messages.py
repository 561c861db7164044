"""What crosses the link: the core's own commands and events, and these."""

from msgspec import Struct

from testbed.api import Conditions, EngineInfo
from testbed.core import commands, events
from testbed.core.outcomes import Failure
from testbed.core.specs import Traits
from testbed.package import Package
from testbed.recipe import Recipe


class Message(Struct, tag=True, array_like=True):
    pass


class Build(Message):
    """Comes before any command that needs this recipe's image."""

    ticket: int
    recipe: Recipe


class Built(Message):
    ticket: int
    problem: str | None
    sizes: dict[str, int] = {}  # of the images that it now holds, by their recipes' keys


class Install(Message):
    """Containers created from now on run this code."""

    package: Package


class Uninstall(Message):
    function: str


class Call(Message):
    container: str
    request: str
    params: bytes


class Ping(Message):
    pass


class TurnedAway(Message):
    """Dialling again would not help."""

    reason: str


class KillContainer(Message):
    """An injected fault, as is the next."""

    container: str


class SlowEngine(Message):
    by_s: float


class Hello(Message):
    token: str
    name: str
    pid: int
    memory: int
    engine: EngineInfo
    conditions: Conditions
    traits: Traits = Traits()


class Heartbeat(Message):
    conditions: Conditions | None


class Reply(Message):
    container: str
    request: str
    run_s: float
    result: bytes
    failure: Failure | None


class Printed(Message):
    function: str
    container: str
    lines: list[str]


ToInvoker = (
    Call
    | Build
    | Install
    | Uninstall
    | Ping
    | TurnedAway
    | KillContainer
    | SlowEngine
    | commands.Create
    | commands.CreateStemCell
    | commands.Pause
    | commands.Resume
    | commands.Remove
)
ToScheduler = (
    Reply
    | Built
    | Hello
    | Heartbeat
    | Printed
    | events.ContainerStarted
    | events.ContainerReady
    | events.ContainerFailed
    | events.ContainerGone
)
