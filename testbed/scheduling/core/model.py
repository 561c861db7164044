"""The cluster's state. Policies and placement read it, and only the core writes it.

A function has queues, where its requests wait. Each container serves one queue and runs on one
invoker. It has one *slot* for each call that it may run at once, which is the function's
`concurrency`. Memory is in bytes, and times are seconds on the scheduler's clock. A time that has
not come yet is infinity.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from random import Random  # noqa: TID251 - the one generator, seeded below
from typing import Protocol, TypeAlias, TypeVar

from msgspec import Struct

from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.outcomes import ColdReason, Failure, Origin, Start
from testbed.scheduling.core.pending import PendingQueues
from testbed.scheduling.core.specs import FunctionSpec, InvokerSpec, PoolKey

T = TypeVar("T")
# A set's order would differ between processes, and so would the decisions.
OrderedSet: TypeAlias = dict[T, None]


@dataclass(slots=True, eq=False, repr=False)
class Function:
    """One deployment of a function, with its containers and queues on all invokers.

    A redeploy makes a new `Function` and retires the old one.
    """

    spec: FunctionSpec
    # Its on-demand containers, except those that are being removed.
    containers: OrderedSet[Container] = field(default_factory=dict)
    # The containers that are not ready yet: queued, starting or initialising.
    starting: OrderedSet[Container] = field(default_factory=dict)
    # The containers that are idle or paused, least recently used first.
    available: OrderedSet[Container] = field(default_factory=dict)
    # The busy containers that can take another call, in the order that each gained a free slot.
    shareable: OrderedSet[Container] = field(default_factory=dict)
    # Its queue on each invoker. The key of the cluster-wide queue is None.
    queues: dict[Invoker | None, Queue] = field(default_factory=dict)
    # Why it last lost a container, which explains its next cold start.
    last_loss: ColdReason = ColdReason.FIRST_CALL
    failing: bool = False  # its latest launch failed
    launch_failure: Failure | None = None  # why it is failing
    retired: bool = False  # it has been redeployed or deleted
    # What holds its `min_containers`, if it has any. The module `minimums` describes it.
    provisioned: Function | None = None
    is_provisioned: bool = False  # it is another function's `provisioned`
    # How many calls each function has made to it, by name. The counts outlast a redeploy.
    callers: dict[str, int] = field(default_factory=dict)
    priority: int = field(init=False)  # copied from its spec, since placement reads it so often

    def __post_init__(self) -> None:
        self.priority = self.spec.needs.scheduling.priority

    @property
    def coming(self) -> OrderedSet[Container]:
        """An alias of `starting`, for users' policies."""
        return self.starting

    @property
    def staying(self) -> list[Container]:
        return [container for container in self.containers if not container.is_leaving]

    @property
    def all_containers(self) -> list[Container]:
        """Its on-demand containers, and then those of its minimum."""
        return [*self.containers, *(self.provisioned.containers if self.provisioned else ())]

    def queue_at(self, invoker: Invoker | None) -> Queue:
        """The function's queue on that invoker, which is created on first use."""
        if invoker not in self.queues:
            self.queues[invoker] = Queue(self, invoker)
        return self.queues[invoker]

    def has_container_on(self, invoker: Invoker) -> bool:
        if invoker in self.queues:
            return bool(self.queues[invoker].containers)
        cluster_wide = self.queues[None].containers if None in self.queues else ()
        return any(container.invoker is invoker for container in cluster_wide)


