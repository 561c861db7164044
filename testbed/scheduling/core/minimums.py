"""Keeps each function's `min_containers` ready, under every policy.

A minimum's containers belong to `function.provisioned`, a second `Function` with the same spec and
one queue in which nothing waits. So the policy neither counts nor evicts them. It sees only the
calls that find them all busy, and launches *on-demand* containers for those.

Placement plans how many go on each invoker, and this module launches whichever are missing. They
never expire, and are never paused, since resuming is a wait that they exist to remove.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from math import inf

from testbed.scheduling.core.containers import ContainerManager
from testbed.scheduling.core.effects import Effects
from testbed.scheduling.core.lifecycle import BUSY, Phase
from testbed.scheduling.core.model import Cluster, Container, Function, Invoker, Queue, Request
from testbed.scheduling.core.outcomes import ColdReason
from testbed.scheduling.core.placement_switch import PlacementSwitch
from testbed.scheduling.core.requests import RequestManager, by_arrival

FIRST_BACKOFF_S = 1.0
MAX_BACKOFF_S = 60.0
# A container that dies unused this soon after it was ready counts as a failed launch.
STABLE_AFTER_S = 10.0


@dataclass
class Minimum:
    """Where one function's provisioned containers belong, and when the next may be launched."""

    planned: Counter[Invoker] = field(default_factory=Counter)
    kept: Counter[Invoker] = field(default_factory=Counter)  # those that were there before the plan
    backoff_s: float = 0.0
    retry_at: float = -inf


