"""The keys of a workload file, as structs. `WorkloadFile` is the top level.

docs/workloads.md explains each key. A field's name is its key in the file, and every value that
a saved copy holds is part of the workload's digest. A copy leaves out None, so a new key must
default to None, or it would change the digests of saved baselines.
"""

from collections.abc import Sequence
from math import inf
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from testbed.api.models import InvokerChange
from testbed.faults.spec import Fault
from testbed.functions.package import DEFAULT_MEMORY, DEFAULT_TIMEOUT
from testbed.functions.protocols import CallProtocol, choose_protocol
from testbed.functions.triggers import check_trigger
from testbed.platforms.catalog import LOCAL
from testbed.platforms.costs import CoreCount
from testbed.scheduling.core.pod_spec import Labels, Positive, Scheduling, Taint, Value
from testbed.scheduling.core.specs import (
    Amount,
    LaunchRate,
    Limits,
    NodeAttributes,
    Requirements,
    Resources,
)
from testbed.scheduling.loading.catalog import DEFAULT_POLICY
from testbed.scheduling.placement.config import PlacementConfig
from testbed.scheduling.placement.settings import Descheduling, Namespace, Pressure, Profile
from testbed.util.constants import MAX_STEM_CELLS
from testbed.util.quantities import Duration, Millicores, Size
from testbed.workload.patterns import Bursts, Data, Gangs, Http, LoadEntry, Periodic, Poisson, Ramp

AtLeastOne = Annotated[int, Meta(ge=1, le=10**6)]
Speed = Annotated[float, Meta(ge=0.01, le=100)]  # 2 does the same work in half the time

CallCount = Annotated[int, Meta(ge=0, le=10**15)]
Spacing = Literal["random", "even", "auto"]  # of the calls in one minute of a trace

Price = Annotated[float, Meta(ge=0, le=10**6)]

MAX_FAN_OUT = 200
MAX_REQUESTS = 10_000_000
DEFAULT_LIMITS = Limits()

# These keys hold labels or parts of selectors, whose values are always text.
TEXT_KEYS = {
    "labels",
    "nodeSelector",
    "node_selector",
    "reserved",
    "matchLabels",
    "value",
    "values",
}


class InvokerEntry(Struct, omit_defaults=True):
    """An entry of `cluster.invokers`: one invoker, or `count` identical ones."""

    name: str
    memory: Size
    count: Annotated[int, Meta(ge=1, le=10**5)] | None = None  # they are named NAME-0 and up
    cpu: Millicores | None = None
    resources: Resources = {}
    max_containers: Amount | None = None
    launch_rate: LaunchRate | None = None
    labels: Labels = {}
    taints: list[Taint] = []
    images: dict[str, Size] = {}
    cores: CoreCount | None = None  # the machine's cores; `cpu` is what placement may reserve
    speed: Speed | None = None

    def __post_init__(self) -> None:
        self.attributes()  # only to refuse invalid attributes while the file is read

    @classmethod
    def from_attributes(cls, name: str, memory: int, attributes: NodeAttributes) -> Self:
        """Describe a running invoker. The images that it holds are left out."""
        return cls(
            name=name,
            memory=Size(memory),
            cpu=None if attributes.cpu is None else Millicores(attributes.cpu),
            resources=attributes.resources,
            max_containers=attributes.max_containers,
            launch_rate=attributes.launch_rate,
            labels=attributes.labels,
            taints=attributes.taints,
        )

    def attributes(self) -> NodeAttributes:
        return NodeAttributes(
            cpu=None if self.cpu is None else int(self.cpu),
            resources=self.resources,
            max_containers=self.max_containers,
            launch_rate=self.launch_rate,
            labels=self.labels,
            taints=self.taints,
            images={image: int(size) for image, size in self.images.items()},
        )

    def expand(self) -> list[Self]:
        """Expand `count` into one entry for each invoker."""
        if self.count is None:
            return [self]
        names = [f"{self.name}-{number}" for number in range(self.count)]
        return [replace(self, name=name, count=None) for name in names]


