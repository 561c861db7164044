"""What a policy can do on an arrival or a tick. Each policy is guarded, as a user's file is."""

from math import inf, nan

import pytest

from testbed.policy import ContainerRecord, KeepFor, Prewarm, Rescale, cas
from testbed.scheduling.core import events
from testbed.scheduling.core.commands import Create, Pause, Remove
from testbed.scheduling.core.outcomes import ErrorKind, Failure, Origin
from testbed.scheduling.core.specs import GangSpec
from testbed.scheduling.loading.catalog import make_policy
from testbed.scheduling.loading.guard import guarded
from testbed.scheduling.loading.sources import BUILT_IN_POLICIES
from tests.scheduling.rig import Rig
from tests.support.simulating import simulated


class ActingRig(Rig):
    """Its policy ticks every second, and `act` says what the next tick answers."""

    def __init__(self, base="cas", parts=None, **options):
        self.next_answers = []
        policy = make_policy(base).replace(on_tick=self.on_tick, **(parts or {}))
        super().__init__(guarded(policy), **options)

    def on_tick(self, cluster):
        return self.next_answers.pop()(cluster) if self.next_answers else None

    def act(self, answer):
        self.next_answers.append(answer)
        return self.wait(1)

    def prewarm(self, function="f", invoker=None):
        return self.act(
            lambda cluster: [Prewarm(cluster.functions[function], cluster.invokers.get(invoker))]
        )

    def keep_for(self, container, seconds):
        return self.act(lambda cluster: [KeepFor(cluster.containers[container], seconds)])


def removal_reasons(rig):
    records = [record for record in rig.records if isinstance(record, ContainerRecord)]
    return {
        record.container: record.removal_reason for record in records if record.phase == "removing"
    }


@pytest.mark.parametrize("base", BUILT_IN_POLICIES)
def test_a_prewarm_makes_the_first_call_warm(base):
    rig = ActingRig(base, invokers=1)
    assert rig.prewarm() == [Create("i0", "c1", "f")]
    rig.settle(5)
    assert rig.call().start == "warm"


@pytest.mark.parametrize("function", "fgh")
def test_a_prewarm_goes_where_a_call_would_be_routed(function):
    rig = ActingRig("openwhisk", invokers=5)
    rig.prewarm(function)
    rig.settle()
    assert rig.call(function).start == "warm"


def test_scale_neither_cancels_a_prewarm_nor_removes_it_before_its_first_call():
    rig = ActingRig(parts={"shrinks": True}, launch_limit=1)
    rig.prewarm()
    rig.prewarm()
    assert rig.phases() == {"c1": "starting", "c2": "queued"}
    rig.settle(1)
    assert rig.phases() == {"c1": "idle", "c2": "idle"}
    rig.call()
    assert rig.phases() == {"c1": "idle", "c2": "removing"}


def test_a_prewarm_never_evicts():
    rig = ActingRig(slots=1)
    rig.call("g")
    assert rig.prewarm() == []
    assert rig.phases() == {"c1": "idle"}


