"""After each event, serves waiting requests and launches containers until nothing more can be done.

The planner starts from what the event changed, and repeats three steps:

1. Rescale. For each queue that changed, the policy's `scale` says how many containers it should
   have. A queue that lacks a container, or has one free for a waiting request, is *pending*.
   Unlike a Pending pod, a queue that constraints keep from launching is not pending but *blocked*.
2. Find what is *dirty*. Most pending queues were stuck before the event and still are. A queue is
   worth another try only if it has changed, or if memory that it could use has been freed.
3. Schedule. The dirty queues are put in order, by priority and then by longest wait. The first
   that can make progress does: either the policy's `place` launches a container for it, or its
   oldest requests take a free container. That changes a queue, so the planner returns to step 1.

The `minimums` have a turn before each rescaling. Placement has one before and after, for what the
policy cannot do, such as preempting or starting a gang. A launch only reserves memory, so at the
end the planner tops up the stem cells, and has each engine start as many launches as it can.
"""

from itertools import chain, groupby
from math import inf

from testbed.scheduling.core.containers import ContainerManager
from testbed.scheduling.core.effects import Effects
from testbed.scheduling.core.errors import IllegalDecisionError
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.minimums import MinimumManager
from testbed.scheduling.core.model import (
    Cluster,
    Container,
    Invoker,
    Launch,
    OrderedSet,
    Plan,
    Queue,
    Request,
)
from testbed.scheduling.core.outcomes import ColdReason
from testbed.scheduling.core.placement_switch import PlacementSwitch
from testbed.scheduling.core.policy_runner import PolicyRunner
from testbed.scheduling.core.requests import RequestManager
from testbed.scheduling.core.stem_cells import StemCellManager

# A `scale` may ask for a container, and cancel it once it is queued. This limit ends that loop.
MAX_CANCELLED_LAUNCHES = 1000

# What is worth another try: a cluster-wide queue, or an invoker, which stands for all its queues.
Dirty = OrderedSet[Invoker | Queue]


