"""Simulations of a recording, and of a locustfile's run."""

import json
import shutil
from pathlib import Path
from tempfile import mkdtemp

import pytest

from testbed.cli.run_options import RunOptions
from testbed.experiments.simulated import simulate
from testbed.scheduling.core.records import RequestRecord
from testbed.scheduling.loading.catalog import make_policy
from testbed.scheduling.policies.adaptive.history import UsageHistory
from testbed.sim.simulation import Simulation
from testbed.util.errors import BadInputError
from testbed.workload.run_plan import plan_run
from tests.support.driver import rows_of
from tests.support.simulating import PLAIN_COSTS

RELEASED_RUN = Path(__file__).parents[2] / "released" / "stored" / "live-run"
WORKLOAD = """
cluster: {invokers: 1, memory: 1Gi}
policy: cas
functions:
- {name: f, memory: 128Mi, init: 100ms, min_containers: 0, network: bridge}
- {name: g, memory: 128Mi, min_containers: 0}
load: [{trace: calls.jsonl}]
"""
CHAINS = """
cluster: {invokers: 2, memory: 512Mi}
policy: cas
functions:
- {name: front, memory: 128Mi, init: 200ms, run: 10ms,
   calls: [{function: back, count: 2}, {function: mail, wait: false}]}
- {name: back, memory: 128Mi, init: 100ms, run: 30ms}
- {name: mail, memory: 64Mi, run: 300ms}
- {name: tick, memory: 64Mi, run: 5ms, every: 3s}
load: [{function: front, pattern: bursts, size: 2, every: 4s, duration: 10s}]
"""


def load(folder, *settings, sim=True):
    return RunOptions(str(folder), sim=sim, settings=list(settings)).load_workload()


@pytest.fixture
def replay(tmp_path):
    """Simulates a folder as `run --sim` does. Returns the summary and the new run's folder."""

    def replay(folder, *settings):
        workload = load(folder, *settings)
        out = Path(mkdtemp(dir=tmp_path))
        return simulate(plan_run(workload, workload.file.policy, 1), out, PLAIN_COSTS), out

    return replay


@pytest.fixture
def recording(tmp_path):
    def write(*calls, **header):
        lines = [{"format": 1, "length_s": 60} | header, *calls]
        (tmp_path / "calls.jsonl").write_text("\n".join(map(json.dumps, lines)))
        (tmp_path / "workload.yaml").write_text(WORKLOAD)
        return tmp_path

    return write


def call(at_s, function="f", run_s=0.5, **fields):
    return {"at_s": at_s, "function": function, "run_s": run_s, **fields}


def warm(count, idle_s=5):
    return [{"function": "f", "invoker": "invoker-0", "idle_s": idle_s}] * count


def as_locust_run(folder):
    path = folder / "workload.yaml"
    before_load, _, _ = path.read_text().partition("load:")
    path.write_text(f"{before_load}locust: {{file: locust/gone.py}}\n")
    return folder


def columns(folder, *names):
    return [tuple(row[name] for name in names) for row in rows_of(folder)]


def test_each_call_has_its_own_time_and_a_replays_folder_replays_alike(recording, replay, capsys):
    summary, out = replay(recording(call(2, run_s=0.25), call(1), call(3, "g")))
    assert columns(out, "intended_s", "function", "init_ms", "run_ms") == [
        ("1.0", "f", "105.0", "500.0"),
        ("2.0", "f", "0.0", "250.0"),
        ("3.0", "g", "5.0", "500.0"),
    ]
    assert summary.offered_rps == 3 / 60
    assert any(note.startswith("No cold start of g was seen") for note in summary.notes)
    assert capsys.readouterr().err == ""
    again, again_out = replay(out)
    assert rows_of(again_out) == rows_of(out)
    assert again.provenance.workload_digest == summary.provenance.workload_digest


@pytest.mark.parametrize(
    ("recorded_minimum", "settings", "cold_starts"),
    [
        (0, [], 1),
        (0, ["functions.f.keep_alive=4s"], 3),  # They had been idle for 5 s.
        (0, ["functions.f.min_containers=1"], 1),  # The minimum is one of them.
        (0, ["functions.*.min_containers=3"], 0),
        (0, ["load.0.from=500ms"], 3),
        (2, [], 3),  # They were there only for a minimum, which this workload lacks.
    ],
)
def test_it_begins_with_the_containers_that_its_settings_would_have_kept(
    recording, replay, recorded_minimum, settings, cold_starts
):
    burst = [call(1, run_s=2)] * 3
    folder = recording(*burst, containers=warm(2), min_containers={"f": recorded_minimum})
    summary, _ = replay(folder, *settings)
    assert summary.cold_starts == cold_starts


