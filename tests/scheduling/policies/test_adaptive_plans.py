"""The forecast of a gap, and the plan that `adaptive` makes from it."""

from itertools import product
from math import inf
from random import Random

import pytest

from testbed.scheduling.policies.adaptive.gaps import GapForecast, Interval
from testbed.scheduling.policies.adaptive.keep_plan import KeepPlan, Prices

PRICES = Prices(saving_s=0.5, idle_second_s=0.001, launch_cost_s=0.03)


def plan_after(gaps_s, is_timer=False):
    forecast = GapForecast(is_timer)
    for gap_s in gaps_s:
        forecast.add(gap_s)
    return KeepPlan(forecast.intervals(), PRICES)


def test_a_timers_next_call_is_expected_when_it_is_due():
    plan = plan_after([300] * 20)
    assert plan.chance_within(age_s=100, horizon_s=190) < 0.05
    assert plan.chance_within(age_s=295, horizon_s=10) > 0.9
    assert 250 < plan.ready_by_s(age_s=10) < 300
    assert plan.ready_by_s(age_s=600) == inf, "the timer has probably stopped"


def test_a_new_timer_is_expected_at_the_usual_periods():
    assert 250 < plan_after([], is_timer=True).ready_by_s(age_s=200) < 300
    assert plan_after([], is_timer=False).ready_by_s(age_s=200) == inf


def test_random_calls_keep_their_container():
    random = Random(1)
    plan = plan_after([1 + random.expovariate(1 / 60) for _ in range(40)])
    assert plan.remove_at_s(age_s=0) > 180


@pytest.mark.parametrize("seed", range(20))
def test_a_forecast_is_a_probability_distribution(seed):
    random = Random(seed)
    forecast = GapForecast(is_timer=seed % 2)
    for _ in range(random.randrange(200)):
        forecast.add(random.choice([60, 10 ** random.uniform(0, 7)]))
    intervals = forecast.intervals()
    assert all(interval.ends_here >= 0 for interval in intervals)
    assert intervals[-1].reached > 0
    assert sum(interval.ends_here for interval in intervals) + intervals[
        -1
    ].reached == pytest.approx(1)


def expected_gain(intervals, held):
    """The gain of having a container in just these intervals, from having one at the start."""
    gain = 0
    for interval, was_held, is_held in zip(intervals, [True, *held], held, strict=False):
        if is_held:
            gain += PRICES.saving_s * interval.ends_here - PRICES.idle_second_s * interval.idle_s
        if is_held and not was_held:
            gain -= PRICES.launch_cost_s * interval.reached
    return gain


@pytest.mark.parametrize("seed", range(30))
def test_no_other_choice_of_intervals_gains_more_than_the_plan(seed):
    random = Random(seed)
    intervals = []
    reached = 1
    for number in range(8):
        ends_here = reached * random.choice([0.01, 0.2, 0.5])
        intervals.append(
            Interval(100 * number, reached, ends_here, 100 * (reached - ends_here / 2))
        )
        reached -= ends_here
    plan = KeepPlan([*intervals, Interval(800, reached, 0, 0)], PRICES)

    held = []
    has_container = True
    for age_s, *_ in intervals:
        if has_container:
            has_container = plan.remove_at_s(age_s) > age_s
        else:
            has_container = plan.ready_by_s(age_s) <= age_s
        held.append(has_container)
    choices = product([False, True], repeat=8)
    best = max(expected_gain(intervals, choice) for choice in choices)
    assert expected_gain(intervals, held) == pytest.approx(best)
