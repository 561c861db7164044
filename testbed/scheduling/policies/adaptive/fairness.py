"""Keeps busy functions from shutting others out.

Waiting is added up over all callers, so a function with a long queue outbids any other. And a
container that always has a next request is never idle, so it cannot be evicted. There are two
remedies. A function that holds far more memory than another gives way to it, and may not take back
what that function uses. And an invoker is cleared for a function that is starved of any container.
"""

from math import inf
from typing import NamedTuple

from testbed.scheduling.core.model import Cluster, Container, Function, Invoker, Queue
from testbed.scheduling.policies.adaptive.history import UsageHistory
from testbed.scheduling.policies.adaptive.queue_forecast import QueueForecast

# A function waits this long before it counts as starved, and a container serves this long before
# it must give way. With less, a cluster that is too small to give each function one container
# would spend its time launching.
TIME_SLICE_S = 5.0
SEARCH_EVERY_S = 0.25  # for a starved function
UNFAIR_RATIO = 2.0  # A function that holds this many times the memory of another gives way to it.
IN_USE_S = 3.0  # A container that was needed this recently is in use.


class Starvation(NamedTuple):
    """A starved queue, and the invoker that is being cleared for it."""

    queue: Queue
    invoker: Invoker

    def displaces(self, container: Container, now: float) -> bool:
        return container.invoker is self.invoker and now - container.ready_at > TIME_SLICE_S

    def room_is_coming(self) -> bool:
        """Whether the containers that are draining will leave enough memory when they go."""
        invoker = self.invoker
        draining = [container for container in invoker.containers if container.is_draining]
        leaving = {*draining, *invoker.terminating}
        released = sum(container.reserved for container in leaving)
        return invoker.free + released >= self.queue.function.spec.memory


class Fairness:
    def __init__(self, history: UsageHistory, forecast: QueueForecast) -> None:
        self._history = history
        self._forecast = forecast
        self._starvation: Starvation | None = None
        self._searched_at = -inf
        self._without_room: dict[Queue, None] = {}  # A launch would pay, but nothing is idle.

    def turn(self, queue: Queue) -> tuple[float, int]:
        """A key that puts functions with no container first, and then those with least memory."""
        return self._unserved_since(queue), _memory_of(queue.function)

    def note_no_room(self, queue: Queue) -> None:
        self._without_room[queue] = None

    def protects(self, victim: Container, evictor: Queue, now: float) -> bool:
        """Whether a large function that is far behind would take what a small one is using."""
        function = victim.function
        if not evictor.waiting or now - evictor.waiting[0].arrived_at < TIME_SLICE_S:
            return False
        if _memory_of(evictor.function) < UNFAIR_RATIO * _memory_of(function):
            return False
        nth = len(function.containers)
        level = self._history.of(function).demand.level(nth, function, now)
        return now - level.last_needed_at < IN_USE_S

    def give_way_to(self, queue: Queue, cluster: Cluster) -> Queue | None:
        """The queue for which this one must now give up its free container, if there is one."""
        first_to_go = next(iter(queue.available or queue.shareable))
        starvation = self.starvation(cluster)
        if starvation is None:
            return self._far_poorer(first_to_go, cluster) if queue.available else None
        if not queue.available and starvation.room_is_coming():
            return None
        return starvation.queue if starvation.displaces(first_to_go, cluster.now) else None

    def _far_poorer(self, container: Container, cluster: Cluster) -> Queue | None:
        if not container.calls or len(container.function.containers) == 1:
            return None  # A launch must serve something, and no function is left with nothing.
        held = _memory_of(container.function)
        invoker = container.invoker
        for other in list(self._without_room):
            function = other.function
            memory = function.spec.memory
            if other not in cluster.pending_queues:
                del self._without_room[other]
            elif (
                held >= UNFAIR_RATIO * (_memory_of(function) + memory)
                and invoker.free + container.reserved >= memory
                and invoker in cluster.eligible(function)
            ):
                del self._without_room[other]
                return other
        return None

    def starvation(self, cluster: Cluster) -> Starvation | None:
        """A search reads every pending queue, so its answer stands for a moment."""
        known = self._starvation
        is_over = known is not None and (
            known.queue.containers
            or known.queue not in cluster.pending_queues
            or known.invoker not in cluster.eligible(known.queue.function)
        )
        if is_over or cluster.now >= self._searched_at + SEARCH_EVERY_S:
            self._searched_at = cluster.now
            self._starvation = self._find_starvation(cluster)
        return self._starvation

    def _find_starvation(self, cluster: Cluster) -> Starvation | None:
        """Picks the function unserved for longest, of those that clearing an invoker would help."""
        now = cluster.now
        unserved_s = {
            queue: now - self._unserved_since(queue)
            for queue, uncovered_since in cluster.pending_queues.items()
            if now - uncovered_since > TIME_SLICE_S
        }
        hopeless_memory = inf  # No invoker can free this much soon enough.
        for queue in sorted(unserved_s, key=lambda queue: unserved_s[queue], reverse=True):
            if unserved_s[queue] <= TIME_SLICE_S:
                break
            memory = queue.function.spec.memory
            if memory >= hopeless_memory:
                continue
            invokers = cluster.eligible(queue.function)
            if not invokers:
                continue
            room_in_s = {
                invoker: _room_in_s(memory, invoker, self._forecast, now) for invoker in invokers
            }
            soonest = min(room_in_s, key=lambda invoker: room_in_s[invoker])
            # Behind very long calls, holding the rest of an invoker would only starve others too.
            if room_in_s[soonest] <= unserved_s[queue]:
                return Starvation(queue, soonest)
            hopeless_memory = memory
        return None

    def _unserved_since(self, queue: Queue) -> float:
        """Since when the queue has had requests and no container. Otherwise infinity."""
        if queue.containers or not queue.waiting:
            return inf
        # A function that has just given way goes to the back, however old its requests are.
        return max(queue.waiting[0].arrived_at, self._history.of(queue.function).last_removal_at)


def _memory_of(function: Function) -> int:
    return len(function.containers) * function.spec.memory


def _room_in_s(memory: int, invoker: Invoker, forecast: QueueForecast, now: float) -> float:
    """How long until the invoker has this much memory, if each container goes once it is free."""
    shortfall = memory - invoker.free
    if shortfall <= 0:
        return 0
    releases = [
        (forecast.idle_in_s(container, now), container.reserved)
        for container in invoker.containers
        if not container.function.is_provisioned
    ]
    for free_in_s, released in sorted(releases):
        shortfall -= released
        if shortfall <= 0:
            return free_in_s
    return inf
