"""Plans how many of each function's `min_containers` go on each invoker.

The plan is made on an empty copy of the cluster, because on-demand containers give way to it. It
leaves each function without a minimum a place for one container. It is greedy, with the most
constrained and largest functions first, so it can miss a packing that exists.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

import msgspec

from testbed.scheduling.core.model import Cluster, Function, Invoker
from testbed.scheduling.core.specs import FunctionSpec, InvokerSpec
from testbed.scheduling.placement.drainer import grace_periods_s
from testbed.scheduling.placement.framework import Framework
from testbed.scheduling.placement.node_selection import Candidate, NodeSelection
from testbed.scheduling.placement.node_table import Mask

Counts = dict[str, Counter[str]]  # of containers, by function and then by invoker
Strategy = Callable[[Function, Mask], Candidate | None]


class MinimumPlan(NamedTuple):
    counts: Counts
    shortfalls: dict[str, str]  # why each function that falls short has no further place
    shuts_out: bool = False  # the containers that were kept leave some function no place


class MinimumPlanner:
    """Holds the empty copy of the cluster, on which each attempt is a dry run."""

    def __init__(
        self,
        functions: Iterable[FunctionSpec],
        invokers: Iterable[InvokerSpec],
        framework_for: Callable[[Cluster], Framework],
    ) -> None:
        cluster = Cluster(seed=0)
        for invoker in invokers:
            cluster.add_invoker(invoker)
        for spec in functions:
            cluster.functions[spec.name] = Function(spec, is_provisioned=spec.min_containers > 0)
        self._cluster = cluster
        self._framework = framework_for(cluster)
        self._selection = NodeSelection(cluster, self._framework)
        provisioned = [
            function for function in cluster.functions.values() if function.is_provisioned
        ]
        self._provisioned = sorted(provisioned, key=self._difficulty, reverse=True)
        self._on_demand = self._hardest_on_demand()

    def plan(self, existing: Counts) -> MinimumPlan:
        """Keep the existing containers where they are, unless only moving some makes all fit."""
        kept = self._attempt(existing, self._selection.by_score)
        if not kept.shortfalls and not kept.shuts_out:
            return kept
        afresh = self.plan_afresh()
        return kept if afresh.shortfalls and not kept.shuts_out else afresh

    def plan_afresh(self) -> MinimumPlan:
        """Spread, or else pack. Neither uses scores, so every policy gets the same answer."""
        spread = self._attempt({}, partial(self._by_gap, largest=True))
        if not spread.shortfalls:
            return spread
        packed = self._attempt({}, partial(self._by_gap, largest=False))
        return max(spread, packed, key=_containers_in)

    def _by_gap(self, function: Function, allowed: Mask, *, largest: bool) -> Candidate | None:
        return self._selection.by_gap(function, largest, allowed)

    def _attempt(self, existing: Mapping[str, Counter[str]], strategy: Strategy) -> MinimumPlan:
        counts = {}
        shortfalls = {}
        with self._framework.snapshot.dry_run():
            for function in self._provisioned:
                name = function.spec.name
                counts[name] = self._keep(function, existing.get(name, Counter()))
            if self._shut_out() is not None:
                return MinimumPlan(counts, {}, shuts_out=True)
            # There are two rounds, because a function may need to be near one that comes after it.
            for function in self._provisioned * 2:
                name = function.spec.name
                shortfalls[name] = self._fill(function, counts[name], strategy)
        return MinimumPlan(counts, {name: why for name, why in shortfalls.items() if why})

    def _keep(self, function: Function, existing: Counter[str]) -> Counter[str]:
        """Assume the existing containers. A surplus is taken from the invokers with the most."""
        kept = existing.copy()
        for _ in range(kept.total() - function.spec.min_containers):
            kept[max(kept, key=kept.__getitem__)] -= 1
        snapshot = self._framework.snapshot
        for name in kept.elements():
            snapshot.assume_launch(function, self._cluster.invokers[name])
        return +kept  # The unary plus drops the counts that are zero.

    def _fill(self, function: Function, counts: Counter[str], strategy: Strategy) -> str:
        """Add containers to `counts` up to the minimum. Returns why it falls short, or nothing."""
        missing = function.spec.min_containers - counts.total()
        if not missing:
            return ""
        snapshot = self._framework.snapshot
        allowed = snapshot.where(partial(_can_stay, function))
        shut_out = None
        while missing:
            candidate = strategy(function, allowed)
            if candidate is None:
                return self._why_no_place(function, shut_out)
            invoker = candidate.invoker
            snapshot.assume_launch(function, invoker)
            if other := self._shut_out():
                shut_out = other
                snapshot.undo_launch(function, invoker)
                allowed[snapshot.positions[invoker]] = False
            else:
                counts[invoker.spec.name] += 1
                missing -= 1
        return ""

    def _why_no_place(self, function: Function, shut_out: Function | None) -> str:
        if shut_out is not None:
            return f"more would leave no room for {shut_out.spec.name}"
        result = self._framework.filter_now(function)
        if result.feasible.any():
            return "a NoExecute taint would evict any more"
        return f"for one more, {result.summary()}"

    def _shut_out(self) -> Function | None:
        """A function without a minimum that has lost its last place."""
        return next((other for other in self._on_demand if not self._has_place(other)), None)

    def _has_place(self, function: Function) -> bool:
        return bool(self._framework.filter_now(function).feasible.any())

    def _hardest_on_demand(self) -> list[Function]:
        """Of those with the same requirements, the largest. Where it fits, the others do too."""
        by_needs: dict[bytes, Function] = {}
        for function in sorted(self._cluster.functions.values(), key=_memory_of, reverse=True):
            needs = msgspec.msgpack.encode(function.spec.needs)
            if not function.is_provisioned and needs not in by_needs and self._has_place(function):
                by_needs[needs] = function
        return list(by_needs.values())

    def _difficulty(self, function: Function) -> tuple[int, int, int]:
        places = self._framework.filter_static(function).feasible.sum()
        return -int(places), function.spec.memory, function.spec.needs.cpu


def _containers_in(plan: MinimumPlan) -> int:
    return sum(by_invoker.total() for by_invoker in plan.counts.values())


def _memory_of(function: Function) -> int:
    return function.spec.memory


def _can_stay(function: Function, invoker: Invoker) -> bool:
    return not grace_periods_s(function, invoker)