@dataclass(slots=True, eq=False, repr=False)
class Queue:
    """A function's waiting requests, and the containers that serve them.

    A policy that routes gives a function one queue on each invoker. Any other policy gives it one
    cluster-wide queue.
    """

    function: Function
    invoker: Invoker | None  # None for a cluster-wide queue
    # The requests that have no container, oldest first.
    waiting: deque[Request] = field(default_factory=deque)
    # These four mean what they do in `Function`, for this queue's containers alone. A container
    # that is draining has left its queue, with its calls, so that the policy can replace it.
    containers: OrderedSet[Container] = field(default_factory=dict)
    starting: OrderedSet[Container] = field(default_factory=dict)
    available: OrderedSet[Container] = field(default_factory=dict)
    shareable: OrderedSet[Container] = field(default_factory=dict)
    in_use: int = 0  # how many containers run a request, or are bound to one
    slots_in_use: int = 0  # how many requests those containers have
    wanted: int = 0  # how many containers the policy's `scale` last asked for
    blocked: bool = False  # the function's constraints allow no launch for now
    # The function's own keep-alive has removed a container, and no request has waited since.
    has_expired: bool = False

    @property
    def coming(self) -> OrderedSet[Container]:
        """An alias of `starting`, for users' policies."""
        return self.starting

    @property
    def demand(self) -> int:
        """How many of its requests wait or run."""
        return len(self.waiting) + self.slots_in_use

    @property
    def needed(self) -> int:
        """How many containers it takes to give each of its requests a slot."""
        concurrency = self.function.spec.concurrency
        # Every call passes here, so this rounds up and compares without calling a function.
        if_packed = (len(self.waiting) + self.slots_in_use + concurrency - 1) // concurrency
        return if_packed if if_packed > self.in_use else self.in_use

    @property
    def free_slots(self) -> int:
        """How many more requests its containers have slots for. It is negative if some lack one."""
        return len(self.containers) * self.function.spec.concurrency - self.demand

    @property
    def can_share(self) -> bool:
        """Whether one more request would find a slot in a container that is busy or starting."""
        concurrency = self.function.spec.concurrency
        return concurrency > 1 and self.free_slots > len(self.available) * concurrency

    @property
    def missing(self) -> int:
        """How many containers may be launched for the queue now."""
        missing = 0 if self.blocked else self.wanted - len(self.containers)
        if self.function.failing:
            # One launch at a time, and only for a request, or a broken function would relaunch
            # without end.
            return min(missing, 1 - len(self.function.starting), len(self.waiting))
        return missing

    @property
    def can_serve(self) -> bool:
        return bool(self.waiting and (self.available or self.shareable))

    @property
    def is_pending(self) -> bool:
        """Whether the planner has work here: a request to serve, or a container to launch."""
        return self.can_serve or self.missing > 0

    @property
    def oldest_uncovered(self) -> Request | None:
        """The oldest waiting request that none of the starting containers will serve."""
        concurrency = self.function.spec.concurrency
        busy_or_starting = len(self.containers) - len(self.available)
        covered = busy_or_starting * concurrency - self.slots_in_use
        for container in self.shareable:
            covered -= container.free_slots
        if covered < len(self.waiting):
            return self.waiting[covered]
        return None

    @property
    def uncovered_since(self) -> float:
        """When `oldest_uncovered` arrived, or infinity if there is no such request."""
        request = self.oldest_uncovered
        return inf if request is None else request.arrived_at

    def rank(self) -> tuple[float, float]:
        """A key that sorts queues by highest priority, and then by longest wait."""
        since = self.uncovered_since
        if since == inf and not self.can_serve:
            return inf, inf  # a queue that only wants a spare container comes after every request
        return -self.function.priority, since


@dataclass(slots=True, eq=False, repr=False)
class EngineState:
    """The launches of one container engine, such as a Docker daemon.

    Invokers on the same machine share an engine, and so share its launch slots.
    """

    name: str
    launch_limit: int  # how many containers it may start at once
    # The queued containers that lack only a launch slot, oldest first.
    backlog: OrderedSet[Container] = field(default_factory=dict)
    # The queued stem cells. They start only while the engine has nothing else to do.
    stem_backlog: OrderedSet[StemCell] = field(default_factory=dict)
    # What it is starting now. Each holds a launch slot.
    launching: OrderedSet[Container | StemCell] = field(default_factory=dict)
    is_minimums_turn: bool = False  # its last launch was on demand


