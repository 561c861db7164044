"""Our own policy: a container is launched or kept for the waiting that it saves.

Each function has one queue, and a request takes the first container to come free.

1. A function with no container gets one, ahead of all others.
2. It gets another in free memory if that saves any waiting: now, or had it been there of late.
3. It may evict for one only while requests wait, and if that saves more than the victims would
   have, and `patience` for each of those requests besides.
4. The container that saves least for its memory is evicted first.
5. When a function is starved of its first, those on one invoker give way as their calls end.

parts/worth.py estimates the waiting. docs/policies.md has the details.
"""

from collections.abc import Sequence
from math import inf
from operator import itemgetter
from types import SimpleNamespace

from testbed.core.lifecycle import Phase
from testbed.core.model import Cluster, Container, Invoker, Queue
from testbed.core.policy import Binding, Launch, Plan, Policy
from testbed.policies.parts.history import HORIZON_S
from testbed.policies.parts.keep import KEEP_ALIVE, LeastRecentlyUsed
from testbed.policies.parts.place import make_room
from testbed.policies.parts.starvation import find_starved
from testbed.policies.parts.worth import Appraiser
from testbed.quantities import Duration

NOTICEABLE_S = 0.01  # less waiting than this is not worth even free memory
BURST_SIZE = 30  # however many requests wait, an eviction costs no more than this many's patience


def adaptive(
    patience: Duration = Duration(2),
    spares: bool = True,
    look_ahead: bool = True,
    slow_calls: bool = True,
    by_age: bool = True,
    neediest_first: bool = True,
    keep_alive: Duration = KEEP_ALIVE,
) -> Policy:
    """Ours: launch, keep and evict each container by the waiting that it saves."""
    worth = Appraiser(patience * BURST_SIZE, look_ahead, by_age)

    def saved_later_s(queue: Queue, nth: int) -> float:
        recently = worth.now - HORIZON_S
        is_active = worth.history.of(queue.function).last_ended_at > recently
        would_be_evicted = not queue.waiting and worth.history.last_eviction_at > recently
        if spares and nth > 1 and is_active and not would_be_evicted:
            return worth.as_spare(queue.function, nth)
        return 0

    def saved_s(queue: Queue) -> float:
        if not queue.containers:
            return inf
        saved_now_s = worth.of_launch_to_queue(queue)
        if slow_calls:
            saved_now_s += worth.of_launch_to_slow_calls(queue)
        return saved_now_s + saved_later_s(queue, len(queue.containers) + 1)

    def toll(queue: Queue) -> float:
        share = min(1, len(queue.waiting) / BURST_SIZE)
        return share * worth.price_of_cold_start

    def scale(queue: Queue, cluster: Cluster) -> int:
        worth.now, count = cluster.now, len(queue.containers)
        if count == 0:
            return int(bool(queue.waiting))
        if cluster.line and queue.available:
            starved = find_starved(cluster, worth.free_in_s)
            if starved and starved.outranks(next(iter(queue.available)), cluster.now):
                return count - len(queue.coming) - 1
        if queue.waiting:  # whether it pays depends on the room that `place` finds
            return count + (not keeps_engine_busy(queue))
        if saved_later_s(queue, count + 1) > NOTICEABLE_S:
            return count + bool(with_free_memory(queue, cluster))
        may_cancel = any(container.phase is Phase.QUEUED for container in queue.coming)
        return count - (may_cancel and saved_later_s(queue, count) <= NOTICEABLE_S)

    def place(queues: Sequence[Queue], cluster: Cluster) -> Plan:
        worth.now = cluster.now
        starved = find_starved(cluster, worth.free_in_s)
        for queue in sorted(queues, key=lambda it: bool(it.containers)):
            held = starved.invoker if starved and starved.queue is not queue else None
            if room := cheapest_room(queue, cluster, held):
                loss_s, launch = room
                if saved_s(queue) > loss_s + NOTICEABLE_S:
                    return [launch]
        return []

    def cheapest_room(
        queue: Queue, cluster: Cluster, held: Invoker | None
    ) -> tuple[float, Launch] | None:
        if free := [it for it in with_free_memory(queue, cluster) if it is not held]:
            best = max(free, key=lambda it: (it.has_stem_cell_for(queue.function), it.free))
            return 0, Launch(queue, best, [], "free memory" if queue.waiting else "a spare")
        rooms = []
        for invoker in cluster.eligible(queue.function) if queue.waiting else ():
            if invoker is not held and (victims := make_room(queue.function, invoker, cluster)):
                evicted = [victim for victim in victims if victim in invoker.available]
                need = max((worth.need(victim.function) for victim in evicted), default=0)
                loss_s = sum(worth.of_victims(evicted)) + toll(queue) * min(1, need)
                rooms.append((loss_s, Launch(queue, invoker, victims, "room by eviction")))
        return min(rooms, key=itemgetter(0), default=None)

    def urgency(launch: Container, cluster: Cluster) -> float:
        """The work that waits for each container that its function has already."""
        begun = sum(container.phase is not Phase.QUEUED for container in launch.queue.containers)
        work_s = len(launch.queue.waiting) * worth.history.of(launch.function).run_left_s(0)
        return work_s / begun if begun else inf

    keep_for_s = LeastRecentlyUsed(keep_alive).keep_for_s
    return Policy(
        route=None,
        bind=Binding.LATE,
        scale=scale,
        place=place,
        keep=SimpleNamespace(eviction_order=worth.eviction_order, keep_for_s=keep_for_s),
        observers=[worth.history.observe],
        rescale_at=look_again_at,
        shrinks=True,
        urgency=urgency if neediest_first else None,
    )


def with_free_memory(queue: Queue, cluster: Cluster) -> list[Invoker]:
    memory = queue.function.spec.memory
    return [invoker for invoker in cluster.eligible(queue.function) if invoker.free >= memory]


def keeps_engine_busy(queue: Queue) -> bool:
    """Further launches would only wait, so they are better decided later."""
    queued = [container for container in queue.coming if container.phase is Phase.QUEUED]
    return bool(queued) and len(queued) >= 2 * queued[0].invoker.engine.launch_limit


def look_again_at(queue: Queue, cluster: Cluster) -> float:
    """While requests wait, each moment that a call goes on says more about how long it will."""
    if not queue.waiting:
        return inf
    return cluster.now + max(0.02, (cluster.now - queue.waiting[0].arrived_at) / 4)