def test_a_prewarm_keeps_to_its_invoker_and_its_constraints():
    rig = ActingRig(invokers=3)
    rig.deploy("f", max_containers=1)
    rig.change("i2", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    assert rig.prewarm(invoker="i2") == []
    assert rig.prewarm(invoker="i1") == [Create("i1", "c1", "f")]
    rig.settle()
    assert rig.prewarm() == []


def test_a_function_whose_launch_failed_is_not_prewarmed_again():
    rig = ActingRig()
    rig.prewarm()
    rig.send(events.ContainerFailed("c1", Failure(ErrorKind.INIT_FAILED, "")))
    assert rig.prewarm() == []


def test_the_call_that_arrives_has_the_first_claim_on_memory():
    def on_arrival(request, cluster):
        return [Prewarm(cluster.functions[name]) for name in "gh"]

    rig = Rig(guarded(cas().replace(on_arrival=on_arrival)), slots=2)
    assert rig.arrive("f") == [Create("i0", "c1", "f"), Create("i0", "c2", "g")]


def test_on_arrival_is_asked_once_before_routing_and_not_for_refused_calls():
    seen = []

    def on_arrival(request, cluster):
        seen.append((request.id, request.queue))

    rig = Rig(guarded(cas().replace(on_arrival=on_arrival)), invokers=2)
    rig.deploy("g", reserved_concurrency=0)
    [create] = rig.arrive("f")
    rig.send(events.InvokerLost(create.invoker))  # The call is routed again.
    rig.arrive("g")
    rig.arrive("unknown")
    rig.arrive("g", GangSpec("throttled", 2, 2, 10))
    rig.arrive("h", GangSpec("admitted", 2, 2, 10))
    assert seen == [("r1", None), ("r5", None)]


def test_callers_are_known_and_counted():
    callers = []

    def on_arrival(request, cluster):
        caller = cluster.caller_of(request)
        callers.append(caller and caller.spec.name)

    rig = Rig(guarded(cas().replace(on_arrival=on_arrival)))
    rig.occupy("f")
    rig.arrive("g", origin=Origin.FUNCTION, parent="r1")
    rig.arrive("g", origin=Origin.FUNCTION, parent="r1", is_async=True)
    rig.send(events.RequestAbandoned("r3"))
    rig.arrive("g", origin=Origin.RETRY, parent="r3", is_async=True)
    rig.deploy("g")
    assert callers == [None, "f", "f", None]
    assert rig.cluster.functions["g"].callers == {"f": 2}


def test_keep_for_lengthens_and_shortens_a_keep_alive():
    rig = ActingRig("cas:keep_alive=5s")
    rig.call()
    rig.keep_for("c1", inf)
    assert rig.wait(100) == [Pause("i0", "c1")]
    rig.keep_for("c1", 3)
    assert rig.wait(2.5) == []
    assert rig.wait(1) == [Remove("i0", "c1")]


def test_keep_for_leaves_a_busy_container_and_a_functions_own_keep_alive():
    rig = ActingRig()
    rig.deploy("g", keep_alive_s=5)
    rig.call("g")
    rig.occupy("f")
    assert rig.keep_for("c1", 0) == rig.keep_for("c2", 0) == []
    assert rig.wait(4) == [Remove("i0", "c1")]


def test_rescale_opens_a_queue_before_the_first_call():
    rig = ActingRig(parts={"route": None, "scale": lambda queue, cluster: 2})
    commands = rig.act(lambda cluster: [Rescale(cluster.functions["f"])])
    assert commands == [Create("i0", "c1", "f"), Create("i0", "c2", "f")]


def test_ticks_keep_their_period_and_stop_at_shutdown():
    times = []
    rig = Rig(cas().replace(on_tick=lambda cluster: times.append(cluster.now), tick_s=2))
    rig.wait(5)
    rig.send(events.ShutdownBegan())
    rig.wait(5)
    assert times == [2, 4]


@pytest.mark.parametrize("tick_s", [0, -1, inf, nan, "1s", None])
def test_a_bad_period_is_refused(tick_s):
    with pytest.raises(ValueError, match="tick_s must be seconds"):
        cas().replace(tick_s=tick_s)


@pytest.mark.parametrize(
    "answer",
    [
        lambda cluster: Prewarm(cluster.functions["f"]),
        lambda cluster: [Prewarm("f")],
        lambda cluster: [Prewarm(cluster.functions["f"], "i0")],
        lambda cluster: [Rescale(None)],
        lambda cluster: [KeepFor(cluster.containers["c1"], -1)],
        lambda cluster: [KeepFor(cluster.containers["c1"], nan)],
        lambda cluster: [None],
    ],
)
def test_an_illegal_action_is_the_policys_fault(answer):
    rig = ActingRig()
    rig.call()
    rig.act(answer)
    assert "on_tick must return" in rig.core.fault.message


def test_the_policy_says_why_only_of_the_removals_that_it_decides():
    def removal_reason(container, cluster):
        assert container in container.queue.containers
        return f"for {container.claimed_by.id}" if container.claimed_by else "too old"

    rig = Rig(guarded(cas(keep_alive=5).replace(removal_reason=removal_reason)), slots=1)
    rig.call("f")
    rig.call("g")
    rig.settle(6)
    rig.call("h")
    rig.change("i0", drain=True)
    assert removal_reasons(rig) == {"c1": "for c2", "c2": "too old", "c3": ""}


def test_a_surplus_container_that_drains_keeps_its_reason():
    def scale(queue, cluster):
        return 0 if queue.shareable else queue.needed

    policy = cas().replace(scale=scale, shrinks=True, removal_reason=lambda *_: "a surplus")
    rig = Rig(guarded(policy))
    rig.deploy("f", concurrency=2)
    rig.call()
    assert removal_reasons(rig) == {"c1": "a surplus"}


ALWAYS_LAUNCHING = """
from testbed.policy import Prewarm, cas

def policy():
    def on_tick(cluster):
        [invoker] = cluster.invokers.values()
        assert invoker.spec.speed == 2
        return [Prewarm(cluster.functions["a"])]

    return cas(keep_alive=0).replace(on_tick=on_tick, tick_s=0.05)
"""


def test_a_simulation_ends_though_ticks_launch_without_end(tmp_path, workload_file):
    workload = workload_file(
        """
        cluster: {platform: hosts, invokers: 1, speed: 2, stem_cells: 4, launch_limit: 1}
        functions: [{name: a, memory: 128Mi, run: 10ms}]
        load: [{function: a, pattern: bursts, size: 1, every: 1s, duration: 2s}]
        """,
    )
    (tmp_path / "mine.py").write_text(ALWAYS_LAUNCHING)
    _, rows = simulated(tmp_path, workload, str(tmp_path / "mine.py"))
    assert [row["outcome"] for row in rows] == ["ok", "ok"]
