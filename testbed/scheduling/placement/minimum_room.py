"""Makes room for a provisioned container on the invoker that the plan gives it.

On-demand containers give way, idle ones first. No call is cut short: a busy container goes when its
calls have ended.
"""

from collections.abc import Iterable

from testbed.scheduling.core.lifecycle import AVAILABLE, BUSY
from testbed.scheduling.core.model import Cluster, Container, Function, Invoker, Launch
from testbed.scheduling.core.placement_actions import PlacementActions
from testbed.scheduling.placement.framework import Framework
from testbed.scheduling.placement.node_selection import NodeSelection
from testbed.scheduling.placement.plugins.resources_fit import NodeResourcesFit
from testbed.scheduling.placement.preemption import minimal_victims


class MinimumRoom:
    """Finds the containers that must go before a provisioned container can launch."""

    def __init__(
        self,
        cluster: Cluster,
        actions: PlacementActions,
        framework: Framework,
        selection: NodeSelection,
    ) -> None:
        self._cluster = cluster
        self._actions = actions
        self._framework = framework
        self._selection = selection

    def launch(self, function: Function, invoker: Invoker) -> Launch | None:
        """A launch with all its victims, or None if there is no room to claim yet."""
        if self._breaks_a_rule(function, invoker):
            return None
        snapshot = self._framework.snapshot
        busy: list[Container] = []
        with snapshot.dry_run():
            if not self._fits(function, invoker):
                unclaimed = (other for other in invoker.containers if other.claimed_by is None)
                removable = [other for other in _expendable(unclaimed) if other.phase is BUSY]
                busy = minimal_victims(removable, snapshot, lambda: self._fits(function, invoker))
            if not self._fits(function, invoker):
                return None
            idle = self._selection.choose_victims(function, invoker)
        if idle is None:
            return None
        return Launch(function.queue_at(None), invoker, [*busy, *idle], "its min_containers")

    def clear_way(self, function: Function, invoker: Invoker) -> bool:
        """Evict what shuts the function out by a quota or by affinity. False if there is none."""
        if not self._breaks_a_rule(function, invoker):
            return False
        snapshot = self._framework.snapshot
        removable = _expendable(self._cluster.containers.values())
        with snapshot.dry_run():
            victims = minimal_victims(
                removable, snapshot, lambda: not self._breaks_a_rule(function, invoker)
            )
        staying = [victim for victim in victims if not victim.is_leaving]
        for victim in staying:
            if victim.phase in AVAILABLE:
                self._actions.evict([victim])
            else:
                self._actions.evict_after_call(victim)
        return bool(staying)

    def _fits(self, function: Function, invoker: Invoker) -> bool:
        position = self._framework.snapshot.positions[invoker]
        return bool(self._framework.filter_now(function).feasible[position])

    def _breaks_a_rule(self, function: Function, invoker: Invoker) -> bool:
        """Whether more stands in the way than the resources that other containers hold there."""
        position = self._framework.snapshot.positions[invoker]
        plugins = self._framework.filter_now(function).reasons_at(position).values()
        return not all(isinstance(plugin, NodeResourcesFit) for plugin in plugins)


def _expendable(containers: Iterable[Container]) -> list[Container]:
    """Those that may give way, the most worth sparing first."""

    def expendability(container: Container) -> tuple[bool, bool, int, float]:
        is_idle = container.phase in AVAILABLE
        priority = container.function.priority
        return container.is_leaving, is_idle, -priority, -container.last_used_at

    may_go = (container for container in containers if container.may_give_way)
    return sorted(may_go, key=expendability)
