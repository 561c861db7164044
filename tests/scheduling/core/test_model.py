"""What a policy can read about the cluster."""

import pytest

from tests.scheduling.rig import Rig


@pytest.mark.parametrize("policy", ["cas", "adaptive"])
def test_a_function_knows_its_invokers_whether_or_not_the_policy_routes(policy):
    rig = Rig(policy, invokers=2)
    rig.deploy("f")
    rig.call("f")
    function = rig.cluster.functions["f"]
    holders = {container.invoker for container in function.containers}
    assert len(holders) == 1
    for invoker in rig.cluster.invokers.values():
        assert function.has_container_on(invoker) == (invoker in holders)