def test_a_policy_learns_from_earlier_calls_but_not_that_warm_containers_took_no_time(recording):
    earlier = [["f", "invoker-0", 5, 0.75, 0.25, 0.5], ["deleted", "invoker-0", 4, 1, 0, 1]]
    workload = load(recording(call(1), containers=warm(1), earlier_calls=earlier))
    history = UsageHistory()
    seen = []
    policy = make_policy("cas").replace(observers=[history.observe, seen.append])
    Simulation(workload, policy, 1, PLAIN_COSTS, workload.warm_containers)
    [request] = [record for record in seen if isinstance(record, RequestRecord)]
    assert (request.function, request.at - request.arrived_at, request.run_s) == ("f", 0.75, 0.5)
    assert history._usage.named("f").init_s is None
    assert history._launch_s == {}


def test_a_minimum_is_paid_for_throughout_the_recording(recording, replay):
    prices = "prices={provisioned_gib_s: 1}"
    summary, _ = replay(recording(call(1)), prices, "functions.f.min_containers=2")
    assert summary.cost_usd == 2 * 0.125 * 60


def test_a_parent_waits_for_its_child_as_long_as_the_replay_makes_it(recording, replay):
    child = call(0.1, "g", run_s=0.2, latency_s=5, origin="function")
    folder = recording(call(1, run_s=5.4, calls=[child]))
    _, out = replay(folder, "functions.g.min_containers=1")
    parent, child = rows_of(out)
    assert (child["parent"], child["start"]) == (parent["id"], "warm")
    assert float(parent["run_ms"]) == pytest.approx(100 + 200 + 300, abs=2)


@pytest.mark.parametrize(("settings", "calls"), [([], 2), (["functions.g.every=11s"], 5)])
def test_a_timer_in_the_workload_replaces_the_recorded_one(recording, replay, settings, calls):
    ticks = [call(at_s, "g", origin="timer", is_async=True) for at_s in (7, 37)]
    summary, _ = replay(recording(call(1), *ticks), *settings)
    assert summary.origins["timer"].calls == calls


def test_a_locustfiles_run_gives_the_same_calls_and_starts_again(tmp_path, replay):
    (tmp_path / "chains.yaml").write_text(CHAINS)
    original, folder = replay(tmp_path / "chains.yaml")
    replayed, out = replay(as_locust_run(folder))
    assert replayed.origins == original.origins
    assert replayed.origins["timer"].calls == 3
    names = ("function", "origin", "parent", "start")
    assert columns(out, *names) == columns(folder, *names)
    assert replayed.latency_ms.mean == pytest.approx(original.latency_ms.mean, abs=0.1)
    assert any("closed-loop" in note for note in replayed.notes)


def test_a_run_of_the_release_holds_enough(tmp_path, replay):
    folder = as_locust_run(shutil.copytree(RELEASED_RUN, tmp_path / "old"))
    _, out = replay(folder, "functions.greet.min_containers=1")
    assert columns(out, "function", "run_ms") == columns(folder, "function", "run_ms")
    with pytest.raises(BadInputError, match="replays the calls that the locustfile sent"):
        load(folder, "locust.users=5")


@pytest.mark.parametrize(
    ("calls", "header", "settings", "message"),
    [
        ([call(1)], {"format": 2}, [], "is in format 2, not 1; upgrade testbed"),
        ([call(1)], {"format": None}, [], "calls.jsonl:1: this is not the header"),
        ([call(1), call(-1)], {}, [], r"calls.jsonl:3: .* >= 0.0 - at `\$.at_s`"),
        ([call(1, runs=2)], {}, [], "calls.jsonl:2: .* unknown field `runs`"),
        ([call(1, calls=[call(0, "ff")])], {}, [], "unknown function 'ff'"),
        ([], {}, [], "has no call to replay"),
        ([call(1)], {}, ["load.0.speedup=2"], "takes only `from` and `duration`"),
        ([call(1)], {}, ["load.0.from=2s"], "its calls are from 1s to 1s"),
        ([call(1)], {}, ["functions.f.compute=1s"], "gives each call its own run time"),
    ],
)
def test_a_mistake_is_named(recording, calls, header, settings, message):
    with pytest.raises(BadInputError, match=message):
        load(recording(*calls, **header), *settings)


def test_a_recording_cannot_run_live(recording):
    with pytest.raises(BadInputError, match="can only be simulated"):
        load(recording(call(1)), sim=False)
