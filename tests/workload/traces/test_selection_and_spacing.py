"""Choosing a trace's functions, spacing their calls, and what a policy is told of triggers."""

from itertools import pairwise

import msgspec
import pytest

from testbed.functions.package import Package
from testbed.results.folder import save_files
from testbed.util.errors import BadInputError
from testbed.workload.loader import read_workload
from testbed.workload.overrides import Overrides
from testbed.workload.saved_copy import copy_files, digest
from testbed.workload.schedule import draw_schedule
from testbed.workload.traces.per_minute import DURATION_COLUMNS

# Each row has a function of the app `a`, a trigger, and the calls in each of 15 minutes.
ROWS = [
    ("busy", "http", [300] * 15),
    ("often", "Timer", [4] * 15),
    ("rare", "timer", [1, 0, 0, 0, 0] * 3),
    ("both", "http", [1] + [0] * 14),
    ("both", "queue", [0, 2] + [0] * 13),
    ("odd", "kafka", [0] * 14 + [1]),
]


def counts_csv(has_triggers):
    rows = [("HashFunction", "Trigger", range(1, 16)), *ROWS]
    apps = ["HashApp"] + ["a"] * len(ROWS)
    lines = []
    for app, (function, trigger, counts) in zip(apps, rows, strict=True):
        labels = [app, function, trigger] if has_triggers else [app, function]
        lines.append(",".join(map(str, [*labels, *counts])))
    return "\n".join(lines)


DURATIONS = f"HashApp,HashFunction,{','.join(DURATION_COLUMNS)}\na,busy,1,2,3,4,5,6,7"
FILES = {
    "2019/invocations.csv": counts_csv(has_triggers=True),
    "2019/durations.csv": DURATIONS,
    "2019/memory.csv": "HashApp,HashFunction,AverageAllocatedMb\na,busy,512",
    "bare/invocations.csv": counts_csv(has_triggers=False),
    "bare/durations.csv": DURATIONS,
    "2021.csv": "app,func,end_timestamp,duration\na,f,1,1\na,f,2,1\na,f,90,1\na,g,91,1\na,g,92,1",
    "plain.csv": "at_s,function\n1,f\n2,f\n3,g",
}
OWN_FUNCTIONS = "functions: [{name: f}, {name: g}]"


@pytest.fixture
def read(tmp_path, workload_file):
    save_files(tmp_path, {name: text.encode() for name, text in FILES.items()})

    def read_trace_workload(keys="", trace="2019", functions="", settings=()):
        path = workload_file(f"load: [{{trace: '{trace}', {keys}}}]\n{functions}")
        return read_workload(path, Overrides(settings))

    return read_trace_workload


def times_of(workload, function, seed=1):
    return [call.at_s for call in draw_schedule(workload, seed) if call.function == function]


def triggers_of(workload):
    return {name: package.spec().trigger for name, package in workload.packages.items()}


@pytest.mark.parametrize(
    ("trace", "keys", "chosen"),
    [
        ("2019", "min_calls: 60", "a-busy a-often"),
        ("2019", "min_calls: 3, max_calls: 3", "a-both a-rare"),
        ("2019", "max_calls: 1, from: 10m", "a-odd a-rare"),
        ("2019", "triggers: timer", "a-often a-rare"),
        ("2019", "triggers: [queue, others]", "a-both a-odd"),
        ("2019", "triggers: [timer], max_calls: 10, sample: 1", "a-rare"),
        ("2021.csv", "min_calls: 3", "a-f"),
        ("2021.csv", "min_calls: 2, from: 1m", "a-g"),
        ("plain.csv", "max_calls: 1, sample: 1", "g"),
    ],
)
def test_functions_are_chosen_in_the_window_and_before_the_sample(read, trace, keys, chosen):
    workload = read(keys, trace, OWN_FUNCTIONS)
    assert sorted({call.function for call in draw_schedule(workload, 1)}) == chosen.split()


@pytest.mark.parametrize(
    ("trace", "keys", "problem"),
    [
        ("2019", "triggers: [timers]", "unknown trigger 'timers'; did you mean 'timer'"),
        ("2019", "triggers: storage", "leaves no function .* have http, others, queue and timer"),
        ("2019", "min_calls: 5, max_calls: 4", "`min_calls` is over `max_calls`"),
        ("2019", "min_calls: 5000", "meets `min_calls`; .* have 1 to 4,500 calls"),
        ("2019", "arrivals: regular", "arrivals"),
        ("bare", "triggers: timer", "no Trigger column"),
        ("bare", "arrivals: auto", "no Trigger column"),
        ("2021.csv", "arrivals: even", "remove `arrivals`"),
        ("2021.csv", "max_calls: 1", "have 2 to 3 calls"),
        ("plain.csv", "triggers: http", "remove `triggers`"),
        ("plain.csv", "init_per_gib: 1s", "defines no functions"),
    ],
)
def test_a_key_that_cannot_be_honoured_is_refused(read, trace, keys, problem):
    with pytest.raises(BadInputError, match=problem):
        read(keys, trace, OWN_FUNCTIONS)


