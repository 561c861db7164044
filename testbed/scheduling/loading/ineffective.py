"""Finds the parameters of a built-in policy that another parameter, or the cluster, overrides.

They are noted and not refused, since a sweep may pass through such a combination.
"""

from collections.abc import Callable, Mapping
from typing import Any

from testbed.scheduling.policies.adaptive import adaptive
from testbed.scheduling.policies.cas import cas
from testbed.scheduling.policies.ch_p2c import ch_p2c
from testbed.scheduling.policies.kubernetes import MIN_INVOKERS_SCORED, kubernetes

# These do nothing but choose among invokers.
CHOOSE_AN_INVOKER: dict[Callable[..., object], list[str]] = {
    cas: ["prefer_warm", "spare_needed", "needed_within", "prefer_holder"],
    ch_p2c: ["threshold"],
    kubernetes: ["scoring"],
}


def ineffective_parameters(
    factory: Callable[..., object], arguments: Mapping[str, Any], invokers: int
) -> dict[str, str]:
    """The reason for each, by the parameter's name."""
    reasons = {}
    if factory is cas and not arguments["spare_needed"]:
        reasons["needed_within"] = "spare_needed is false"
    if factory is adaptive:
        reasons["slow_calls"] = "look_ahead now covers slow calls"
        if arguments["keep_alive"] is not None:
            reasons["prewarm"] = "nothing is prewarmed under a fixed keep_alive"
    if factory is kubernetes and invokers <= MIN_INVOKERS_SCORED:
        reasons["percentage_of_nodes_to_score"] = (
            f"a cluster of up to {MIN_INVOKERS_SCORED} invokers is scored whole"
        )
    if invokers == 1:
        for name in CHOOSE_AN_INVOKER.get(factory, []):
            reasons[name] = "there is only one invoker"
    return reasons
