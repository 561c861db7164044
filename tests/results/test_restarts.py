"""Only the requests that an injected kill cut off are put down to it."""

import pytest

from testbed.faults.spec import Action
from testbed.loadgen.exchange import ClientSample
from testbed.loadgen.generator import LoadResult
from testbed.results.engine_load import EngineLoad
from testbed.results.recovery import FaultLog
from testbed.results.restarts import mark_cut_off_requests
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.records import (
    ContainerRecord,
    FaultRecord,
    RequestRecord,
    RestartRecord,
)
from testbed.util.quantities import Duration
from testbed.workload.arrivals import Arrival
from testbed.workload.schema import TimedFault

# The load begins at 100 on the scheduler's clock.
ANSWERED = RequestRecord(100.1, "r1", "f", arrived_at=100)
KILL = FaultRecord(103, 1, "kill-scheduler", "began")
RESTART = RestartRecord(103.5, "killed", injected=True)


def outcome_of(sent_s, failed_s, records, outcome="no_reply", faults=()):
    sample = ClientSample(1, 0, failed_s - sent_s, None, outcome)
    schedule = [Arrival(0, "f"), Arrival(sent_s, "f")]
    load = LoadResult(schedule, [ClientSample(0, 0, 0.1, "r1", "ok"), sample])
    cut_off_at = mark_cut_off_requests(load, records, faults)
    assert cut_off_at == ([RESTART.at] if sample.outcome == "scheduler_lost" else [])
    return sample.outcome


@pytest.mark.parametrize(
    ("sent_s", "failed_s", "before", "after"),
    [
        (1.0, 3.02, "no_reply", "scheduler_lost"),
        (1.0, 3.02, "locust_failure", "scheduler_lost"),
        (1.0, 3.02, "unknown_route", "unknown_route"),
        (1.0, 2.5, "no_reply", "no_reply"),
        (3.6, 3.7, "no_reply", "no_reply"),
        (3.2, 60.0, "no_reply", "no_reply"),
    ],
)
def test_a_request_is_lost_if_it_failed_at_the_kill(sent_s, failed_s, before, after):
    assert outcome_of(sent_s, failed_s, [ANSWERED, KILL, RESTART], before) == after


@pytest.mark.parametrize("step_s", [-0.2, 0.2])
def test_each_kill_is_matched_although_the_clocks_drift_apart(step_s):
    """Each scheduler answers for 10 s. Then a kill cuts off one request, and the clock steps."""
    schedule, samples, records = [], [], []

    def send(at_s, latency_s, request, outcome):
        samples.append(ClientSample(len(schedule), 0, latency_s, request, outcome))
        schedule.append(Arrival(at_s, "f"))

    for turn in range(3):
        began_at = 100 + turn * step_s
        for number in range(200):
            sent_s = 20 * turn + number / 20
            request = f"r{len(schedule)}"
            send(sent_s, 0.01, request, "ok")
            arrived_at = began_at + sent_s
            records.append(RequestRecord(arrived_at + 0.01, request, "f", arrived_at=arrived_at))
        killed_s = 20 * turn + 11
        send(killed_s - 0.5, 0.51, None, "no_reply")
        records.append(FaultRecord(began_at + killed_s, turn, "kill-scheduler", "began"))
        records.append(RestartRecord(began_at + killed_s + 0.5, "killed", injected=True))

    mark_cut_off_requests(LoadResult(schedule, samples), records, [])
    assert [sample.outcome for sample in samples if not sample.request] == ["scheduler_lost"] * 3


def test_a_crash_excuses_nothing():
    assert outcome_of(1, 3.02, [ANSWERED, KILL, RestartRecord(103.5, "crashed")]) == "no_reply"


def test_the_kill_gives_the_clock_if_no_request_was_answered():
    faults = [TimedFault(action=Action.KILL_SCHEDULER, at=Duration(3))]
    assert outcome_of(1, 3.02, [KILL, RESTART], faults=faults) == "scheduler_lost"


def test_a_lost_call_counts_against_the_kill_although_it_ends_after_the_recovery():
    log = FaultLog()
    log.add(KILL)
    log.add_restart(RESTART.at)
    log.add(FaultRecord(104, 1, "kill-scheduler", "recovered"))
    log.add_lost_call(110)
    log.add_failure(110)
    assert [fault.failed for fault in log.outcomes()] == [1]


def test_a_launch_that_was_adopted_no_longer_holds_up_the_engine():
    def entered(at, container, phase):
        return ContainerRecord(at, container, "f", "i", phase, 0)

    engine = EngineLoad(launch_limit=1)
    engine.add([entered(103, "c1", Phase.STARTING), RESTART, entered(103.5, "c1", Phase.IDLE)])
    # These wait for something other than the engine, which is free.
    engine.add([entered(104, f"c{number}", Phase.QUEUED) for number in range(2, 9)])
    engine.add([entered(200, "c2", Phase.STARTING)])
    assert not engine.was_bottleneck(p95_wait_ms=None)
