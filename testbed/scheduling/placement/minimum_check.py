"""Refuses `min_containers` that a cluster cannot hold, and finds numbers that it can."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from testbed.scheduling.core.model import Cluster
from testbed.scheduling.core.specs import FunctionSpec, InvokerSpec
from testbed.scheduling.placement.framework import Framework
from testbed.scheduling.placement.minimum_plan import MinimumPlan, MinimumPlanner
from testbed.scheduling.placement.settings import Namespace, Profile
from testbed.util.errors import MinimumTooLargeError
from testbed.util.text import format_list

Specs = Mapping[str, FunctionSpec]  # by name


class MinimumCheck:
    """Holds a cluster's invokers and rules, against which it tries sets of functions."""

    def __init__(
        self,
        invokers: Sequence[InvokerSpec],
        profiles: Mapping[str, Profile],
        namespaces: Mapping[str, Namespace],
    ) -> None:
        self._invokers = invokers
        self._framework = Framework(Cluster(seed=0), profiles, namespaces, policy_profile={})

    def check_all(self, functions: Specs) -> None:
        plan = self._plan(functions)
        if plan.shortfalls:
            raise self._refusal(functions, plan)

    def check_change(self, deployed: Specs, changed: FunctionSpec) -> None:
        """Refuse a deploy or a minimum, unless the cluster was too small and it adds nothing."""
        name = changed.name
        functions = {**deployed, name: changed}
        plan = self._plan(functions)
        if not plan.shortfalls:
            return
        was_too_small = bool(self._plan(deployed).shortfalls)
        held_before = _held_by(deployed[name]) if name in deployed else 0
        if was_too_small and _held_by(changed) <= held_before:
            return
        if changed.min_containers and self._fits(_with_minimums(functions, {name: 0})):
            raise self._refusal_of(name, functions, plan)
        raise self._refusal(functions, plan)

    def _refusal_of(self, name: str, functions: Specs, plan: MinimumPlan) -> MinimumTooLargeError:
        """The refusal for when lowering this one function's minimum would be enough."""
        asked = functions[name].min_containers

        def is_too_many(count: int) -> bool:
            return not self._fits(_with_minimums(functions, {name: count}))

        first_too_many = bisect_left(range(asked), True, lo=1, key=is_too_many)
        most = first_too_many - 1
        cause = plan.shortfalls.get(name) or "other functions' min_containers need the rest"
        return MinimumTooLargeError(
            f"the cluster cannot hold {name}'s min_containers of {asked:,}: {cause}; "
            f"min_containers {most} fits, or make the cluster larger"
        )

    def _refusal(self, functions: Specs, plan: MinimumPlan) -> MinimumTooLargeError:
        short = next(iter(plan.shortfalls))
        if self._fits(_with_minimums(functions, {short: 0})):
            return self._refusal_of(short, functions, plan)
        cause = plan.shortfalls[short]
        lowered: dict[str, int] = {}
        while plan.shortfalls:  # Each round lowers some minimum, so this ends.
            lowered |= {name: plan.counts[name].total() for name in plan.shortfalls}
            plan = self._plan(_with_minimums(functions, lowered))
        numbers = [f"{count} for {name}" for name, count in lowered.items()]
        return MinimumTooLargeError(
            f"the cluster cannot hold all the functions' min_containers: {cause}; "
            f"they fit with {format_list(numbers)}, or make the cluster larger"
        )

    def _fits(self, functions: Specs) -> bool:
        return not self._plan(functions).shortfalls

    def _plan(self, functions: Specs) -> MinimumPlan:
        planner = MinimumPlanner(functions.values(), self._invokers, self._framework.for_cluster)
        return planner.plan_afresh()


def _held_by(spec: FunctionSpec) -> int:
    return spec.min_containers * spec.memory


def _with_minimums(functions: Specs, minimums: Mapping[str, int]) -> Specs:
    changed = {name: replace(functions[name], min_containers=n) for name, n in minimums.items()}
    return {**functions, **changed}