@dataclass(slots=True, eq=False, repr=False)
class Invoker:
    """A worker node: its memory, the containers that hold that memory, and the work that waits."""

    spec: InvokerSpec
    engine: EngineState
    reserved: int = 0  # the memory that its containers hold
    stem_memory: int = 0  # the memory that its stem cells hold
    provisioned_memory: int = 0  # what is set aside for functions' `min_containers`
    load: int = 0  # how many requests wait or run here
    # Every container that holds memory here, from when it is queued until it is gone.
    containers: OrderedSet[Container] = field(default_factory=dict)
    # The on-demand containers that are idle or paused, least recently used first.
    available: OrderedSet[Container] = field(default_factory=dict)
    # The containers that are being removed, and whose memory no launch has claimed.
    terminating: OrderedSet[Container] = field(default_factory=dict)
    # Its queues that are pending, each with its `uncovered_since`.
    pending_queues: PendingQueues[Queue] = field(default_factory=PendingQueues)
    # Every stem cell that holds memory here, oldest first.
    stem_cells: OrderedSet[StemCell] = field(default_factory=dict)
    # The earliest time at which its `launch_rate` allows another creation.
    next_launch_at: float = -inf

    @property
    def free(self) -> int:
        """The memory that a launch may reserve. That includes the stem cells' memory."""
        return self.spec.memory - self.reserved

    @property
    def overcommit(self) -> int:
        """The memory that stem cells must give up before launches begin, if it is above zero."""
        return self.stem_memory - self.free

    @property
    def memory_in_use(self) -> int:
        held = self.reserved + self.stem_memory
        return held if held < self.spec.memory else self.spec.memory

    @property
    def unstarted(self) -> int:
        """How many of its containers and stem cells the engine has yet to start."""
        containers = sum(container.engine_id is None for container in self.containers)
        stem_cells = sum(cell.engine_id is None for cell in self.stem_cells)
        return containers + stem_cells

    @property
    def is_idle(self) -> bool:
        return len(self.available) == len(self.containers)

    def has_stem_cell_for(self, function: Function) -> bool:
        ready = (cell for cell in self.stem_cells if cell.phase is Phase.STEM_CELL)
        return any(cell.pool_key == function.spec.pool_key for cell in ready)


@dataclass(slots=True, eq=False, repr=False)
class Container:
    """One instance of a function, from the decision to launch it until it is confirmed gone.

    It is busy while it runs at least one call. `lifecycle` has its phases.
    """

    id: str
    function: Function
    queue: Queue  # whose requests it serves
    invoker: Invoker
    # The memory that it holds. That is less than the function's while its victims hold the rest.
    reserved: int
    # The containers that were evicted for it and are not gone yet. It cannot start before they are.
    victims: OrderedSet[Container]
    claimed_by: Container | None = None  # the launch that evicted it, and inherits its memory
    phase: Phase = Phase.QUEUED
    # Until it is ready, the requests that it is launched for. From then on, those that it runs.
    requests: OrderedSet[Request] = field(default_factory=dict)
    engine_id: str | None = None  # the engine's name for it, once it has started
    was_stem_cell: bool = False
    is_replacement: bool = False  # the descheduler launched it, so `scale` cannot cancel it
    is_prewarm: bool = False  # the policy's `Prewarm` launched it
    removal_reason: str = ""  # why the policy let it go
    evict_after_call: bool = False  # it is removed when its calls have ended
    eviction_reason: ColdReason = ColdReason.EVICTED  # what that removal is put down to
    is_draining: bool = False  # it has free slots, and takes no calls because of that eviction
    calls: int = 0  # how many requests it has been given
    launched_at: float = inf  # when the engine was told to create it
    started_at: float = inf  # when the engine had started it
    ready_at: float = inf  # when it had loaded the function
    last_used_at: float = inf  # when it last became idle
    expires_at: float = inf  # when it is removed, if it stays unused
    removal_began_at: float = inf
    is_adopted: bool = False  # it has outlived the scheduler that launched it

    @property
    def request(self) -> Request | None:
        """The first of `requests`, for users' policies."""
        return next(iter(self.requests), None)

    @property
    def free_slots(self) -> int:
        return self.function.spec.concurrency - len(self.requests)

    @property
    def is_unused_prewarm(self) -> bool:
        return self.is_prewarm and self.calls == 0

    @property
    def is_leaving(self) -> bool:
        """Whether it is being removed, or will be when its calls have ended."""
        return self.phase is Phase.REMOVING or self.evict_after_call or self.function.retired

    @property
    def may_give_way(self) -> bool:
        """Whether another container can ever have its room."""
        return self.is_leaving or not self.function.is_provisioned


