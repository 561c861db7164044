"""At which ages of a gap a container is worth its memory.

Keeping a container for an interval gains what it saves if the gap ends there, and costs its idle
time. Removing it is free, but getting it back costs a launch. The plan with the highest expected
gain is found by dynamic programming, from the last interval back to the first.
"""

from bisect import bisect
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from testbed.scheduling.policies.adaptive.gaps import Interval


class Prices(NamedTuple):
    """All are in seconds of waiting."""

    saving_s: float  # of having the container when it is needed
    idle_second_s: float  # of one second in which it idles
    launch_cost_s: float  # of one launch


class KeepPlan:
    def __init__(self, intervals: Sequence[Interval], prices: Prices) -> None:
        self.prices = prices
        self._intervals = intervals
        self._starts_s = [interval.start_s for interval in intervals]
        # For each interval: the age at which a container that exists is removed, and the age by
        # which one that does not exist should be ready. Both lists are built from the end.
        self._remove_at_s = [self._starts_s[-1]]
        self._ready_by_s = [inf]
        gain_with = 0.0  # from this interval on, if it begins with a container
        gain_without = 0.0
        for start_s, reached, ends_here, idle_s in reversed(intervals[:-1]):
            gain_if_kept = gain_with + prices.saving_s * ends_here - prices.idle_second_s * idle_s
            gain_if_launched = gain_if_kept - prices.launch_cost_s * reached
            is_kept = gain_if_kept > gain_without
            is_launched = gain_if_launched > gain_without
            self._remove_at_s.append(self._remove_at_s[-1] if is_kept else start_s)
            self._ready_by_s.append(start_s if is_launched else self._ready_by_s[-1])
            gain_with = gain_if_kept if is_kept else gain_without
            gain_without = gain_if_launched if is_launched else gain_without
        self._remove_at_s.reverse()
        self._ready_by_s.reverse()

    def remove_at_s(self, age_s: float) -> float:
        """The age at which a container that exists now is removed. It may have passed."""
        return self._remove_at_s[self._position(age_s)]

    def ready_by_s(self, age_s: float) -> float:
        """The age by which a container should be ready, if there is none now."""
        return self._ready_by_s[self._position(age_s)]

    def chance_within(self, age_s: float, horizon_s: float) -> float:
        """The chance that a gap of this age ends within the horizon."""
        return 1 - self._reached(age_s + horizon_s) / self._reached(age_s)

    def _reached(self, age_s: float) -> float:
        position = self._position(age_s)
        start_s, reached, ends_here, _ = self._intervals[position]
        if not ends_here:
            return reached
        return reached - ends_here * (age_s - start_s) / (self._starts_s[position + 1] - start_s)

    def _position(self, age_s: float) -> int:
        return bisect(self._starts_s, age_s) - 1
