"""Keeps a function off the invokers whose taints it does not tolerate."""

from collections.abc import Hashable
from functools import lru_cache, partial

import numpy as np

from testbed.scheduling.core.model import Function
from testbed.scheduling.core.pod_spec import Taint
from testbed.scheduling.placement.node_table import IntArray
from testbed.scheduling.placement.plugin import MAX_SCORE, Plugin, Rejections, normalize_score
from testbed.scheduling.placement.selectors import matching_tolerations
from testbed.scheduling.placement.snapshot import ClusterSnapshot

SOFT = "PreferNoSchedule"


class TaintToleration(Plugin):
    weight = 3

    def exclude(self, function: Function, fleet: ClusterSnapshot) -> Rejections:
        for taint in _untolerated(function, fleet):
            if taint.effect != SOFT:
                yield f"untolerated taint {taint.key}", fleet.taints[taint]

    def exclude_key(self, function: Function) -> Hashable:
        return tuple(function.spec.needs.scheduling.tolerations)

    def score(self, function: Function, fleet: ClusterSnapshot, candidates: IntArray) -> IntArray:
        # With c as the number of untolerated soft taints: 100 - 100 * c // max(c).
        if not fleet.taints or not len(candidates):
            return np.full(len(candidates), MAX_SCORE)
        key = (TaintToleration, *function.spec.needs.scheduling.tolerations)
        counts = fleet.remember(key, partial(_count_soft_taints, function, fleet)).take(candidates)
        return _scores_by_count(counts.item(counts.argmax())).take(counts)


@lru_cache
def _scores_by_count(highest: int) -> IntArray:
    """There are few different counts, so one look-up takes the place of all the arithmetic."""
    return MAX_SCORE - normalize_score(np.arange(highest + 1))


def _count_soft_taints(function: Function, fleet: ClusterSnapshot) -> IntArray:
    counts = np.zeros(len(fleet.invokers), np.int64)
    for taint in _untolerated(function, fleet):
        if taint.effect == SOFT:
            counts += fleet.taints[taint]
    return counts


def _untolerated(function: Function, fleet: ClusterSnapshot) -> list[Taint]:
    tolerations = function.spec.needs.scheduling.tolerations
    return [taint for taint in fleet.taints if not matching_tolerations(tolerations, taint)]
