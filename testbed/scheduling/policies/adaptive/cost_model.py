"""What a function's nth container saves and costs, in seconds that callers wait."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import exp, inf

from testbed.scheduling.core.model import Container, Function
from testbed.scheduling.policies.adaptive.demand import Level
from testbed.scheduling.policies.adaptive.gaps import GAPS_KEPT
from testbed.scheduling.policies.adaptive.history import UsageHistory
from testbed.scheduling.policies.adaptive.keep_plan import KeepPlan, Prices

GIB = 2**30
# A missing container can be launched, which limits its saving to this many start-up times.
MAX_SAVING_STARTUPS = 5.0
# A launch may hold up other launches, so it costs this share of a start-up time.
LAUNCH_COST_STARTUPS = 0.02
# It also costs as much as idling for this long, so that no price makes a short pause worth one.
LAUNCH_COST_IDLE_S = 60.0
REPLAN_FRACTION = 0.25  # A plan stands until its gaps or its saving have changed by this share.

VALUE_HORIZON_S = 30.0  # An eviction is judged by this much of the future.
VALUE_LASTS_S = 0.25  # A value changes little in this time, so it is not worked out again.
UNMET_NEED_CHANCE = 0.5  # A container that is lacking now may well be needed again.
BURST_FADES_S = 1.0  # Just after its use, a container is likely to be needed by the same burst.
# A function that has no container cannot serve at all, and on a full cluster it must evict others
# before it can. So its last container is worth this many start-up times more.
LAST_CONTAINER_STARTUPS = 13.0


@dataclass(frozen=True)
class CostModel:
    history: UsageHistory
    memory_price: float  # in milliseconds for one idle GiB-s
    eviction_penalty_s: float
    prewarm: bool  # A function's first container may be launched ahead of its call.
    spares: bool  # So may its others.

    def prices(self, function: Function, nth: int) -> Prices:
        idle_second_s = self.memory_price / 1e3 * function.spec.memory / GIB
        launch_cost_s = inf
        may_launch_ahead = self.prewarm if nth == 1 else self.spares
        if may_launch_ahead:
            launch_cost_s = LAUNCH_COST_STARTUPS * self.history.startup_s(function)
            launch_cost_s += LAUNCH_COST_IDLE_S * idle_second_s
        return Prices(self.saving_s(function, nth), idle_second_s, launch_cost_s)

    def saving_s(self, function: Function, nth: int) -> float:
        """What the nth container saves, each time that it is needed.

        The first saves a start-up, and whatever the second saves. Any other saves what a replay of
        the latest calls shows, and at least one call's wait for a busy container.
        """
        usage = self.history.of(function)
        startup_s = self.history.startup_s(function)
        if nth == 1:
            return startup_s + self.saving_s(function, 2)
        concurrency = function.spec.concurrency
        other_slots = (nth - 1) * concurrency
        one_call_s = min(startup_s, usage.mean_run_s() / other_slots)
        replayed_s = usage.saving_per_burst_s(other_slots, other_slots + concurrency)
        return max(one_call_s, min(replayed_s, MAX_SAVING_STARTUPS * startup_s))

    def plan(self, function: Function, nth: int, level: Level) -> KeepPlan:
        if level.plan is None or self._is_outdated(level.plan, function, nth, level):
            level.plan = KeepPlan(level.gaps.intervals(), self.prices(function, nth))
            level.gaps_at_planning = level.gaps.count
        return level.plan

    def _is_outdated(self, plan: KeepPlan, function: Function, nth: int, level: Level) -> bool:
        new_gaps = level.gaps.count - level.gaps_at_planning
        if new_gaps > REPLAN_FRACTION * min(level.gaps_at_planning, GAPS_KEPT):
            return True
        saving_s = self.saving_s(function, nth)
        return abs(saving_s - plan.prices.saving_s) > REPLAN_FRACTION * saving_s

    def chance_of_need(self, function: Function, nth: int, now: float) -> float:
        """The chance that the nth container is needed within `VALUE_HORIZON_S`."""
        demand = self.history.of(function).demand
        level = demand.level(nth, function, now)
        age_s = now - level.gap_began_at
        after_a_gap = self.plan(function, nth, level).chance_within(age_s, VALUE_HORIZON_S)
        unused_s = now - level.last_needed_at
        in_this_burst = exp(-unused_s / BURST_FADES_S)
        if nth <= demand.needed:
            in_this_burst = UNMET_NEED_CHANCE
        by_a_caller = demand.expected.chance if demand.expects(nth, now) else 0
        return max(after_a_gap, in_this_burst, by_a_caller)

    def value_s(self, function: Function, nth: int, now: float) -> float:
        """What the nth container is worth when memory is short.

        value = chance of need x (saving + penalty of launching it again + bonus of the last)
        """
        demand = self.history.of(function).demand
        if nth > max(len(demand.levels), len(function.containers)):
            return 0  # It has never been needed.
        level = demand.level(nth, function, now)
        if now - level.valued_at > VALUE_LASTS_S:
            saving_s = self.saving_s(function, nth)
            # A container that saves less than the penalty would seldom be launched again.
            loss_s = saving_s + min(self.eviction_penalty_s, saving_s)
            if nth == 1:
                loss_s += LAST_CONTAINER_STARTUPS * self.history.startup_s(function)
            level.value_s = self.chance_of_need(function, nth, now) * loss_s
            level.valued_at = now
        return level.value_s

    def values_s(self, containers: Iterable[Container], now: float) -> dict[Container, float]:
        """What each free container is worth keeping, if they are evicted in this order.

        The order matters because a function's last container is worth far more than its sixth.
        """
        values_s = {}
        # For each function: how many containers it has left, and the value of the latest to go.
        remaining: dict[Function, tuple[int, float]] = {}
        for container in containers:
            function = container.function
            nth, previous_s = remaining.get(function) or (len(function.containers), 0.0)
            value_s = inf if container.queue.waiting else self.value_s(function, nth, now)
            values_s[container] = max(value_s, previous_s)
            remaining[function] = (nth - 1, values_s[container])
        return values_s
