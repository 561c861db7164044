"""The keep-alive parts that can replace any policy's own."""

import pytest

from testbed.scheduling.core.commands import Create, Remove
from testbed.scheduling.loading.sources import BUILT_IN_POLICIES
from testbed.scheduling.policies.parts.histogram import IdleTimes
from tests.scheduling.rig import QUEUEING_POLICIES, Rig
from tests.support.simulating import simulated


def call_cold(rig, function, startup_s):
    """Makes a call that needs a launch, and returns the containers that the launch evicted."""
    commands = rig.arrive(function)
    victims = [command.container for command in commands if isinstance(command, Remove)]
    for victim in victims:
        rig.gone(victim)
    launched = rig.commands[-1].container
    rig.wait(startup_s)
    rig.boot(launched)
    rig.finish(launched)
    return victims


@pytest.mark.parametrize(
    ("calls", "startup_s", "mebibytes", "victim"),
    [(1, 1, 128, "c1"), (3, 1, 128, "c2"), (1, 3, 128, "c2"), (1, 1, 32, "c2")],
)
def test_greedy_dual_keeps_the_frequent_the_slow_and_the_small(calls, startup_s, mebibytes, victim):
    rig = Rig("cas:keep=greedy-dual", slots=2)
    rig.deploy("f", mebibytes)
    call_cold(rig, "f", startup_s)
    for _ in range(calls - 1):
        rig.call("f")
    call_cold(rig, "g", 2)
    assert call_cold(rig, "h", 1) == [victim]


def test_greedy_duals_clock_ages_a_favourite_out_and_counts_start_afresh():
    rig = Rig("cas:keep=greedy-dual", slots=2)
    call_cold(rig, "f", 3.5)
    evicted = [call_cold(rig, function, 1) for function in "ghghg"]
    assert evicted == [[], ["c2"], ["c3"], ["c4"], ["c1"]]


def test_under_greedy_dual_nothing_expires():
    rig = Rig("cas:keep=greedy-dual")
    rig.call()
    rig.wait(10**6)
    assert rig.phases() == {"c1": "paused"}


@pytest.mark.parametrize(
    ("idle_minutes", "window_minutes"),
    [
        ([], (0, 240)),
        ([10.5] * 20, (9, 12.1)),
        ([0.2] * 20, (0, 1.1)),
        ([1] * 4 + [10] * 95 + [100], (9, 12.1)),
        (range(48), (1.8, 52.8)),
        (range(49), (0, 240)),
        ([300] * 20, (0, 240)),
    ],
)
def test_the_histograms_windows(idle_minutes, window_minutes):
    idle = IdleTimes()
    for minutes in idle_minutes:
        idle.add(minutes * 60)
    assert (idle.prewarm_s / 60, idle.keep_until_s / 60) == pytest.approx(window_minutes)


def test_histogram_unloads_prewarms_and_gives_up():
    rig = Rig("cas:keep=histogram")
    rig.call()
    rig.wait(630)
    rig.call()
    assert rig.wait(1) == [Remove("i0", "c1")]
    rig.gone("c1")
    assert rig.wait(538) == []
    assert rig.wait(2) == [Create("i0", "c2", "f")]
    rig.boot("c2")
    assert Remove("i0", "c2") not in rig.wait(184)
    assert rig.wait(2) == [Remove("i0", "c2")]
    assert rig.gone("c2") + rig.wait(10**5) == []


@pytest.mark.parametrize("name", ["cas", "knative"])
def test_keep_alive_is_the_range_of_the_histogram(name):
    rig = Rig(f"{name}:keep=histogram,keep_alive=20s")
    rig.call()
    assert Remove("i0", "c1") not in rig.wait(19)
    assert Remove("i0", "c1") in rig.wait(2)


@pytest.mark.parametrize(("range_minutes", "window_minutes"), [(10, (0, 10)), (11, (9, 12.1))])
def test_a_histogram_learns_only_the_idle_times_within_its_range(range_minutes, window_minutes):
    idle = IdleTimes(range_minutes * 60)
    idle.add(630)
    assert (idle.prewarm_s / 60, idle.keep_until_s / 60) == pytest.approx(window_minutes)


def test_an_evicted_prewarm_is_not_repeated():
    rig = Rig("cas:keep=histogram", slots=1)
    rig.call()
    rig.wait(630)
    rig.call()
    rig.wait(1)
    rig.gone("c1")
    rig.wait(540)
    rig.boot("c2")
    rig.call("g")
    assert not any(isinstance(command, Create) for command in rig.wait(300))


@pytest.mark.parametrize("name", QUEUEING_POLICIES)
@pytest.mark.parametrize("keep", ["lru", "greedy-dual", "histogram"])
def test_every_part_works_with_every_policy(tmp_path, name, keep):
    summary, _ = simulated(tmp_path, "quick", f"{name}:keep={keep}")
    assert summary.valid
    assert summary.requests.failed == 0
    assert summary.evictions > 0
    assert summary.provenance.policy_parameters["keep"] == keep


@pytest.mark.parametrize(("parameters", "phase"), [("", "paused"), ("keep='x'", "removing")])
def test_a_users_policy_takes_a_part_unless_it_has_a_keep_parameter(tmp_path, parameters, phase):
    path = tmp_path / "mine.py"
    path.write_text(f"from testbed.policy import cas\ndef policy({parameters}): return cas()")
    rig = Rig(f"{path}:keep=greedy-dual")
    rig.call()
    rig.wait(601)
    assert rig.phases() == {"c1": phase}


@pytest.mark.parametrize("name", BUILT_IN_POLICIES)
def test_histogram_has_a_timers_container_ready_under_every_policy(tmp_path, workload_file, name):
    timer = """
        functions: [{name: f, run: 3s}]
        load: [{function: f, pattern: periodic, every: 200s, duration: 2000s}]
    """
    summary, rows = simulated(tmp_path, workload_file(timer), f"{name}:keep=histogram")
    assert "cold" not in [row["start"] for row in rows[2:]]
    assert summary.containers_created <= 12


def test_under_greedy_dual_one_use_reprices_all_of_a_functions_containers():
    rig = Rig("cas:keep=greedy-dual", slots=3)
    rig.arrive("f")
    rig.arrive("f")
    rig.wait(1)
    rig.boot("c1")
    rig.boot("c2")
    rig.finish("c1")
    rig.finish("c2")
    call_cold(rig, "g", 4)
    assert {rig.call("f").container for _ in range(3)} == {"c2"}
    assert call_cold(rig, "h", 1) == ["c3"]
