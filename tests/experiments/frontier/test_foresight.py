"""Foresight, against every possible schedule and against the simulator."""

from collections import defaultdict
from itertools import product
from math import inf
from random import Random

import pytest
from msgspec.structs import replace

from testbed.experiments.frontier.calls import foresight_for
from testbed.experiments.frontier.foresight import FunctionCalls, Window, foresight_curve
from testbed.platforms.costs import Operation
from testbed.workload.loader import read_workload
from tests.support.simulating import PLAIN_COSTS, simulated

# Operations use no core, so they never slow each other down.
STEADY_COSTS = replace(PLAIN_COSTS, launch=Operation(200, cores=0), removal=Operation(50, cores=0))
ROOMY = "cluster: {invokers: 1, memory: 64Gi, launch_limit: 100, pause_after: 24h}\n"


def schedules(function, window, calls, containers=()):
    """The idle seconds and cold starts of every way to serve the calls, in any container."""

    def within(start_s, end_s):
        return max(0, min(end_s, window.end_s) - max(start_s, window.start_s))

    if not calls:
        yield sum(within(free_s, free_s + function.removal_s) for free_s in containers), 0
        return
    (arrival_s, duration_s), *later = calls
    idle = [free_s for free_s in containers if free_s <= arrival_s]
    for free_s in idle:
        others = [other for other in containers if other != free_s]
        for idle_s, cold in schedules(function, window, later, [*others, arrival_s + duration_s]):
            yield idle_s + within(free_s, arrival_s), cold

    # The call is cold only if every container that had come free was removed.
    ready_s = arrival_s + function.start_up_s
    spent_s = max(0, ready_s - max(arrival_s, window.start_s))
    spent_s += sum(within(free_s, free_s + function.removal_s) for free_s in idle)
    busy = [free_s for free_s in containers if free_s > arrival_s]
    for idle_s, cold in schedules(function, window, later, [*busy, ready_s + duration_s]):
        yield idle_s + spent_s, cold + (arrival_s >= window.start_s)


def brute_force(functions, window):
    """Every amount of idle memory that is possible, by the number of cold starts."""
    each = [
        {(idle_s * f.memory_gib, cold) for idle_s, cold in schedules(f, window, f.calls)}
        for f in functions
    ]
    possible = defaultdict(list)
    for choice in product(*each):
        possible[sum(cold for _, cold in choice)].append(sum(idle for idle, _ in choice))
    return possible


def small_case(seed, start_up_s):
    random = Random(seed)
    functions = []
    for count in (6, 4):
        calls = [(random.uniform(0, 100), random.expovariate(1 / 8)) for _ in range(count)]
        memory_gib = random.choice([0.125, 0.5, 2])
        functions.append(FunctionCalls(sorted(calls), memory_gib, start_up_s, removal_s=0.3))
    end_s = max(at_s + length_s for function in functions for at_s, length_s in function.calls)
    return functions, Window(random.choice([0, 25]), end_s)


@pytest.mark.parametrize("seed", range(30))
def test_with_instant_start_ups_no_schedule_is_better(seed):
    functions, window = small_case(seed, start_up_s=0)
    least = {cold: min(idle) for cold, idle in brute_force(functions, window).items()}
    curve = {plan.cold_starts: plan.idle_gib_s for plan in foresight_curve(functions, window)}
    assert min(curve) == min(least)
    assert min(curve.values()) == pytest.approx(min(least.values()))
    assert curve == pytest.approx({cold: least[cold] for cold in range(min(curve), max(curve) + 1)})


@pytest.mark.parametrize("seed", range(30))
def test_with_slow_start_ups_each_plan_is_possible_and_close_to_the_best(seed):
    functions, window = small_case(seed, start_up_s=1)
    possible = brute_force(functions, window)
    one_start_up_each_gib_s = sum(function.memory_gib for function in functions)
    for plan in foresight_curve(functions, window):
        amounts = possible[plan.cold_starts]
        assert min(abs(amount - plan.idle_gib_s) for amount in amounts) < 1e-9
        assert plan.idle_gib_s <= min(amounts) + 2 * one_start_up_each_gib_s


def test_calls_that_come_during_a_start_up_are_cold_too():
    bursts = [(start_s + 0.1 * call, 0.01) for start_s in (0, 100) for call in range(5)]
    function = FunctionCalls(bursts, memory_gib=1, start_up_s=1, removal_s=0)
    least, *_, most = foresight_curve([function], Window(0, inf))
    assert least == pytest.approx((10, 10))
    assert most == pytest.approx((5 + 100 - 1.41 + 4 * 0.09, 5))  # One container serves a burst.