class Planner:
    """Asks the policy about what changed, and has the managers carry out the answers.

    It keeps nothing between events. The pending queues are in the model, and the changes that it
    has yet to look at are in `Effects`.
    """

    def __init__(
        self,
        cluster: Cluster,
        effects: Effects,
        containers: ContainerManager,
        stem_cells: StemCellManager,
        requests: RequestManager,
        policy_runner: PolicyRunner,
        placement: PlacementSwitch,
        minimums: MinimumManager,
    ) -> None:
        self._cluster = cluster
        self._effects = effects
        self._containers = containers
        self._stem_cells = stem_cells
        self._requests = requests
        self._policy_runner = policy_runner
        self._policy = policy_runner.policy
        self._placement = placement
        self._minimums = minimums
        self._cancellations_left = 0  # in the present call of `settle`

    def settle(self) -> None:
        """Serve and launch until nothing more can be done, and then feed the engines."""
        # Each container from before may be cancelled once, so only the excess counts.
        self._cancellations_left = len(self._cluster.containers) + MAX_CANCELLED_LAUNCHES
        dirty: Dirty = {}
        self._absorb_changes(dirty)
        while True:
            while self._policy_runner.fault is None and self._placement.current.step():
                self._absorb_changes(dirty)
            if not dirty:
                break
            self._schedule(dirty)
            dirty = {}

        invokers_to_reconcile = self._effects.invokers_to_reconcile
        while invokers_to_reconcile:
            invoker = next(iter(invokers_to_reconcile))
            del invokers_to_reconcile[invoker]
            self._stem_cells.reconcile(invoker)

        changed_engines = self._effects.changed_engines
        while changed_engines:
            engine, _ = changed_engines.popitem()
            self._containers.start_launches(engine)
            self._stem_cells.start_one_if_idle(engine)

    # Steps 1 and 2: rescale, and find what is dirty

    def _absorb_changes(self, dirty: Dirty) -> None:
        """Rescale the queues that changed, and add to `dirty` whatever may now make progress."""
        cluster_wide_pending = self._cluster.pending_queues
        changed_queues = self._effects.changed_queues
        short_minimums = self._effects.short_minimums
        while True:
            if short_minimums and self._minimums.step():  # They have the first claim on any room.
                continue
            if not changed_queues:
                break
            queue, _ = changed_queues.popitem()
            if queue.function.is_provisioned:
                self._minimums.fill_free_slots(queue)
                self._placement.current.watch(queue)
                continue
            was_pending = queue in cluster_wide_pending
            self._rescale(queue)
            if queue.invoker is not None:
                # The queue may have become pending there, or stopped holding up the others.
                if queue.invoker.pending_queues:
                    dirty[queue.invoker] = None
            elif queue in cluster_wide_pending:
                dirty[queue] = None
            elif was_pending and not queue.containers:
                # The policy may have been holding memory for this queue, which others can now have.
                dirty.update(dict.fromkeys(cluster_wide_pending))

        invokers_with_freed_memory = self._effects.invokers_with_freed_memory
        if invokers_with_freed_memory:
            for queue in cluster_wide_pending:
                dirty[queue] = None
            for invoker in invokers_with_freed_memory:
                if invoker.pending_queues:
                    dirty[invoker] = None
            invokers_with_freed_memory.clear()

    def _rescale(self, queue: Queue) -> None:
        """Ask how many containers the queue should have, and note whether it is pending."""
        # A queue outlives its function's redeploy, or its invoker, while its last call ends.
        is_open = queue.function.queues.get(queue.invoker) is queue
        # A policy that routes knows nothing of the cluster-wide queue, where a request waits while
        # its constraints leave no invoker to route to.
        asks_policy = is_open and (
            queue.invoker is not None or not self._policy_runner.policy_routes
        )
        queue.wanted = self._policy_runner.scale(queue) if asks_policy else len(queue.waiting)
        if queue.has_expired:
            # Otherwise a policy that wants spares would replace each one as it expired.
            queue.has_expired = not queue.waiting
            if queue.has_expired:
                queue.wanted = min(queue.wanted, len(queue.containers))

        if queue.starting and len(queue.containers) > queue.wanted:
            self._cancel_surplus(queue)
        if self._policy.shrinks and len(queue.containers) > queue.wanted:
            self._remove_surplus(queue)

        queue.blocked = self._placement.current.watch(queue)
        pending_queues = (queue.invoker or self._cluster).pending_queues
        # This quick test spares a warm call the slower `is_pending`.
        may_be_pending = queue.waiting or queue.wanted > len(queue.containers)
        if may_be_pending and queue.is_pending:
            pending_queues[queue] = queue.uncovered_since
        elif pending_queues:
            pending_queues.pop(queue, None)

        if self._policy.rescale_at is not None:
            rescale_at = self._policy_runner.rescale_at(queue) if asks_policy else inf
            self._effects.deadlines.set(queue, rescale_at)

    def _cancel_surplus(self, queue: Queue) -> None:
        """Cancel launches that have not begun and are no longer wanted, newest first."""
        for container in reversed(list(queue.starting)):
            if len(queue.containers) <= queue.wanted:
                return
            is_needed = container.requests or container.is_replacement or container.is_prewarm
            if container.phase is Phase.QUEUED and not is_needed:
                self._containers.cancel(container)
                self._count_cancellation()

    def _count_cancellation(self) -> None:
        self._cancellations_left -= 1
        if self._cancellations_left < 0:
            error = IllegalDecisionError("scale keeps cancelling the launches that it asks for")
            self._policy_runner.record_fault(self._policy.scale, error)

    def _remove_surplus(self, queue: Queue) -> None:
        while (container := _first_surplus(queue)) is not None:
            if queue.function.spec.keep_alive_s is not None and not self._is_in_the_way(container):
                return
            another_needs_room = any(
                other.waiting and not other.containers for other in self._cluster.pending_queues
            )
            reason = ColdReason.EVICTED if another_needs_room else ColdReason.EXPIRED
            self._containers.remove_for_policy(container, reason)

    def _is_in_the_way(self, container: Container) -> bool:
        """Whether a function with no container lacks the memory that this one holds."""
        invoker = container.invoker
        for other in [*self._cluster.pending_queues, *invoker.pending_queues]:
            if other.containers or not other.waiting:
                continue
            places = [other.invoker] if other.invoker else self._cluster.eligible(other.function)
            memory = other.function.spec.memory
            if invoker in places and all(_free_soon(place) < memory for place in places):
                return True
        return False

    # Step 3: schedule

    def _schedule(self, dirty: Dirty) -> None:
        """Take one step at a time, until none of the dirty queues can make progress."""
        advance = self._advance_by_priority if self._cluster.has_priorities else self._advance
        while advance(self._queues_in_turn(dirty)):
            self._absorb_changes(dirty)

    def _queues_in_turn(self, dirty: Dirty) -> list[Queue]:
        """The pending queues whose turn it is, by priority and then by longest wait.

        Only the first of an invoker's queues has a turn. Otherwise small functions would keep
        taking the memory that a large one waits for. A cluster-wide queue holds up no other.
        """
        has_priorities = self._cluster.has_priorities
        cluster_wide_pending = self._cluster.pending_queues
        waiting_since: dict[Queue, float] = {}
        for queue_or_invoker in dirty:
            if isinstance(queue_or_invoker, Queue):
                queue = queue_or_invoker
                if queue in cluster_wide_pending:
                    waiting_since[queue] = cluster_wide_pending[queue]
            elif queue_or_invoker.pending_queues:
                pending = queue_or_invoker.pending_queues
                order = Queue.rank if has_priorities else pending.__getitem__  # or by wait alone
                first = min(pending, key=order)
                waiting_since[first] = pending[first]
        if has_priorities:
            return sorted(waiting_since, key=Queue.rank)
        return sorted(waiting_since, key=waiting_since.__getitem__)

    def _advance(self, queues: list[Queue]) -> bool:
        """Launch or serve for the first of the queues that can make progress. False if none can."""
        # The queues ahead of the first that can serve are placed before it serves, so an older
        # request may evict the container that a newer request would have taken.
        need_launch = []
        can_serve = None
        for queue in queues:
            if queue.can_serve:
                can_serve = queue
                break
            need_launch.append(queue)
        if need_launch:
            plan = self._policy_runner.place(need_launch)
            if plan and self._commit(plan):
                return True
        if can_serve is None:
            return False
        self._requests.serve_oldest(can_serve)
        return True

    def _advance_by_priority(self, queues: list[Queue]) -> bool:
        """Show the policy one priority at a time, so that it cannot put a lower one first."""
        tiers = [list(tier) for _, tier in groupby(queues, key=lambda queue: queue.rank()[0])]
        for tier in tiers:
            if self._advance(tier) or self._force_launch(tier, is_lowest=tier is tiers[-1]):
                return True
        return False

    def _force_launch(self, tier: list[Queue], is_lowest: bool) -> bool:
        """Launch for a function that has no container, although the policy declined to.

        Otherwise a lower priority could take the room, or keep it with an idle container.
        """
        for queue in tier:
            if not queue.waiting or queue.function.containers:
                continue
            launch = self._cluster.best_launch(queue)
            if launch is None:
                continue
            # In the lowest tier, overrule the policy only to evict a lower priority's container.
            if is_lowest and not _evicts_a_lower_priority(launch):
                continue
            if self._commit([launch]):
                return True
        return False

    def _commit(self, plan: Plan) -> bool:
        """Carry out the launches that break no constraint. False if there are none."""
        has_launched = False
        for proposed in plan:
            launch = self._placement.current.complete_launch(proposed)
            if launch is not None:
                self._requests.launch_for(launch)
                has_launched = True
        return has_launched

    # A policy that starves a request

    def check_policy_after_timeout(self, request: Request) -> None:
        """Record a fault of the policy if a request has timed out with nothing in its way."""
        queue = request.queue
        assert queue is not None
        is_draining = any(container.is_draining for container in queue.function.containers)
        has_other_cause = queue.containers or queue.blocked or queue.function.failing or is_draining
        if has_other_cause or queue in self._effects.changed_queues:
            return
        waited_s = self._cluster.now - request.arrived_at
        never_served = f"{request.function} was never served: after {waited_s:.1f}s,"
        if queue.wanted == 0:
            message = f"{never_served} scale still asks for no container"
            self._policy_runner.record_fault(self._policy.scale, IllegalDecisionError(message))
        elif self._surely_has_room(queue):
            message = f"{never_served} place launches nothing, though it has room"
            self._policy_runner.record_fault(self._policy.place, IllegalDecisionError(message))

    def _surely_has_room(self, queue: Queue) -> bool:
        if queue.invoker:
            # Free memory proves nothing here, because it may be held for the queue that is first.
            return self._could_be_emptied(queue.invoker)
        invokers = self._cluster.eligible(queue.function)
        if all(self._could_be_emptied(invoker) for invoker in invokers):
            return True
        if any(other is not queue for other in self._cluster.pending_queues):
            return False  # any free memory may be held for another queue
        return any(invoker.free >= queue.function.spec.memory for invoker in invokers)

    def _could_be_emptied(self, invoker: Invoker) -> bool:
        """A policy's `keep` may protect an idle container until it is paused, but no longer."""
        if not invoker.is_idle:
            return False
        try:
            evictable = set(self._policy_runner.eviction_order(invoker))
        except Exception:  # the runner has recorded it as the policy's fault
            return False
        return all(
            container in evictable or container.phase is Phase.PAUSED
            for container in invoker.containers
        )


def _first_surplus(queue: Queue) -> Container | None:
    """The next container to remove, if the queue has more than `scale` asked for.

    The least recently used goes first. Then comes a busy one with a free slot, because a container
    whose calls overlap might never come free by itself.
    """
    # Only ready containers count, so that none is removed in favour of one that is starting.
    ready = len(queue.containers) - len(queue.starting)
    prewarms = sum(container.is_unused_prewarm for container in queue.available)
    if ready - prewarms <= queue.wanted:
        return None
    with_room = chain(queue.available, queue.shareable)
    return next((container for container in with_room if not container.is_unused_prewarm), None)


def _free_soon(invoker: Invoker) -> int:
    leaving = (other for other in invoker.containers if other.is_leaving and not other.claimed_by)
    return invoker.free + sum(container.reserved for container in leaving)


def _evicts_a_lower_priority(launch: Launch) -> bool:
    priority = launch.queue.function.priority
    return any(victim.function.priority < priority for victim in launch.victims)
