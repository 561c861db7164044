"""What a keep-alive could reach if it knew every future call. docs/frontier.md has the model.

A call takes an idle container if there is one, and otherwise waits for a new one. So the only
choice is which containers to keep, and a container that no call will take is removed at once.

1. A call takes the container that came free last. Any other choice leaves the same calls warm,
   and idles no less.
2. Keeping a container through a gap saves a cold start, or several if a burst follows. A function
   keeps the gaps whose length for each cold start saved is within a limit. Each limit gives it one
   *plan*.
3. Memory goes first to the function whose next plan saves the most cold starts for each GiB-s.

If a start-up takes no time, no other choice of gaps is better. Otherwise a cold call ends late,
which moves the later gaps. Each plan is played out with those delays, so its figures are exact,
but a plan that no single limit describes could be better.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import pairwise
from math import inf, nextafter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# A function tries a limit below each of its gaps. If that would play more than its share of this
# many calls, it spreads fewer limits over the same range.
MAX_CALLS_PLAYED = 4_000_000
MIN_LIMITS = 10
MIN_LIMIT_S = 0.001

Call = tuple[float, float]  # when it arrives, and for how long it holds a container


@dataclass(frozen=True)
class FunctionCalls:
    """One function's calls in order of arrival, and what its containers cost."""

    calls: Sequence[Call]
    memory_gib: float
    start_up_s: float
    removal_s: float


class Window(NamedTuple):
    """Memory and cold starts count only between these times, as in a run's summary."""

    start_s: float
    end_s: float


class Plan(NamedTuple):
    idle_gib_s: float
    cold_starts: int


def foresight_curve(functions: Sequence[FunctionCalls], window: Window) -> list[Plan]:
    """The best plans for all the functions together, by rising memory."""
    idle_gib_s = 0.0
    cold_starts = 0
    steps = []  # each is the memory that a function's next plan adds, and the cold starts it saves
    for function in functions:
        share = MAX_CALLS_PLAYED // (len(functions) * max(1, len(function.calls)))
        plans = _convex_hull(_plans_of(function, window, limits=max(MIN_LIMITS, share)))
        idle_gib_s += plans[0].idle_gib_s
        cold_starts += plans[0].cold_starts
        steps += [_step(plan, next_plan) for plan, next_plan in pairwise(plans)]

    curve = [Plan(idle_gib_s, cold_starts)]
    for added_gib_s, saved in sorted(steps, key=_price):
        idle_gib_s += added_gib_s
        cold_starts -= saved
        curve.append(Plan(idle_gib_s, cold_starts))
    return curve


def _plans_of(function: FunctionCalls, window: Window, limits: int) -> Iterator[Plan]:
    """The first plan keeps every gap. The last keeps only those that cost less than a restart."""
    savings = _cold_starts_saved(function)
    lowest_s = max(MIN_LIMIT_S, function.start_up_s + function.removal_s)
    plan, max_cost_s = _play(function, savings, window, limit_s=inf)
    yield plan
    can_try_all = len(function.calls) <= limits
    ratio = 1.0 if can_try_all else max(1.0, max_cost_s / lowest_s) ** (1 / limits)
    while max_cost_s > lowest_s:
        limit_s = max(lowest_s, nextafter(max_cost_s, 0) / ratio)
        plan, max_cost_s = _play(function, savings, window, limit_s)
        yield plan


def _cold_starts_saved(function: FunctionCalls) -> list[float]:
    """For each call, an estimate of how many cold starts a container that is kept for it saves.

    Besides that call, the container can serve those that come while a new one would be late.
    """
    arrivals_s, durations_s = np.reshape(function.calls, (-1, 2)).T
    warm_ends_s = arrivals_s + durations_s
    cold_ends_s = warm_ends_s + function.start_up_s
    following = arrivals_s.searchsorted(cold_ends_s) - arrivals_s.searchsorted(warm_ends_s)
    servable = np.ceil(function.start_up_s / np.maximum(durations_s, MIN_LIMIT_S))
    return list((1 + np.minimum(following, servable)).tolist())


def _play(
    function: FunctionCalls, savings: list[float], window: Window, limit_s: float
) -> tuple[Plan, float]:
    """Serve the calls, keeping each gap that costs up to `limit_s` for each cold start it saves.

    Also return the highest cost of any gap that was kept.
    """
    counted_from_s = window.start_s
    busy_until_s: list[float] = []  # a heap
    idle_since_s: list[float] = []  # a stack, with the latest on top
    removed_at_s: list[float] = []
    launched_at_s: list[float] = []
    idle_s = 0.0
    max_cost_s = 0.0
    for (arrival_s, duration_s), saved in zip(function.calls, savings, strict=True):
        while busy_until_s and busy_until_s[0] <= arrival_s:
            idle_since_s.append(heappop(busy_until_s))
        gap_s = arrival_s - max(idle_since_s[-1], counted_from_s) if idle_since_s else inf
        cost_s = gap_s / saved
        if idle_since_s and cost_s <= limit_s:
            idle_since_s.pop()
            if gap_s > 0:  # A gap in the warm-up is negative.
                idle_s += gap_s
            if cost_s > max_cost_s:
                max_cost_s = cost_s
            heappush(busy_until_s, arrival_s + duration_s)
        else:  # Any container on the stack was in fact removed when it came free.
            removed_at_s += idle_since_s
            idle_since_s.clear()
            launched_at_s.append(arrival_s)
            heappush(busy_until_s, arrival_s + function.start_up_s + duration_s)
    removed_at_s += idle_since_s + busy_until_s

    idle_s += time_within(Window(counted_from_s, inf), launched_at_s, function.start_up_s)
    idle_s += time_within(window, removed_at_s, function.removal_s)
    cold_starts = sum(at_s >= counted_from_s for at_s in launched_at_s)
    return Plan(idle_s * function.memory_gib, cold_starts), max_cost_s


def time_within(window: Window, starts_s: ArrayLike, length_s: ArrayLike) -> float:
    """How much of the spans that begin at these times lies within the window, in all."""
    ends_s = np.add(starts_s, length_s)
    return float(np.sum(np.clip(ends_s, *window) - np.clip(starts_s, *window)))


def _convex_hull(plans: Iterable[Plan]) -> list[Plan]:
    """The plans by rising memory, in which each cold start saved costs no less than the last."""
    hull: list[Plan] = []
    for plan in sorted(plans):
        if hull and plan.cold_starts >= hull[-1].cold_starts:
            continue
        while len(hull) > 1 and _price(_step(hull[-1], plan)) < _price(_step(hull[-2], hull[-1])):
            hull.pop()
        hull.append(plan)
    return hull


def _step(plan: Plan, next_plan: Plan) -> tuple[float, int]:
    return next_plan.idle_gib_s - plan.idle_gib_s, plan.cold_starts - next_plan.cold_starts


def _price(step: tuple[float, int]) -> float:
    added_gib_s, saved = step
    return added_gib_s / saved
