"""What the core is told about functions, invokers and its own limits.

Memory is in bytes, and CPU in thousandths of a core.
"""

from functools import cached_property
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct, field

from testbed.scheduling.core.frozen import FrozenDict
from testbed.scheduling.core.pod_spec import Key, Labels, Positive, Scheduling, Taint, Value

# A short timeout should not rule out a slow import.
MIN_INIT_TIMEOUT_S = 10.0
DEFAULT_NETWORK = "bridge"
DEFAULT_IMAGE = ""  # Python with no packages
STEM_CELL_MEMORY = 32 * 2**20  # a bare runtime takes about a quarter of this
CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")

# The resources that are built in. Any other name is an extended resource, such as a GPU.
MEMORY = "memory"
CPU = "cpu"
CONTAINERS = "containers"

Amount = Annotated[int, Meta(ge=0, le=2**50)]
Resources = dict[Key, Amount]
Age = Annotated[float, Meta(ge=0, le=10**11)]  # in seconds
LaunchRate = Annotated[float, Meta(ge=1e-3, le=1e6)]  # creations a second


class Requirements(Struct, frozen=True, dict=True, forbid_unknown_fields=True, omit_defaults=True):
    """What decides where a function may run, besides its memory."""

    cpu: Amount = 0
    resources: Resources = {}
    max_containers: Positive | None = None
    namespace: Value = "default"
    labels: Labels = {}
    scheduling: Scheduling = field(default_factory=Scheduling)

    def __post_init__(self) -> None:
        _check_resources(self.resources)

    @cached_property
    def amounts(self) -> dict[str, int]:
        """What each container takes of its invoker, besides memory."""
        wanted = {CONTAINERS: 1, CPU: self.cpu, **self.resources}
        return FrozenDict({resource: amount for resource, amount in wanted.items() if amount})


class NodeAttributes(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An invoker's limits, labels and taints, besides its memory. None means no limit."""

    cpu: Amount | None = None
    resources: Resources = {}
    max_containers: Amount | None = None
    launch_rate: LaunchRate | None = None
    labels: Labels = {}
    taints: list[Taint] = []
    images: dict[str, Amount] = {}  # the size of each image that the invoker holds

    def __post_init__(self) -> None:
        _check_resources(self.resources)

    @property
    def is_cordoned(self) -> bool:
        return CORDON in self.taints


def _check_resources(resources: Resources) -> None:
    built_in = sorted(resources.keys() & {MEMORY, CPU, CONTAINERS})
    if built_in:
        raise ValueError(f"{built_in[0]} is not one of `resources`; it has a key of its own")


class GangSpec(Struct, frozen=True, array_like=True):
    """Of `size` calls that give this name, `at_least` start together, or none does."""

    name: str
    size: int
    at_least: int
    timeout_s: float


class PoolKey(NamedTuple):
    """What cannot change once a container has started, so a stem cell must share it."""

    network: str = DEFAULT_NETWORK
    image: str = DEFAULT_IMAGE


def init_timeout_for(timeout_s: float) -> float:
    """Return how long a function with this timeout may take to load."""
    return max(timeout_s, MIN_INIT_TIMEOUT_S)


class FunctionSpec(Struct, frozen=True):
    """What the core needs to know of a deployed function."""

    name: str
    revision: str
    memory: int
    timeout_s: float
    network: str = DEFAULT_NETWORK
    image: str = DEFAULT_IMAGE  # the same for functions whose images are made alike
    needs: Requirements = Requirements()  # named as in the HTTP API and in stored functions
    base: str = ""  # the image that it asks to be built on
    concurrency: int = 1  # how many calls one container runs at once
    reserved_concurrency: int | None = None  # calls at once in the cluster; more are throttled
    min_containers: int = 0  # how many are kept ready, whether or not calls come
    keep_alive_s: float | None = None  # for its idle containers, in place of the policy's choice
    is_debugged: bool = False  # its container publishes a port, so it cannot be a stem cell
    trigger: str = ""  # what calls it, such as "timer", "http" or "queue"; empty if unknown

    @property
    def pool_key(self) -> PoolKey:
        return PoolKey(self.network, self.image)

    @property
    def init_timeout_s(self) -> float:
        return init_timeout_for(self.timeout_s)


class InvokerSpec(Struct, frozen=True):
    """What an invoker says of itself when it joins."""

    name: str
    memory: int
    engine: str  # invokers that name the same engine share its launch limit
    launch_limit: int  # how many containers that engine may start at once
    traits: NodeAttributes = NodeAttributes()  # Users' plug-ins read it by this name.
    speed: float = 1.0  # at 2, its work takes half as long


class SurvivingContainer(Struct, frozen=True):
    """A ready container that an invoker has kept while the scheduler restarted."""

    id: str
    engine_id: str
    function: str
    revision: str  # the function's, when it was launched
    age_s: Age  # how long ago it became ready
    is_provisioned: bool = False
    is_paused: bool = False
    running: dict[str, Age] = {}  # how long each of its requests has run


class Limits(Struct, frozen=True):
    """The core's own settings, which apply under every policy."""

    queue_length: int = 10_000  # how many requests may wait in the whole cluster
    queue_timeout_s: float = 60.0
    launch_timeout_s: float = 60.0
    # Pausing and resuming cost about 11 ms each, too much to pay around every call.
    pause_after_s: float = 10.0
    stem_cells: int = 0  # how many to keep on each invoker, for each `PoolKey` in use
