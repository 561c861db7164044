"""`run` and `compare`, with Locust and real containers."""

import json
import signal
from dataclasses import dataclass
from statistics import geometric_mean
from subprocess import Popen

import psutil
import pytest

from tests.support.driver import (
    GATED,
    alive,
    containers_of,
    eventually,
    kill_at_once,
    open_gate,
    private_testbed_of,
    rows_of,
    starts_counted,
    summary_of,
)

CONTENDED = """
cluster: {invokers: 2, memory: 256Mi}
functions:
  - {name: a, memory: 64Mi, init: 50ms, run: 20ms}
  - {name: b, memory: 128Mi, init: 50ms, run: 20ms}
load:
  - {function: a, pattern: bursts, size: 8, every: 3s, duration: 4s}
  - {function: b, pattern: bursts, size: 6, every: 3s, duration: 1s, start: 1500ms}
"""
LONG = """
cluster: {invokers: 1}
functions: [{name: f, run: 10ms}]
load: [{function: f, pattern: periodic, every: 100ms, duration: 120s}]
"""


def test_a_comparison_accounts_for_every_request_and_container(cli, docker, workload_file):
    out = cli.folder / "out"
    options = ["--policy", "ch-p2c", "--policy", "cas", "--repeats", 2, "--out", out]
    with starts_counted(docker) as starts:
        comparison = cli.json("compare", workload_file(CONTENDED), *options)
    assert comparison == json.loads((out / "compare.json").read_text())

    runs = {(run["policy"], run["seed"]): run for run in comparison["runs"]}
    assert list(runs) == [("ch-p2c", 1), ("cas", 1), ("cas", 2), ("ch-p2c", 2)]
    for run in runs.values():
        testbed_id = run["provenance"]["testbed_id"]
        assert run["requests"] == {"scheduled": 22, "ok": 22, "failed": 0}
        assert run["containers_created"] == starts[testbed_id]
        assert containers_of(docker, testbed_id) == []

    p95_ms = {key: run["latency_ms"]["p95"] for key, run in runs.items()}
    paired_ratios = [p95_ms["cas", seed] / p95_ms["ch-p2c", seed] for seed in (1, 2)]
    reported = comparison["policies"][1]["ratios"]["latency_ms.p95"]
    assert reported["ratio"] == pytest.approx(geometric_mean(paired_ratios), abs=1e-3)
    # The 95% interval of two pairs is wider than their range.
    assert reported["low"] <= min(paired_ratios) + 1e-3
    assert reported["high"] >= max(paired_ratios) - 1e-3

    rows = rows_of(out / "1-ch-p2c-seed1")
    cold_rows = [row for row in rows if row["start"] == "cold"]
    assert cold_rows
    assert len(cold_rows) == runs["ch-p2c", 1]["cold_starts"]
    assert [row for row in rows if row["cold_reason"]] == cold_rows
    for row in rows:
        stages_ms = sum(float(row[f"{stage}_ms"]) for stage in ("queue", "launch", "init", "run"))
        assert float(row["run_ms"]) >= 20
        assert stages_ms <= float(row["latency_ms"])


def test_load_is_open_loop(cli, docker, workload_file):
    one_at_a_time = """
        cluster: {invokers: 1, memory: 256Mi}
        functions: [{name: f, code: f.py, network: none}]
        load: [{function: f, pattern: bursts, size: 30, every: 1s, duration: 1s, data: {s: 0.1}}]
    """
    run = cli.spawn("run", workload_file(one_at_a_time, f_py=GATED), "--out", "out")
    testbed = private_testbed_of(cli)
    [container] = eventually(lambda: testbed.containers("f", "busy"))
    eventually(lambda: testbed.unanswered() == 30)  # all are sent before any is answered
    open_gate(docker, container.id)
    _, errors = run.communicate()
    assert run.returncode == 0, errors

    summary = summary_of(cli.folder / "out")
    assert summary["latency_ms"]["max"] >= 3000
    assert summary["containers_created"] == 1


@pytest.mark.parametrize(
    ("expect", "code"),
    [("{}", 1), ("{requests.failed: <= 1}", 0), ("{requests.failed: <= 1, cold_starts: < 1}", 1)],
)
def test_failed_requests_and_expectations_decide_the_exit_code(
    cli, docker, workload_file, expect, code
):
    workload = """
        cluster: {invokers: 1}
        functions: [{name: f, code: f.py}]
        load: [{function: f, pattern: periodic, every: 1s, duration: 1s, data: {a: '[b]'}}]
        expect: """
    path = workload_file(workload + expect, f_py="def main(params): raise ValueError(params['a'])")
    result = cli("run", path, "--out", "out", code=code)
    assert "1 failed with function_error (ValueError: [b])" in result.stdout
    assert 'main.py", line 1, in main' in (cli.folder / "out/functions.log").read_text()


