"""Placement as the core sees it: `core.placement.FullPlacement`, built from this package."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from testbed.scheduling.core.lifecycle import BUSY, Phase
from testbed.scheduling.core.model import (
    Cluster,
    Container,
    Function,
    Invoker,
    Launch,
    OrderedSet,
    Plan,
    Queue,
    Request,
)
from testbed.scheduling.core.placement_actions import PlacementActions
from testbed.scheduling.core.records import ContainerRecord, MoveRecord, Record
from testbed.scheduling.core.specs import MEMORY, GangSpec
from testbed.scheduling.placement.blocked import BlockedQueues
from testbed.scheduling.placement.descheduler import Descheduler
from testbed.scheduling.placement.drainer import Drainer, grace_periods_s
from testbed.scheduling.placement.evictor import Evictor
from testbed.scheduling.placement.framework import FilterResult, Framework
from testbed.scheduling.placement.gang_placer import GangPlacer
from testbed.scheduling.placement.gangs import GangScheduler
from testbed.scheduling.placement.minimum_plan import MinimumPlanner
from testbed.scheduling.placement.minimum_room import MinimumRoom
from testbed.scheduling.placement.node_selection import Candidate, NodeSelection
from testbed.scheduling.placement.node_table import Mask
from testbed.scheduling.placement.plugins.inter_pod_affinity import ANTI_AFFINITY_REASONS
from testbed.scheduling.placement.plugins.resources_fit import insufficient
from testbed.scheduling.placement.preemption import preemption_candidates
from testbed.scheduling.placement.settings import Descheduling, Namespace, Profile

# Every record is compared with these, and on Python 3.11 a look-up on the enum is slow.
QUEUED = Phase.QUEUED
GONE = Phase.GONE
STARTING_UP = frozenset({Phase.STARTING, Phase.INITIALISING})


class Placer:
    """Holds the parts of placement, and passes each of the core's calls to the right one.

    `core.placement` and `core.model.Cluster` say what each call means.
    """

    def __init__(
        self,
        cluster: Cluster,
        actions: PlacementActions,
        profiles: Mapping[str, Profile],
        namespaces: Mapping[str, Namespace],
        descheduling: Descheduling,
    ) -> None:
        framework = Framework(
            cluster, profiles, namespaces, actions.policy_profile, actions.record_fault
        )
        selection = NodeSelection(cluster, framework)
        evictor = Evictor(cluster, actions, framework)
        gang_placer = GangPlacer(cluster, framework, selection)

        self.framework = framework
        self._cluster = cluster
        self._actions = actions
        self._selection = selection
        self._blocked = BlockedQueues(cluster, actions, framework, selection, evictor)
        self._gangs = GangScheduler(cluster, actions, gang_placer, evictor, self._blocked)
        self._drainer = Drainer(cluster, actions, framework)
        self._descheduler = Descheduler(cluster, actions, descheduling, framework, self._drainer)
        self._minimum_room = MinimumRoom(cluster, actions, framework, selection)
        self._last_eligible: dict[Function, FilterResult] = {}
        # Constraints have changed, so any queue may have become blocked or unblocked.
        self._must_rescale_all = True

    # Questions

    def statically_feasible(self, function: Function) -> OrderedSet[Invoker]:
        return self.framework.filter_static(function).invokers

    def eligible(self, function: Function) -> OrderedSet[Invoker]:
        if not self.framework.is_restricted(function):
            invokers = self.statically_feasible(function)
            if invokers:
                return invokers
        mask = self._eligible_mask(function)
        # Listing thousands of invokers takes far longer than finding them, so a list is reused.
        result = self._last_eligible.get(function)
        if result is None or not np.array_equal(result.feasible, mask):
            result = FilterResult(self.framework.snapshot, [], mask)
            self._last_eligible[function] = result
        return result.invokers

    def _eligible_mask(self, function: Function) -> Mask:
        """Where a request can be served now, or else where it can wait."""
        positions = self.framework.snapshot.positions
        mask = self.framework.filter_now(function).feasible.copy()
        mask[[positions[container.invoker] for container in function.available]] = True
        if function.spec.concurrency > 1:
            for invoker, queue in function.queues.items():
                if invoker is not None and queue.can_share:
                    mask[positions[invoker]] = True
        if not mask.any():  # it can wait for one of the function's busy containers
            serving = [container for container in function.containers if not container.is_draining]
            mask[[positions[container.invoker] for container in serving]] = True
        if not mask.any():  # it can wait for memory
            mask = self.framework.filter_ignoring_memory(function).feasible
        return mask

    def needs_only_memory(self, function: Function) -> bool:
        if self.framework.is_restricted(function):
            return False
        rejections = self.framework.filter_static(function).rejections
        return all(rejection.reason == insufficient(MEMORY) for rejection in rejections)

    def why_nowhere(self, function: Function) -> str | None:
        result = self.framework.filter_static(function)
        if result.invokers:
            result = self.framework.filter_now(function)
        return None if result.feasible.any() else result.summary()

    def is_outranked(self, function: Function) -> bool:
        return self._blocked.is_outranked(function.priority)

    def complete_victims(
        self, function: Function, invoker: Invoker, victims: Sequence[Container]
    ) -> list[Container] | None:
        if not self.framework.is_restricted(function):
            return list(victims) if invoker in self.statically_feasible(function) else None
        result = self.framework.filter_now(function)
        if not result.feasible.item(result.snapshot.positions[invoker]):
            return None
        return self._selection.choose_victims(function, invoker, victims)

    def complete_launch(self, launch: Launch) -> Launch | None:
        function = launch.queue.function
        invoker = launch.invoker
        victims = self.complete_victims(function, invoker, launch.victims)
        if victims is not None and (victims or not self.framework.is_restricted(function)):
            # An earlier launch of the same plan may have used room that the policy counted on.
            victims = self._selection.choose_victims(function, invoker, victims)
        if victims is None:
            return None
        # A spare would be launched again and again if it evicted more than the policy meant it to,
        # or if a taint will soon evict it.
        is_spare = not launch.queue.waiting
        if is_spare and (len(victims) > len(launch.victims) or grace_periods_s(function, invoker)):
            return None
        return Launch(launch.queue, invoker, victims, launch.reason)

    def best_launch(self, queue: Queue) -> Launch | None:
        allowed = None
        if queue.invoker:
            allowed = self.framework.snapshot.where(lambda invoker: invoker is queue.invoker)
        candidate = self._selection.by_score(queue.function, allowed)
        if candidate is None:
            return None
        return Launch(queue, candidate.invoker, candidate.victims, "scored highest")

    def best_launches(self, queues: Sequence[Queue]) -> Plan:
        # This is imported late, because its solver is an optional dependency.
        from testbed.scheduling.placement.min_cost_flow import place_together

        return place_together(queues, self.framework, self._selection)

    def preemptions(self, function: Function) -> list[Candidate]:
        """For `testbed place`: each way to preempt, with the idle containers that it also costs."""
        candidates = preemption_candidates(function, self.framework)
        snapshot = self.framework.snapshot
        for invoker, victims in candidates:
            with snapshot.dry_run():
                for victim in victims:
                    snapshot.assume_gone(victim)
                victims += self._selection.choose_victims(function, invoker) or []
        return candidates

    def places_without(self, function: Function, gone: Iterable[Container]) -> list[Invoker]:
        snapshot = self.framework.snapshot
        with snapshot.dry_run():
            for container in gone:
                snapshot.assume_gone(container)
            rejections = self.framework.filter_now(function).rejections
        # Any other rule may be met while some of those containers are still there.
        lasting = [
            rejection
            for rejection in rejections
            if rejection.plugin.is_about_capacity or rejection.reason in ANTI_AFFINITY_REASONS
        ]
        feasible = self.statically_feasible(function)
        return [other for other in FilterResult.of(snapshot, lasting).invokers if other in feasible]

    # Minimums

    def plan_minimums(self) -> dict[str, Counter[str]]:
        functions = self._cluster.functions.values()
        existing = {}
        for function in functions:
            if function.provisioned is not None:
                invokers = (container.invoker for container in function.provisioned.staying)
                existing[function.spec.name] = Counter(invoker.spec.name for invoker in invokers)
        planner = MinimumPlanner(
            (function.spec for function in functions),
            (invoker.spec for invoker in self._cluster.invokers.values()),
            self.framework.for_cluster,
        )
        return planner.plan(existing).counts

    def welcomes(self, function: Function, invoker: Invoker) -> bool:
        is_feasible = invoker in self.statically_feasible(function)
        return is_feasible and not grace_periods_s(function, invoker)

    def provisioned_launch(self, provisioned: Function, invoker: Invoker) -> Launch | None:
        return self._minimum_room.launch(provisioned, invoker)

    def clear_way(self, provisioned: Function, invoker: Invoker) -> bool:
        return self._minimum_room.clear_way(provisioned, invoker)

    # Work

    @property
    def has_work(self) -> bool:
        return bool(self._blocked.watched or self._gangs.waiting or self._drainer.replacements)

    def watch(self, queue: Queue) -> bool:
        if queue.shareable:  # No record tells `observe` that a slot has come free.
            self._gangs.retry_unschedulable()
        return self._blocked.watch(queue)

    def step(self) -> bool:
        if self._must_rescale_all:
            self._must_rescale_all = False
            self._rescale_unsatisfied_queues()
            return True
        # Each part is skipped if it has no work, because this runs after every event.
        if self._drainer.replacements and self._drainer.step():
            return True
        if self._blocked.watched and self._blocked.step():
            return True
        return bool(self._gangs.waiting) and self._gangs.step()

    def _rescale_unsatisfied_queues(self) -> None:
        for function in self._cluster.functions.values():
            self._actions.rescale(
                queue
                for queue in function.queues.values()
                if queue.waiting or queue.wanted > len(queue.containers)
            )

    def join_gang(self, request: Request, spec: GangSpec) -> None:
        self._gangs.join(request, spec)

    def rebalance(self, dry_run: bool) -> list[MoveRecord]:
        return self._descheduler.run(dry_run)

    def evict_unwelcome(self, invoker: Invoker, drain: bool) -> None:
        self._drainer.evict_unwelcome(invoker, drain)

    # Notifications

    def observe(self, record: Record) -> None:
        if type(record) is not ContainerRecord:
            return
        self._descheduler.containers_changed()
        invoker = self._cluster.invokers.get(record.invoker)
        if invoker is not None:
            self._update_snapshot(record, invoker)
        if record.phase is QUEUED and invoker and invoker.spec.traits.taints:
            self._drainer.update_taint_timers(self._cluster.containers[record.container])
        elif record.phase is GONE:
            self._drainer.cancel_taint_timers(record.container)
        if record.phase is not BUSY and (self._gangs.waiting or self._blocked.unschedulable):
            self._retry_unschedulable()

    def _update_snapshot(self, record: ContainerRecord, invoker: Invoker) -> None:
        if record.phase in STARTING_UP:
            self.framework.container_launched(invoker, None)
            return
        container = self._cluster.containers.get(record.container)
        if record.phase is QUEUED and container and not container.victims:
            self.framework.container_launched(invoker, container.function)
        else:
            self.framework.containers_changed(invoker)

    def invokers_changed(self) -> None:
        self.framework.clear_caches()
        self._last_eligible.clear()
        self._constraints_changed()

    def function_changed(self, function: Function) -> None:
        self.framework.function_changed(function)
        self._last_eligible.pop(function, None)
        self._constraints_changed()

    def _constraints_changed(self) -> None:
        self._must_rescale_all = bool(self._cluster.requests or self._cluster.containers)
        self._descheduler.constraints_changed()
        self._retry_unschedulable()

    def _retry_unschedulable(self) -> None:
        """Room may have come free, so whatever found none is worth another try."""
        self._blocked.unschedulable.clear()
        self._gangs.retry_unschedulable()
