"""What a new core does with the containers that have outlived the one before it."""

import pytest

from testbed.scheduling.core import events
from testbed.scheduling.core.commands import Create, Remove
from testbed.scheduling.core.specs import InvokerSpec, SurvivingContainer
from testbed.scheduling.loading.sources import BUILT_IN_POLICIES
from tests.scheduling.rig import MI, Rig

KEEPING_RULES = ["cas:keep=greedy-dual", "fpc:keep=histogram", "adaptive:keep=histogram"]


def rejoin(rig, *containers, slots=4):
    spec = InvokerSpec("i0", slots * 128 * MI, "engine", 2)
    return rig.send(events.InvokersRejoined([(spec, list(containers))]))


def survivor(name="c901", function="f", **fields):
    return SurvivingContainer(name, "id", function, "", age_s=5000, **fields)


@pytest.mark.parametrize("is_paused", [False, True])
@pytest.mark.parametrize("policy", [*BUILT_IN_POLICIES, *KEEPING_RULES])
def test_the_next_call_finds_an_adopted_container(policy, is_paused):
    rig = Rig(policy, invokers=0)
    rig.wait(6000)
    rig.send(events.SchedulerRestarted())
    commands = rejoin(rig, survivor(is_paused=is_paused))
    commands += rig.wait(1) + rig.arrive("f") + rig.wait(0.5)
    assert not any(isinstance(command, Remove) for command in commands)
    rig.finish("c901")
    assert rig.answers["r1"].container == "c901"


def test_a_minimums_containers_are_not_launched_again():
    rig = Rig(invokers=0)
    rig.deploy("f", min_containers=2)
    kept = [survivor(name, is_provisioned=True) for name in ("c901", "c902")]
    commands = rejoin(rig, *kept) + rig.wait(3000)
    assert not any(isinstance(command, Create | Remove) for command in commands)


def test_a_container_with_no_function_or_no_room_is_removed():
    rig = Rig(invokers=0)
    commands = rejoin(rig, survivor("c901", "deleted"), survivor("c902"), survivor("c903"), slots=1)
    assert commands == [Remove("i0", "c901"), Remove("i0", "c903")]
