"""Which parents wait for which children, and which of them are stuck.

A parent is *stuck* if every child that it waits for is. A queued child is stuck if it would have no
container even once every call that is not stuck had ended. The search takes all the parents to be
stuck, and drops those that could go on until none is left to drop.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from testbed.scheduling.core.chains.gate import ChainGate
from testbed.scheduling.core.model import Cluster, Container, Function, Invoker, OrderedSet, Request
from testbed.scheduling.core.placement_switch import PlacementSwitch

# A parent may be working while its child waits, or be about to give up. So it counts as stuck only
# after this long with no call or reply, or after half its timeout if that is less.
GRACE_S = 4.0
# The grace is shorter for the chains that the gate admits, since such chains have just deadlocked.
REPEAT_GRACE_S = 0.5


@dataclass
class Wait:
    changed_at: float  # when the parent last made a call or had a reply
    children: OrderedSet[Request] = field(default_factory=dict)


class Waits:
    def __init__(self, cluster: Cluster, placement: PlacementSwitch, gate: ChainGate) -> None:
        self._cluster = cluster
        self._placement = placement
        self._gate = gate
        self.by_parent: dict[Request, Wait] = {}

    def begin(self, child: Request) -> None:
        parent = self._cluster.waiting_parent(child)
        if parent is not None:
            wait = self.by_parent.setdefault(parent, Wait(self._cluster.now))
            wait.changed_at = self._cluster.now
            wait.children[child] = None
            parent.has_waited = True

    def end(self, request: Request) -> None:
        """The request has been answered. It may be a parent, a child or both."""
        self.by_parent.pop(request, None)
        parent = self._cluster.waiting_parent(request)
        if parent is None or parent not in self.by_parent:
            return
        wait = self.by_parent[parent]
        wait.changed_at = self._cluster.now
        wait.children.pop(request, None)
        if not wait.children:
            del self.by_parent[parent]

    def queued_children(self, parents: Iterable[Request]) -> Iterator[Request]:
        for parent in parents:
            yield from filter(is_queued, self.by_parent[parent].children)

    # Who is stuck

    def past_grace(self) -> OrderedSet[Request]:
        parents: OrderedSet[Request] = {}
        for parent, wait in self.by_parent.items():
            timeout_s = parent.times_out_at - parent.ran_at
            grace_s = REPEAT_GRACE_S if self._gate.has_admitted_chain_of(parent) else GRACE_S
            if self._cluster.now - wait.changed_at >= min(grace_s, timeout_s / 2):
                parents[parent] = None
        return parents

    def stuck_among(self, parents: Iterable[Request]) -> OrderedSet[Request]:
        """Those that are stuck, if every other call ends by itself."""
        stuck = dict.fromkeys(parents)
        while True:
            still_stuck = self._only_waiting_on(stuck)
            if len(still_stuck) == len(stuck):
                return stuck
            stuck = still_stuck

    def _only_waiting_on(self, stuck: OrderedSet[Request]) -> OrderedSet[Request]:
        @cache
        def is_shut_out(function: Function) -> bool:
            if self.possible_invokers(function, stuck):
                return False
            # It is a deadlock only if the function would have a place once the parents ended.
            return self.is_kept_out_by(function, stuck, culprits=stuck)

        def is_stuck(child: Request) -> bool:
            if self._gate.is_holding(child):
                return all(map(is_stuck, self._gate.admitted))
            if is_queued(child):
                return is_shut_out(self._cluster.functions[child.function])
            return child in stuck

        waits = self.by_parent
        return {parent: None for parent in stuck if all(map(is_stuck, waits[parent].children))}

    def possible_invokers(self, function: Function, stuck: Collection[Request]) -> list[Invoker]:
        """Where the function will have a slot or room, even if these parents never end."""
        own = (other for other in function.all_containers if will_have_slot(other, stuck))
        with_slot = [container.invoker for container in own]
        return with_slot or self._places_without(function, _held_by(stuck))

    def is_kept_out_by(
        self, function: Function, stuck: Collection[Request], culprits: Collection[Request]
    ) -> bool:
        """Whether the function would have a place if these of the stuck parents ended."""
        freed = _held_by(culprits)
        if not freed.isdisjoint(function.all_containers):
            return True
        return bool(self._places_without(function, _held_by(stuck) - freed))

    def _places_without(self, function: Function, held: set[Container]) -> list[Invoker]:
        removable = [
            container
            for container in self._cluster.containers.values()
            if container not in held and container.may_give_way
        ]
        return self._placement.enable().places_without(function, removable)


def is_queued(request: Request) -> bool:
    return request.queue is not None and request.container is None


def will_have_slot(container: Container, stuck: Collection[Request]) -> bool:
    if container.evict_after_call:
        return False
    if any(request in stuck for victim in container.victims for request in victim.requests):
        return False  # It is a minimum's launch, and waits for a stuck parent's container.
    return container.free_slots > 0 or any(request not in stuck for request in container.requests)


def _held_by(parents: Iterable[Request]) -> set[Container]:
    return {parent.container for parent in parents if parent.container is not None}
