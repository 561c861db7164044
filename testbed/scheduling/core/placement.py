"""What the core asks of placement, and the answers for a cluster that has no constraints.

The core starts with `MemoryOnlyPlacement`. While there are constraints, `placement_switch` replaces
it with `testbed.scheduling.placement`, so a plain cluster never loads numpy or runs a filter.
Placement reads the model, and changes it only through `placement_actions`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

from testbed.scheduling.core.model import (
    Cluster,
    Container,
    Function,
    Invoker,
    Launch,
    OrderedSet,
    PlacementQueries,
    Plan,
    Queue,
    Request,
)
from testbed.scheduling.core.placement_actions import PlacementActions
from testbed.scheduling.core.records import MoveRecord, Record
from testbed.scheduling.core.specs import GangSpec


class Placement(PlacementQueries, Protocol):
    """The hooks that the core calls on every cluster, with or without constraints."""

    def watch(self, queue: Queue) -> bool:
        """Take note of a queue that has just been rescaled, and say whether it is blocked."""

    def complete_launch(self, launch: Launch) -> Launch | None:
        """A policy's launch with all the victims it needs, or None if it breaks a constraint."""

    def step(self) -> bool:
        """Do one thing for a blocked queue, a gang or a move. False if there is nothing to do."""

    def is_outranked(self, function: Function) -> bool:
        """Whether a request of higher priority waits for a container."""

    def function_changed(self, function: Function) -> None:
        """The function has been deployed or retired."""

    def invokers_changed(self) -> None:
        """An invoker has joined, been lost or been given other attributes."""

    def evict_unwelcome(self, invoker: Invoker, drain: bool) -> None:
        """Remove the containers that may not stay on an invoker that has just been changed."""


class FullPlacement(Placement, Protocol):
    """The further hooks of Kubernetes' rules. The core enables the rules before it calls these."""

    @property
    def has_work(self) -> bool:
        """Whether a blocked queue, a gang or a move still depends on it."""

    def observe(self, record: Record) -> None: ...
    def join_gang(self, request: Request, spec: GangSpec) -> None: ...
    def rebalance(self, dry_run: bool) -> list[MoveRecord]: ...

    def places_without(self, function: Function, gone: Iterable[Container]) -> list[Invoker]:
        """The invokers where the function might launch once these containers had gone."""

    def plan_minimums(self) -> dict[str, Counter[str]]:
        """How many provisioned containers each function should have on each invoker, by name."""

    def welcomes(self, function: Function, invoker: Invoker) -> bool:
        """Whether a container could start on the invoker, and stay, if none were in the way."""

    def provisioned_launch(self, provisioned: Function, invoker: Invoker) -> Launch | None:
        """A launch whose victims may be busy, or None if there is no room to claim yet."""

    def clear_way(self, provisioned: Function, invoker: Invoker) -> bool:
        """Evict what shuts a provisioned container out by a rule. False if there is nothing."""


class PlacementFactory(Protocol):
    @property
    def is_needed_from_start(self) -> bool: ...

    def create(self, cluster: Cluster, actions: PlacementActions) -> FullPlacement: ...


class MemoryOnlyPlacement(Placement):
    """Lets a function go on any invoker that is large enough, and never acts by itself."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._large_enough: dict[int, OrderedSet[Invoker]] = {}  # by a function's memory

    def eligible(self, function: Function) -> OrderedSet[Invoker]:
        invokers = self._large_enough.get(function.spec.memory)
        if invokers is None:
            invokers = self._find_large_enough(function.spec.memory)
            self._large_enough[function.spec.memory] = invokers
        return invokers

    statically_feasible = eligible

    def invokers_changed(self) -> None:
        self._large_enough.clear()

    def _find_large_enough(self, memory: int) -> OrderedSet[Invoker]:
        by_name = sorted(self._cluster.invokers.items())
        return {invoker: None for _, invoker in by_name if invoker.spec.memory >= memory}

    # Scores need the full rules, so asking for one enables them.

    def best_launch(self, queue: Queue) -> Launch | None:
        return self._cluster.enable_placement().best_launch(queue)

    def best_launches(self, queues: Sequence[Queue]) -> Plan:
        return self._cluster.enable_placement().best_launches(queues)

    # With no constraints, the rest have nothing to add.

    def complete_victims(
        self, function: Function, invoker: Invoker, victims: list[Container]
    ) -> list[Container]:
        return victims

    def complete_launch(self, launch: Launch) -> Launch:
        return launch

    def needs_only_memory(self, function: Function) -> bool:
        return True

    def why_nowhere(self, function: Function) -> None:
        return None

    def watch(self, queue: Queue) -> bool:
        return False

    def step(self) -> bool:
        return False

    def is_outranked(self, function: Function) -> bool:
        return False

    def function_changed(self, function: Function) -> None:
        pass

    def evict_unwelcome(self, invoker: Invoker, drain: bool) -> None:
        pass
