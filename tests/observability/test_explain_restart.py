"""What `explain` says of the calls and containers that met a restart of the scheduler."""

import pytest

from testbed.observability.explain import Explainer
from testbed.observability.history import RunHistory
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.outcomes import ErrorKind, Failure, Start
from testbed.scheduling.core.records import RESTARTED, ContainerRecord, RequestRecord, RestartRecord

RESTART = RestartRecord(10, "killed")
LOST = Failure(ErrorKind.SCHEDULER_LOST, "lost")


@pytest.mark.parametrize(
    ("arrived_at", "fields", "client_ms", "verb"),
    [
        (9, {"failure": LOST}, None, "was lost to"),
        (9, {"queue_s": 1.5}, None, "waited through"),
        (9, {}, None, "ran on through"),
        (10.5, {}, 1500, "waited through"),
        (10.5, {}, 501, None),
    ],
)
def test_a_call_is_told_of_the_restart_that_it_met(arrived_at, fields, client_ms, verb):
    request = RequestRecord(11, "r1", "f", arrived_at, start=Start.WARM, **fields)
    explainer = Explainer(RunHistory([RESTART, request], {"r1"}), "cas")
    told = explainer.explain(request, client_ms).parts.get("The restart")
    assert told == (verb and f"It {verb} the scheduler's restart at 10.000 s (killed).")


def test_a_container_that_was_not_adopted_was_lost_in_the_restart():
    starting = ContainerRecord(9, "c1", "f", "i", Phase.STARTING, 1)
    gone = ContainerRecord(10, "c1", "f", "i", Phase.GONE, 0, RESTARTED)
    history = RunHistory([starting, RESTART, gone], ())
    parts = Explainer(history, "cas").explain_container(history.containers["c1"]).parts
    assert parts["Its end"] == "It was lost in the scheduler's restart, at 10.000 s."
