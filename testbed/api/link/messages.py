"""The messages of the link. The core's container commands and events also cross it, unchanged."""

from typing import Annotated

from msgspec import Meta, Struct

from testbed.api.link.calls import PLAIN_CALL, CallOptions, ResponseHead
from testbed.api.status import EngineInfo, HostConditions
from testbed.functions.package import Package, check_name
from testbed.functions.recipe import Recipe
from testbed.scheduling.core import commands, events
from testbed.scheduling.core.outcomes import Failure
from testbed.scheduling.core.specs import Amount, NodeAttributes, SurvivingContainer

# The bounds on fields keep nonsense from a broken peer out of the core.
Seconds = Annotated[float, Meta(ge=0, le=10**11)]  # more than a runtime can report


class Message(Struct, tag=True, array_like=True):
    """Sent as an array of a tag and the fields, so tags and field order are part of the protocol.

    The tag is the class's name, unless the class gives another.
    """


# Both ways


class Tunnel(Message):
    """Bytes of a connection that a function has opened to its TESTBED_URL.

    The function's first bytes open the connection, and empty `data` from either end closes it.
    """

    container: str
    connection: int
    data: bytes


# From the scheduler to an invoker


class Build(Message):
    """Asks for a recipe's image. It is sent before any command that needs the image."""

    build_id: int
    recipe: Recipe


class CodePiece(Message):
    """Part of the large code of the next `Install` or `LaunchTrial`, which then has no files."""

    files: dict[str, bytes]  # what to append to each file


class Install(Message):
    """Delivers a function's code, which every container created afterwards will run."""

    package: Package
    revision: str = ""  # An `Inventory` gives it back.


class Uninstall(Message):
    function: str


class LaunchTrial(Message):
    """Asks for a container that only loads this code, while the installed code goes on serving."""

    container: str
    package: Package
    recipe_key: str


class Invoke(Message, tag="Call"):
    container: str
    request: str
    payload: bytes  # an event as JSON, or the body of the HTTP request in `options`
    uuid: str = ""  # the request's id on other platforms' APIs, which no other testbed repeats
    options: CallOptions = PLAIN_CALL
    keeps_reply: bool = False  # The invoker keeps the outcome until `ForgetCall`.


class ForgetCall(Message):
    """The outcome of an `Invoke` that had `keeps_reply` is on the scheduler's disk."""

    container: str
    request: str


class SendInventory(Message):
    """Accepts a `Hello` that asks to resume."""


class Adopted(Message):
    """The scheduler has taken over the epoch, and wants the reports since its `Inventory`."""


class EndEpoch(Message):
    """The invoker must remove its containers. It may then join again, with a new epoch."""


class Ping(Message):
    """Shows an idle invoker that the scheduler is alive."""


class Rejected(Message, tag="TurnedAway"):
    """Refuses a `Hello` for good: connecting again would not help."""

    reason: str


class KillContainer(Message):
    """An injected fault."""

    container: str


class SlowEngine(Message):
    """An injected fault, which delays each operation of the engine. A delay of zero ends it."""

    delay_s: float


# From an invoker to the scheduler


class Hello(Message):
    """The first message on every link."""

    token: str
    name: str
    pid: int
    memory: Amount
    engine: EngineInfo
    conditions: HostConditions
    attributes: NodeAttributes = NodeAttributes()
    epoch: str = ""  # a random id
    is_resuming: bool = False  # The epoch has had a link before.

    def __post_init__(self) -> None:
        check_name("invoker", self.name)
        if self.engine.cores < 1:
            raise ValueError("an engine must have a core")


class Inventory(Message):
    """What an epoch holds. A `Reply` for each kept outcome comes just before it."""

    containers: list[SurvivingContainer]  # those that are ready; the invoker removes the others
    # The container of each call that has `keeps_reply` and no outcome yet, by request.
    unanswered: dict[str, str]


class Heartbeat(Message):
    conditions: HostConditions | None  # Only some heartbeats carry them.


class BuildResult(Message, tag="Built"):
    build_id: int
    error: str | None
    image_sizes: dict[str, Amount] = {}  # of every image that it has built, by recipe key


class Reply(Message):
    """The outcome of an `Invoke` that the container survived."""

    container: str
    request: str
    run_s: Seconds
    # JSON, or the body of `http`. With a failure it is empty, or a Lambda function's own account
    # of its error, or the body of the function's own response with a status from 500 up.
    result: bytes
    failure: Failure | None
    http: ResponseHead | None = None


class LogLines(Message, tag="Printed"):
    function: str
    container: str
    lines: list[str]
    request: str = ""  # the container's latest call, or "" before its first


class Lag(Message):
    """How much later than the platform's model an emulated operation ended."""

    seconds: Annotated[float, Meta(ge=0, le=10**9)]


WithCode = Install | LaunchTrial
ToInvoker = (
    Invoke
    | Tunnel
    | Build
    | CodePiece
    | Install
    | Uninstall
    | LaunchTrial
    | ForgetCall
    | SendInventory
    | Adopted
    | EndEpoch
    | Ping
    | Rejected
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
    | Tunnel
    | BuildResult
    | Hello
    | Inventory
    | Heartbeat
    | LogLines
    | Lag
    | events.ContainerStarted
    | events.ContainerReady
    | events.ContainerFailed
    | events.ContainerGone
)
