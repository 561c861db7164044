"""Recordings of a scripted testbed, which takes one step each time that its records are read."""

import pytest

from testbed.api.endpoint import Endpoint
from testbed.api.status import (
    ContainerStatus,
    EngineInfo,
    FunctionStatus,
    HostConditions,
    InvokerStatus,
    SchedulerStatus,
    Status,
)
from testbed.experiments.progress import NoProgress
from testbed.experiments.recording import run, save
from testbed.experiments.recording.locust_run import read_for_simulation
from testbed.report.charts.build import build_report_data
from testbed.report.html.write import write_report
from testbed.scheduler.journal import Journal
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.outcomes import ErrorKind, Failure, Origin, Start
from testbed.scheduling.core.records import ContainerRecord, RequestRecord, StartRecord
from testbed.scheduling.core.specs import Limits
from testbed.util.errors import UnavailableError
from testbed.workload.arrivals import WarmContainer
from testbed.workload.overrides import Overrides
from tests.support.driver import rows_of

MIB = 2**20
BEGAN_AT = 100.0
ENGINE = EngineInfo("docker", "e", "", "", cores=2, memory=0)


class ScriptedTestbed:
    """Stands in for a `Client`, and for the passing of time."""

    url = token = ""
    endpoint = Endpoint(url, token)

    def __init__(self, capacity=1000):
        self.now = BEGAN_AT
        self.journal = Journal(capacity)
        self.functions = [FunctionStatus("f", 128 * MIB, 5.0, "", min_containers=0)]
        self.containers = []
        self.policy = "cas"
        self.running = 0
        self.is_down = False
        self.steps = []

    def add(self, *records):
        for record in records:
            self.journal.append(record)
            self.now = max(self.now, record.at)

    def records(self, start=0):
        if self.is_down:
            raise UnavailableError("it does not answer")
        return self.journal.read(start)

    def status(self):
        next_record = self.journal.next_index
        scheduler = SchedulerStatus(
            1, 1, Limits(), None, 0, self.running, next_record, now=self.now
        )
        conditions = HostConditions(0, 0, 0, 0)
        invoker = InvokerStatus(
            "invoker-0", 1, "ready", 512 * MIB, 0, 0, ENGINE, conditions, self.containers
        )
        return Status("id", "", self.policy, "docker", scheduler, [invoker], self.functions)

    def monotonic(self):
        return self.now

    def sleep(self, _):
        step = self.steps.pop(0) if self.steps else []
        if callable(step):
            step()
        elif step:
            self.add(*step)
        else:
            self.now += 1


@pytest.fixture
def testbed():
    return ScriptedTestbed()


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Records for 10 s, and checks that the folder makes a report."""

    def record(testbed, *steps):
        testbed.steps = list(steps)
        monkeypatch.setattr(run, "time", testbed)
        summary = run.record(testbed, run.RecordingPlan(duration_s=10), tmp_path, NoProgress())
        write_report(build_report_data(tmp_path))
        return summary

    return record


def call(request, arrived_s, ended_s, function="f", **fields):
    """A warm call. Its times count from the recording's beginning."""
    fields = {"start": Start.WARM, "run_s": ended_s - arrived_s, "container": "c1"} | fields
    at, arrived_at = BEGAN_AT + ended_s, BEGAN_AT + arrived_s
    return RequestRecord(at, request, function, arrived_at, invoker="invoker-0", **fields)


def phase(at_s, name, container="c1", function="f", **fields):
    at = BEGAN_AT + at_s
    return ContainerRecord(at, container, function, "invoker-0", Phase(name), 0, **fields)


def launch(at_s, init_s, **names):
    steps = [(0, "queued"), (0, "starting"), (0.25, "initialising"), (0.25 + init_s, "idle")]
    return [phase(at_s + after_s, name, **names) for after_s, name in steps]


def replay_of(folder):
    return read_for_simulation(str(folder), Overrides())


def test_rows_are_in_order_of_arrival_across_batches(record, testbed, tmp_path, monkeypatch):
    monkeypatch.setattr(save, "RECORDS_PER_BATCH", 2)
    short = [call(f"r{second + 1}", second, second + 0.5) for second in range(2, 9)]
    summary = record(testbed, launch(0, 0), short[:4], [call("r1", 1, 6)], short[4:])
    assert [row["id"] for row in rows_of(tmp_path)] == ["r1", *(call.request for call in short)]
    assert (summary.valid, summary.server_times, summary.offered_rps) == (True, True, 0.762)
    assert (summary.latency_ms.p50, summary.latency_ms.max) == (500, 5000)


