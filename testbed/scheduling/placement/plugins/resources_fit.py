"""Requires each resource to fit, and scores by how full an invoker would be.

Idle containers that may be evicted count as room.
"""

from collections.abc import Hashable
from functools import lru_cache, partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from testbed.scheduling.core.model import Function
from testbed.scheduling.core.specs import CONTAINERS, CPU, MEMORY
from testbed.scheduling.placement.node_table import UNLIMITED, IntArray
from testbed.scheduling.placement.plugin import MAX_SCORE, Plugin, Rejections, cache_key
from testbed.scheduling.placement.plugins.inter_pod_affinity import anchors_of
from testbed.scheduling.placement.snapshot import ClusterSnapshot


class NodeResourcesFit(Plugin):
    is_about_capacity = True

    def __init__(self, packs: bool) -> None:
        self._packs = packs  # prefer the fullest invoker, rather than the emptiest

    def exclude(self, function: Function, fleet: ClusterSnapshot) -> Rejections:
        for resource, amount in fleet.amounts(function).items():
            yield insufficient(resource), fleet.capacity[resource] < amount
        for resource, amount in function.spec.needs.resources.items():
            if amount and resource not in fleet.capacity:
                yield insufficient(resource), fleet.everyone
        if not function.is_provisioned:
            is_large_enough = fleet.capacity[MEMORY] >= function.spec.memory
            has_too_little = fleet.on_demand_memory < function.spec.memory
            yield "had their memory set aside for min_containers", is_large_enough & has_too_little

    def exclude_key(self, function: Function) -> Hashable:
        return cache_key(function.spec.memory, function.spec.needs.amounts, function.is_provisioned)

    def filter(self, function: Function, fleet: ClusterSnapshot) -> Rejections:
        if fleet.fits_everywhere(function):
            return
        anchors = anchors_of(function, fleet)  # these are idle, but may not be evicted
        for resource, amount in fleet.amounts(function).items():
            room = fleet.room[resource].copy() if anchors else fleet.room[resource]
            for anchor in anchors:
                position = fleet.positions[anchor.invoker]
                room[position] -= fleet.amounts(anchor.function).get(resource, 0)
            yield insufficient(resource), room < amount

    def restricts(self, function: Function, fleet: ClusterSnapshot) -> bool:
        return len(fleet.amounts(function)) > 1  # memory is always one of them

    def score(self, function: Function, fleet: ClusterSnapshot, candidates: IntArray) -> IntArray:
        # A resource scores unused * 100 // capacity after placing, or used * 100 // capacity when
        # packing. The score is the floored mean over memory and, where an invoker states it, CPU.
        scale = fleet.remember(NodeResourcesFit, partial(_scale_of, fleet))
        amounts = fleet.amounts(function)
        fits_everywhere = fleet.fits_everywhere(function)
        by_resource = []
        for resource, divisors in scale.divisors.items():
            unused = fleet.free[resource].take(candidates)  # quicker than indexing
            unused -= amounts.get(resource, 0)
            if not fits_everywhere:
                np.maximum(unused, 0, out=unused)
            rewarded = fleet.capacity[resource].take(candidates) - unused if self._packs else unused
            rewarded *= MAX_SCORE
            rewarded //= divisors.take(candidates)
            by_resource.append(rewarded)
        count = len(by_resource) if scale.are_all_stated else scale.resources_scored[candidates]
        scores: IntArray = reduce(add, by_resource) // count
        if not fits_everywhere:
            # Otherwise packing would evict from one invoker for ever, while the rest stood empty.
            scores[fleet.must_evict(function, candidates)] = 0
        return scores


class Scale(NamedTuple):
    """What the scores are divided by, for each invoker."""

    divisors: dict[str, IntArray]  # its capacity, or if it states none, enough to give zero
    resources_scored: IntArray  # at least one
    are_all_stated: bool


def _scale_of(fleet: ClusterSnapshot) -> Scale:
    divisors = {}
    resources_scored = np.zeros(len(fleet.invokers), np.int64)
    for resource in (MEMORY, CPU):
        if resource in fleet.capacity:
            capacity = fleet.capacity[resource]
            is_stated = (capacity > 0) & (capacity < UNLIMITED)
            divisors[resource] = np.where(is_stated, capacity, np.iinfo(np.int64).max)
            resources_scored += is_stated
    are_all_stated = bool((resources_scored == len(divisors)).all())
    return Scale(divisors, np.maximum(resources_scored, 1), are_all_stated)


@lru_cache
def insufficient(resource: str) -> str:
    """The reason that is given for rejecting an invoker, in kube-scheduler's words."""
    return "Too many containers" if resource == CONTAINERS else f"Insufficient {resource}"
