"""Forecasts the gap until a container is next needed, from the gaps that came before.

The forecast is a mixture. Each past gap predicts another of about its length, and `SPREADS` lists
what "about" may mean. One more part of the mixture, the prior, stands for a gap unlike any so far.
When a gap ends, the parts that predicted it gain weight. So a timer's forecast narrows to its
period, random calls get a smooth one, and calls that keep surprising get the prior.
"""

from collections import Counter, deque
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from math import log, pow
from typing import NamedTuple

GAPS_KEPT = 32
# Gaps are rounded to powers of this, so that a timer's forecast has few distinct gaps to process.
ROUNDING_RATIO = 1.004
MIN_GAP_S = 1.0  # Calls that are closer together belong to one burst.
# A gap of g predicts one between g x (1 - spread) and g x (1 + spread).
SPREADS = (0.005, 0.025, 0.15, 0.7)
# The weights at the start, in gaps' worth of evidence: one for each spread, and then the prior's.
INITIAL_WEIGHTS = (0.1, 0.1, 0.2, 0.6, 1.0)
INITIAL_WEIGHTS_OF_A_TIMER = (0.6, 0.6, 0.3, 0.1, 0.3)
WEIGHT_DECAY = 1 - 1 / GAPS_KEPT
# A spread with less of the weight is left out, to save work. The prior never has less.
MIN_SHARE = 0.01
# Each part gains this at every gap, so that one whose weight has decayed can come back.
WEIGHT_REFILL = MIN_SHARE / GAPS_KEPT
# Until a timer's period has been seen, these stand in for its past gaps.
USUAL_PERIODS_S = (60, 120, 300, 600, 900, 1800, 3600)

# Under the prior, a gap outlasts t with the chance (1 + t / PRIOR_SCALE_S) ^ -PRIOR_SHAPE.
# The tail is heavy: the longer a silence has lasted, the longer it is expected to go on.
PRIOR_SCALE_S = 20.0
PRIOR_SHAPE = 0.2
# The forecast is cut into intervals at these ages, which reach two days, and at each spread's ends.
AGES_S = (0.0, *(MIN_GAP_S * 1.4**step for step in range(37)))


class Interval(NamedTuple):
    """A range of a gap's ages, over which the forecast is even."""

    start_s: float
    reached: float  # the chance that the gap lasts until `start_s`
    ends_here: float  # the chance that the gap ends in this interval
    idle_s: float  # how long a container that is kept for this interval idles, on average


class GapForecast:
    """The latest gaps, and the weight of each part of the mixture."""

    def __init__(self, is_timer: bool) -> None:
        self.count = 0
        self._is_timer = is_timer
        self._gaps_s: deque[float] = deque(maxlen=GAPS_KEPT)
        self._weights = list(INITIAL_WEIGHTS_OF_A_TIMER if is_timer else INITIAL_WEIGHTS)

    def add(self, gap_s: float) -> None:
        if self._gaps_s:
            self._credit_the_parts_that_predicted(gap_s)
        self._gaps_s.append(ROUNDING_RATIO ** round(log(gap_s, ROUNDING_RATIO)))
        self.count += 1

    def intervals(self) -> list[Interval]:
        """The whole forecast. The last interval has no end, and nothing is kept for it."""
        if not self._gaps_s:
            return _first_forecast(self._is_timer)
        return _forecast(self._gaps_s, self._weights)

    def _credit_the_parts_that_predicted(self, gap_s: float) -> None:
        """One step of expectation maximisation: the parts share one unit of weight."""
        densities = [self._density(gap_s, spread) for spread in SPREADS]
        densities.append(PRIOR_SHAPE * _prior_survival(gap_s) / (PRIOR_SCALE_S + gap_s))
        credits = [
            weight * density for weight, density in zip(self._weights, densities, strict=True)
        ]
        total = sum(credits)
        self._weights = [
            WEIGHT_DECAY * weight + credit / total + WEIGHT_REFILL
            for weight, credit in zip(self._weights, credits, strict=True)
        ]

    def _density(self, gap_s: float, spread: float) -> float:
        shortest_s = gap_s / (1 + spread)
        longest_s = gap_s / (1 - spread)
        heights = [1 / past_s for past_s in self._gaps_s if shortest_s <= past_s <= longest_s]
        return sum(heights) / (2 * spread * len(self._gaps_s))


@cache
def _first_forecast(is_timer: bool) -> list[Interval]:
    if is_timer:
        return _forecast(USUAL_PERIODS_S, INITIAL_WEIGHTS_OF_A_TIMER)
    return _forecast((), INITIAL_WEIGHTS)


def _forecast(gaps_s: Sequence[float], all_weights: Sequence[float]) -> list[Interval]:
    *spread_weights, prior_weight = all_weights
    weights = {
        spread: weight
        for spread, weight in zip(SPREADS, spread_weights, strict=True)
        if gaps_s and weight > MIN_SHARE * sum(all_weights)
    }
    prior_weight = max(prior_weight, MIN_SHARE * sum(all_weights))
    total_weight = prior_weight + sum(weights.values())

    density_steps = dict.fromkeys(AGES_S, 0.0)  # by age
    for spread, weight in weights.items():
        for gap_s, times in Counter(gaps_s).items():
            density = times * weight / total_weight / len(gaps_s) / (2 * spread * gap_s)
            shortest_s = gap_s * (1 - spread)
            longest_s = gap_s * (1 + spread)
            density_steps[shortest_s] = density_steps.get(shortest_s, 0) + density
            density_steps[longest_s] = density_steps.get(longest_s, 0) - density
    return _intervals_of(density_steps, prior_share=prior_weight / total_weight)


def _prior_survival(age_s: float) -> float:
    return pow(1 + age_s / PRIOR_SCALE_S, -PRIOR_SHAPE)


def _intervals_of(density_steps: dict[float, float], prior_share: float) -> list[Interval]:
    ages_s = sorted(density_steps)
    densities = accumulate(density_steps[age_s] for age_s in ages_s)
    intervals = []
    reached = 1.0
    reached_by_prior = prior_share
    for (start_s, end_s), density in zip(pairwise(ages_s), densities, strict=False):
        passed_by_prior = prior_share * _prior_survival(end_s)
        ends_here = density * (end_s - start_s) + reached_by_prior - passed_by_prior
        idle_s = (reached - ends_here / 2) * (end_s - start_s)
        intervals.append(Interval(start_s, reached, ends_here, idle_s))
        reached -= ends_here
        reached_by_prior = passed_by_prior
    intervals.append(Interval(ages_s[-1], reached, ends_here=0, idle_s=0))
    return intervals
