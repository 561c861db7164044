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

from collections.abc import Sequence
from itertools import chain, groupby, takewhile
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
    Plan,
    Queue,
    Request,
)
from testbed.scheduling.core.outcomes import ColdReason
from testbed.scheduling.core.placement_switch import PlacementSwitch
from testbed.scheduling.core.policy_runner import PolicyRunner
from testbed.scheduling.core.requests import RequestManager
from testbed.scheduling.core.stem_cells import StemCellManager
from testbed.scheduling.core.turns import Dirty

# A `scale` may ask for a container, and cancel it once it is queued. This limit ends that loop.
MAX_CANCELLED_LAUNCHES = 1000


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
        self._dirty = Dirty(cluster)  # empty between calls of `settle`
        self._cancellations_left = 0  # in the present call of `settle`

    def settle(self) -> None:
        """Serve and launch until nothing more can be done, and then feed the engines."""
        # Each container from before may be cancelled once, so only the excess counts.
        self._cancellations_left = len(self._cluster.containers) + MAX_CANCELLED_LAUNCHES
        dirty = self._dirty
        self._absorb_changes()
        while True:
            while self._policy_runner.fault is None and self._placement.current.step():
                self._absorb_changes()
            if not (dirty.tickets or dirty.has_all):
                break
            self._schedule()
            dirty.clear()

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

    def _absorb_changes(self) -> None:
        """Rescale the queues that changed, and mark as dirty whatever may now make progress."""
        dirty = self._dirty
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
            if was_pending and dirty.has_all:
                dirty.add_queue(queue)  # It keeps its place, even if it leaves and comes back.
            self._rescale(queue)
            if queue.invoker is not None:
                # The queue may have become pending there, or stopped holding up the others.
                if queue.invoker.pending_queues:
                    dirty.add_invoker(queue.invoker)
            elif queue in cluster_wide_pending:
                dirty.add_queue(queue)
            elif was_pending and not queue.containers and cluster_wide_pending:
                # The policy may have been holding memory for this queue, which others can now have.
                dirty.has_all = True

        invokers_with_freed_memory = self._effects.invokers_with_freed_memory
        if invokers_with_freed_memory:
            if cluster_wide_pending:
                dirty.has_all = True
            for invoker in invokers_with_freed_memory:
                if invoker.pending_queues:
                    dirty.add_invoker(invoker)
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
            pending_queues.put(queue, queue.uncovered_since, queue.function.spec.memory)
        elif queue in pending_queues:
            pending_queues.discard(queue, queue.function.spec.memory)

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
            another_needs_room = queue.waiting or any(
                other.waiting and not other.containers for other in self._cluster.pending_queues
            )
            reason = ColdReason.EVICTED if another_needs_room else ColdReason.EXPIRED
            self._containers.remove_for_policy(container, reason)

    def _is_in_the_way(self, container: Container) -> bool:
        """Whether another function's waiting calls lack the memory that this one holds."""
        invoker = container.invoker
        for other in [*self._cluster.pending_queues, *invoker.pending_queues]:
            if other is container.queue or not other.waiting or other.missing <= 0:
                continue
            places = [other.invoker] if other.invoker else self._cluster.eligible(other.function)
            memory = other.function.spec.memory
            if invoker in places and all(_free_soon(place) < memory for place in places):
                return True
        return False

    # Step 3: schedule

    def _schedule(self) -> None:
        """Take one step at a time, until none of the dirty queues can make progress."""
        if self._cluster.has_priorities:
            while self._advance_by_priority(self._dirty.by_priority()):
                self._absorb_changes()
        else:
            while self._advance(*self._dirty.split()):
                self._absorb_changes()

    def _advance(self, need_launch: Sequence[Queue], can_serve: Queue | None) -> bool:
        """Launch or serve for the first of the queues that can make progress. False if none can."""
        # The queues ahead of the first that can serve are placed before it serves, so an older
        # request may evict the container that a newer request would have taken.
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
            need_launch = list(takewhile(lambda queue: not queue.can_serve, tier))
            can_serve = next((queue for queue in tier if queue.can_serve), None)
            if self._advance(need_launch, can_serve):
                return True
            if self._force_launch(tier, is_lowest=tier is tiers[-1]):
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