def test_a_long_gap_before_a_burst_is_kept_before_a_shorter_one_before_a_lone_call():
    calls = [(0, 0.01), (100, 0.01), *((300 + 0.1 * call, 0.01) for call in range(5))]
    function = FunctionCalls(calls, memory_gib=1, start_up_s=1, removal_s=0)
    curve = foresight_curve([function], Window(0, inf))
    assert [plan.cold_starts for plan in curve] == [7, 2, 1]
    possible = brute_force([function], Window(0, inf))
    assert curve == [pytest.approx((min(possible[cold]), cold)) for cold in (7, 2, 1)]


def test_a_large_function_tries_few_limits_and_still_reaches_both_ends(monkeypatch):
    random = Random(1)
    calls = sorted((random.uniform(0, 20_000), 0.5) for _ in range(200))
    functions = [FunctionCalls(calls, memory_gib=1, start_up_s=0, removal_s=0.1)]
    exact = foresight_curve(functions, Window(0, inf))
    monkeypatch.setattr("testbed.experiments.frontier.foresight.MAX_CALLS_PLAYED", 0)
    coarse = foresight_curve(functions, Window(0, inf))
    assert 5 < len(coarse) <= 12 < len(exact)
    assert (coarse[0], coarse[-1]) == (pytest.approx(exact[0]), pytest.approx(exact[-1]))


def every(period, function="f"):
    return f"{{function: {function}, pattern: periodic, every: {period}, duration: 5m}}"


CASES = {
    "two sizes": f"""
functions: [{{name: f, memory: 1Gi, init: 1s, run: 2s}}, {{name: g, memory: 256Mi, run: 1s}}]
load: [{every("20s")}, {every("45s", "g")}]""",
    "overlaps": f"functions: [{{name: f, run: 2s}}]\nload: [{every('20s')}, {every('40s')}]",
    "a chain and a timer": f"""
functions:
  - {{name: f, run: 1s, calls: [{{function: g, count: 3, wait: false}}]}}
  - {{name: g, run: 2s}}
  - {{name: timed, run: 1s, every: 70s}}
load: [{every("20s")}]""",
    "a minimum": f"""
functions: [{{name: f, run: 2s, min_containers: 1}}]
load: [{every("20s")}, {every("40s")}]""",
}


@pytest.mark.parametrize("case", CASES)
def test_the_ends_are_what_the_simulator_gives_for_keeping_nothing_and_everything(
    tmp_path, workload_file, case
):
    path = workload_file(ROOMY + CASES[case])
    least, *_, most = foresight_for(read_workload(path), 1, STEADY_COSTS)
    nothing, _ = simulated(tmp_path, path, "ch-p2c:keep_alive=0s", costs=STEADY_COSTS)
    everything, _ = simulated(tmp_path, path, "ch-p2c:keep_alive=1h", costs=STEADY_COSTS)
    assert least.cold_starts == nothing.cold_starts
    assert least.idle_gib_s == pytest.approx(nothing.idle_gib_s, rel=0.01, abs=0.02)
    assert most.cold_starts == everything.cold_starts
    assert most.idle_gib_s <= everything.idle_gib_s + 0.02  # It keeps nothing after a last call.


def test_a_container_from_the_warm_up_is_free_until_the_first_counted_call(tmp_path, workload_file):
    functions = "warmup: 50s\nfunctions: [{name: f, run: 2s}]\n"
    path = workload_file(f"{ROOMY}{functions}load: [{every('20s')}]")
    least, *_, most = foresight_for(read_workload(path), 1, STEADY_COSTS)
    everything, _ = simulated(tmp_path, path, "ch-p2c:keep_alive=1h", costs=STEADY_COSTS)
    assert least.cold_starts == everything.requests.ok - 1
    assert most == pytest.approx((everything.idle_gib_s, 0), abs=0.001)


def test_calls_that_share_a_container_share_its_cold_start(workload_file):
    functions = "functions: [{name: f, memory: 1Gi, run: 2s, concurrency: 2}]\n"
    load = f"load: [{every('100s')}, {every('100s')}, {every('100s')}]"
    least, *_, most = foresight_for(read_workload(workload_file(functions + load)), 1, STEADY_COSTS)
    assert (least.cold_starts, most.cold_starts) == (6, 2)
