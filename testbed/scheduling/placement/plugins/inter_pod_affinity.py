"""Keeps a function near some containers and away from others, by its own terms and by theirs."""

from collections import defaultdict
from functools import partial

import numpy as np

from testbed.scheduling.core.model import Container, Function, Invoker
from testbed.scheduling.placement.node_table import IntArray, Mask
from testbed.scheduling.placement.plugin import Plugin, Rejections, normalize_score
from testbed.scheduling.placement.selectors import group_of
from testbed.scheduling.placement.snapshot import ClusterSnapshot
from testbed.scheduling.placement.topology_counts import REPELS, DomainCounts, preferred_terms

AVOIDS_OTHERS = "didn't match anti-affinity rules"
AVOIDED_BY_OTHERS = "didn't satisfy other containers' anti-affinity rules"
ANTI_AFFINITY_REASONS = (AVOIDS_OTHERS, AVOIDED_BY_OTHERS)


class InterPodAffinity(Plugin):
    weight = 2

    def filter(self, function: Function, fleet: ClusterSnapshot) -> Rejections:
        affinity = function.spec.needs.scheduling.affinity
        if affinity.pod_affinity.required:
            yield "didn't match affinity rules", ~_near_its_group(function, fleet)
        if affinity.pod_anti_affinity.required:
            key = (InterPodAffinity, function)
            for counts in fleet.remember(key, partial(_avoided_by, function, fleet)):
                if counts.total:
                    yield AVOIDS_OTHERS, _occupied(counts, fleet)
        for weight, owners in fleet.counts.terms_selecting(function):
            if weight == REPELS and owners.total:
                yield AVOIDED_BY_OTHERS, _occupied(owners, fleet)

    def restricts(self, function: Function, fleet: ClusterSnapshot) -> bool:
        affinity = function.spec.needs.scheduling.affinity
        if affinity.pod_affinity.required or affinity.pod_anti_affinity.required:
            return True
        return any(weight == REPELS for weight, _ in fleet.counts.terms_selecting(function))

    def score(
        self, function: Function, fleet: ClusterSnapshot, candidates: IntArray
    ) -> IntArray | None:
        # Each container in a candidate's domain adds the weight of every term between it and the
        # function. Anti-affinity has negative weights. The sums are scaled from least to most.
        own_terms = preferred_terms(function)
        if not own_terms and not fleet.counts.has_weighted_terms:
            return None
        weighted_counts = [
            (weight, owners)
            for weight, owners in fleet.counts.terms_selecting(function)
            if weight != REPELS
        ]
        for term, weight in own_terms:
            group = group_of([term], function.spec.needs)
            members = fleet.counts.members(group, term.topology_key, live_only=True)
            weighted_counts.append((weight, members))
        if not weighted_counts:
            return None
        sums = np.zeros(len(candidates), np.int64)
        for weight, counts in weighted_counts:
            sums += weight * counts.at(candidates)
        return normalize_score(sums - sums.min())


def anchors_of(function: Function, fleet: ClusterSnapshot) -> list[Container]:
    """The idle containers that the function may not evict, because it must be near them.

    On an invoker where it could evict all such containers, the smallest is kept.
    """
    terms = function.spec.needs.scheduling.affinity.pod_affinity.required
    if not terms:
        return []
    peers_by_invoker: dict[Invoker, list[Container]] = defaultdict(list)
    for peer in fleet.counts.functions_in(group_of(terms, function.spec.needs)):
        for invoker in dict.fromkeys(container.invoker for container in peer.available):
            peers_by_invoker[invoker] += (
                container
                for container in invoker.containers
                if container in peer.containers and fleet.is_live(container)
            )
    anchors = []
    for peers in peers_by_invoker.values():
        if peers and all(fleet.is_evictable(container) for container in peers):
            anchors.append(min(peers, key=lambda container: container.reserved))
    return anchors


def repels(function: Function, other: Function) -> bool:
    """Whether one of the function's required anti-affinity terms selects the other."""
    requirements = function.spec.needs
    terms = requirements.scheduling.affinity.pod_anti_affinity.required
    return any(group_of([term], requirements).includes(other.spec.needs) for term in terms)


def _avoided_by(function: Function, fleet: ClusterSnapshot) -> list[DomainCounts]:
    """For each required anti-affinity term, the containers that it selects."""
    requirements = function.spec.needs
    return [
        fleet.counts.members(group_of([term], requirements), term.topology_key, live_only=False)
        for term in requirements.scheduling.affinity.pod_anti_affinity.required
    ]


def _near_its_group(function: Function, fleet: ClusterSnapshot) -> Mask:
    requirements = function.spec.needs
    terms = requirements.scheduling.affinity.pod_affinity.required
    group = group_of(terms, requirements)
    by_term = [fleet.counts.members(group, term.topology_key, live_only=True) for term in terms]
    # The first container of a group that selects itself has nothing to be near yet.
    if group.includes(requirements) and not any(counts.total for counts in by_term):
        return fleet.all_of(counts.domains.has_key for counts in by_term)
    return fleet.all_of(_occupied(counts, fleet) for counts in by_term)


def _occupied(counts: DomainCounts, fleet: ClusterSnapshot) -> Mask:
    """The invokers whose domain has any of the containers."""
    return fleet.spread(counts.domains, counts.is_occupied)
