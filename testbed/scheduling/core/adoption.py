"""Takes over the containers that invokers have kept while the scheduler restarted."""

from testbed.scheduling.core.commands import Remove
from testbed.scheduling.core.containers import ContainerManager
from testbed.scheduling.core.effects import Effects
from testbed.scheduling.core.model import Cluster, Function, Invoker
from testbed.scheduling.core.policy_runner import PolicyRunner
from testbed.scheduling.core.requests import RequestManager
from testbed.scheduling.core.specs import SurvivingContainer


class Adopter:
    def __init__(
        self,
        cluster: Cluster,
        effects: Effects,
        containers: ContainerManager,
        requests: RequestManager,
        policy_runner: PolicyRunner,
    ) -> None:
        self._cluster = cluster
        self._effects = effects
        self._containers = containers
        self._requests = requests
        self._policy_runner = policy_runner

    def adopt_all(self, survivors: list[tuple[Invoker, SurvivingContainer]]) -> None:
        """Adopt each container, or have it removed.

        In an empty cluster they all may stay, even on a cordoned invoker, since they could before.
        Otherwise they may have been replaced, and each must pass the rules for a new container.
        """
        checks_constraints = bool(self._cluster.containers)
        for invoker, survivor in survivors:
            function = self._cluster.functions.get(survivor.function)
            if function and self._may_stay(survivor, function, invoker, checks_constraints):
                self._adopt(survivor, function, invoker)
            else:
                self._effects.commands.append(Remove(invoker.spec.name, survivor.id))

    def _may_stay(
        self,
        survivor: SurvivingContainer,
        function: Function,
        invoker: Invoker,
        checks_constraints: bool,
    ) -> bool:
        slots = 0 if survivor.is_paused else function.spec.concurrency
        if function.spec.memory > invoker.free or len(survivor.running) > slots:
            return False
        return not checks_constraints or self._cluster.complete_victims(function, invoker, []) == []

    def _adopt(self, survivor: SurvivingContainer, function: Function, invoker: Invoker) -> None:
        if survivor.is_provisioned and function.provisioned and not survivor.is_paused:
            queue = function.provisioned.queue_at(None)
        else:
            queue = self._policy_runner.queue_for(function, invoker)
        ready_at = self._cluster.now - survivor.age_s
        container = self._containers.adopt(queue, invoker, ready_at, survivor.id)
        container.is_adopted = True
        container.engine_id = survivor.engine_id
        container.ready_at = ready_at  # A call that has waited for its invoker is still warm.
        if survivor.is_paused:
            self._containers.mark_paused(container)
        for request, ran_for_s in survivor.running.items():
            self._requests.adopt(request, container, ran_for_s)
