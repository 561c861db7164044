"""The cluster's state. Policies read it; only the core writes it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import inf
from random import Random  # noqa: TID251 - the one generator, seeded below
from typing import TypeAlias, TypeVar

from msgspec import Struct

from testbed.core.lifecycle import Phase
from testbed.core.outcomes import ColdReason, Start
from testbed.core.specs import FunctionSpec, InvokerSpec, Mould

T = TypeVar("T")
# A set's order would differ between processes, and so would the decisions.
OrderedSet: TypeAlias = dict[T, None]


@dataclass(slots=True, eq=False, repr=False)
class Function:
    """One deployment of a function. A redeploy makes a new one and retires this."""

    spec: FunctionSpec
    containers: OrderedSet[Container] = field(default_factory=dict)  # live ones
    coming: OrderedSet[Container] = field(default_factory=dict)
    available: OrderedSet[Container] = field(default_factory=dict)  # least recently used first
    queues: dict[Invoker | None, Queue] = field(default_factory=dict)
    eligible: OrderedSet[Invoker] | None = None  # cached by `Cluster.eligible`
    last_loss: ColdReason = ColdReason.FIRST_CALL
    failing: bool = False  # its latest launch failed
    retired: bool = False

    def has_container_on(self, invoker: Invoker) -> bool:
        return invoker in self.queues and bool(self.queues[invoker].containers)


@dataclass(slots=True, eq=False, repr=False)
class Queue:
    """Requests for one function and the containers that serve them, on one invoker or anywhere."""

    function: Function
    invoker: Invoker | None
    waiting: deque[Request] = field(default_factory=deque)  # without a container, oldest first
    containers: OrderedSet[Container] = field(default_factory=dict)  # live ones
    coming: OrderedSet[Container] = field(default_factory=dict)
    available: OrderedSet[Container] = field(default_factory=dict)  # least recently used first
    taken: int = 0  # containers that run a request, or are bound to one
    wanted: int = 0  # the policy's last word on how many containers there should be

    @property
    def demand(self) -> int:
        return len(self.waiting) + self.taken

    @property
    def missing(self) -> int:
        """How many containers may be launched for it now."""
        missing = self.wanted - len(self.containers)
        if self.function.failing:  # one at a time and only for a request: no storm of launches
            return min(missing, 1 - len(self.function.coming), len(self.waiting))
        return missing

    @property
    def can_serve(self) -> bool:
        return bool(self.waiting and self.available)

    @property
    def is_in_need(self) -> bool:
        return self.can_serve or self.missing > 0

    @property
    def short_since(self) -> float:
        """When the oldest request arrived that no container on its way will serve."""
        provided_for = len(self.containers) - len(self.available) - self.taken
        return self.waiting[provided_for].arrived_at if provided_for < len(self.waiting) else inf


@dataclass(slots=True, eq=False, repr=False)
class Engine:
    launch_limit: int
    backlog: OrderedSet[Container] = field(default_factory=dict)  # lack only a turn, oldest first
    stem_backlog: OrderedSet[StemCell] = field(default_factory=dict)
    launching: OrderedSet[Container | StemCell] = field(default_factory=dict)


@dataclass(slots=True, eq=False, repr=False)
class Invoker:
    spec: InvokerSpec
    engine: Engine
    reserved: int = 0  # for containers
    stem_memory: int = 0
    load: int = 0  # requests that wait or run here
    containers: OrderedSet[Container] = field(default_factory=dict)  # all that hold memory
    available: OrderedSet[Container] = field(default_factory=dict)  # least recently used first
    leaving: OrderedSet[Container] = field(default_factory=dict)  # being removed, with no heir
    line: dict[Queue, float] = field(default_factory=dict)  # its queues in need, and since when
    stem_cells: OrderedSet[StemCell] = field(default_factory=dict)  # all that hold memory

    @property
    def free(self) -> int:
        return self.spec.memory - self.reserved

    @property
    def excess(self) -> int:
        """Above zero while launches wait for stem cells to give way."""
        return self.stem_memory - self.free

    @property
    def in_use(self) -> int:
        return min(self.spec.memory, self.reserved + self.stem_memory)

    @property
    def unstarted(self) -> int:
        """How many of its containers and stem cells the engine has yet to start."""
        containers = sum(each.engine_id is None for each in self.containers)
        return containers + sum(each.engine_id is None for each in self.stem_cells)

    def has_stem_cell_for(self, function: Function) -> bool:
        ready = (cell for cell in self.stem_cells if cell.phase is Phase.STEM_CELL)
        return any(cell.mould == function.spec.mould for cell in ready)

    @property
    def is_at_rest(self) -> bool:
        return len(self.available) == len(self.containers)


@dataclass(slots=True, eq=False, repr=False)
class Container:
    id: str
    function: Function
    queue: Queue
    invoker: Invoker
    reserved: int  # less than the function's memory while its victims hold the rest
    victims: OrderedSet[Container]  # those not yet gone
    heir: Container | None = None  # the launch that gets its memory
    phase: Phase = Phase.QUEUED
    request: Request | None = None
    engine_id: str | None = None
    was_stem_cell: bool = False
    calls: int = 0
    launched_at: float = inf
    started_at: float = inf
    ready_at: float = inf
    last_used_at: float = inf
    expires_at: float = inf


@dataclass(slots=True, eq=False, repr=False)
class StemCell:
    id: str
    invoker: Invoker
    mould: Mould
    phase: Phase = Phase.QUEUED
    engine_id: str | None = None

    @property
    def network(self) -> str:
        return self.mould.network


class Request(Struct, eq=False):  # a Struct is quicker to make, and there is one for each call
    id: str
    function: str
    arrived_at: float
    queue: Queue | None = None
    container: Container | None = None  # runs it, or is being launched for it
    route_reason: str = ""
    cold_reason: ColdReason | None = None  # why nothing was warm when it arrived
    start: Start | None = None  # None until it runs
    ran_at: float = inf


class Cluster:
    eviction_order: Callable[[Invoker], Iterable[Container]]
    """That of the policy's `keep`. Other parts find it here, so that it can be replaced alone."""

    def __init__(self, seed: int) -> None:
        self.now = 0.0
        self.seed = seed
        self.random = Random(seed)
        self.functions: dict[str, Function] = {}
        self.invokers: dict[str, Invoker] = {}
        self.engines: dict[str, Engine] = {}
        self.containers: dict[str, Container] = {}
        self.stem_cells: dict[str, StemCell] = {}
        self.requests: dict[str, Request] = {}
        self.line: dict[Queue, float] = {}  # the cluster-wide queues in need, and since when
        self.reserved = 0  # for containers and stem cells
        self.queued = 0  # requests that do not run yet

    def eligible(self, function: Function) -> OrderedSet[Invoker]:
        """The invokers that pass the function's hard constraints. No policy may use another.

        The same object is returned until the answer may have changed.
        """
        if function.eligible is None:
            function.eligible = {
                invoker: None
                for _, invoker in sorted(self.invokers.items())
                if invoker.spec.memory >= function.spec.memory
            }
        return function.eligible

    def reserve(self, invoker: Invoker, for_containers: int = 0, for_stem_cells: int = 0) -> None:
        self.reserved -= invoker.in_use
        invoker.reserved += for_containers
        invoker.stem_memory += for_stem_cells
        self.reserved += invoker.in_use

    def add_invoker(self, spec: InvokerSpec) -> Invoker:
        engine = self.engines.setdefault(spec.engine, Engine(spec.launch_limit))
        invoker = self.invokers[spec.name] = Invoker(spec, engine)
        self._forget_eligibility()
        return invoker

    def drop_invoker(self, invoker: Invoker) -> None:
        del self.invokers[invoker.spec.name]
        self._forget_eligibility()

    def _forget_eligibility(self) -> None:
        for function in self.functions.values():
            function.eligible = None
