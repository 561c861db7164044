"""Short examples which show that `testbed.policy` can express the harder kinds of policy.

Each example uses only public names, and is guarded as a user's file would be.
"""

from collections import defaultdict
from itertools import pairwise, permutations
from math import ceil, floor, inf
from statistics import fmean

from testbed.policy import (
    Binding,
    Launch,
    LeastRecentlyUsed,
    Policy,
    RequestRecord,
    cas,
    first_fit,
    one_per_request,
)
from testbed.scheduling.core.commands import Create, Remove
from testbed.scheduling.loading.guard import guarded
from testbed.util.bundled import WORKLOADS
from tests.scheduling.rig import Rig
from tests.support.simulating import simulated

TICK_S = 0.1


def current_tick(cluster):
    return floor(cluster.now / TICK_S + 1e-6)


def next_tick(queue, cluster):
    return (current_tick(cluster) + 1) * TICK_S if queue.waiting else inf


def on_ticks(scale):
    """Asks `scale` once in each tick, and holds its answer until the next."""
    last_tick = {}
    last_answer = defaultdict(int)

    def scale_on_ticks(queue, cluster):
        tick = current_tick(cluster)
        if tick != last_tick.get(queue, tick):
            last_answer[queue] = scale(queue, cluster)
        last_tick[queue] = tick
        return last_answer[queue]

    return scale_on_ticks


def central(**parts):
    """A policy with one queue for each function, and these parts in place of the usual."""
    keep = LeastRecentlyUsed()
    policy = Policy(
        route=None, bind=Binding.LATE, scale=one_per_request, place=first_fit, keep=keep
    )
    return policy.replace(**parts)


def test_fpc_scales_a_central_queue_on_a_timer_from_measured_times():
    durations = defaultdict(list)

    def observe(record):
        if isinstance(record, RequestRecord):
            durations[record.function].append(record.run_s)

    def scale(queue, cluster):
        live = len(queue.containers)
        queued = len(queue.waiting)
        stale = sum(cluster.now - request.arrived_at >= TICK_S for request in queue.waiting)
        recent = durations[queue.function.spec.name][-10:]
        if not live or not recent:
            return max(live, min(1, queued))
        fresh = queued - stale
        calls_per_tick = TICK_S / fmean(recent)
        return max(live, min(ceil(fresh / calls_per_tick), fresh))

    policy = central(scale=on_ticks(scale), rescale_at=next_tick, observers=[observe])
    rig = Rig(guarded(policy), slots=8)
    assert rig.arrive() == []
    assert rig.wait(0.11) == [Create("i0", "c1", "f")]
    rig.boot("c1")
    rig.finish("c1", run_s=0.01)
    for _ in range(51):
        rig.arrive()
    rig.wait(0.095)
    assert len(rig.phases()) == 1 + 4, "OpenWhisk adds four for 50 fresh calls of 10 ms"


def test_histogram_wraps_any_policy_to_unload_and_prewarm():
    def with_histogram(base):
        calls = defaultdict(list)

        def window(function):
            times = calls[function.spec.name]
            gaps = [later - earlier for earlier, later in pairwise(times)]
            if not gaps:
                return inf, inf
            return times[-1] + 0.9 * min(gaps), times[-1] + 1.1 * max(gaps)

        class Keep(LeastRecentlyUsed):
            def keep_for_s(self, container):
                _, until = window(container.function)
                if until == inf:
                    return self.keep_alive_s
                return 0 if container.calls else until - container.last_used_at

        def observe(record):
            if isinstance(record, RequestRecord):
                calls[record.function].append(record.arrived_at)

        def scale(queue, cluster):
            since, until = window(queue.function)
            return max(base.scale(queue, cluster), int(since <= cluster.now < until))

        def rescale_at(queue, cluster):
            return min((at for at in window(queue.function) if at > cluster.now), default=inf)

        observers = [*base.observers, observe]
        return base.replace(keep=Keep(), scale=scale, rescale_at=rescale_at, observers=observers)

    rig = Rig(guarded(with_histogram(cas())))
    rig.call()
    rig.wait(100)
    rig.call()
    rig.wait(1)
    rig.gone("c1")
    assert rig.wait(88) == []
    assert rig.wait(2) == [Create("i0", "c2", "f")]
    rig.boot("c2")
    rig.wait(9)
    assert rig.call().start == "warm"


def test_a_gang_starts_whole_or_holds_nothing():
    def scale(queue, cluster):
        return queue.demand // 3 * 3 if queue.function.spec.name == "g" else queue.demand

    def place(queues, cluster):
        for queue in queues:
            slots = []
            for invoker in cluster.eligible(queue.function):
                slots += [invoker] * (invoker.free // queue.function.spec.memory)
            if len(slots) >= queue.missing:
                return [Launch(queue, invoker) for invoker in slots[: queue.missing]]
        return []

    rig = Rig(guarded(central(scale=scale, place=place)), invokers=2, slots=1, launch_limit=9)
    assert [rig.arrive("g") for _ in range(3)] == [[], [], []]
    assert rig.cluster.reserved == 0
    assert rig.call("f").failure is None, "other work goes on"
    assert [type(command) for command in rig.join("i2", slots=2)] == [Create] * 3


def test_flow_places_a_batch_that_first_fit_would_strand():
    def fits(launch):
        return launch.queue.function.spec.memory <= launch.invoker.free

    def solve(queues, cluster):
        """Tries every way to give each queue an invoker of its own, and launches the most."""
        plans = []
        for invokers in permutations(cluster.invokers.values(), len(queues)):
            launches = map(Launch, queues, invokers)
            plans.append([launch for launch in launches if fits(launch)])
        return max(plans, key=len)

    def launched(place):
        policy = central(scale=on_ticks(one_per_request), rescale_at=next_tick, place=place)
        rig = Rig(guarded(policy), slots=2)
        rig.join("i1", slots=1)
        rig.deploy("big", 256)
        rig.arrive("f")
        rig.arrive("big")
        return {(command.function, command.invoker) for command in rig.wait(0.11)}

    assert launched(first_fit) == {("f", "i0")}
    assert launched(solve) == {("f", "i1"), ("big", "i0")}


def test_a_pool_that_shrinks_loses_idle_containers_and_lets_calls_finish():
    rig = Rig(guarded(central(shrinks=True)))
    first = rig.occupy()
    second = rig.occupy()
    assert Remove("i0", first) in rig.finish(first)
    assert rig.phases() == {first: "removing", second: "busy"}


def test_urgency_orders_the_launches_that_wait_for_the_engine():
    def urgency(launch, cluster):
        return launch.function.spec.name == "h"

    rig = Rig(guarded(central(urgency=urgency)), launch_limit=1)
    rig.arrive("f")
    rig.arrive("g")
    rig.arrive("g")
    rig.arrive("h")
    assert rig.start("c1") == [Create("i0", "c4", "h")]
    assert rig.start("c4") == [Create("i0", "c2", "g")]
    assert rig.start("c2") == [Create("i0", "c3", "g")]


def test_xanadu_prewarms_a_chain_that_it_has_seen_once(tmp_path):
    def later_waits_ms(policy):
        _, rows = simulated(tmp_path, str(WORKLOADS / "policies/chain.yaml"), policy)
        columns = ("queue_ms", "launch_ms", "init_ms")
        return sum(float(row[column]) for row in rows[4:] for column in columns)

    assert later_waits_ms(str(WORKLOADS / "policies/xanadu.py")) < later_waits_ms("cas") / 2
