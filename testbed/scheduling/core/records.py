"""The record stream: what the core did, and why. All of a run's metrics come from it."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.outcomes import ColdReason, Failure, Origin, Start
from testbed.scheduling.core.specs import DEFAULT_IMAGE

TOOK_STEM_CELL = "took a stem cell"  # the reason for a `starting` that creates no container
RESTARTED = "scheduler restarted"  # why a container is `gone` that was never `removing`
FOUND = "found"  # the reason for each step of a container that ran already, so none takes time


class ContainerRecord(Struct, tag="container", omit_defaults=True, gc=False):
    """A container entered a phase."""

    at: float
    container: str
    function: str
    invoker: str
    phase: Phase
    reserved: int  # the whole cluster's reserved memory from now on
    reason: str = ""
    heir: str | None = None  # `Container.claimed_by`: the launch that evicted it
    # To keep the stream small, a field whose comment names a phase is given only in that phase.
    engine: str = ""  # when it is `starting`: the engine that launches it
    memory: int = 0  # when it is `busy`: its own reserved memory
    is_provisioned: bool = False  # it is one of its function's `min_containers`
    is_prewarm: bool = False  # when it is `queued`: the policy's `Prewarm` launched it
    removal_reason: str = ""  # when it is `removing`: why the policy let it go, in its own words


class StemCellRecord(Struct, tag="stem_cell", omit_defaults=True, gc=False):
    """A stem cell entered a phase."""

    at: float
    container: str
    network: str
    invoker: str
    phase: Phase
    reserved: int  # the whole cluster's reserved memory from now on
    reason: str = ""
    heir: str | None = None  # the launch that took it
    image: str = DEFAULT_IMAGE


class StartRecord(Struct, tag="start", gc=False):
    """The engine really started a container, whether or not it was still wanted."""

    at: float
    container: str
    engine_id: str


class RequestRecord(Struct, tag="request", omit_defaults=True, gc=False):
    """A request was answered. Its wait is split into queueing, launching and initialising."""

    at: float
    request: str
    function: str
    arrived_at: float
    failure: Failure | None = None
    route_reason: str = ""
    invoker: str | None = None
    container: str | None = None
    start: Start | None = None
    cold_reason: ColdReason | None = None
    queue_s: float = 0.0
    launch_s: float = 0.0
    init_s: float = 0.0
    run_s: float = 0.0
    delayed: bool = False  # no ready container took it on arrival
    origin: Origin = Origin.LOAD
    parent: str | None = None  # the request that made this one, or the attempt before it
    is_async: bool = False  # no caller waited for its result
    is_provisioned: bool = False  # it ran on one of its function's `min_containers`
    concurrency: int = 1  # how many calls its container could run at once
    neighbours: int = 0  # how many calls its container had already when it ran

    @property
    def waited_s(self) -> float:
        return self.queue_s + self.launch_s + self.init_s


class MoveRecord(Struct, tag="move", gc=False):
    """The descheduler chose to move a container."""

    at: float
    container: str
    function: str
    source: str
    target: str
    reason: str
    dry_run: bool


# The core's shell makes the next three records, so no policy observes them.


class InvokerRecord(Struct, tag="invoker", gc=False):
    """An invoker was lost, or one that was lost has joined again."""

    at: float
    invoker: str
    state: Literal["lost", "back"]
    injected: bool = False  # a fault that the user asked for explains the loss


class RestartRecord(Struct, tag="restart", gc=False):
    """A new scheduler took over. The last records of the one before it may be missing."""

    at: float
    reason: str  # how that one ended
    injected: bool = False  # a fault that the user asked for killed it


FaultStage = Literal["began", "noticed", "ended", "recovered"]


class FaultRecord(Struct, tag="fault", gc=False):
    """An injected fault reached a stage."""

    at: float
    fault: int  # the fault's number
    title: str
    stage: FaultStage


Record = (
    MoveRecord
    | ContainerRecord
    | StemCellRecord
    | StartRecord
    | RequestRecord
    | InvokerRecord
    | RestartRecord
    | FaultRecord
)
RecordSink = Callable[[Record], None]


def tee(first: RecordSink, second: RecordSink) -> RecordSink:
    def send_to_both(record: Record) -> None:
        first(record)
        second(record)

    return send_to_both
