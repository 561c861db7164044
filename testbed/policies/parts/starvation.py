"""Clears an invoker for a function that has no container, when busy ones never leave it room."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from testbed.core.model import Cluster, Container, Invoker, Queue

# Also the stretch of its own arrivals that a function serves before it gives way again. With less,
# a cluster too small for one container each would spend its time launching.
STARVED_AFTER_S = 5.0


class Starved(NamedTuple):
    queue: Queue
    invoker: Invoker  # which is cleared for it

    def outranks(self, container: Container, now: float) -> bool:
        waiting = container.queue.waiting
        since = waiting[0].arrived_at if waiting else now
        is_older = self.queue.waiting[0].arrived_at < since - STARVED_AFTER_S
        return is_older and container.invoker is self.invoker


def find_starved(cluster: Cluster, free_in_s: Callable[[Container], float]) -> Starved | None:
    """The function that has waited longest for a first container, if that is too long."""
    without = [queue for queue in cluster.line if queue.waiting and not queue.containers]
    if not without:
        return None
    queue = min(without, key=lambda it: it.waiting[0].arrived_at)
    waited_s = cluster.now - queue.waiting[0].arrived_at
    if waited_s <= STARVED_AFTER_S:
        return None

    def room_in_s(invoker: Invoker) -> float:
        lacking = queue.function.spec.memory - invoker.free
        for in_s, memory in sorted((free_in_s(it), it.reserved) for it in invoker.containers):
            if (lacking := lacking - memory) <= 0:
                return in_s
        return inf

    soonest = min(cluster.eligible(queue.function), key=room_in_s)
    # Behind very long calls, holding the rest of the invoker empty would only starve others too.
    return Starved(queue, soonest) if room_in_s(soonest) <= waited_s else None