class MinimumManager:
    """Holds the plan, and brings the provisioned containers in line with it."""

    def __init__(
        self,
        cluster: Cluster,
        effects: Effects,
        containers: ContainerManager,
        requests: RequestManager,
        placement: PlacementSwitch,
    ) -> None:
        self._cluster = cluster
        self._effects = effects
        self._containers = containers
        self._requests = requests
        self._placement = placement
        self._minimums: dict[Function, Minimum] = {}  # by provisioned function
        self._needs_plan = False
        self._planned_at = -inf
        self._is_closed = False

    @property
    def is_starting(self) -> bool:
        """Whether a minimum has containers on their way. One whose launches fail has none."""
        is_launching = (function.starting and not function.failing for function in self._minimums)
        return self._needs_plan or any(is_launching)

    # Changes

    def add(self, function: Function) -> None:
        """Give a function the provisioned side that its spec asks for."""
        function.provisioned = Function(function.spec, is_provisioned=True)
        self._minimums[function.provisioned] = Minimum()
        self._placement.function_deployed(function.provisioned)

    def forget(self, function: Function) -> None:
        """Stop keeping a function's minimum. The caller retires its containers."""
        assert function.provisioned is not None
        self.discard_plan()
        del self._minimums[function.provisioned]
        function.provisioned = None

    def discard_plan(self) -> None:
        """The functions or the invokers have changed. The next `step` makes another plan."""
        if not self._minimums or self._needs_plan:
            return
        self._needs_plan = True
        self._effects.short_minimums.update(dict.fromkeys(self._minimums))
        self._set_plan({})

    def close(self) -> None:
        self._is_closed = True

    # Backing off

    def container_failed(self, container: Container) -> None:
        """Put off the next launch, unless the container had shown that the function can start."""
        minimum = self._minimums.get(container.function)
        now = self._cluster.now
        if minimum is None or container.calls or now - container.ready_at > STABLE_AFTER_S:
            return
        if now < minimum.retry_at:  # The launches of one round fail together.
            return
        if now > minimum.retry_at + 2 * MAX_BACKOFF_S + container.function.spec.init_timeout_s:
            minimum.backoff_s = 0.0  # The last failure was long ago.
        minimum.backoff_s = min(MAX_BACKOFF_S, max(FIRST_BACKOFF_S, 2 * minimum.backoff_s))
        minimum.retry_at = now + minimum.backoff_s

    def launch_succeeded(self, provisioned: Function) -> None:
        """A function whose launches were failing has started."""
        minimum = self._minimums[provisioned]
        minimum.backoff_s = 0.0
        minimum.retry_at = self._cluster.now

    # Serving

    def fill_free_slots(self, queue: Queue) -> None:
        """Give a provisioned queue's free slots to the calls that have waited longest."""
        provisioned = queue.function
        while (queue.available or queue.shareable) and not provisioned.retired:
            request = _oldest_waiting(self._cluster.functions[provisioned.spec.name])
            if request is None:
                return
            self._requests.detach(request)
            self._requests.run_on_minimum(request, provisioned)

    # Launching

    def step(self) -> bool:
        """Plan, or launch what is missing and has room. False if there is nothing to do."""
        short_minimums = self._effects.short_minimums
        if self._needs_plan:
            return self._plan_when_due()
        has_room_changed = self._effects.has_room_changed
        self._effects.has_room_changed = False
        has_acted = False
        for provisioned in list(short_minimums):
            if provisioned.retired or self._is_closed:
                del short_minimums[provisioned]
            elif (has_room_changed or provisioned.failing) and self._may_launch(provisioned):
                has_acted |= self._launch_missing(provisioned)
        return has_acted

    def _plan_when_due(self) -> bool:
        now = self._cluster.now
        if self._is_closed or not self._minimums:
            self._needs_plan = False
            return True
        if now == self._planned_at:
            # A simulation deploys all its functions at one instant, and one plan serves them all.
            self._effects.deadlines.set(self._wake, now)
            return False
        self._planned_at = now
        self._needs_plan = False
        self._set_plan(self._placement.enable().plan_minimums())
        self._effects.short_minimums.update(dict.fromkeys(self._minimums))
        self._effects.has_room_changed = True
        for provisioned, minimum in self._minimums.items():
            self._remove_surplus(provisioned, minimum)
            minimum.kept = _count_by_invoker(provisioned)
        return True

    def _wake(self) -> None:
        self._planned_at = -inf
        self._effects.has_room_changed = True

    def _set_plan(self, plan: dict[str, Counter[str]]) -> None:
        invokers = self._cluster.invokers
        for invoker in invokers.values():
            invoker.provisioned_memory = 0
        for provisioned, minimum in self._minimums.items():
            counts = plan.get(provisioned.spec.name, Counter())
            minimum.planned = Counter({invokers[name]: count for name, count in counts.items()})
            for invoker, count in minimum.planned.items():
                invoker.provisioned_memory += count * provisioned.spec.memory
        self._placement.current.invokers_changed()

    def _remove_surplus(self, provisioned: Function, minimum: Minimum) -> None:
        """Remove what the plan has no place for: launches first, and busy containers last."""
        surplus = _count_by_invoker(provisioned) - minimum.planned
        in_order = chain(
            reversed(provisioned.starting), provisioned.available, provisioned.containers
        )
        # The dict drops the repeats, and is a copy that the removals do not change.
        for container in dict.fromkeys(in_order):
            if surplus[container.invoker] <= 0 or container.evict_after_call:
                continue
            surplus[container.invoker] -= 1
            if container.phase is BUSY:
                self._containers.evict_after_calls(container, ColdReason.EXPIRED)
            else:
                self._containers.remove(container, ColdReason.EXPIRED)

    def _may_launch(self, provisioned: Function) -> bool:
        if provisioned.failing and provisioned.starting:
            return False  # One launch at a time shows whether the function can start again.
        retry_at = self._minimums[provisioned].retry_at
        if retry_at <= self._cluster.now:
            return True
        self._effects.deadlines.bring_forward(self._wake_after_backoff, retry_at)
        # The minimum may hold the only room, and a caller should not wait out the backoff.
        function = self._cluster.functions[provisioned.spec.name]
        has_none = not function.containers and not provisioned.containers
        return has_none and _oldest_waiting(function) is not None

    def _wake_after_backoff(self) -> None:
        self._effects.has_room_changed = True

    def _launch_missing(self, provisioned: Function) -> bool:
        minimum = self._minimums[provisioned]
        present = _count_by_invoker(provisioned)
        missing = minimum.planned - present
        if not missing:
            del self._effects.short_minimums[provisioned]
            return False
        placement = self._placement.enable()
        if not all(placement.welcomes(provisioned, invoker) for invoker in minimum.kept - present):
            self.discard_plan()  # The plan kept a container where no other may be created.
            return True
        has_acted = False
        while missing:
            # Each invoker has a turn in each round, since their engines may work side by side.
            for invoker in list(missing):
                launch = placement.provisioned_launch(provisioned, invoker)
                if launch is None:
                    has_acted |= placement.clear_way(provisioned, invoker)
                    del missing[invoker]
                    continue
                self._containers.queue_launch(launch)
                if provisioned.failing:
                    return True
                has_acted = True
                missing -= Counter([invoker])
        # A launch may be what another must be near, or be spread against.
        self._effects.has_room_changed |= has_acted
        return has_acted


def _count_by_invoker(provisioned: Function) -> Counter[Invoker]:
    return Counter(container.invoker for container in provisioned.staying)


def _oldest_waiting(function: Function) -> Request | None:
    """A call that is bound to a launch counts as waiting until the engine begins that launch."""
    candidates = [queue.waiting[0] for queue in function.queues.values() if queue.waiting]
    for container in function.starting:
        if container.phase is Phase.QUEUED:
            candidates += (request for request in container.requests if not request.awaits_gang)
    return min(candidates, key=by_arrival, default=None)