class ClusterEntry(Struct):
    """The `cluster` section: the invokers, the scheduler's limits and the platform."""

    invokers: AtLeastOne | Annotated[list[InvokerEntry], Meta(min_length=1)] = 4
    memory: Size = Size.parse("1Gi")  # of each invoker, if `invokers` is a number
    launch_limit: AtLeastOne | None = None
    queue_length: AtLeastOne = DEFAULT_LIMITS.queue_length
    queue_timeout: Duration = Duration(DEFAULT_LIMITS.queue_timeout_s)
    pause_after: Duration = Duration(DEFAULT_LIMITS.pause_after_s)
    stem_cells: Annotated[int, Meta(ge=0, le=MAX_STEM_CELLS)] = 0
    launch_timeout: Duration | None = None
    platform: Annotated[str, Meta(min_length=1)] | None = None
    cores: CoreCount | None = None  # the default for every invoker
    speed: Speed | None = None  # the default for every invoker
    launch: Duration | None = None  # replaces the platform's mean launch time

    def __post_init__(self) -> None:
        if self.launch_timeout is not None and self.launch_timeout < 1:
            raise ValueError("`launch_timeout` must be at least 1s")

    @property
    def platform_name(self) -> str:
        return self.platform or LOCAL

    @property
    def listed_invokers(self) -> list[InvokerEntry]:
        """The entries of `invokers` as written. There are none if `invokers` is a number."""
        return self.invokers if isinstance(self.invokers, list) else []

    def all_invokers(self) -> list[InvokerEntry]:
        """Return one entry for each invoker, however `invokers` is written."""
        if isinstance(self.invokers, int):
            names = [f"invoker-{number}" for number in range(self.invokers)]
            return [InvokerEntry(name, self.memory) for name in names]
        invokers = []
        for entry in self.invokers:
            invokers += entry.expand()
        return invokers

    @property
    def total_memory(self) -> int:
        return sum(invoker.memory for invoker in self.all_invokers())

    def limits(self) -> Limits:
        return Limits(
            queue_length=self.queue_length,
            queue_timeout_s=float(self.queue_timeout),
            launch_timeout_s=float(self.launch_timeout or DEFAULT_LIMITS.launch_timeout_s),
            pause_after_s=float(self.pause_after),
            stem_cells=self.stem_cells,
        )


class CallEntry(Struct, frozen=True, omit_defaults=True):
    """An entry of a synthetic function's `calls`, which it makes after its own `run`."""

    function: str
    count: Annotated[int, Meta(ge=1, le=MAX_FAN_OUT)] = 1  # how many at once
    wait: bool = True  # False makes async calls


class Prices(Struct, frozen=True, omit_defaults=True):
    """The `prices` section, in US dollars."""

    request: Price = 0.0
    busy_gib_s: Price = 0.0
    provisioned_gib_s: Price = 0.0
    provisioned_busy_gib_s: Price | None = None  # None means `busy_gib_s`


class FunctionEntry(Struct):
    """An entry of `functions`. It is code, a whole image, or else a synthetic function."""

    name: str
    code: str | None = None
    memory: Size = DEFAULT_MEMORY
    timeout: Duration = DEFAULT_TIMEOUT
    network: str | None = None
    init: Duration | None = None
    run: Duration | None = None
    compute: Duration | None = None  # unlike `run`, this time needs a core
    env: dict[str, str | None] | None = None  # a value of None comes from the environment
    env_file: str | None = None
    python: str | None = None
    image: str | None = None
    protocol: str | None = None
    handler: str | None = None
    command: str | None = None
    container_port: int | None = None
    concurrency: int | None = None
    reserved_concurrency: int | None = None
    routes: list[str] | None = None
    min_containers: int | None = None
    keep_alive: Duration | None = None
    every: Duration | None = None
    cron: str | None = None
    trigger: str | None = None  # It only informs the policy, and makes no call.
    calls: list[CallEntry] | None = None  # only for a synthetic function
    cpu: Millicores | None = None
    resources: Resources | None = None
    max_containers: Positive | None = None
    namespace: Value | None = None
    labels: Labels | None = None
    scheduling: Scheduling | None = None

    def __post_init__(self) -> None:
        self.requirements()  # only to refuse invalid requirements while the file is read

    @property
    def is_synthetic(self) -> bool:
        """Whether we generate its code. An `image` is then only the base for that code."""
        protocol = choose_protocol(self.protocol, self.handler, self.command)
        return self.code is None and protocol is CallProtocol.TESTBED and not self.handler

    def requirements(self) -> Requirements:
        return Requirements(
            cpu=int(self.cpu or 0),
            resources=self.resources or {},
            max_containers=self.max_containers,
            namespace=self.namespace or Requirements().namespace,
            labels=self.labels or {},
            scheduling=self.scheduling or Scheduling(),
        )


