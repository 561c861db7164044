"""When each of a function's containers was needed.

A function *needs* its nth container while its calls, waiting or running, would fill n containers.
Each n is a *level*, with a history of its own: the first container may be needed every second, and
the tenth once an hour.
"""

from collections import deque
from math import inf
from typing import NamedTuple

from testbed.scheduling.core.model import Function, Queue
from testbed.scheduling.policies.adaptive.gaps import MIN_GAP_S, GapForecast
from testbed.scheduling.policies.adaptive.keep_plan import KeepPlan

ARRIVALS_KEPT = 64
# Levels are followed this far beyond the containers, or a long queue would make thousands.
LEVELS_AHEAD = 16


class ExpectedCalls(NamedTuple):
    """Calls that another function is about to make."""

    caller: str = ""
    containers: int = 0  # how many the calls will fill
    chance: float = 0.0
    due_at: float = inf
    lapses_at: float = -inf  # when they are no longer expected


class Level:
    """The need for a function's nth container."""

    def __init__(self, is_timer: bool, now: float) -> None:
        self.gaps = GapForecast(is_timer)
        # A gap counts from the last arrival, so that a timer's run time does not blur its period.
        self.gap_began_at = now
        self.last_needed_at = now
        self.burst_began_at = now
        # `CostModel` keeps its answers here, since they take a while to work out.
        self.plan: KeepPlan | None = None
        self.gaps_at_planning = 0
        self.value_s = 0.0
        self.valued_at = -inf

    def rise(self, now: float) -> None:
        self.valued_at = -inf
        if now - self.last_needed_at <= MIN_GAP_S:
            return
        self.burst_began_at = now
        gap_s = now - self.gap_began_at
        self.gaps.add(gap_s)
        if self.plan is not None and self.plan.remove_at_s(gap_s) <= gap_s:
            self.plan = None  # It missed this call, so the next plan should know of the gap.

    def fall(self, now: float, last_arrival_at: float) -> None:
        self.valued_at = -inf
        self.gap_began_at = last_arrival_at
        self.last_needed_at = now


class Demand:
    """One function's latest arrivals, and a `Level` for each container that it has needed."""

    def __init__(self) -> None:
        self.needed = 0
        self.levels: list[Level] = []
        self.arrivals_at: deque[float] = deque(maxlen=ARRIVALS_KEPT)
        self.expected = ExpectedCalls()
        self.has_crashed = False  # since its last call arrived

    def add_arrival(self, now: float) -> None:
        self.arrivals_at.append(now)
        self.has_crashed = False

    def level(self, nth: int, function: Function, now: float) -> Level:
        """A level that is new is taken to have been needed until now."""
        while len(self.levels) < nth:
            is_timer = not self.levels and function.spec.trigger == "timer"
            self.levels.append(Level(is_timer, now))
        return self.levels[nth - 1]

    def update(self, queue: Queue, now: float) -> None:
        needed = queue.needed
        if needed > len(self.levels):
            needed = min(needed, max(len(self.levels), len(queue.containers) + LEVELS_AHEAD))
            self.level(needed, queue.function, now)
        while self.needed < needed:
            self.levels[self.needed].rise(now)
            self.needed += 1
        while self.needed > needed:
            self.needed -= 1
            last_arrival_at = self.arrivals_at[-1] if self.arrivals_at else now
            self.levels[self.needed].fall(now, last_arrival_at)

    def expects(self, nth: int, now: float) -> bool:
        """Whether another function's calls are about to need the nth container."""
        return nth <= self.expected.containers and now < self.expected.lapses_at
