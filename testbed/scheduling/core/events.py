"""The core's input. Each event is named for what happened."""

from msgspec import Struct

from testbed.scheduling.core.outcomes import Failure, Origin
from testbed.scheduling.core.records import RequestRecord
from testbed.scheduling.core.specs import (
    FunctionSpec,
    GangSpec,
    InvokerSpec,
    NodeAttributes,
    SurvivingContainer,
)


class Event(Struct, tag=True, array_like=True):
    """Events are tagged, so that an invoker can send them to the scheduler as they are."""


class FunctionDeployed(Event):
    spec: FunctionSpec


class FunctionReconfigured(Event):
    """Only the timeout, the reserved concurrency or the minimum has changed. Containers stay."""

    spec: FunctionSpec


class FunctionDeleted(Event):
    function: str


class InvokerJoined(Event):
    spec: InvokerSpec


class SchedulerRestarted(Event):
    """The core is new, but the testbed had invokers before, and they are expected back."""


class InvokersRejoined(Event):
    """These invokers are back after a restart, each with its containers of the deployed code.

    They come in one event, or the core would launch on the first what the others have already.
    """

    invokers: list[tuple[InvokerSpec, list[SurvivingContainer]]]


class InvokerChanged(Event):
    invoker: str
    traits: NodeAttributes
    drain: bool = False  # remove each of its containers as soon as that is free


class InvokerLost(Event):
    invoker: str


class RequestArrived(Event):
    request: str
    function: str
    gang: GangSpec | None = None
    origin: Origin = Origin.LOAD
    parent: str | None = None  # the running request that made this one, or the attempt before it
    is_async: bool = False  # no caller waits for its result


class RequestAbandoned(Event):
    """The caller hung up."""

    request: str


class RequestFinished(Event):
    """The function returned or raised, and its slot in the container is free again."""

    container: str
    request: str
    run_s: float
    failure: Failure | None = None


class ContainerStarted(Event):
    """The engine has started the container. Loading the function comes next."""

    container: str
    engine_id: str


class ContainerReady(Event):
    """The container has loaded its function, and can take a request."""

    container: str


class ContainerFailed(Event):
    container: str
    failure: Failure
    # Any other call that was sent to the container never began, so it can safely run elsewhere.
    running: list[str] = []


class ContainerGone(Event):
    container: str


class ContainerFound(Event):
    """An invoker has a container that the core did not launch, as in a snapshot."""

    invoker: str
    function: str
    started_at: float
    request: str | None = None  # the request that it is running


class RequestRecalled(Event):
    """A call ended before the core's own history began, as in a replay. The policy learns of it."""

    record: RequestRecord


class RebalanceAsked(Event):
    """A user asked for one pass of the descheduler."""

    dry_run: bool


class TimerFired(Event):
    pass


class ShutdownBegan(Event):
    pass
