"""`min_containers`, and a function's own keep-alive."""

import pytest

from testbed.scheduling.core import events
from testbed.scheduling.core.commands import Create, Pause, Remove, Run
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.scheduling.core.policy import Launch, Route
from testbed.scheduling.core.records import ContainerRecord
from testbed.scheduling.core.specs import GangSpec
from testbed.scheduling.loading.catalog import make_policy
from testbed.scheduling.loading.guard import guarded
from testbed.scheduling.loading.sources import BUILT_IN_POLICIES
from tests.scheduling.placement.pods import apart, taint
from tests.scheduling.rig import QUEUEING_POLICIES, Rig

BROKEN = Failure(ErrorKind.INIT_FAILED, "no module named numpy")
every_policy = pytest.mark.parametrize("policy", BUILT_IN_POLICIES)


def provision(rig, minimum, function="f", **settings):
    rig.deploy(function, min_containers=minimum, **settings)
    rig.settle()


def ready(rig, function="f"):
    """The invoker of each of the minimum's containers that is ready."""
    provisioned = rig.cluster.functions[function].provisioned
    containers = [other for other in provisioned.containers if other not in provisioned.starting]
    return sorted(container.invoker.spec.name for container in containers)


def container_records(rig):
    return [record for record in rig.records if isinstance(record, ContainerRecord)]


def count(commands, kind):
    return sum(isinstance(command, kind) for command in commands)


@every_policy
def test_a_first_burst_finds_the_whole_minimum_warm(policy):
    rig = Rig(policy, invokers=4, slots=6)
    provision(rig, 20)
    rig.wait(3600)
    for _ in range(20):
        assert [type(command) for command in rig.arrive()] == [Run]
    for container in list(rig.cluster.containers):
        rig.finish(container)
    assert {(record.start, record.is_provisioned) for record in rig.answers.values()} == {
        ("warm", True)
    }
    assert (count(rig.commands, Create), count(rig.commands, Pause)) == (20, 0)
    assert all(record.is_provisioned for record in container_records(rig))


@every_policy
def test_calls_spill_to_on_demand_containers_and_return_to_the_minimum(policy):
    rig = Rig(policy, invokers=2)
    provision(rig, 1)
    rig.arrive()
    rig.arrive()
    rig.settle(1)
    rig.finish("c1")
    rig.finish("c2")
    assert [record.is_provisioned for record in rig.answers.values()] == [True, False]
    assert rig.answers["r2"].cold_reason == "all_busy"
    assert rig.call().container == "c1"


@pytest.mark.parametrize("policy", QUEUEING_POLICIES)
def test_a_waiting_call_takes_the_minimums_next_free_slot(policy):
    rig = Rig(policy, invokers=2)
    provision(rig, 1, max_containers=1, concurrency=2)
    for _ in range(3):
        rig.arrive()
    assert rig.finish("c1")[-1] == Run("i0", "c1", "r3")


@every_policy
def test_other_functions_go_where_the_minimum_leaves_room(policy):
    rig = Rig(policy, invokers=4, slots=2)
    provision(rig, 7)
    for function in "ghgh":
        rig.arrive(function)
        rig.settle(11)
        [request] = rig.cluster.requests.values()
        rig.finish(request.container.id)
    assert set(rig.outcomes().values()) == {"ok"}
    assert len(ready(rig)) == 7


def test_a_policy_that_counts_on_a_minimums_memory_is_corrected():
    def route(function, cluster):
        return Route(cluster.invokers["i0"])

    def place(queues, cluster):
        invoker = queues[0].invoker
        victims = [container for container in invoker.containers if container.phase == "idle"]
        return [Launch(queues[0], invoker, victims[:1])]

    rig = Rig(guarded(make_policy("cas").replace(route=route, place=place)), invokers=2, slots=2)
    provision(rig, 3)
    assert [rig.call(function).invoker for function in "gh"] == ["i1", "i1"]
    assert ready(rig) == ["i0", "i0", "i1"]
    assert rig.core.fault is None


