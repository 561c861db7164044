"""When an idle container is removed, and when one is launched ahead of its call."""

from dataclasses import dataclass
from math import inf

from testbed.scheduling.core.model import Container, Function
from testbed.scheduling.policies.adaptive.cost_model import VALUE_HORIZON_S, CostModel
from testbed.scheduling.policies.adaptive.demand import Demand
from testbed.scheduling.policies.adaptive.history import UsageHistory
from testbed.scheduling.policies.parts.keep import KEEP_ALIVE

MIN_IDLE_S = 5.0  # Every container may idle this long, so a busy function needs no plan.
# A launch begins this much before its container should be ready, since start-up times vary.
LEAD_STARTUPS = 1.5
LEAD_MARGIN_S = 0.5
ROUNDING_S = 1e-6  # A deadline must not fall just short of the age that it was set for.


@dataclass
class KeepAlive:
    """Turns each level's plan, which is in ages of a gap, into times on the clock."""

    history: UsageHistory
    cost_model: CostModel
    fixed_s: float | None  # the user's `keep_alive`, which the core applies in place of the plans
    # The plans need both `scale` and `keep`, and a user may have replaced either. So they apply
    # only once the core has asked both.
    is_scaling: bool = False
    follows_plans: bool = False

    def keep_for_s(self, container: Container) -> float:
        """With plans, nothing expires. `scale` removes containers instead."""
        if self.fixed_s is not None:
            return self.fixed_s
        self.follows_plans = self.is_scaling
        if container.is_prewarm and container.calls == 0:
            return KEEP_ALIVE  # A user's hook launched it, and `scale` cannot remove it yet.
        return inf if self.follows_plans else KEEP_ALIVE

    def remove_at(self, function: Function, demand: Demand, nth: int, now: float) -> float:
        """Until when the nth container is kept. Ask again then, since the plan may go on."""
        if not self.follows_plans:
            return inf
        level = demand.level(nth, function, now)
        if now < level.last_needed_at + MIN_IDLE_S:
            return level.last_needed_at + MIN_IDLE_S
        if demand.expects(nth, now) and demand.expected.due_at < now + 2 * self._lead_s(function):
            return demand.expected.lapses_at

        plan = self.cost_model.plan(function, nth, level)
        age_s = now - level.gap_began_at + ROUNDING_S
        remove_at_s = plan.remove_at_s(age_s)
        if remove_at_s <= age_s:
            ready_by_s = plan.ready_by_s(age_s)
            if ready_by_s < age_s + 2 * self._lead_s(function):  # It would be launched at once.
                remove_at_s = plan.remove_at_s(ready_by_s)
        return level.gap_began_at + remove_at_s

    def launch_at(self, function: Function, demand: Demand, nth: int, now: float) -> float:
        """When to launch the nth container, though no request waits. Infinity for never."""
        if demand.has_crashed:
            return inf  # A function that dies while idle would be launched over and over.
        ready_by = demand.expected.due_at if demand.expects(nth, now) else inf
        if nth <= len(demand.levels):
            level = demand.levels[nth - 1]
            # Without the plans, a later launch might expire unused, again and again.
            recent_s = min(VALUE_HORIZON_S, inf if self.fixed_s is None else self.fixed_s)
            if self.follows_plans or now < level.last_needed_at + recent_s:
                plan = self.cost_model.plan(function, nth, level)
                age_s = now - level.gap_began_at + ROUNDING_S
                ready_by = min(ready_by, level.gap_began_at + plan.ready_by_s(age_s))
        return inf if ready_by == inf else ready_by - self._lead_s(function)

    def launch_reason(self, function: Function, nth: int, now: float) -> str:
        demand = self.history.of(function).demand
        if demand.expects(nth, now):
            return f"a prewarm: {demand.expected.caller} is expected to call the function"
        return f"{'a prewarm' if nth == 1 else 'a spare'}: {self.outlook(function, nth, now)}"

    def removal_reason(self, function: Function, nth: int, now: float) -> str:
        if self.fixed_s is not None:
            return f"keep_alive is {self.fixed_s:g} s"
        launch_at = self.launch_at(function, self.history.of(function).demand, nth, now)
        if launch_at < inf:
            return f"another launch, in {launch_at - now:.0f} s, costs less than the idle memory"
        return f"not worth its memory: {self.outlook(function, nth, now)}"

    def outlook(self, function: Function, nth: int, now: float) -> str:
        chance = self.cost_model.chance_of_need(function, nth, now)
        saving_s = self.cost_model.saving_s(function, nth)
        return (
            f"a {chance:.1%} chance that the function needs container {nth} within "
            f"{VALUE_HORIZON_S:g} s, which saves {saving_s * 1e3:,.0f} ms"
        )

    def _lead_s(self, function: Function) -> float:
        return LEAD_STARTUPS * self.history.startup_s(function) + LEAD_MARGIN_S
