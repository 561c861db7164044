"""Calls that functions make: loops, and parents that wait for room which they hold themselves."""

from collections import Counter

import pytest

from testbed.scheduling.core import events
from testbed.scheduling.core.chains import lineage
from testbed.scheduling.core.commands import Answer, Run
from testbed.scheduling.core.outcomes import ErrorKind, Failure, Origin
from testbed.scheduling.core.policy import Route
from testbed.scheduling.loading.catalog import make_policy
from tests.scheduling.placement.pods import apart, near
from tests.scheduling.rig import QUEUEING_POLICIES, Rig

queueing_policies = pytest.mark.parametrize("policy", QUEUEING_POLICIES)


def call_from(rig, parent, function, is_async=False):
    """Returns the child's id."""
    rig.arrive(function, origin=Origin.FUNCTION, parent=parent, is_async=is_async)
    return f"r{rig.arrivals}"


def end(rig, request, failure=None):
    rig.settle()
    rig.finish(rig.cluster.requests[request].container.id, failure=failure, request=request)


def run_chains(rig, path, roots):
    """Each root calls along the path of functions, and waits. Returns the roots' outcomes."""
    depths = {}
    parents = {}
    for _ in range(roots):
        rig.arrive(path[0])
        depths[f"r{rig.arrivals}"] = 0
    handled = 0
    while rig.cluster.requests:
        if handled == len(rig.commands):
            rig.settle(0.1)
            continue
        command = rig.commands[handled]
        handled += 1
        if isinstance(command, Run) and depths[command.request] + 1 == len(path):
            end(rig, command.request)
        elif isinstance(command, Run):
            depth = depths[command.request] + 1
            child = call_from(rig, command.request, path[depth])
            depths[child] = depth
            parents[child] = command.request
        elif isinstance(command, Answer) and command.record.request in parents:
            end(rig, parents[command.record.request], command.record.failure)
    return Counter(rig.outcomes()[request] for request in depths if request not in parents)


def deadlock_message(rig):
    failures = (record.failure for record in rig.answers.values() if record.failure)
    return next(failure.message for failure in failures if failure.kind == "deadlock")


# Loops


def test_an_async_loop_stops_at_its_depth_though_each_parent_has_ended():
    rig = Rig()
    rig.arrive("f")
    request = "r1"
    for function in "gf" * 8:
        end(rig, request)
        request = call_from(rig, request, function, is_async=True)
    assert list(rig.outcomes().values()) == ["ok"] * 16 + ["too_deep"]
    assert "the loop f -> g -> f was stopped at a depth of 16" in rig.answers["r17"].failure.message
    record = rig.answers["r2"]
    assert (record.origin, record.parent, record.is_async) == ("function", "r1", True)


def test_a_retry_keeps_the_depth_of_the_attempt_before_it():
    rig = Rig()
    rig.arrive()
    for _ in range(16):
        attempt = f"r{rig.arrivals}"
        end(rig, attempt, Failure(ErrorKind.FUNCTION_ERROR, ""))
        rig.arrive(origin=Origin.RETRY, parent=attempt, is_async=True)
        retry = f"r{rig.arrivals}"
        call_from(rig, retry, "f", is_async=True)
        end(rig, retry)
    assert Counter(rig.outcomes().values()) == {"function_error": 16, "ok": 16, "too_deep": 1}


def test_a_loop_that_fans_out_stops_after_a_number_of_calls(monkeypatch):
    monkeypatch.setattr(lineage, "MAX_CALLS_IN_LOOPS", 20)
    rig = Rig(slots=50)
    rig.arrive()
    while rig.cluster.requests:
        parent = next(iter(rig.cluster.requests))
        for _ in range(3):
            last = call_from(rig, parent, "f", is_async=True)
        end(rig, parent)
    assert Counter(rig.outcomes().values())["ok"] == 1 + 20
    assert "the loop f -> f was stopped after 20 calls" in rig.answers[last].failure.message


def test_calls_outside_a_loop_are_not_counted(monkeypatch):
    monkeypatch.setattr(lineage, "MAX_CALLS_IN_LOOPS", 2)
    rig = Rig()
    rig.occupy()
    for _ in range(5):
        end(rig, call_from(rig, "r1", "g"))
    assert set(rig.outcomes().values()) == {"ok"}


# Deadlocks


@queueing_policies
def test_parents_that_fill_the_cluster_cost_one_failure(policy):
    rig = Rig(policy, invokers=2, slots=2)
    outcomes = run_chains(rig, "fg", roots=12)
    assert outcomes["deadlock"] <= 1
    assert outcomes["ok"] + outcomes["deadlock"] == 12
    assert rig.core.fault is None


def test_the_message_names_the_parents_and_the_way_out():
    rig = Rig(slots=2)
    assert run_chains(rig, "fg", roots=2) == {"ok": 1, "deadlock": 1}
    assert 4 < rig.now < 5
    assert deadlock_message(rig) == (
        "g can get no container: 2 waiting calls of f took all the room that it could use, and "
        "cannot end before it runs; give g min_containers, limit f with max_containers, add "
        "memory, or make the call async"
    )


