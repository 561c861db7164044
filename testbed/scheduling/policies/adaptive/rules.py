"""The rules of `adaptive`, as the parts of a `Policy`.

The core calls `scale` whenever a queue changes, and at the time that `rescale_at` names. While
requests wait, `scale` asks for one more container, and `place` launches it if that pays. Otherwise
`scale` asks for as many containers as are worth their memory, and the core removes the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.model import Cluster, Container, Invoker, Queue, Request
from testbed.scheduling.core.policy import Launch, Plan, Rescale
from testbed.scheduling.core.turns import worth_trying
from testbed.scheduling.policies.adaptive.call_graph import CallGraph
from testbed.scheduling.policies.adaptive.cost_model import CostModel
from testbed.scheduling.policies.adaptive.demand import Demand
from testbed.scheduling.policies.adaptive.fairness import Claim, Fairness
from testbed.scheduling.policies.adaptive.history import UsageHistory
from testbed.scheduling.policies.adaptive.keep_alive import KeepAlive
from testbed.scheduling.policies.adaptive.launches import LaunchFinder, any_has_room
from testbed.scheduling.policies.parts.per_function import PerFunction

MAX_QUEUED_ROUNDS = 2  # A queue may line up this many times the engine's launch limit.
FEW_QUEUES = 4  # Weighing this many is as quick as first looking for room.

# When a launch that did not pay is weighed again. `_recheck_at` gives the reasons.
RECHECK_FRACTION = 0.25
MIN_RECHECK_S = 0.02
MIN_STARTING_RECHECK_S = 0.25
UNSERVED_RECHECK_S = 1.0
RECHECK_GROWTH = 1.1  # A launch is also weighed again once the queue has grown by this factor.
MIN_SPARE_RECHECK_S = 5.0


@dataclass
class Decisions:
    """What has lately been decided for one function."""

    review_at: float = inf  # when its idle containers should be counted again
    # A launch did not pay, and is not weighed again until this time or this length of the queue.
    refused_until: float = -inf
    refused_up_to: float = 0
    gives_way_to: str | None = None  # the function whose claim takes its next container


@dataclass
class AdaptiveRules:
    """Holds what the rules consult. The package's docstring numbers them."""

    history: UsageHistory
    cost_model: CostModel
    keep_alive: KeepAlive
    fairness: Fairness
    finder: LaunchFinder
    call_graph: CallGraph | None
    decisions: PerFunction[Decisions] = field(default_factory=lambda: PerFunction(Decisions))
    # `eviction_order` is not given the cluster, so it takes the time of the latest decision.
    last_decision_at: float = 0.0
    # The queues that have asked for a further container since `place` was last asked.
    changed: dict[Queue, None] = field(default_factory=dict)

    def on_arrival(self, request: Request, cluster: Cluster) -> list[Rescale] | None:
        function = cluster.functions[request.function]
        self.history.of(function).demand.add_arrival(cluster.now)
        if self.call_graph is None:
            return None
        callees = self.call_graph.on_arrival(request, function, cluster)  # Rule 4.
        if not callees:
            return None
        for callee in callees:
            self.decisions.of(callee).refused_until = -inf
        return [Rescale(callee) for callee in callees]

    def scale(self, queue: Queue, cluster: Cluster) -> int:
        self.last_decision_at = cluster.now
        self.keep_alive.is_scaling = True
        demand = self.history.of(queue.function).demand
        demand.update(queue, cluster.now)
        decisions = self.decisions.of(queue.function)
        decisions.review_at = inf
        decisions.gives_way_to = None
        count = len(queue.containers)

        if cluster.pending_queues and (queue.available or queue.shareable):
            other = self.fairness.give_way_to(queue, cluster)  # Rule 6.
            if other is not None:
                decisions.gives_way_to = other.function.spec.name
                self.decisions.of(other.function).refused_until = -inf
                ready = count - len(queue.starting)
                return ready - 1  # The core then removes a free container, or drains a busy one.

        if not queue.waiting:
            return self._scale_without_waiting(queue, demand, decisions, cluster)  # Rule 3.
        if has_enough_queued_launches(queue) or has_enough_shared_slots(queue):
            return count
        if count:
            self.changed[queue] = None
        return count + 1  # Rules 1 and 2.

    def _scale_without_waiting(
        self, queue: Queue, demand: Demand, decisions: Decisions, cluster: Cluster
    ) -> int:
        """How many containers a queue with no waiting request should have."""
        now = cluster.now
        function = queue.function
        count = len(queue.containers)
        if queue.starting:
            can_cancel = bool(queued_launches(queue))
            if can_cancel and self.keep_alive.launch_at(function, demand, count, now) > now:
                return count - 1
        elif count > demand.needed:
            decisions.review_at = self.keep_alive.remove_at(function, demand, count, now)
            if decisions.review_at <= now:
                decisions.review_at = inf
                return count - 1  # The core removes one, and asks again.
        return count + 1 if self._should_launch_ahead(queue, demand, decisions, cluster) else count

    def _should_launch_ahead(
        self, queue: Queue, demand: Demand, decisions: Decisions, cluster: Cluster
    ) -> bool:
        """Whether a prewarm or a spare is due and has room. If not, notes when to look again."""
        now = cluster.now
        nth = len(queue.containers) + 1
        launch_at = self.keep_alive.launch_at(queue.function, demand, nth, now)
        if launch_at > now:
            decisions.review_at = min(decisions.review_at, launch_at)
            return False
        # A spare that has no room is not asked for, or every release would weigh it again.
        if now >= decisions.refused_until:
            claim = self.fairness.claim(cluster)
            if self._find_launch(queue, cluster, claim) is not None:
                return True
        decisions.review_at = min(decisions.review_at, decisions.refused_until)
        return False

    def rescale_at(self, queue: Queue, cluster: Cluster) -> float:
        if queue.waiting:
            return self._recheck_at(queue, cluster.now)
        return self.decisions.of(queue.function).review_at

    def place(self, queues: Sequence[Queue], cluster: Cluster) -> Plan:
        self.last_decision_at = cluster.now
        changed, self.changed = self.changed, {}
        if len(cluster.pending_queues) > FEW_QUEUES:  # These shortcuts avoid weighing them all.
            if not any_has_room(queues, cluster):
                # A queue that has changed is still weighed, since another may have to give way.
                queues = [queue for queue in changed if queue in queues]
            elif launch := self._launch_for_oldest(queues, cluster):
                return [launch]
        due = [queue for queue in queues if not self._was_just_refused(queue, cluster.now)]
        if not due:
            return []
        claim = self.fairness.claim(cluster)
        for queue in sorted(due, key=self.fairness.rank):  # Rules 1 and 6.
            launch = self._find_launch(queue, cluster, claim)
            if launch is not None:
                return [launch]
        return []

    def _launch_for_oldest(self, queues: Sequence[Queue], cluster: Cluster) -> Launch | None:
        """If the oldest request has been unserved since it came, no other queue can rank first."""
        oldest = next(iter(worth_trying(queues)))
        unserved_since, _ = self.fairness.rank(oldest)
        if not oldest.waiting or unserved_since > oldest.waiting[0].arrived_at:
            return None
        return self._find_launch(oldest, cluster, self.fairness.claim(cluster))

    def _find_launch(self, queue: Queue, cluster: Cluster, claim: Claim | None) -> Launch | None:
        """Remembers a refusal, since the answer is unlikely to change at once."""
        launch = self.finder.find(queue, cluster, claim)
        if launch is None:
            decisions = self.decisions.of(queue.function)
            decisions.refused_up_to = RECHECK_GROWTH * len(queue.waiting)
            decisions.refused_until = self._recheck_at(queue, cluster.now)
        return launch

    def _recheck_at(self, queue: Queue, now: float) -> float:
        """When to reconsider a launch that did not pay.

        The longer a call has run, the longer it is expected to go on, so time alone can change the
        answer. The delay is a share of the oldest request's wait, or of the function's silence.
        """
        if not queue.waiting:
            arrivals_at = self.history.of(queue.function).demand.arrivals_at
            silent_s = now - arrivals_at[-1] if arrivals_at else 0
            return now + max(MIN_SPARE_RECHECK_S, RECHECK_FRACTION * silent_s)
        if not queue.containers:
            # Freed memory wakes it anyway, but the end of another function's claim does not.
            return now + UNSERVED_RECHECK_S
        waited_s = now - queue.waiting[0].arrived_at
        if len(queue.starting) == len(queue.containers):  # No call runs, so time tells little.
            return now + max(MIN_STARTING_RECHECK_S, waited_s)
        return now + max(MIN_RECHECK_S, RECHECK_FRACTION * waited_s)

    def _was_just_refused(self, queue: Queue, now: float) -> bool:
        if queue.waiting and not queue.containers:
            return False  # It takes the first room that there is.
        decisions = self.decisions.of(queue.function)
        return now < decisions.refused_until and len(queue.waiting) <= decisions.refused_up_to

    def eviction_order(self, invoker: Invoker) -> list[Container]:
        """Rule 5."""
        values_s = self.cost_model.values_s(invoker.available, self.last_decision_at)
        return sorted(values_s, key=lambda container: values_s[container] / container.reserved)

    def keep_for_s(self, container: Container) -> float:
        return self.keep_alive.keep_for_s(container)

    def removal_reason(self, container: Container, cluster: Cluster) -> str:
        function = container.function
        nth = len(function.containers)
        if container.claimed_by is not None:
            outlook = self.keep_alive.outlook(function, nth, cluster.now)
            return f"worth least for its memory: {outlook}"
        gives_way_to = self.decisions.of(function).gives_way_to
        if gives_way_to is not None:
            return f"it gave way to {gives_way_to}, which found no room"
        return self.keep_alive.removal_reason(function, nth, cluster.now)

    def urgency(self, container: Container, cluster: Cluster) -> float:
        """The engine first starts the launch whose function has most waiting work per slot."""
        queue = container.queue
        begun = len(queue.containers) - len(queued_launches(queue))
        if begun == 0:
            return inf
        waiting_work_s = len(queue.waiting) * self.history.of(queue.function).mean_run_s()
        return waiting_work_s / (begun * queue.function.spec.concurrency)


def queued_launches(queue: Queue) -> list[Container]:
    """The launches that the engine has not begun, which can still be cancelled."""
    return [container for container in queue.starting if container.phase is Phase.QUEUED]


def has_enough_queued_launches(queue: Queue) -> bool:
    """Further launches would only wait for the engine, so they are better decided later."""
    launches = queued_launches(queue)
    if not launches:
        return False
    engine = launches[0].invoker.engine
    return len(launches) >= MAX_QUEUED_ROUNDS * engine.launch_limit


def has_enough_shared_slots(queue: Queue) -> bool:
    """A shared container absorbs many calls, so none is launched for the rest of a burst alone."""
    return queue.function.spec.concurrency > 1 and queue.free_slots >= 0
