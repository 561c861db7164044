"""Each of a soak's promises can be broken."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from testbed.experiments.soak.evidence import (
    AsyncOutcome,
    Evidence,
    ProcessUsage,
    Restarts,
    Stored,
)
from testbed.experiments.soak.judge import Soak, judge
from testbed.results.recovery import FaultOutcome
from testbed.results.summary import Summary

RUN_FILE = Path(__file__).parents[2] / "released/run-format-1.json"
RUN = msgspec.json.decode(RUN_FILE.read_bytes(), type=Summary)
MB = 10**6
IDLE = ProcessUsage(memory=50 * MB, threads=8, descriptors=16, pid=7)
EMPTY = Stored(records=0, async_results=0, activations=0, disk_bytes=MB)
FULL = Stored(records=50_000, async_results=10_000, activations=1000, disk_bytes=30 * MB)
LONG_FULL = Stored(records=10**6, async_results=10**5, activations=10**4, disk_bytes=30 * MB)
changed = msgspec.structs.replace


def one_round(recovered_s=1.0, problems=()):
    faults = [FaultOutcome("kill invoker-0", 3.0, 2, 0.1, 0.0, recovered_s)]
    return {"rounds": [changed(RUN, faults=faults, problems=problems)]}


def usage(process="invoker-0", after_round=4, **fields):
    by_round = [IDLE] * 4
    by_round[after_round - 1] = changed(IDLE, **fields)
    return {"usage": {process: by_round}}


def async_call(ran=1, **fields):
    outcome = replace(AsyncOutcome(3, "r1", "ok", result_number=3), **fields)
    return {"async_outcomes": [outcome], "executions": Counter([3] * ran)}


HEALTHY = Evidence(
    **one_round(),
    **usage(),
    **async_call(),
    stored=[EMPTY] * 4,
    restarts=Restarts(injected=1, down_s=[0.5], ready_containers=2, adopted_containers=2),
)
ASYNC = "Every async"
TWICE = "None ran"
LEAK = "Memory, threads"


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        ({}, None),
        (one_round(problems=["1 of 100 requests got no reply"]), "Every request"),
        ({"async_outcomes": []}, ASYNC),
        ({"async_outcomes": HEALTHY.async_outcomes * 2}, ASYNC),
        (async_call(state="missing"), ASYNC),
        (async_call(state="running"), ASYNC),
        (async_call(has_changed=True), ASYNC),
        (async_call(activation_state="missing"), ASYNC),
        (async_call(result_number=6), ASYNC),
        (async_call(attempts=2), ASYNC),
        (async_call(ran=0), ASYNC),
        (async_call(ran=0, state="failed"), None),
        (async_call(ran=2), TWICE),
        (async_call(ran=2, is_event=True), TWICE),
        (async_call(ran=2, is_event=True, attempts=2), None),
        (async_call(ran=3, is_event=True, attempts=2), TWICE),
        ({"executions": Counter([3, 9, 9])}, TWICE),
        ({"successes": {9}}, TWICE),
        ({"unexplained_failures": ["r2 to f: timeout"]}, "Only faults"),
        ({"async_refusals": ["f: queue_full"]}, "Only faults"),
        (one_round(recovered_s=None), "It recovers"),
        ({"restarts": Restarts()}, "A killed"),
        ({"restarts": Restarts(injected=1, ready_containers=2)}, "A killed"),
        ({"leftovers": ["1 container at the end"]}, "Nothing is"),
        (usage(memory=61 * MB), LEAK),
        (usage(threads=25), LEAK),
        (usage(descriptors=21), LEAK),
        (usage("supervisor", memory=61 * MB), LEAK),
        (usage("scheduler", 3, memory=61 * MB), LEAK),
        (usage("scheduler", 3, threads=9), LEAK),
        (usage("scheduler", 3, pid=8), LEAK),
        (usage("scheduler", 4, pid=8), None),
        (usage("scheduler", 3, memory=85 * MB) | {"stored": [EMPTY, FULL, FULL, FULL]}, None),
        (usage("scheduler", 3, memory=61 * MB) | {"stored": [FULL] + [LONG_FULL] * 3}, LEAK),
        ({"usage": {"invoker-0": [IDLE] * 3}}, LEAK),
        ({"stored": [EMPTY] * 3}, LEAK),
        ({"stored": [FULL] * 3 + [changed(LONG_FULL, disk_bytes=40 * MB)]}, "The state"),
    ],
)
def test_the_verdict_names_what_was_broken(change, broken):
    soak = judge(replace(HEALTHY, **change), seed=1)
    titles = [promise.title for promise in soak.promises if not promise.kept]
    assert [" ".join(title.split()[:2]) for title in titles] == ([broken] if broken else [])
    assert soak.passes == (broken is None)


def test_a_soak_file_without_the_later_fields_still_opens():
    stored = """{"format": 1, "seed": 1, "passes": true, "promises": [], "faults": [],
        "usage": {"scheduler": [{"memory": 5, "threads": 1, "descriptors": 9}]}}"""
    assert msgspec.json.decode(stored, type=Soak).usage["scheduler"][0].memory == 5
