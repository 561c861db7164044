"""Each resource must fit. Idle containers that may be evicted count as room."""

import numpy as np

from testbed.core.model import Function
from testbed.core.specs import CONTAINERS, CPU, MEMORY
from testbed.placement.fleet import Fleet
from testbed.placement.plugin import Plugin, Rejections
from testbed.placement.plugins.inter_pod_affinity import anchors_of
from testbed.placement.roster import UNLIMITED, Numbers


class NodeResourcesFit(Plugin):
    def __init__(self, packs: bool) -> None:
        self._packs = packs

    def exclude(self, function: Function, fleet: Fleet) -> Rejections:
        for resource, amount in fleet.amounts(function).items():
            yield lack_of(resource), fleet.capacity[resource] < amount
        for resource, amount in function.spec.needs.resources.items():
            if amount and resource not in fleet.capacity:
                yield lack_of(resource), fleet.everyone

    def filter(self, function: Function, fleet: Fleet) -> Rejections:
        anchors = anchors_of(function, fleet)
        for resource, amount in fleet.amounts(function).items():
            room = fleet.room[resource].copy() if anchors else fleet.room[resource]
            for it in anchors:
                room[fleet.positions[it.invoker]] -= fleet.amounts(it.function).get(resource, 0)
            yield lack_of(resource), room < amount

    def restricts(self, function: Function, fleet: Fleet) -> bool:
        return len(fleet.amounts(function)) > 1

    def score(self, function: Function, fleet: Fleet, candidates: Numbers) -> Numbers:
        # With u in use after placing, of a: (a - u) * 100 // a, or u * 100 // a to pack.
        # Then the floored mean of memory and, where an invoker states it, CPU.
        total, stated = np.zeros((2, len(candidates)), np.int64)
        for resource, amount in ((MEMORY, function.spec.memory), (CPU, function.spec.needs.cpu)):
            if resource in fleet.capacity:
                capacity = fleet.capacity[resource][candidates]
                left = np.maximum(fleet.free[resource][candidates] - amount, 0)
                share = (capacity - left if self._packs else left) * 100 // np.maximum(capacity, 1)
                counts = (capacity > 0) & (capacity < UNLIMITED)
                total += share * counts
                stated += counts
        # Or packing would evict from one invoker for ever, while the rest stood empty.
        scores: Numbers = total // np.maximum(stated, 1) * ~fleet.must_evict(function, candidates)
        return scores


def lack_of(resource: str) -> str:
    return "Too many containers" if resource == CONTAINERS else f"Insufficient {resource}"
