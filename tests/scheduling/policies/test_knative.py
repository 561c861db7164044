"""The decisions of `knative`'s autoscaler, alone and then in the core."""

import pytest

from testbed.scheduling.core.commands import Create, Remove
from testbed.scheduling.policies.knative import Autoscaler
from tests.scheduling.rig import Rig


def decisions(*periods):
    """The containers wanted after each tick, if they are ready at once.

    Each period is a number of ticks, and the concurrency during them.
    """
    scaler = Autoscaler(now=0, target=0.7, keep_alive_s=30)
    now = 0
    wanted = []
    for ticks, concurrency in periods:
        scaler.update(now, concurrency, scaler.wanted)
        for _ in range(ticks):
            now += 2
            scaler.update(now, concurrency, scaler.wanted)
            wanted.append(scaler.wanted)
    return wanted


def test_it_wants_the_mean_concurrency_over_the_target():
    assert set(decisions((90, 7))) == {10}


def test_a_slow_rise_follows_the_long_window():
    wanted = decisions((60, 7), (30, 10))[60:]
    assert (wanted[0], wanted[14], wanted[29]) == (11, 13, 15)


def test_a_jump_panics_and_holds_for_a_minute():
    wanted = decisions((60, 7), (3, 70), (60, 7))[60:]
    assert wanted[:3] == [40, 70, 100]
    assert set(wanted[2:30]) == {100}
    assert wanted[30:33] == [50, 25, 12], "then at most halves"


def test_zero_comes_30_s_after_the_window_empties():
    wanted = decisions((1, 0.5), (60, 0))
    assert wanted.index(0) * 2 == 58 + 30


def test_a_request_at_zero_scales_at_once_and_an_idle_function_goes_back():
    rig = Rig("knative")
    assert rig.arrive() == [Create("i0", "c1", "f")]
    assert rig.arrive() == []
    rig.boot("c1")
    rig.wait(0.1)
    rig.finish("c1")
    rig.finish("c1")
    assert Remove("i0", "c1") not in rig.wait(85)
    assert Remove("i0", "c1") in rig.wait(10)
    rig.gone("c1")
    assert rig.call().cold_reason == "expired"


@pytest.mark.parametrize("keep_alive_s", [0, 600])
def test_the_last_container_stays_for_keep_alive_after_the_window_empties(keep_alive_s):
    rig = Rig(f"knative:keep_alive={keep_alive_s}s")
    rig.arrive()
    rig.boot("c1")
    rig.wait(0.1)
    rig.finish("c1")
    assert Remove("i0", "c1") not in rig.wait(55 + keep_alive_s)
    assert Remove("i0", "c1") in rig.wait(10)


def test_a_call_that_comes_at_a_tick_keeps_its_container_without_a_keep_alive():
    scaler = Autoscaler(now=0, target=0.7, keep_alive_s=0)
    scaler.update(now=2, concurrency=1, ready=1)
    assert scaler.wanted == 1


def test_idle_pools_do_not_evict_each_other():
    rig = Rig("knative", slots=1)
    rig.call("f")
    rig.call("g")
    assert not any(isinstance(command, Create | Remove) for command in rig.wait(20))


def test_a_container_whose_requests_wait_is_not_evicted():
    rig = Rig("knative", slots=1)
    busy = rig.occupy("f")
    rig.arrive("g")
    rig.arrive("f")
    rig.finish(busy)
    assert rig.phases() == {busy: "busy"}


def test_a_redeploy_starts_afresh():
    rig = Rig("knative", slots=40)
    first = rig.occupy()
    rig.wait(2.1)
    rig.boot("c2")
    rig.occupy()
    rig.deploy("f")
    rig.finish(first)
    rig.finish("c2")
    rig.gone(first)
    rig.gone("c2")
    rig.wait(3600)
    rig.call()
    rig.wait(5)
    assert len(rig.phases()) == 1