def test_a_launch_on_a_lost_invoker_that_held_a_minimum_is_the_policys_fault():
    def place(queues, cluster):
        return [Launch(queues[0], lost_invoker)]

    rig = Rig(make_policy("lambda").replace(place=place), invokers=2)
    provision(rig, 2)
    rig.deploy("g")
    lost_invoker = rig.cluster.invokers["i0"]
    assert lost_invoker.provisioned_memory
    rig.send(events.InvokerLost("i0"))
    rig.core.handle(events.RequestArrived("r", "g"), rig.cluster.now)
    assert "may not use that invoker" in str(rig.core.fault)


def test_a_higher_priority_does_not_preempt_a_minimum():
    rig = Rig(slots=2)
    provision(rig, 1)
    rig.deploy("g", scheduling={"priority": 5})
    rig.arrive("f")
    rig.occupy("g")
    assert rig.arrive("g") == []


def test_a_gang_runs_on_the_minimum():
    rig = Rig()
    provision(rig, 3)
    commands = [rig.arrive("f", GangSpec("gang", 3, 3, 10)) for _ in range(3)]
    assert [type(command) for command in commands[-1]] == [Run] * 3


LOSSES = {
    "crash": lambda rig: rig.send(events.ContainerFailed("c1", Failure(ErrorKind.CRASHED, ""))),
    "timeout": lambda rig: rig.arrive() + rig.wait(61),
    "redeploy": lambda rig: rig.deploy("f", min_containers=4),
    "drain": lambda rig: rig.change("i0", drain=True, taints=[taint("cordon")]),
    "taint": lambda rig: rig.change("i0", taints=[taint("t", "NoExecute")]),
    "lost invoker": lambda rig: rig.send(events.InvokerLost("i0")),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_container_is_replaced_at_once(loss):
    rig = Rig(invokers=2, slots=5)
    provision(rig, 4)
    assert ready(rig) == ["i0", "i0", "i1", "i1"]
    rig.wait(20)
    LOSSES[loss](rig)
    rig.settle()
    assert len(ready(rig)) == len(rig.phases()) == 4
    assert count(rig.commands, Create) > 4


def test_a_cluster_that_has_shrunk_leaves_others_room_until_it_grows():
    rig = Rig(invokers=2)
    provision(rig, 6)
    rig.send(events.InvokerLost("i0"))
    rig.settle()
    assert len(ready(rig)) == 3
    rig.join("i0")
    rig.settle()
    assert len(ready(rig)) == 6


def test_changing_the_minimum_keeps_the_other_containers():
    rig = Rig(slots=5)
    rig.call()
    for minimum, containers in [(2, "c1 c2 c3"), (3, "c1 c2 c3 c4"), (1, "c1 c4"), (0, "c1")]:
        rig.reconfigure("f", min_containers=minimum)
        rig.settle()
        assert list(rig.phases()) == containers.split()
    assert not rig.cluster.has_constraints


def test_a_minimum_takes_the_room_of_busy_containers_when_their_calls_end():
    rig = Rig(slots=3)
    busy = [rig.occupy("g") for _ in range(3)]
    rig.arrive("g")
    provision(rig, 1, mebibytes=256)
    for container in busy:
        rig.finish(container)
    rig.settle()
    assert ready(rig) == ["i0"]
    assert set(rig.outcomes().values()) == {"ok"}


def test_a_minimum_takes_only_its_share_of_max_containers():
    rig = Rig(invokers=2)
    rig.deploy("f", max_containers=3)
    for container in [rig.occupy() for _ in range(3)]:
        rig.finish(container)
    rig.reconfigure("f", min_containers=2)
    rig.settle()
    assert (len(ready(rig)), len(rig.cluster.functions["f"].containers)) == (2, 1)


def test_a_minimum_evicts_what_it_must_keep_away_from():
    rig = Rig(invokers=2)
    rig.deploy("g", labels={"app": "g"})
    rig.call("g")
    provision(rig, 2, scheduling=apart("g"))
    assert ready(rig) in (["i0", "i0"], ["i1", "i1"])
    assert rig.call("g").invoker not in ready(rig)


def test_minimums_move_if_only_that_makes_them_all_fit():
    rig = Rig(invokers=2, slots=2)
    rig.send(events.FunctionDeleted("h"))
    rig.send(events.FunctionDeleted("g"))
    provision(rig, 2)
    provision(rig, 1, "g", mebibytes=256)
    assert (ready(rig, "g"), ready(rig, "f")) == (["i0"], ["i1", "i1"])


def test_an_on_demand_launch_does_not_wait_for_a_whole_minimum():
    rig = Rig(slots=20, launch_limit=1)
    rig.deploy("f", min_containers=10)
    rig.arrive("g")
    assert rig.start("c1") == [Create("i0", "c11", "g")]
    assert rig.start("c11") == [Create("i0", "c2", "f", is_provisioned=True)]


@pytest.mark.parametrize("dies_when_ready", [False, True])
def test_a_function_that_cannot_start_is_tried_less_and_less_often(dies_when_ready):
    rig = Rig()
    rig.deploy("f", min_containers=1)
    for _ in range(250):
        for container in list(rig.cluster.containers):
            if dies_when_ready:
                rig.boot(container)
            rig.send(events.ContainerFailed(container, BROKEN))
            rig.gone(container)
        rig.wait(1)
    records = container_records(rig)
    launched_at = [round(record.at) for record in records if record.phase == "starting"]
    assert launched_at == [0, 1, 3, 7, 15, 31, 63, 123, 183, 243]


def test_a_call_does_not_wait_out_the_backoff():
    rig = Rig()
    rig.deploy("f", min_containers=1, max_containers=1)
    rig.send(events.ContainerFailed("c1", BROKEN))
    rig.gone("c1")
    rig.arrive()
    rig.send(events.ContainerFailed("c2", BROKEN))
    assert rig.answers["r1"].failure == BROKEN


# A function's own keep-alive

KEEPERS = [*BUILT_IN_POLICIES, "cas:keep=greedy-dual", "adaptive:keep=histogram"]


@pytest.mark.parametrize("policy", KEEPERS)
@pytest.mark.parametrize("keep_alive_s", [0, 5, 900])
def test_idle_containers_stay_for_the_functions_own_keep_alive(policy, keep_alive_s):
    rig = Rig(policy)
    rig.deploy("f", keep_alive_s=keep_alive_s)
    rig.arrive()
    rig.settle(1)
    rig.finish("c1")
    idle_at = rig.now
    rig.settle(1000)
    removals = [record for record in container_records(rig) if record.phase == "removing"]
    assert [(record.at, record.reason) for record in removals] == [
        (idle_at + keep_alive_s, "expired")
    ]


@pytest.mark.parametrize("policy", BUILT_IN_POLICIES)
def test_a_keep_alive_does_not_prevent_eviction(policy):
    rig = Rig(policy, slots=1)
    rig.deploy("f", keep_alive_s=900)
    rig.arrive()
    rig.settle(1)
    rig.finish("c1")
    rig.settle(200)
    rig.arrive("g")
    rig.settle(1)
    assert Remove("i0", "c1") in rig.commands
    assert rig.phases() == {"c2": "busy"}


def test_a_busy_function_with_a_keep_alive_still_gives_way_to_a_starved_one():
    rig = Rig("adaptive", slots=1)
    rig.deploy("f", keep_alive_s=900)
    rig.occupy()
    rig.arrive("g")
    while rig.phases() == {"c1": "busy"} and rig.now < 30:
        rig.arrive()
        rig.wait(0.5)
        rig.finish("c1")
    assert rig.phases()["c1"] == "removing"