class TimedChange(InvokerChange, kw_only=True):
    """An entry of `changes`: a change to an invoker at a set time."""

    at: Duration
    invoker: str

    def untimed(self) -> InvokerChange:
        fields = {name: getattr(self, name) for name in InvokerChange.__struct_fields__}
        return InvokerChange(**fields)


class TimedFault(Fault, kw_only=True):
    """An entry of `faults`: a fault that is injected at a set time."""

    at: Duration

    def untimed(self) -> Fault:
        fields = {name: getattr(self, name) for name in Fault.__struct_fields__}
        return Fault(**fields)


class TraceEntry(LoadEntry, tag="trace"):
    """An entry of `load` that replays a trace, or a slice of one."""

    trace: str  # the path of a file or a folder
    skip: Duration = field(name="from", default=Duration(0))
    duration: Duration | None = None
    # These three choose functions by their calls in the window, before `sample` does.
    min_calls: CallCount | None = None
    max_calls: CallCount | None = None
    triggers: str | Annotated[list[str], Meta(min_length=1)] | None = None
    sample: AtLeastOne | None = None  # how many functions to keep
    sample_seed: int = 1
    speedup: Annotated[float, Meta(ge=1e-3, le=1e6)] = 1.0
    data: Data = field(default_factory=dict)
    http: Http | None = None
    arrivals: Spacing | None = None  # None means random
    # These three apply to the functions that an Azure trace defines.
    memory: Size | None = None
    init: Duration | None = None
    init_per_gib: Duration | None = None  # is added to `init`, for each GiB of memory

    def __post_init__(self) -> None:
        for trigger in self.listed_triggers:
            check_trigger(trigger)
        if self.max_calls is not None and (self.min_calls or 0) > self.max_calls:
            raise ValueError("`min_calls` is over `max_calls`, so no function could be chosen")

    @property
    def listed_triggers(self) -> list[str]:
        return [self.triggers] if isinstance(self.triggers, str) else self.triggers or []

    def given_keys(self, *keys: str) -> list[str]:
        """Return those of these keys that have a value, quoted for a message."""
        return [f"`{key}`" for key in keys if getattr(self, key) is not None]

    @property
    def window_s(self) -> tuple[float, float]:
        """Where the slice begins and ends, on the trace's own clock."""
        begin_s = float(self.skip)
        end_s = inf if self.duration is None else begin_s + self.duration
        return begin_s, end_s


class LocustEntry(Struct, omit_defaults=True):
    """The `locust` section: the user's own locustfiles, in place of `load`."""

    file: str  # paths, separated by commas
    args: list[str] = []
    users: AtLeastOne | None = None


class PlacementKeys(Struct, kw_only=True):
    """The top-level keys that configure placement. The files of `testbed place` have them too."""

    profiles: dict[Value, Profile] | None = None
    namespaces: dict[Value, Namespace] | None = None
    descheduler: Descheduling | None = None
    pressure: Pressure | None = None

    def placement_config(self) -> PlacementConfig:
        return PlacementConfig(
            profiles=self.profiles or {},
            namespaces=self.namespaces or {},
            descheduler=self.descheduler or Descheduling(),
            pressure=self.pressure,
        )


class WorkloadFile(PlacementKeys):
    """A whole workload file, before the files that it refers to are read."""

    format: Literal[1] = 1
    name: str | None = None
    cluster: ClusterEntry = field(default_factory=ClusterEntry)
    policy: str = DEFAULT_POLICY
    warmup: Duration = Duration(0)
    functions: list[FunctionEntry] = []
    load: list[Poisson | Bursts | Ramp | Periodic | Gangs | TraceEntry] = []
    locust: LocustEntry | None = None
    changes: list[TimedChange] | None = None
    faults: list[TimedFault] | None = None
    prices: Prices | None = None
    expect: dict[str, Any] = {}


def must_stay_text(keys: Sequence[str | int]) -> bool:
    """Whether the value at these keys is always text, however much it looks like a number."""
    match keys:
        case ["expect" | "about", *_]:
            return True
        case ["functions", _, "python" | "env" | "command", *_] | ["locust", "args", *_]:
            return True
        case ["load", _, "http", *rest] if "headers" in rest[:2] or rest[-1:] == ["path"]:
            return "body" not in rest
        case ["load", _, "data" | "http", *_]:
            return False
    if "resources" in keys:  # an amount is a number, even for a resource named `value`
        return False
    key_and_parent = keys[-2:]
    return any(key in TEXT_KEYS for key in key_and_parent)
