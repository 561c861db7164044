"""The document of GET /v1/status. Its field names are its JSON keys, and memory is in bytes."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from testbed.functions.protocols import CallProtocol
from testbed.platforms.catalog import LOCAL
from testbed.platforms.emulation import Emulation, Launches
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.outcomes import Failure
from testbed.scheduling.core.specs import (
    DEFAULT_IMAGE,
    DEFAULT_NETWORK,
    Limits,
    NodeAttributes,
    Requirements,
)


class EngineInfo(Struct, frozen=True):
    """Describes what runs the containers: a Docker daemon, or the host for plain processes."""

    kind: str
    id: str  # invokers that share an engine report the same id
    endpoint: str
    version: str
    cores: int
    memory: int


class HostConditions(Struct):
    """The load on the host that runs an invoker's containers."""

    cpu_percent: Annotated[float, Meta(ge=0, le=10**6)]  # finite, since JSON has no NaN
    memory_available: int
    disk_free: int
    processes: int
    is_measured: bool = True  # False, with zeros above, for an engine in a VM or on another machine


class ContainerStatus(Struct):
    id: str  # given by the engine
    name: str  # given by the scheduler
    function: str | None  # None for a stem cell
    state: Phase
    idle_s: float = 0.0  # how long it has been idle or paused


class InvokerStatus(Struct):
    name: str
    pid: int
    state: str  # "ready", "lost", or "rejoining" while a restarted scheduler waits for it
    memory: int
    reserved: int  # the memory that its containers hold
    launching: int  # containers that the engine has not started yet
    engine: EngineInfo
    conditions: HostConditions
    containers: list[ContainerStatus]
    traits: NodeAttributes = NodeAttributes()
    is_local: bool = False  # `up` or a run started this invoker, and it is restarted if it dies


class FunctionStatus(Struct):
    name: str
    memory: int
    timeout_s: float
    revision: str  # a digest of its code and settings
    needs: Requirements = Requirements()
    protocol: CallProtocol = CallProtocol.TESTBED
    routes: list[str] = []
    concurrency: int = 1
    reserved_concurrency: int | None = None
    min_containers: int = 0
    min_containers_ready: int = 0
    is_failing: bool = False  # its latest launch failed
    launch_failure: Failure | None = None  # why
    debug_port: int | None = None
    keep_alive_s: float | None = None
    every_s: float | None = None
    cron: str = ""
    timer_due_in_s: float | None = None  # None if it has no timer, or that is held
    timer_skipped: int = 0  # the turns on which its timer made no call
    network: str = DEFAULT_NETWORK
    image: str = DEFAULT_IMAGE  # the same for functions whose images are made alike
    trigger: str = ""  # what calls it; empty if unknown


class Change(StrEnum):
    """The ways in which a client can change a testbed."""

    DEPLOY = "deploy"
    DELETION = "deletion"
    MAKE_COLD = "container reset"
    INVOKER = "invoker change"
    FAULT = "fault"
    REBALANCE = "rebalance"


class SchedulerStatus(Struct):
    pid: int
    seed: int
    limits: Limits
    launch_limit: int | None  # launches at once on each engine; None for its number of cores
    queued: int
    running: int
    next_record: int  # the position in /v1/records that the next record will take
    policy_digest: str = ""
    policy_fault: str | None = None
    link_port: int = 0  # where invokers join
    rules_digest: str = ""  # a digest of the placement configuration
    changes: dict[str, int] = {}  # how many of each `Change` clients have made
    async_calls: int = 0  # those that were accepted and have not ended, even if they await a retry
    now: float = 0.0  # on the clock of its records, which goes on across a restart
    restarts: int = 0  # how many schedulers this testbed had before this one


class FaultStatus(Struct):
    """An injected fault that the testbed has not recovered from yet."""

    title: str
    ends_in_s: float | None  # None if the fault lasts until a `restore`; 0 once it has ended


class EmulationStatus(Struct):
    """The platform that a testbed emulates, and the pool of containers behind it."""

    model: Emulation
    next_lag: int  # the position in /v1/lags that the next entry will take
    docker_containers: int
    pool_misses: int  # launches that found the pool empty, and waited for Docker
    is_pool_filling: bool


class Status(Struct):
    """A snapshot of the whole testbed."""

    id: str
    url: str
    policy: str
    engine: str
    scheduler: SchedulerStatus
    invokers: list[InvokerStatus]
    functions: list[FunctionStatus]
    faults: list[FaultStatus] = []
    platform: str = LOCAL
    launches: Launches = "real"
    emulation: EmulationStatus | None = None
    gateway_url: str = ""  # where functions are served as plain HTTP

    @property
    def ready_invokers(self) -> dict[str, InvokerStatus]:
        return {invoker.name: invoker for invoker in self.invokers if invoker.state == "ready"}

    @property
    def live_invokers(self) -> list[str]:
        """The invokers whose containers are still wanted."""
        return [invoker.name for invoker in self.invokers if invoker.state != "lost"]

    @property
    def engines(self) -> list[EngineInfo]:
        """The distinct engines of the ready invokers."""
        by_id = {invoker.engine.id: invoker.engine for invoker in self.ready_invokers.values()}
        return list(by_id.values())

    @property
    def uses_tls(self) -> bool:
        return self.url.startswith("https:")
