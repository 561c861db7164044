"""Finds places for all of a gang's members at once, in a dry run."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection
from functools import partial

from testbed.scheduling.core.model import Cluster, Container, Function, Request
from testbed.scheduling.placement.framework import Framework
from testbed.scheduling.placement.node_selection import Candidate, NodeSelection
from testbed.scheduling.placement.preemption import is_active, lower_priority_than, may_preempt

# Each member's place: a ready container of its function, or room for a new one. Members that share
# a new container have the very same `Candidate`.
Assignment = dict[Request, Container | Candidate]
Strategy = Callable[[Function], Candidate | None]


class GangPlacer:
    """Places members greedily, largest first, so it can miss a packing that exists."""

    def __init__(self, cluster: Cluster, framework: Framework, selection: NodeSelection) -> None:
        self._cluster = cluster
        self._framework = framework
        self._by_score: Strategy = selection.by_score
        # The best scores may leave gaps too small for the later members, or put the first member
        # where there is no room beside it.
        self._by_gap: list[Strategy] = [
            partial(selection.by_gap, largest=False),
            partial(selection.by_gap, largest=True),
        ]

    def place_now(self, members: list[Request], at_least: int) -> Assignment:
        """Places that can be taken at once. Empty if there would be too few."""
        for strategy in [self._by_score, *self._by_gap]:
            with self._framework.snapshot.dry_run():
                assignment = self._assign(members, strategy, share_victims=False)
            if len(assignment) >= at_least:
                return assignment
        return {}

    def place_after_evictions(
        self, members: list[Request], at_least: int, preempted: Collection[Container] = ()
    ) -> Assignment:
        """Places that could be taken once their victims, and `preempted`, have gone.

        This can succeed where `place_now` fails, because members can share a large victim's room.
        """
        for strategy in self._by_gap:
            snapshot = self._framework.snapshot
            with snapshot.dry_run():
                for container in preempted:
                    snapshot.assume_gone(container)
                assignment = self._assign(members, strategy, share_victims=True)
            if len(assignment) >= at_least:
                return assignment
        return {}

    def victims_to_preempt(self, members: list[Request], at_least: int) -> list[Container]:
        """As few containers of lower priority as make room for the gang. Empty if none would."""
        functions = [self._function_of(member) for member in members]
        if not all(may_preempt(function) for function in functions):
            return []
        priority = min(function.priority for function in functions)
        lower = lower_priority_than(priority, self._cluster.containers.values())
        victims = [container for container in lower if is_active(container)]
        if not victims:
            return []

        assignment = self.place_after_evictions(members, at_least, victims)
        invokers_used = {place.invoker for place in assignment.values()}
        victims = [victim for victim in victims if victim.invoker in invokers_used]
        if not victims or not self.place_after_evictions(members, at_least, victims):
            return []

        for spared in list(victims):
            others = [victim for victim in victims if victim is not spared]
            if self.place_after_evictions(members, at_least, others):
                victims = others
        return victims

    def _assign(
        self, members: list[Request], strategy: Strategy, share_victims: bool
    ) -> Assignment:
        """Place as many members as the strategy can. Call this within a dry run."""
        snapshot = self._framework.snapshot
        members = sorted(members, key=self._size_of, reverse=True)
        assignment: Assignment = {}

        unassigned = defaultdict[Function, deque[Request]](deque)
        for member in members:
            unassigned[self._function_of(member)].append(member)

        def fill(place: Container | Candidate, function: Function, slots: int) -> None:
            waiting = unassigned[function]
            for _ in range(min(slots, len(waiting))):
                assignment[waiting.popleft()] = place

        # Ready containers are handed out first, so that no member evicts what another could use.
        for function in unassigned:
            if function.provisioned is not None:
                for container in [*function.provisioned.available, *function.provisioned.shareable]:
                    fill(container, function, container.free_slots)
            for container in reversed(function.shareable):
                fill(container, function, container.free_slots)
        for member in members:
            if member in assignment:
                continue
            function = self._function_of(member)
            for container in reversed(function.available):
                if snapshot.is_evictable(container):
                    fill(container, function, container.free_slots)
                    snapshot.assume_busy(container)
                    break

        # There are two rounds, because a member may need to be near one that comes after it.
        for member in members * 2:
            if member in assignment:
                continue
            function = self._function_of(member)
            candidate = strategy(function)
            if candidate is None:
                continue
            fill(candidate, function, function.spec.concurrency)
            if share_victims:
                for victim in candidate.victims:
                    snapshot.assume_gone(victim)
                snapshot.assume_launch(function, candidate.invoker)
            else:
                snapshot.assume_launch(function, candidate.invoker, candidate.victims)
        return assignment

    def _function_of(self, member: Request) -> Function:
        return self._cluster.functions[member.function]

    def _size_of(self, member: Request) -> tuple[int, int, int]:
        spec = self._function_of(member).spec
        return sum(spec.needs.resources.values()), spec.memory, spec.needs.cpu