@dataclass(slots=True, eq=False, repr=False)
class StemCell:
    """A runtime that is started ahead of need, with no function. A launch can take it over."""

    id: str
    invoker: Invoker
    pool_key: PoolKey  # only a function with the same key can use it
    phase: Phase = Phase.QUEUED
    engine_id: str | None = None  # the engine's name for it, once it has started
    removal_began_at: float = inf

    @property
    def network(self) -> str:
        """Users' policies may read this."""
        return self.pool_key.network


class LoopBudget(Struct):
    """All of a chain's calls share one of these."""

    spent: int = 0  # how many of them were made within a loop


class Lineage(Struct, frozen=True, eq=False):
    """A call's place in its chain. It outlasts the call, and a retry has the same one."""

    function: str
    budget: LoopBudget
    parent: Lineage | None = None
    depth: int = 1
    is_in_loop: bool = False  # it, or a call above it, repeats a function that is further up


class Request(Struct, eq=False):  # a Struct is quicker to make, and there is one for each call
    """One call of a function, from its arrival until it is answered."""

    id: str
    function: str  # a name, because the function may be redeployed while the request waits
    arrived_at: float
    origin: Origin = Origin.LOAD
    parent: str | None = None  # the request that made this one, or the attempt before it
    is_async: bool = False  # no caller waits for its result
    queue: Queue | None = None  # where it waits, or the queue of its container
    container: Container | None = None  # the container that runs it, or is being launched for it
    route_reason: str = ""  # why the policy chose its invoker
    cold_reason: ColdReason | None = None  # why nothing was warm when it arrived
    start: Start | None = None  # None until it runs
    ran_at: float = inf
    times_out_at: float = inf  # when it fails, if it is still running
    neighbours: int = 0  # how many calls its container had already when it ran
    delayed: bool = True  # False if a ready container took it as it arrived
    # While this is set, the request waits in no queue, and holds any container without running.
    awaits_gang: bool = False
    lineage: Lineage | None = None  # None until it is part of a chain
    has_waited: bool = False  # it has made a call that was not async


class Launch(Struct):
    """A decision to start a container for a queue, on an invoker."""

    queue: Queue
    invoker: Invoker
    # Available or terminating containers there. The launch evicts them and claims their memory.
    victims: Sequence[Container] = ()
    reason: str = ""

    def memory_beyond_victims(self) -> int:
        if not self.victims:
            return self.queue.function.spec.memory
        inherited = sum(victim.reserved for victim in self.victims)
        return max(0, self.queue.function.spec.memory - inherited)


Plan = Sequence[Launch]


class PlacementQueries(Protocol):
    """What anyone may ask placement. `Cluster` documents the questions that it passes on."""

    def eligible(self, function: Function) -> OrderedSet[Invoker]: ...
    def statically_feasible(self, function: Function) -> OrderedSet[Invoker]: ...
    def best_launch(self, queue: Queue) -> Launch | None: ...
    def best_launches(self, queues: Sequence[Queue]) -> Plan: ...

    def complete_victims(
        self, function: Function, invoker: Invoker, victims: list[Container]
    ) -> list[Container] | None: ...

    def needs_only_memory(self, function: Function) -> bool:
        """Whether nothing but a lack of memory can keep the function off an invoker."""

    def why_nowhere(self, function: Function) -> str | None:
        """Why constraints rule out every invoker, or None if they do not."""


