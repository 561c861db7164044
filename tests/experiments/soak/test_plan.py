"""A soak's rounds, and how their records are read."""

from itertools import count

import pytest

from testbed.experiments.soak.evidence import Restarts
from testbed.experiments.soak.plan import SoakPlan
from testbed.experiments.soak.round_files import add_restarts, failures_outside_faults
from testbed.faults.spec import Action
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.scheduling.core.records import (
    RESTARTED,
    ContainerRecord,
    FaultRecord,
    RequestRecord,
    RestartRecord,
)

KILL = [
    FaultRecord(3, 1, "kill-scheduler", "began"),
    RestartRecord(3.5, "killed", injected=True),
    FaultRecord(4, 1, "kill-scheduler", "recovered"),
]


@pytest.mark.parametrize(("duration_s", "interval_s"), [(15, 3.75), (900, 10)])
def test_the_default_interval_between_faults_fits_even_the_shortest_soak(duration_s, interval_s):
    assert SoakPlan.of(duration_s, None, seed=1).fault_interval_s == interval_s


def test_the_shortest_soak_varies_its_faults_and_kills_the_scheduler_only_at_the_end(tmp_path):
    rounds = SoakPlan.of(15, None, seed=1).workloads(tmp_path, 1234, count(), "host")
    actions = [[fault.action for fault in workload.file.faults] for workload in rounds]
    assert [each.count(Action.KILL_SCHEDULER) for each in actions] == [0, 0, 0, 1]
    assert len({action for each in actions for action in each}) == 5


@pytest.mark.parametrize(
    ("arrived_at", "failed_at", "kind", "is_explained"),
    [
        (1, 3.6, ErrorKind.CRASHED, True),
        (1, 2, ErrorKind.CRASHED, False),
        (1, 5, ErrorKind.CRASHED, False),
        (1, 5, ErrorKind.SCHEDULER_LOST, True),
        (4.5, 5, ErrorKind.SCHEDULER_LOST, False),
    ],
)
def test_only_a_fault_explains_a_failure(arrived_at, failed_at, kind, is_explained):
    failed = RequestRecord(failed_at, "r1", "f", arrived_at, Failure(kind, ""))
    assert any(failures_outside_faults([*KILL, failed])) != is_explained


def test_the_share_adopted_is_of_the_containers_that_were_ready():
    phases = {"c1": Phase.IDLE, "c2": Phase.BUSY, "c3": Phase.STARTING}
    before = [ContainerRecord(1, name, "f", "i", phase, 0) for name, phase in phases.items()]
    lost = [ContainerRecord(3.6, name, "f", "i", Phase.GONE, 0, RESTARTED) for name in ("c2", "c3")]
    restarts = Restarts()
    add_restarts([*before, *KILL, *lost], restarts)
    assert restarts == Restarts(injected=1, down_s=[0.5], ready_containers=2, adopted_containers=1)