def test_it_holds_the_calls_that_arrive_meanwhile_and_those_that_they_make(
    record, testbed, tmp_path
):
    testbed.containers = [ContainerStatus("", "c1", "f", Phase.BUSY)]
    testbed.running = 1  # `early` at the beginning, and `slow` at the end
    child = call("child", 11, 12, origin=Origin.FUNCTION, parent="slow")
    others_launch = [phase(11, "queued", "c2"), StartRecord(BEGAN_AT + 11.5, "c2", "")]
    summary = record(
        testbed,
        [call("early", -1, 1)],
        [phase(10, "busy")],
        [*others_launch, child, call("late", 12, 12.5, container="c2")],
        [call("slow", 9, 13)],
    )
    assert [row["id"] for row in rows_of(tmp_path)] == ["slow", "child"]
    assert (summary.requests.ok, summary.containers_created) == (1, 0)
    assert "It leaves out 1 call under way when it began." in summary.notes


def test_a_call_that_is_never_answered_is_noted(record, testbed):
    def begin_a_call():
        testbed.running = 1

    summary = record(testbed, [*launch(0, 0), call("r1", 1, 2)], begin_a_call)
    assert summary.requests.scheduled == 1
    assert any("1 call still unanswered" in note for note in summary.notes)


def test_missed_records_make_it_invalid_and_a_replay_says_so(record, tmp_path):
    flood = [call(f"r{number}", 1, 2) for number in range(8)]
    summary = record(ScriptedTestbed(capacity=5), launch(0, 0), flood, [call("r9", 3, 4)])
    assert summary.requests.ok == 6
    assert summary.problems[0].startswith("it missed 3 records")
    assert any("missed some records" in note for note in replay_of(tmp_path).recordings[0].notes)


@pytest.mark.parametrize("change", [{"is_down": True}, {"journal": Journal(9)}])
def test_what_came_before_an_outage_or_a_restart_is_kept(record, testbed, tmp_path, change):
    summary = record(
        testbed, [*launch(0, 0), call("r1", 1, 2)], lambda: vars(testbed).update(change)
    )
    assert summary.problems[0].startswith("the testbed was lost after 2.00 s")
    assert replay_of(tmp_path).expected_requests == summary.requests.ok == 1


def test_no_traffic_is_invalid(record, testbed):
    [problem] = record(testbed).problems
    assert problem.startswith("the testbed served no call in 10.0 s")


def test_no_file_holds_what_a_function_raised(record, testbed, tmp_path):
    failure = Failure(ErrorKind.FUNCTION_ERROR, "ValueError: card 4111-1111")
    summary = record(testbed, [*launch(0, 0), call("r1", 1, 2, failure=failure)])
    assert summary.failures == {"function_error": 1}
    assert [path.name for path in tmp_path.iterdir() if "4111-1111" in path.read_text()] == []
    assert replay_of(tmp_path).file.expect == {"requests.failed": "<= 1"}


def test_functions_that_come_and_go_keep_their_settings(record, testbed, tmp_path):
    def deploy_and_call():
        seen = FunctionStatus("seen", 64 * MIB, 3.0, "", concurrency=4, keep_alive_s=7.0)
        testbed.functions = [seen]
        testbed.add(*launch(1, 0, function="seen"), call("r1", 1, 2, "seen"))

    def call_one_between_two_polls():
        testbed.functions = []
        busy = phase(3, "busy", "c2", "brief", memory=96 * MIB)
        testbed.add(busy, call("r2", 3, 4, "brief", concurrency=2, container="c2"))

    record(testbed, deploy_and_call, call_one_between_two_polls)
    brief, seen = replay_of(tmp_path).packages.values()
    assert (seen.memory, seen.timeout_s, seen.concurrency, seen.keep_alive_s) == (64 * MIB, 3, 4, 7)
    assert (brief.memory, brief.concurrency) == (96 * MIB, 2)


def test_a_warm_beginning_has_its_containers_their_init_and_the_earlier_calls(
    record, testbed, tmp_path
):
    testbed.add(*launch(-40, init_s=0.30529), call("r1", -40, -30))
    testbed.containers = [ContainerStatus("", "c1", "f", Phase.PAUSED, idle_s=30.0)]
    record(testbed, [call("r2", 1, 2)])
    workload = replay_of(tmp_path)
    assert workload.warm_containers == [WarmContainer("f", "invoker-0", idle_s=30)]
    assert workload.file.functions[0].init == 0.3  # without the platform's own 5.29 ms
    assert [(call.ago_s, call.run_s) for call in workload.earlier_calls] == [(30, 10)]
    assert (workload.file.cluster.invokers, workload.file.cluster.memory) == (1, 512 * MIB)


def test_a_policy_that_only_the_testbeds_machine_has_is_named(record, testbed, tmp_path):
    testbed.policy = str(tmp_path / "elsewhere.py")
    summary = record(testbed, [*launch(0, 0), call("r1", 1, 2)])
    workload = replay_of(tmp_path)
    assert (summary.policy, workload.file.policy) == (testbed.policy, "adaptive")
    assert any(testbed.policy in note for note in workload.recordings[0].notes)
