"""Evicts idle containers that shut a function out by a quota or by anti-affinity.

Containers that only hold resources are not evicted here. A launch lists those as its victims.
"""

from collections.abc import Iterable

from testbed.scheduling.core.model import Cluster, Container, Function, Invoker, OrderedSet
from testbed.scheduling.core.placement_actions import PlacementActions
from testbed.scheduling.placement.framework import Framework
from testbed.scheduling.placement.plugins.inter_pod_affinity import InterPodAffinity, repels
from testbed.scheduling.placement.plugins.quotas import namespace_is_full
from testbed.scheduling.placement.preemption import minimal_victims


class Evictor:
    """Chooses the fewest such containers, for a queue or a gang that has no place."""

    def __init__(self, cluster: Cluster, actions: PlacementActions, framework: Framework) -> None:
        self._cluster = cluster
        self._actions = actions
        self._framework = framework

    def evict_for(self, function: Function) -> bool:
        """Returns whether any container was evicted."""
        victims = self._victims_for_quota(function) or self._victims_for_anti_affinity(function)
        self._actions.evict(victims)
        return bool(victims)

    def _victims_for_quota(self, function: Function) -> list[Container]:
        """Otherwise one function's idle containers would shut out the rest of a full namespace."""
        namespace = function.spec.needs.namespace
        result = self._framework.filter_now(function)
        if result.feasible.any():
            return []
        if not result.ignoring(namespace_is_full(namespace)).feasible.any():
            return []  # the quota is not the only obstacle
        peers = [
            peer
            for peer in self._cluster.functions.values()
            if peer.spec.needs.namespace == namespace
        ]
        live = sum(len(peer.all_containers) for peer in peers)
        if live < result.snapshot.counts.by_namespace[namespace]:
            return []  # a container is being removed already
        idle = _idle_most_recent_first(peer for peer in peers if peer is not function)
        return idle[-1:]

    def _victims_for_anti_affinity(self, function: Function) -> list[Container]:
        """Otherwise an idle container would shut out a function that has none, until it expired."""
        framework = self._framework
        snapshot = framework.snapshot
        rejections = framework.filter_now(function).rejections
        is_repelled = any(isinstance(each.plugin, InterPodAffinity) for each in rejections)
        if function.all_containers or not is_repelled:
            return []

        conflicting = []
        their_invokers: OrderedSet[Invoker] = {}
        for other, positions in snapshot.counts.by_function.items():
            if repels(other, function) or repels(function, other):
                conflicting.append(other)
                for position in positions:
                    their_invokers[snapshot.invokers[position]] = None
        # A container that is being removed still repels, but needs no eviction.
        terminating: list[Container] = []
        for invoker in their_invokers:
            terminating += invoker.terminating

        removable = _idle_most_recent_first(conflicting) + terminating
        with snapshot.dry_run():
            victims = minimal_victims(
                removable, snapshot, lambda: framework.filter_now(function).feasible.any()
            )
        return [victim for victim in victims if victim not in terminating]


def _idle_most_recent_first(functions: Iterable[Function]) -> list[Container]:
    """The available on-demand containers that no request waits for."""
    idle: list[Container] = []
    for function in functions:
        if not function.is_provisioned:
            idle += (container for container in function.available if not container.queue.waiting)
    return sorted(idle, key=lambda container: container.last_used_at, reverse=True)
