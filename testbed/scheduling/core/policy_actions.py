"""Tells the policy of arrivals and ticks, and carries out the actions that it answers with.

An action on something that has gone or changed meanwhile does nothing. So a policy may remember a
function or a container, and need not track what becomes of it.
"""

from collections.abc import Sequence

from testbed.scheduling.core.containers import ContainerManager
from testbed.scheduling.core.effects import Effects
from testbed.scheduling.core.model import Cluster, Function, Invoker, Launch
from testbed.scheduling.core.placement_switch import PlacementSwitch
from testbed.scheduling.core.planner import Planner
from testbed.scheduling.core.policy import Action, KeepFor, Prewarm, Rescale
from testbed.scheduling.core.policy_runner import PolicyRunner


class PolicyActions:
    def __init__(
        self,
        cluster: Cluster,
        effects: Effects,
        containers: ContainerManager,
        policy_runner: PolicyRunner,
        placement: PlacementSwitch,
        planner: Planner,
    ) -> None:
        self._cluster = cluster
        self._effects = effects
        self._containers = containers
        self._policy_runner = policy_runner
        self._placement = placement
        self._planner = planner
        self._may_start_ticks = policy_runner.policy.on_tick is not None
        self._tick_at = 0.0

    # Ticks

    def start_ticks(self) -> None:
        if self._may_start_ticks:
            self._may_start_ticks = False
            self._tick_at = self._cluster.now
            self._set_next_tick()

    def stop_ticks(self) -> None:
        self._may_start_ticks = False
        self._effects.deadlines.clear(self._tick)

    def _set_next_tick(self) -> None:
        """A late tick does not shift the next one, and ticks that were missed are not made up."""
        tick_s = self._policy_runner.policy.tick_s
        self._tick_at += tick_s
        if self._tick_at <= self._cluster.now:
            self._tick_at = self._cluster.now + tick_s
        self._effects.deadlines.set(self._tick, self._tick_at)

    def _tick(self) -> None:
        self._set_next_tick()
        self.carry_out(self._policy_runner.on_tick())

    # Actions

    def carry_out(self, actions: Sequence[Action]) -> None:
        if not actions:
            return
        self._planner.settle()  # Calls that wait have the first claim on memory and on engines.
        for action in actions:
            match action:
                case Rescale(function) if self._is_deployed(function):
                    self._rescale(function)
                case Prewarm(function) if self._is_deployed(function):
                    self._prewarm(action)
                case KeepFor(container, seconds) if container in container.invoker.available:
                    self._containers.keep_for(container, float(seconds))

    def _is_deployed(self, function: Function) -> bool:
        return self._cluster.functions.get(function.spec.name) is function

    def _rescale(self, function: Function) -> None:
        if not self._policy_runner.policy_routes:
            function.queue_at(None)
        self._effects.changed_queues.update(dict.fromkeys(function.queues.values()))

    def _prewarm(self, prewarm: Prewarm) -> None:
        function = prewarm.function
        if function.failing:  # Only a call tries a broken function again.
            return
        for invoker in self._invokers_to_try(prewarm):
            queue = self._policy_runner.queue_for(function, invoker)
            proposed = Launch(queue, invoker, [], prewarm.reason)
            launch = self._placement.current.complete_launch(proposed)
            if launch is not None and not launch.victims:
                self._containers.queue_launch(launch, is_prewarm=True)
                return

    def _invokers_to_try(self, prewarm: Prewarm) -> list[Invoker]:
        """Those with room, first where a call would be routed, and then where a start is quick."""
        function = prewarm.function
        eligible = self._cluster.eligible(function)
        with_room = [invoker for invoker in eligible if invoker.free >= function.spec.memory]
        if prewarm.invoker is not None:
            return [prewarm.invoker] if prewarm.invoker in with_room else []
        route = self._policy_runner.route(function) if with_room else None
        routed_to = route.invoker if route else None

        def preference(invoker: Invoker) -> tuple[bool, bool, int]:
            return invoker is routed_to, invoker.has_stem_cell_for(function), invoker.free

        return sorted(with_room, key=preference, reverse=True)
