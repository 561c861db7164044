"""A call costs the core the same, however many functions wait for memory."""

import sys

import pytest

from benchmarks.overload import LARGE_MIB, FullCluster
from testbed.policy import Binding, LeastRecentlyUsed, Policy, first_fit, one_per_request
from testbed.scheduling.loading.guard import guarded
from tests.scheduling.rig import Rig


def lines_run(work):
    """Lines are counted, since a loop over every queue need not call anything."""
    lines = 0

    def trace(frame, event, argument):
        nonlocal lines
        lines += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(previous)
    return lines


def work_of_calls(policy, waiting, sizes_mib):
    cluster = FullCluster(policy, waiting, sizes_mib)
    cluster.turn_over()
    lines = lines_run(lambda: [cluster.turn_over() for _ in range(20)])
    assert cluster.core.fault is None
    return lines


@pytest.mark.parametrize("sizes_mib", [LARGE_MIB, (128,)])
@pytest.mark.parametrize("policy", ["cas", "ch-p2c", "fpc", "kubernetes", "cidre", "adaptive"])
def test_work_does_not_grow_with_the_functions_that_wait(policy, sizes_mib):
    assert work_of_calls(policy, 300, sizes_mib) < 1.3 * work_of_calls(policy, 20, sizes_mib)


@pytest.mark.parametrize("wrap", [guarded, lambda policy: policy])
def test_a_users_place_is_given_every_queue_by_longest_wait(wrap):
    given = []

    def place(queues, cluster):
        given.append([queue.function.spec.name for queue in queues[:]])
        return first_fit(queues, cluster)

    keep = LeastRecentlyUsed()
    policy = Policy(route=None, bind=Binding.LATE, scale=one_per_request, place=place, keep=keep)
    rig = Rig(wrap(policy), slots=4)
    for _ in range(4):
        container = rig.occupy("f")
    for name, mebibytes in {"a": 384, "b": 256, "c": 384, "d": 256}.items():
        rig.deploy(name, mebibytes)
        rig.arrive(name)
    rig.finish(container)
    assert given[-1] == ["a", "b", "c", "d"]


def test_a_function_that_constraints_keep_out_does_not_hold_up_another_of_its_size():
    rig = Rig("kubernetes", invokers=2, slots=1)
    rig.change("i0", labels={"disk": "ssd"})
    rig.deploy("g", scheduling={"nodeSelector": {"disk": "ssd"}})
    containers = [rig.occupy("f"), rig.occupy("f")]
    rig.arrive("g")
    rig.arrive("h")
    rig.finish(containers[1])
    assert [launch.invoker.spec.name for launch in rig.cluster.functions["h"].starting] == ["i1"]
