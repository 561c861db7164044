"""Watches the queues that want a container and have no place for it, and makes room for them.

The planner ignores a blocked queue, so it holds up no other. Instead, `step` tries these in turn:
reroute its request, evict idle containers that shut it out, and preempt lower priorities.
"""

from collections.abc import Hashable
from math import inf

from testbed.scheduling.core.model import Cluster, Container, Function, OrderedSet, Queue, Request
from testbed.scheduling.core.placement_actions import Nomination, PlacementActions, Preemption
from testbed.scheduling.placement.evictor import Evictor
from testbed.scheduling.placement.framework import Framework
from testbed.scheduling.placement.node_selection import NodeSelection
from testbed.scheduling.placement.node_table import Mask
from testbed.scheduling.placement.preemption import is_active, preemption_candidates

# A spare is a container that is launched while no request waits for it. A nomination with this
# priority holds back only spares.
ONLY_SPARES = -inf


class BlockedQueues:
    """Holds the queues that constraints may block, and the room that is being cleared for them."""

    def __init__(
        self,
        cluster: Cluster,
        actions: PlacementActions,
        framework: Framework,
        selection: NodeSelection,
        evictor: Evictor,
    ) -> None:
        self._cluster = cluster
        self._actions = actions
        self._framework = framework
        self._selection = selection
        self._evictor = evictor
        # The queues that want a launch, and either are blocked or could become so.
        self.watched: OrderedSet[Queue] = {}
        # The functions for which no room could be cleared. They are skipped until room may be free.
        self.unschedulable: set[Function] = set()
        # The queues and gangs for which room is being cleared, each with a priority. Meanwhile no
        # spare container is launched, nor any of a lower priority, since it could take that room.
        self.nominated: dict[Hashable, float] = {}

    def watch(self, queue: Queue) -> bool:
        """Start or stop watching a queue that was just rescaled, and say whether it is blocked."""
        if queue in self.nominated and queue.oldest_uncovered is None:
            del self.nominated[queue]
        if queue.wanted > len(queue.containers):
            is_blocked = self._is_blocked(queue)
            if is_blocked or self._framework.is_restricted(queue.function):
                self.watched[queue] = None
                return is_blocked
        self.watched.pop(queue, None)
        return False

    def step(self) -> bool:
        """Take one action for the watched queues. False if there is none to take."""
        if not self.nominated and all(map(self._needs_no_help, self.watched)):
            return False
        changed = [queue for queue in self.watched if self._is_blocked(queue) != queue.blocked]
        if changed:
            self._actions.rescale(changed)
            return True
        stuck = [
            queue
            for queue in self.watched
            if queue.oldest_uncovered and not queue.can_serve and not self._has_place(queue)
        ]
        for queue in sorted(stuck, key=Queue.rank):
            if self._needs_rerouting(queue):
                self._actions.reroute(_oldest_uncovered(queue))
                return True
            if self._clear_room(queue):
                return True
        return False

    # Priorities

    def is_outranked(self, priority: int) -> bool:
        """Whether a request of higher priority waits for a container."""
        return any(
            queue.function.priority > priority and queue.oldest_uncovered for queue in self.watched
        )

    def is_held_back(self, priority: int) -> bool:
        """Whether room is being cleared for a higher priority."""
        return priority < max(self.nominated.values(), default=-inf)

    def higher_priority_can_proceed(self, priority: int) -> bool:
        """Whether a request of higher priority has a free container, or a place for a new one."""
        functions = self._cluster.functions.values()
        higher = (function for function in functions if function.priority > priority)
        return any(
            self._can_proceed(queue) for function in higher for queue in function.queues.values()
        )

    def _can_proceed(self, queue: Queue) -> bool:
        if queue.can_serve:
            return True
        wants_launch = queue in self.watched or queue.is_pending
        return wants_launch and queue.oldest_uncovered is not None and self._has_place(queue)

    # Whether a queue can launch

    def _is_blocked(self, queue: Queue) -> bool:
        """A queue that lacks only memory is not blocked, so a policy can keep it from starving."""
        function = queue.function
        if self._is_unrouted(queue):
            return True
        wants_spare = not queue.waiting
        if self.nominated and (wants_spare or self.is_held_back(function.priority)):
            return True
        if not self._framework.is_restricted(function):
            return not self._can_use(queue, self._framework.filter_static(function).feasible)
        places = self._framework.filter_now(function).feasible
        if wants_spare:  # if spares could evict, they would take each other's room without end
            must_evict = self._framework.snapshot.must_evict(function)
            return not self._can_use(queue, places & ~must_evict)
        return not self._can_use(queue, places) and not self._can_wait_for_memory(queue)

    def _needs_no_help(self, queue: Queue) -> bool:
        """Whether the queue was not blocked and still has a place, which is the usual case."""
        return bool(queue.waiting) and not queue.blocked and self._has_place(queue)

    def _has_place(self, queue: Queue) -> bool:
        if self._is_unrouted(queue):
            return False
        return self._can_use(queue, self._places_for(queue.function))

    def _is_unrouted(self, queue: Queue) -> bool:
        """Whether the queue only holds requests until the policy has an invoker to route to."""
        return self._actions.policy_routes and queue.invoker is None

    def _can_wait_for_memory(self, queue: Queue) -> bool:
        places = self._framework.filter_ignoring_memory(queue.function).feasible
        return self._can_use(queue, places)

    def _places_for(self, function: Function) -> Mask:
        if self._framework.is_restricted(function):
            return self._framework.filter_now(function).feasible
        return self._framework.filter_static(function).feasible

    def _can_use(self, queue: Queue, places: Mask) -> bool:
        """Whether the queue may launch on any of these invokers."""
        if queue.invoker is None:
            return places.size > 0 and places.item(places.argmax())  # quicker than `any`
        position = self._framework.snapshot.positions.get(queue.invoker)
        return position is not None and bool(places[position])

    # Helping a queue that is stuck

    def _needs_rerouting(self, queue: Queue) -> bool:
        """Whether the queue's requests have a better place now, or can never have any."""
        function = queue.function
        if not self._cluster.can_run(function):
            return True  # admitting the request again refuses it
        if not self._actions.policy_routes:
            return False
        if queue.invoker is None:
            return bool(self._cluster.eligible(function))
        if not queue.containers and not self._can_wait_for_memory(queue):
            return True  # it has nothing to wait for on this invoker
        can_share = any(other.can_share for other in function.queues.values())
        return bool(function.available or can_share or self._places_for(function).any())

    def _clear_room(self, queue: Queue) -> bool:
        function = queue.function
        if function in self.unschedulable or function.failing:
            return False
        if self.is_held_back(function.priority):
            return False
        for other in self._cluster.pending_queues:
            if other.can_serve and other.function.priority > function.priority:
                return False  # its container looks idle, but is about to serve a higher priority
        if self._evictor.evict_for(function):
            self.nominated[queue] = ONLY_SPARES
            return True
        preemption = self._plan_preemption(queue)
        if preemption is None:
            self.unschedulable.add(function)
            return False
        self._actions.preempt(preemption)
        return True

    def _plan_preemption(self, queue: Queue) -> Preemption | None:
        if not self._cluster.has_priorities:
            return None
        function = queue.function
        candidates = preemption_candidates(function, self._framework)
        if not candidates:
            return None
        invoker, victims = candidates[0]

        def choose_victims() -> list[Container] | None:
            chosen = self._selection.choose_victims(function, invoker, victims)
            if chosen is None:
                self.unschedulable.add(function)
            return chosen

        # The launch itself evicts the victims that are idle.
        active = [victim for victim in victims if is_active(victim)]
        nomination = Nomination(_oldest_uncovered(queue), function, invoker, choose_victims)
        return Preemption(active, function.spec.name, nomination)


def _oldest_uncovered(stuck: Queue) -> Request:
    request = stuck.oldest_uncovered
    assert request is not None
    return request