class Cluster:
    """The root of the model: everything that the core knows, and the questions a policy may ask."""

    # The next three are set as the `Core` is built.

    eviction_order: Callable[[Invoker], Iterable[Container]]
    """The order of the policy's `keep`. Other parts read it here, so `keep` can be replaced."""

    placement: PlacementQueries
    """It looks at memory alone, until `enable_placement` is called."""

    enable_placement: Callable[[], PlacementQueries]
    """Switches to Kubernetes' rules, unless they are in force already."""

    def __init__(self, seed: int) -> None:
        self.now = 0.0  # the time of the event that is being handled
        self.seed = seed
        self.random = Random(seed)
        # By name. A retired function or a lost invoker is not here.
        self.functions: dict[str, Function] = {}
        self.invokers: dict[str, Invoker] = {}
        self.engines: dict[str, EngineState] = {}
        # By id, until they are gone or answered.
        self.containers: dict[str, Container] = {}
        self.stem_cells: dict[str, StemCell] = {}
        self.requests: dict[str, Request] = {}
        # How many of those requests each function has, if any. A name outlasts a redeploy.
        self.in_flight: dict[str, int] = {}
        # The reserved concurrency of each function that has one.
        self.reservations: dict[str, int] = {}
        # The requests in no queue: they wait for a lost invoker, or `ChainGate` holds them.
        self.parked: OrderedSet[Request] = {}
        # The cluster-wide queues that are pending, each with its `uncovered_since`.
        self.pending_queues: PendingQueues[Queue] = PendingQueues()
        self.reserved = 0  # the memory that all containers and stem cells hold
        self.queued = 0  # how many requests do not run yet
        self.has_constraints = False  # Kubernetes' rules are in force
        self.has_priorities = False  # a function with a priority is deployed, or has containers

    @property
    def running(self) -> int:
        return len(self.requests) - self.queued

    def eligible(self, function: Function) -> OrderedSet[Invoker]:
        """The invokers that pass the function's hard constraints now. No policy may use another.

        The same object is returned until the answer may have changed.
        """
        return self.placement.eligible(function)

    def statically_feasible(self, function: Function) -> OrderedSet[Invoker]:
        """The invokers that would pass the hard constraints if no container were in the way."""
        return self.placement.statically_feasible(function)

    def waiting_parent(self, request: Request) -> Request | None:
        """The request that made this one, if it is still there to wait for the reply."""
        if request.parent is None or request.is_async or request.origin is not Origin.FUNCTION:
            return None
        return self.requests.get(request.parent)

    def caller_of(self, request: Request) -> Function | None:
        """The function that made this call, whether or not it waits for the reply."""
        lineage = request.lineage
        if request.origin is not Origin.FUNCTION or lineage is None or lineage.parent is None:
            return None
        return self.functions.get(lineage.parent.function)

    def can_run(self, function: Function) -> bool:
        """Whether the function has a container, or some invoker could ever take one."""
        if function.containers or self.statically_feasible(function):
            return True
        return function.provisioned is not None and self.can_run(function.provisioned)

    def complete_victims(
        self, function: Function, invoker: Invoker, victims: list[Container]
    ) -> list[Container] | None:
        """Given victims that free enough memory, add those that the function's other needs take.

        Returns None if the function may not go on that invoker.
        """
        return self.placement.complete_victims(function, invoker, victims)

    def best_launch(self, queue: Queue) -> Launch | None:
        """A launch on the invoker that the function's profile scores highest."""
        return self.placement.best_launch(queue)

    def best_launches(self, queues: Sequence[Queue]) -> Plan:
        """Launches for all the queues at once: as many as fit, with the best total score."""
        return self.placement.best_launches(queues)

    def reserve(self, invoker: Invoker, for_containers: int = 0, for_stem_cells: int = 0) -> None:
        """Reserve memory on an invoker. A negative amount frees it."""
        self.reserved -= invoker.memory_in_use
        invoker.reserved += for_containers
        invoker.stem_memory += for_stem_cells
        self.reserved += invoker.memory_in_use

    def update_reservation(self, name: str) -> None:
        """Take note that the function has been deployed, reconfigured or deleted."""
        function = self.functions.get(name)
        if function is None or function.spec.reserved_concurrency is None:
            self.reservations.pop(name, None)
        else:
            self.reservations[name] = function.spec.reserved_concurrency

    def add_invoker(self, spec: InvokerSpec) -> Invoker:
        engine = self.engines.setdefault(spec.engine, EngineState(spec.engine, spec.launch_limit))
        engine.launch_limit = spec.launch_limit  # the machine may have come back with other cores
        invoker = Invoker(spec, engine)
        self.invokers[spec.name] = invoker
        return invoker

    def drop_invoker(self, invoker: Invoker) -> None:
        del self.invokers[invoker.spec.name]
        if all(other.engine is not invoker.engine for other in self.invokers.values()):
            del self.engines[invoker.engine.name]