def test_a_failure_in_the_warm_up_is_mentioned(cli, docker, workload_file):
    workload = """
        cluster: {invokers: 1}
        warmup: 1s
        functions: [{name: bad, code: f.py}, {name: good}]
        load:
          - {function: bad, pattern: periodic, every: 1s, duration: 1s}
          - {function: good, pattern: periodic, every: 1s, duration: 2s}
    """
    # A run of a `load` must ignore the user's own settings for Locust.
    (cli.folder / ".locust.conf").write_text("stop-timeout = nonsense")
    summary = cli.json("run", workload_file(workload, f_py="main = 0"), HOME=str(cli.folder))
    assert summary["requests"] == {"scheduled": 1, "ok": 1, "failed": 0}
    assert "failed in the warm-up" in " ".join(summary["notes"])


def test_a_run_folder_can_be_run_again_on_an_existing_testbed(cli, docker, workload_file):
    first = cli.json("run", workload_file(LONG), "--set=load.0.duration=500ms", "--out", "first")
    assert "is not empty" in cli("run", "first", "--out", "first", code=2).stderr

    cli.up("first")
    cli.post("f")
    again = cli.json("run", "first", "--existing", "--out", "again")
    assert again["provenance"]["workload_digest"] == first["provenance"]["workload_digest"]
    assert again["requests"]["ok"] == 5
    assert rows_of(cli.folder / "again")[0]["start"] != "cold"
    for path in (cli.folder / "again").rglob("*"):
        if path.is_file():
            assert cli.home.token() not in path.read_text(), path

    # The folder describes the cluster that really served the run.
    cli.json("run", "first", "--existing", "--set", "cluster.invokers=3", "--out", "third")
    assert "invoker-1" not in (cli.folder / "third/workload.yaml").read_text()

    cli.deploy("f", "def main(params): return 'mine'")
    assert "would replace" in cli("run", "first", "--existing", code=2).stderr
    assert cli.post("f").json() == "mine"


@dataclass
class RunningCommand:
    command: Popen
    scheduler: psutil.Process
    children: list[psutil.Process]
    testbed_id: str


@pytest.fixture
def run(cli, docker, workload_file):
    """A long run that has had some answers. After the test, nothing of it may be left."""
    command = cli.spawn("run", workload_file(LONG), "--out", "out")
    testbed = private_testbed_of(cli)
    eventually(lambda: testbed.answered() >= 30)
    children = psutil.Process(command.pid).children(recursive=True)
    assert len(children) == 4  # the supervisor, the scheduler, its invoker and Locust
    testbed_id = testbed.home.testbed_id()
    yield RunningCommand(command, testbed.processes()[0], children, testbed_id)
    command.kill()
    command.communicate()
    eventually(lambda: not alive(children))
    eventually(lambda: not containers_of(docker, testbed_id))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_is_kept_and_marked_invalid(cli, run, signal_number):
    run.command.send_signal(signal_number)
    assert run.command.wait() == 3
    summary = summary_of(cli.folder / "out")
    assert not summary["valid"]
    assert summary["problems"][0] == "it was interrupted"
    assert list(summary["failures"]) == ["cut_short"]
    assert summary["requests"]["ok"] > 0
    assert len(rows_of(cli.folder / "out")) == 1200


def test_a_run_killed_outright_still_leaves_nothing(run):
    run.command.kill()
    eventually(lambda: not alive([run.scheduler]))


def test_the_next_command_cleans_up_after_a_run_whose_every_process_was_killed(cli, docker, run):
    cli("policies")
    assert containers_of(docker, run.testbed_id), "a run that is alive is left alone"
    kill_at_once([psutil.Process(run.command.pid), *run.children])
    assert containers_of(docker, run.testbed_id)
    cli("policies")
    assert containers_of(docker, run.testbed_id) == []
    assert list(cli.home.scratch.iterdir()) == []


def test_a_run_whose_scheduler_dies_is_invalid(run):
    run.scheduler.kill()
    assert run.command.wait() == 3
    assert "restarted: scheduler was killed by signal 9" in run.command.stderr.read()
