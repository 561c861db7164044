"""Learns which functions call which, and expects a chain's later calls when its first arrives."""

from collections import deque
from dataclasses import dataclass, field
from math import ceil, inf

from testbed.scheduling.core.model import Cluster, Function, Request
from testbed.scheduling.policies.adaptive.cost_model import CostModel
from testbed.scheduling.policies.adaptive.demand import ExpectedCalls
from testbed.scheduling.policies.adaptive.gaps import MIN_GAP_S
from testbed.scheduling.policies.adaptive.history import UsageHistory
from testbed.scheduling.policies.adaptive.keep_alive import MIN_IDLE_S
from testbed.scheduling.policies.parts.per_function import PerFunction

SMOOTHING = 1 / 4  # the weight of the caller's latest call in an edge's chance
MIN_CHANCE = 0.01  # An edge that is less likely is forgotten.


@dataclass
class Edge:
    """How a function calls another. All but `chance` describe the latest request to do so."""

    chance: float = 0.5
    parent: str | None = None  # the request that made the calls
    delay_s: float = 0.0  # from the start of that request to its first call
    calls: int = 0
    calls_at_once: int = 0


@dataclass
class Caller:
    edges: dict[str, Edge] = field(default_factory=dict)  # by the callee's name
    announced_at: float = -inf


class CallGraph:
    def __init__(self, history: UsageHistory, cost_model: CostModel) -> None:
        self._history = history
        self._cost_model = cost_model
        self._callers = PerFunction(Caller)

    def on_arrival(self, request: Request, function: Function, cluster: Cluster) -> list[Function]:
        """Returns the functions that now expect calls."""
        if request.parent is not None:
            self._learn(request, function, cluster)
        caller = self._callers.of(function)
        if not caller.edges:
            return []

        expecting = []
        # Only the first call of a burst announces the calls that will follow.
        if cluster.now > caller.announced_at + MIN_GAP_S:
            caller.announced_at = cluster.now
            expecting = self._announce(function, cluster)
        for name, edge in list(caller.edges.items()):
            edge.chance *= 1 - SMOOTHING  # `_learn` restores this, if the call is made.
            if edge.chance < MIN_CHANCE:
                del caller.edges[name]
        return expecting

    def _learn(self, request: Request, function: Function, cluster: Cluster) -> None:
        caller = cluster.caller_of(request)
        parent = cluster.requests.get(request.parent or "")
        if caller is None or parent is None:
            return
        edge = self._callers.of(caller).edges.setdefault(request.function, Edge())
        if edge.parent != parent.id:
            edge.parent = parent.id
            edge.chance = min(1, edge.chance + SMOOTHING)
            edge.delay_s = max(0, cluster.now - parent.ran_at)
            edge.calls = 0
            edge.calls_at_once = 0
        edge.calls += 1
        at_once = min(edge.calls, cluster.in_flight[request.function])
        edge.calls_at_once = max(edge.calls_at_once, at_once)

        # The expected calls have begun, so their containers are held only for the rest of them.
        demand = self._history.of(function).demand
        lapses_at = min(demand.expected.lapses_at, cluster.now + MIN_IDLE_S)
        demand.expected = demand.expected._replace(lapses_at=lapses_at)

    def _announce(self, first: Function, cluster: Cluster) -> list[Function]:
        """Walks the graph from the function that was called, breadth first."""
        now = cluster.now
        expecting: list[Function] = []
        to_visit = deque([(first, 1.0, now)])  # with the chance of its call, and when that is due
        while to_visit:
            caller, caller_chance, caller_due_at = to_visit.popleft()
            is_warm = caller.available or caller.spec.min_containers
            ready_at = now if is_warm else now + self._history.startup_s(caller)
            for name, edge in self._callers.of(caller).edges.items():
                callee = cluster.functions.get(name)
                if callee is None or callee is first or callee in expecting:
                    continue
                chance = caller_chance * edge.chance
                due_at = max(caller_due_at, ready_at) + edge.delay_s
                # The calls may be late, so the wait past `due_at` is as long as the wait up to it.
                held_s = due_at - now + MIN_IDLE_S
                prices = self._cost_model.prices(callee, 1)
                if chance * prices.saving_s <= prices.launch_cost_s + prices.idle_second_s * held_s:
                    continue
                containers = ceil(edge.calls_at_once / callee.spec.concurrency)
                containers -= callee.spec.min_containers  # These are ready anyway.
                self._history.of(callee).demand.expected = ExpectedCalls(
                    caller.spec.name, containers, chance, due_at, lapses_at=due_at + held_s
                )
                expecting.append(callee)
                to_visit.append((callee, chance, due_at))
        return expecting
