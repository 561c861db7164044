"""The core's interface to chains. It follows arrivals and answers, and checks for deadlocks."""

from testbed.scheduling.core.chains.deadlocks import DeadlockBreaker
from testbed.scheduling.core.chains.gate import ChainGate
from testbed.scheduling.core.chains.lineage import Lineages
from testbed.scheduling.core.chains.waits import Waits
from testbed.scheduling.core.containers import ContainerManager
from testbed.scheduling.core.effects import Effects
from testbed.scheduling.core.model import Cluster, Request
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.scheduling.core.placement_switch import PlacementSwitch
from testbed.scheduling.core.policy_runner import PolicyRunner
from testbed.scheduling.core.requests import RequestManager

CHECK_EVERY_S = 0.5  # while any parent waits


class ChainManager:
    def __init__(
        self,
        cluster: Cluster,
        effects: Effects,
        containers: ContainerManager,
        requests: RequestManager,
        policy_runner: PolicyRunner,
        placement: PlacementSwitch,
    ) -> None:
        self.gate = ChainGate(cluster, effects, requests)
        self._cluster = cluster
        self._effects = effects
        self._requests = requests
        self._lineages = Lineages(cluster)
        self._waits = Waits(cluster, placement, self.gate)
        self._breaker = DeadlockBreaker(
            cluster, containers, requests, policy_runner, self._waits, self.gate
        )
        self._is_check_due = False

    def add_child(self, request: Request) -> bool:
        """Add a request that has a parent to its chain. False if it is refused as too deep."""
        reason = self._lineages.trace(request)
        if reason is not None:
            self._requests.fail(request, ErrorKind.TOO_DEEP, reason)
            return False
        self._count_for_caller(request)
        self._waits.begin(request)
        self._check_later()
        return True

    def _count_for_caller(self, request: Request) -> None:
        caller = self._cluster.caller_of(request)
        function = self._cluster.functions.get(request.function)
        if caller is not None and function is not None:
            name = caller.spec.name
            function.callers[name] = function.callers.get(name, 0) + 1

    def step(self) -> None:
        """Take note of the chains' answers, and make a check if one is due.

        The planner must have settled, so that whatever the policy can do has been done.
        """
        effects = self._effects
        effects.have_chains_changed = False
        answered = effects.answered_in_chains
        if answered:
            effects.have_chains_changed = self._is_check_due
            while answered:
                self._request_ended(answered.popleft())
        elif self._is_check_due:
            self._check()

    def _request_ended(self, request: Request) -> None:
        assert request.lineage is not None
        self._lineages.remember(request.id, request.lineage)
        self._waits.end(request)
        self.gate.request_ended(request)

    def _check_later(self) -> None:
        if self._waits.by_parent:
            due_at = self._cluster.now + CHECK_EVERY_S
            self._effects.deadlines.bring_forward(self._mark_check_due, due_at)

    def _mark_check_due(self) -> None:
        self._is_check_due = True
        self._effects.have_chains_changed = True

    def _check(self) -> None:
        self._is_check_due = False
        self._check_later()
        self._breaker.help_children()
        if not self._requests.awaits_lost_invoker:  # It may bring the room that is lacking.
            self._breaker.break_deadlocks()
