"""Explanations of simulated requests, whose right answers follow from the tests' round costs."""

import re

import pytest

from testbed.report.saved.run import RunRecords, explain_saved_run, read_run
from testbed.util.errors import BadInputError
from tests.support.simulating import simulated

ROOM_FOR_ONE_CONTAINER = """
cluster: {invokers: 1, memory: 128Mi}
functions:
  - {name: a, memory: 128Mi, init: 95ms, run: 99ms}
  - {name: b, memory: 128Mi, init: 95ms, run: 99ms}
load: [{trace: calls.csv}]
"""
MS_PER_UNIT = {"ms": 1, "s": 1000}


@pytest.fixture
def simulate_calls(tmp_path, workload_file):
    """Takes pairs of a time and a function, and returns the run's folder."""

    def simulate(calls):
        lines = "".join(f"{at_s},{function}\n" for at_s, function in calls)
        workload = workload_file(ROOM_FOR_ONE_CONTAINER, calls_csv=f"at_s,function\n{lines}")
        simulated(tmp_path, workload)
        return run_folder_in(tmp_path)

    return simulate


def run_folder_in(parent):
    return next(parent.glob("*/run.json")).parent


def explain(folder, request_id):
    [explanation] = explain_saved_run(folder, request_id, slowest=0)
    return {"headline": explanation.headline, **explanation.parts}


def sum_of_durations_ms(text):
    durations = re.findall(r"([\d.]+) (m?s)\b", text)
    return sum(float(amount) * MS_PER_UNIT[unit] for amount, unit in durations)


def test_a_first_call_waits_for_the_launch_and_the_initialisation(simulate_calls):
    parts = explain(simulate_calls([(0, "a")]), "r1")
    assert parts["headline"].startswith(
        "r1 called a at 0.000 s. It was a cold start: it waited 300 ms"
    )
    assert parts["On arrival"] == "a had no container."
    assert parts["Why cold"] == "a had never had a container."
    assert parts["The wait"].startswith(
        "It waited 200 ms for the launch and 100 ms for a to initialise."
    )


def test_a_cold_start_names_the_eviction_that_caused_it_and_the_one_that_it_caused(simulate_calls):
    parts = explain(simulate_calls([(0, "a"), (2, "b"), (5, "a")]), "r3")
    assert parts["Why cold"].startswith(
        "Its last container, c1 on invoker-0, was evicted at 2.000 s, 3.00 s before the call, "
        "to make room for c2 of b. It had been unused for 1.60 s."
    )
    assert "It took the memory of c2 of b." in parts["The choice"]
    assert "50 ms for that memory to be freed" in parts["The wait"]


def test_a_warm_call_says_what_was_warm_and_a_queued_call_what_it_waited_for(simulate_calls):
    folder = simulate_calls([(0, "a"), (1, "a"), (1.05, "a")])
    warm = explain(folder, "r2")
    assert warm["On arrival"] == "a had 1 container: 1 idle on invoker-0."
    assert "Why cold" not in warm
    queued = explain(folder, "r3")
    assert "50 ms in the queue, while c1 served 1 other call" in queued["The wait"]


def test_the_slowest_request_comes_first(simulate_calls):
    folder = simulate_calls([(0, "a"), (1, "a"), (2, "b"), (3, "b")])
    explanations = explain_saved_run(folder, None, slowest=2)
    assert [explanation.request for explanation in explanations] == ["r3", "r1"]


@pytest.mark.parametrize("request_id", ["r2", "", "é"])
def test_an_unknown_id_is_refused(simulate_calls, request_id):
    folder = simulate_calls([(0, "a")])
    with pytest.raises(BadInputError, match="no request with the id"):
        explain_saved_run(folder, request_id, slowest=0)


@pytest.mark.parametrize("policy", ["ch-p2c", "cas", "adaptive", "openwhisk"])
@pytest.mark.parametrize("workload", ["demo", "faults", "placement/preemption"])
def test_every_explanation_agrees_with_its_row(tmp_path, workload, policy):
    _, rows = simulated(tmp_path, workload, policy, settings=["cluster.stem_cells=1"])
    max_sampled = 300
    positions = range(0, len(rows), 1 + len(rows) // max_sampled)
    records = RunRecords(read_run(run_folder_in(tmp_path)), positions)
    for position in positions:
        row = rows[position]
        parts = records.explain(position).parts
        assert ("Why cold" in parts) == bool(row["cold_reason"])
        assert ("The failure" in parts) == (row["outcome"] != "ok")
        if row["cold_reason"] == "evicted":
            assert re.search(r"was evicted at [\d.]+ s", parts["Why cold"])
        stages = parts["The wait"].partition("At the client")[0]
        waited_ms = sum(float(row[column]) for column in ("queue_ms", "launch_ms", "init_ms"))
        assert sum_of_durations_ms(stages) == pytest.approx(waited_ms, rel=0.01, abs=4), parts


PREWARMING = """
from testbed.policy import Prewarm, cas

def policy():
    def on_tick(cluster):
        if cluster.now in (2, 8):
            yield Prewarm(cluster.functions["b"], reason="b is due")

    return cas(keep_alive=1).replace(on_tick=on_tick, removal_reason=lambda *_: "not due")
"""


@pytest.fixture
def prewarmed_run(tmp_path, workload_file):
    """One prewarm serves a call, and another is evicted unused."""
    calls = "at_s,function\n0,a\n3,b\n8.5,a\n12,b\n"
    (tmp_path / "mine.py").write_text(PREWARMING)
    workload = workload_file(ROOM_FOR_ONE_CONTAINER, calls_csv=calls)
    simulated(tmp_path, workload, str(tmp_path / "mine.py"))
    return run_folder_in(tmp_path)


def test_a_call_is_told_that_its_container_was_launched_ahead_of_it(prewarmed_run):
    assert explain(prewarmed_run, "r2")["The choice"].endswith(
        'c2 was prewarmed at 2.000 s, 1.00 s before the call, by the rule "b is due".'
    )


def test_a_prewarm_that_no_call_used_is_explained(prewarmed_run):
    assert explain(prewarmed_run, "c3") == {
        "headline": "c3 was a container of b on invoker-0.",
        "The launch": 'It was prewarmed at 8.000 s, by the rule "b is due". '
        "It was ready 300 ms later.",
        "Its use": "The records show no call on it.",
        "Its end": "It was evicted at 8.500 s, to make room for c4 of a, "
        'by the rule "not due". It had been unused for 200 ms.',
    }
    assert explain(prewarmed_run, "r4")["Why cold"].endswith('"b is due", and served no call.')