@queueing_policies
def test_parents_that_fill_a_max_containers_are_told_from_their_callers(policy):
    rig = Rig(policy, slots=20)
    rig.deploy("g", max_containers=2)
    outcomes = run_chains(rig, "fgg", roots=6)
    assert outcomes["deadlock"] <= 1
    assert outcomes["ok"] + outcomes["deadlock"] == 6
    assert not outcomes["deadlock"] or "2 waiting calls of g took" in deadlock_message(rig)


def test_a_longer_chain_is_freed_before_its_backlog_times_out():
    rig = Rig("cas", invokers=2, slots=3)
    outcomes = run_chains(rig, "fgh", roots=20)
    assert outcomes["ok"] + outcomes["deadlock"] == 20
    assert outcomes["deadlock"] <= 4
    assert rig.now < 10


@pytest.mark.parametrize(("deployed", "still_held"), [("other", 3), ("f", 0)])
def test_only_a_deploy_of_their_own_function_releases_held_calls(deployed, still_held):
    rig = Rig(slots=2)
    for _ in range(2):
        rig.occupy("f")
    for parent in ["r1", "r2"]:
        call_from(rig, parent, "g")
    rig.settle(5)
    for _ in range(3):
        rig.arrive("f")
    assert len(rig.cluster.parked) == 3
    rig.deploy(deployed)
    assert len(rig.cluster.parked) == still_held


def test_enough_parents_fail_to_fit_a_large_child():
    rig = Rig(invokers=2, slots=2)
    rig.deploy("g", mebibytes=256)
    assert run_chains(rig, "fg", roots=4) == {"ok": 2, "deadlock": 2}


@pytest.mark.parametrize(
    "settings",
    [
        {"max_containers": 1},
        {"max_containers": 1, "min_containers": 1},
        {"labels": {"app": "f"}, "scheduling": apart("f")},
    ],
)
def test_a_function_that_shuts_itself_out_fails_soon(settings):
    rig = Rig()
    rig.deploy("f", timeout_s=3, **settings)
    assert run_chains(rig, "ff", roots=1) == {"deadlock": 1}


@pytest.mark.parametrize("settings", [{"concurrency": 2}, {"min_containers": 1}])
def test_a_slot_or_a_minimum_for_the_child_is_a_way_out(settings):
    rig = Rig(slots=2)
    rig.deploy("g", **settings)
    path = "fg" if "min_containers" in settings else "fgg"
    assert run_chains(rig, path, roots=1) == {"ok": 1}


def test_a_child_is_served_past_the_policys_own_limit():
    assert run_chains(Rig("fpc:limit=1"), "fff", roots=1) == {"ok": 1}


@pytest.mark.parametrize("is_other_invoker_busy", [False, True])
def test_a_child_leaves_an_invoker_that_parents_have_filled(is_other_invoker_busy):
    def route(function, cluster):
        return Route(cluster.invokers["i1" if function.spec.name == "h" else "i0"])

    rig = Rig(make_policy("cas").replace(route=route), invokers=2, slots=1)
    rig.occupy("f")
    other = rig.occupy("h")
    if not is_other_invoker_busy:
        rig.finish(other)
    child = call_from(rig, "r1", "g")
    rig.settle(20)
    rig.finish(other)
    end(rig, child)
    assert rig.answers[child].invoker == "i1"


def test_a_child_waits_for_a_call_that_will_end():
    rig = Rig(slots=2)
    rig.occupy("f")
    other = rig.occupy("h")
    child = call_from(rig, "r1", "g")
    rig.settle(50)
    rig.finish(other)
    end(rig, child)
    assert set(rig.outcomes().values()) == {"ok"}


def test_a_child_that_must_be_near_a_busy_container_waits_for_room_there():
    rig = Rig(slots=3)
    rig.deploy("h", labels={"app": "h"})
    rig.deploy("g", scheduling=near("h"))
    for function in "fhh":
        rig.occupy(function)
    call_from(rig, "r1", "g")
    rig.settle(20)
    assert not rig.answers


def test_a_parent_may_give_up_or_not_wait_at_all():
    rig = Rig(slots=1)
    rig.occupy()
    child = call_from(rig, "r1", "g")
    call_from(rig, "r1", "h", is_async=True)
    rig.settle(3)
    rig.send(events.RequestAbandoned(child))
    rig.settle(20)
    assert rig.outcomes() == {child: "abandoned"}


def test_a_lost_invoker_has_time_to_come_back():
    rig = Rig(invokers=2, slots=1)
    rig.send(events.InvokerLost("i1"))
    rig.occupy()
    child = call_from(rig, "r1", "g")
    rig.settle(9)
    rig.join("i1")
    rig.settle(1)
    end(rig, child)
    assert rig.outcomes() == {child: "ok"}
