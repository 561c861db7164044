"""The fast path for warm calls decides what the managers and the planner would."""

from random import Random

import pytest

from testbed.scheduling.core.planner import Planner
from testbed.scheduling.core.warm_path import WarmPath
from testbed.scheduling.loading.sources import BUILT_IN_POLICIES
from tests.scheduling.rig import Rig


def history_of(policy):
    """Calls to a small cluster, with lulls in which containers are paused and expire."""
    rig = Rig(policy, invokers=2, slots=3)
    rig.deploy("g", 256, keep_alive_s=20)
    rig.deploy("h", concurrency=2)
    random = Random(1)
    for _ in range(60):
        for _ in range(random.choice([1, 1, 1, 5])):
            rig.arrive(random.choice("ffgh"))
        rig.settle(0.2)
        running = [request for request in rig.cluster.requests.values() if request.start]
        for request in running[random.randrange(2) :]:
            rig.finish(request.container.id, 0.2, request=request.id)
        rig.settle(random.choice([0, 0, 0.01, 1, 25]))
    assert any(record.start == "warm" for record in rig.answers.values())
    return rig.history, rig.records


@pytest.mark.parametrize("policy", BUILT_IN_POLICIES)
def test_commands_and_records_are_the_same_without_it(policy, monkeypatch):
    with_fast_path = history_of(policy)
    monkeypatch.setattr(WarmPath, "admit", lambda path, request: path._requests.admit(request))
    monkeypatch.setattr(WarmPath, "finish", lambda *_: None)
    assert history_of(policy) == with_fast_path


@pytest.mark.parametrize("policy", ["cas", "ch-p2c"])
def test_a_warm_call_needs_no_planning(policy, monkeypatch):
    rig = Rig(policy)
    rig.call()
    monkeypatch.delattr(Planner, "settle")
    assert rig.call().start == "warm"