@pytest.mark.parametrize(("skip", "speedup"), [("0m", 1), ("3m", 7)])
def test_even_calls_come_on_their_period_and_in_order(read, skip, speedup):
    workload = read(f"arrivals: even, from: {skip}, speedup: {speedup}")
    times_s = [call.at_s for call in draw_schedule(workload, 1)]
    assert len(times_s) == workload.expected_requests
    assert times_s == sorted(times_s)  # Some of `busy`'s calls slip into the next minute.
    for function, period_s in [("a-often", 15), ("a-rare", 300)]:
        calls = enumerate(times_of(workload, function))
        offsets_s = [at_s * speedup - number * period_s for number, at_s in calls]
        assert 0 < max(offsets_s) - min(offsets_s) < 1


def test_a_phase_depends_on_the_seed_and_not_on_the_other_functions(read):
    workload = read("arrivals: even, triggers: timer")
    first_calls_s = sorted(times_of(workload, "a-rare", seed)[0] for seed in range(10))
    assert max(later - earlier for earlier, later in pairwise(first_calls_s)) > 2
    among_all_s = times_of(read("arrivals: even"), "a-rare")
    assert times_of(workload, "a-rare") == pytest.approx(among_all_s, abs=1)


def test_auto_moves_only_the_timers_and_says_so(read):
    random, auto = read(), read(settings=["load.0.arrivals=auto"])
    assert times_of(auto, "a-busy") == times_of(random, "a-busy")
    assert times_of(auto, "a-often") == times_of(read("arrivals: even"), "a-often")
    durations = [
        sorted((call.function, call.duration_s) for call in draw_schedule(workload, 1))
        for workload in (random, auto)
    ]
    assert durations[0] == durations[1]
    assert "2 functions with a timer" in auto.traces[0].notes[1]
    assert "an assumption, not data" in auto.traces[0].notes[1]


def test_init_follows_memory(read):
    workload = read("init: 100ms, init_per_gib: 2s")
    init_s = {function.name: function.init for function in workload.file.functions}
    assert (init_s["a-busy"], init_s["a-rare"]) == (1.1, 0.6)


def test_a_trigger_comes_from_the_key_then_the_timer_then_the_trace(read):
    functions = """functions:
    - {name: a-busy, trigger: event, every: 1m}
    - {name: a-odd, cron: '* * * * *'}
    - {name: a-rare}
    - {name: plain}"""
    assert triggers_of(read(functions=functions)) == {
        "a-busy": "event",
        "a-odd": "timer",
        "a-rare": "timer",
        "a-often": "timer",
        "a-both": "queue",
        "plain": "",
    }
    with pytest.raises(BadInputError, match="unknown trigger 'htp'; did you mean 'http'"):
        read(functions="functions: [{name: f, trigger: htp}]")


def test_a_traces_triggers_change_no_digest_and_no_revision(read):
    labelled, bare = read("arrivals: random, memory: 64Mi"), read("memory: 64Mi", "bare")
    assert digest(labelled) == digest(bare)
    assert digest(read("arrivals: auto, memory: 64Mi")) != digest(bare)
    package = labelled.packages["a-rare"]
    assert package.spec().revision == bare.packages["a-rare"].spec().revision
    assert msgspec.json.decode(msgspec.json.encode(package), type=Package).trigger == "timer"


@pytest.mark.parametrize("arrivals", ["random", "even", "auto"])
def test_a_saved_copy_has_the_same_arrivals_and_triggers(read, tmp_path, arrivals):
    workload = read(f"arrivals: {arrivals}, from: 1m, max_calls: 99, speedup: 3, init_per_gib: 1s")
    save_files(tmp_path / "copy", copy_files(workload))
    copy = read_workload(str(tmp_path / "copy" / "workload.yaml"))
    assert draw_schedule(copy, 2) == draw_schedule(workload, 2)
    assert triggers_of(copy) == triggers_of(workload)
    assert digest(copy) == digest(workload)
