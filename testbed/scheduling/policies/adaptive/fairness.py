"""Keeps busy functions from shutting others out.

Waiting is added up over all callers, so a function with a long queue outbids any other. And a
container that always has a next request is never idle, so it cannot be evicted. So one function at
a time may have a *claim* on an invoker. No other launches there, and containers there give way as
their calls end. There are two grounds for a claim:

- The function has waited `TIME_SLICE_S` for its first container. Any function gives way to it.
- It needs another container, and nothing is idle. Only functions with far more memory give way.
"""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from testbed.scheduling.core.model import Cluster, Container, Invoker, Queue
from testbed.scheduling.policies.adaptive.history import UsageHistory
from testbed.scheduling.policies.adaptive.queue_forecast import QueueForecast

# A function waits this long before it counts as starved, and a container serves this long before
# it must give way. With less, a cluster that is too small to give each function one container
# would spend its time launching.
TIME_SLICE_S = 5.0
SEARCH_EVERY_S = 0.25  # A search reads every pending queue, so its answer stands for a moment.
UNFAIR_RATIO = 2.0  # A function with this many times the memory of another has far more.
IN_USE_S = 3.0  # A container that was needed this recently is in use.


class Claim(NamedTuple):
    """A queue that finds no room, and the invoker that is being cleared for it."""

    queue: Queue
    invoker: Invoker
    containers: int  # how many the queue had when it made the claim

    def displaces(self, container: Container, now: float) -> bool:
        has_had_its_slice = now - container.ready_at > TIME_SLICE_S
        is_there = container.invoker is self.invoker
        return is_there and has_had_its_slice and _must_yield(container.queue, self.queue)

    def room_is_coming(self) -> bool:
        """Whether the containers that are draining will leave enough memory when they go."""
        invoker = self.invoker
        draining = [container for container in invoker.containers if container.is_draining]
        leaving = {*draining, *invoker.terminating}
        released = sum(container.reserved for container in leaving)
        return invoker.free + released >= self.queue.function.spec.memory


class Fairness:
    """Holds the claim, and the queues that may make one."""

    def __init__(self, history: UsageHistory, forecast: QueueForecast) -> None:
        self._history = history
        self._forecast = forecast
        self._claim: Claim | None = None
        self._searched_at = -inf
        self._shut_out: dict[Queue, None] = {}

    def rank(self, queue: Queue) -> tuple[float, int]:
        """A key that puts functions with no container first, and then those with least memory."""
        return self._unserved_since(queue), _memory_of(queue)

    def set_shut_out(self, queue: Queue, is_shut_out: bool) -> None:
        """A queue is shut out while another container would pay, but nothing can be evicted."""
        if is_shut_out:
            self._shut_out[queue] = None
        else:
            self._shut_out.pop(queue, None)

    def protects(self, victim: Container, evictor: Queue, now: float) -> bool:
        """Whether a large function that is far behind would take what a small one is using."""
        if not evictor.waiting or now - evictor.waiting[0].arrived_at < TIME_SLICE_S:
            return False
        if _memory_of(evictor) < UNFAIR_RATIO * _memory_of(victim.queue):
            return False
        function = victim.function
        level = self._history.of(function).demand.level(len(function.containers), function, now)
        return now - level.last_needed_at < IN_USE_S

    def give_way_to(self, queue: Queue, cluster: Cluster) -> Queue | None:
        """The queue for which this one must now give up a container, if there is one."""
        claim = self.claim(cluster)
        if claim is None or claim.queue is queue:
            return None
        if not queue.available and claim.room_is_coming():
            return None
        first_to_go = next(iter(queue.available or queue.shareable))
        return claim.queue if claim.displaces(first_to_go, cluster.now) else None

    def claim(self, cluster: Cluster) -> Claim | None:
        has_ended = self._claim is not None and not self._still_holds(self._claim, cluster)
        if has_ended or cluster.now >= self._searched_at + SEARCH_EVERY_S:
            self._searched_at = cluster.now
            self._claim = self._find_claim(cluster)
        return self._claim

    def _still_holds(self, claim: Claim, cluster: Cluster) -> bool:
        queue = claim.queue
        return (
            queue in cluster.pending_queues
            and len(queue.containers) == claim.containers
            and claim.invoker in cluster.eligible(queue.function)
        )

    def _find_claim(self, cluster: Cluster) -> Claim | None:
        """The first claimant that clearing an invoker would help soon enough."""
        too_large = inf  # No invoker can free this much in time.
        for queue, within_s in self._claimants(cluster):
            memory = queue.function.spec.memory
            if memory >= too_large:
                continue
            room_in_s = {
                invoker: self._room_in_s(queue, invoker, cluster.now)
                for invoker in cluster.eligible(queue.function)
            }
            soonest = min(room_in_s, key=lambda invoker: room_in_s[invoker], default=None)
            # Behind very long calls, holding the rest of an invoker would only starve others too.
            if soonest is not None and room_in_s[soonest] <= within_s:
                return Claim(queue, soonest, len(queue.containers))
            if not cluster.has_constraints:  # Otherwise the next may use other invokers.
                too_large = memory
        return None

    def _claimants(self, cluster: Cluster) -> Iterator[tuple[Queue, float]]:
        """The queues with a ground for a claim, in order, and how soon each needs the room."""
        now = cluster.now
        pending = cluster.pending_queues
        self._shut_out = {queue: None for queue in self._shut_out if queue in pending}
        waited_long = [queue for queue, since in pending.items() if now - since > TIME_SLICE_S]
        for queue in sorted(waited_long, key=self._unserved_since):
            unserved_s = now - self._unserved_since(queue)
            if unserved_s <= TIME_SLICE_S:
                break
            yield queue, unserved_s
        for queue in sorted(self._shut_out, key=_memory_of):
            if queue.containers and queue.waiting:
                yield queue, max(TIME_SLICE_S, now - queue.waiting[0].arrived_at)

    def _room_in_s(self, queue: Queue, invoker: Invoker, now: float) -> float:
        """How long until the queue has room there, if what must yield goes once it is free."""
        shortfall = queue.function.spec.memory - invoker.free
        if shortfall <= 0:
            return 0
        releases = [
            (self._forecast.idle_in_s(container, now), container.reserved)
            for container in invoker.containers
            if not container.function.is_provisioned and _must_yield(container.queue, queue)
        ]
        for free_in_s, released in sorted(releases):
            shortfall -= released
            if shortfall <= 0:
                return free_in_s
        return inf

    def _unserved_since(self, queue: Queue) -> float:
        """Since when the queue has had requests and no container. Otherwise infinity."""
        if queue.containers or not queue.waiting:
            return inf
        # A function that has just given way goes to the back, however old its requests are.
        return max(queue.waiting[0].arrived_at, self._history.of(queue.function).last_removal_at)


def _must_yield(holder: Queue, claimant: Queue) -> bool:
    if not claimant.containers:
        return True
    after_launch = _memory_of(claimant) + claimant.function.spec.memory
    return len(holder.containers) > 1 and _memory_of(holder) >= UNFAIR_RATIO * after_launch


def _memory_of(queue: Queue) -> int:
    return len(queue.containers) * queue.function.spec.memory
