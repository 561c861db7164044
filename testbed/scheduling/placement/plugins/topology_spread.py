"""Spreads a group's containers evenly over the domains of a label, such as zones."""

from collections.abc import Hashable
from functools import partial
from math import log
from typing import NamedTuple

import numpy as np

from testbed.scheduling.core.model import Function
from testbed.scheduling.core.pod_spec import SpreadConstraint
from testbed.scheduling.placement.node_table import HOSTNAME, IntArray, Mask
from testbed.scheduling.placement.plugin import MAX_SCORE, Plugin, Rejections
from testbed.scheduling.placement.plugins.node_affinity import NodeAffinity
from testbed.scheduling.placement.plugins.taint_toleration import TaintToleration
from testbed.scheduling.placement.selectors import FunctionGroup, FunctionSelector, label_tests
from testbed.scheduling.placement.snapshot import ClusterSnapshot
from testbed.scheduling.placement.topology_counts import DomainCounts

HARD = "DoNotSchedule"
SOFT = "ScheduleAnyway"
REASON = "didn't match topology spread constraints"
MAX_COUNT = 2**31 - 1  # the counts have 32 bits


class SpreadState(NamedTuple):
    """One constraint of one function, with the counts that it is judged by."""

    constraint: SpreadConstraint
    counts: DomainCounts
    eligible_domains: IntArray  # the domains over which the skew is measured
    selects_itself: bool  # whether the new container would add to the counts


class PodTopologySpread(Plugin):
    weight = 2

    def exclude(self, function: Function, fleet: ClusterSnapshot) -> Rejections:
        for key in _topology_keys(function, HARD):
            yield f"{REASON} (no label {key})", ~fleet.domains(key).has_key

    def exclude_key(self, function: Function) -> Hashable:
        return _topology_keys(function, HARD)

    def filter(self, function: Function, fleet: ClusterSnapshot) -> Rejections:
        # A domain must keep to: count + itself - min(count) <= maxSkew.
        for constraint, counts, eligible_domains, selects_itself in _states(function, fleet, HARD):
            has_enough_domains = len(eligible_domains) >= (constraint.min_domains or 1)
            by_domain = counts.by_domain
            eligible_counts = by_domain.take(eligible_domains)
            min_count = eligible_counts.item(eligible_counts.argmin()) if has_enough_domains else 0
            max_count = min(constraint.max_skew + min_count - selects_itself, MAX_COUNT)
            yield REASON, fleet.spread(counts.domains, by_domain > max_count)

    def restricts(self, function: Function, fleet: ClusterSnapshot) -> bool:
        return bool(_constraints(function, HARD))

    def score(
        self, function: Function, fleet: ClusterSnapshot, candidates: IntArray
    ) -> IntArray | None:
        # raw = round(sum(count * ln(domains + 2) + maxSkew - 1)), summed over the constraints.
        # score = 100 * (max(raw) + min(raw) - raw) // max(raw), or 0 without the labels.
        states = _states(function, fleet, SOFT)
        if not states:
            return None
        scores = np.zeros(len(candidates), np.int64)
        has_labels = np.all([state.counts.domains.has_key[candidates] for state in states], axis=0)
        labelled = candidates[has_labels]
        if not len(labelled):
            return scores

        sums = np.zeros(len(labelled))
        for constraint, counts, _, _ in states:
            domain_count = np.count_nonzero(np.bincount(counts.domains.of_invoker[labelled]))
            sums += counts.at(labelled) * log(domain_count + 2) + (constraint.max_skew - 1)
        raw = (sums + 0.5).astype(np.int64)
        if raw.max() == 0:
            scores[has_labels] = MAX_SCORE
        else:
            scores[has_labels] = MAX_SCORE * (raw.max() + raw.min() - raw) // raw.max()
        return scores


def _constraints(function: Function, kind: str) -> list[SpreadConstraint]:
    constraints = function.spec.needs.scheduling.topology_spread_constraints
    return [constraint for constraint in constraints if constraint.when_unsatisfiable == kind]


def _topology_keys(function: Function, kind: str) -> tuple[str, ...]:
    return tuple(constraint.topology_key for constraint in _constraints(function, kind))


def _states(function: Function, fleet: ClusterSnapshot, kind: str) -> list[SpreadState]:
    if not function.spec.needs.scheduling.topology_spread_constraints:
        return []
    return fleet.remember((SpreadState, function), partial(_find_states, function, fleet))[kind]


def _find_states(function: Function, fleet: ClusterSnapshot) -> dict[str, list[SpreadState]]:
    states: dict[str, list[SpreadState]] = {HARD: [], SOFT: []}
    for constraint in function.spec.needs.scheduling.topology_spread_constraints:
        states[constraint.when_unsatisfiable].append(_state_of(constraint, function, fleet))
    return states


def _state_of(
    constraint: SpreadConstraint, function: Function, fleet: ClusterSnapshot
) -> SpreadState:
    requirements = function.spec.needs
    namespaces = (requirements.namespace,)
    tests = label_tests(constraint.label_selector, requirements, constraint.match_label_keys)
    selects_itself = FunctionSelector(tests, namespaces).picks(requirements)
    # As in kube-scheduler, an empty selector picks the new container but counts no others.
    group = FunctionGroup([FunctionSelector(tests or None, namespaces)])
    invokers, domains = _eligible(constraint, function, fleet)
    counts = fleet.counts.members(group, constraint.topology_key, live_only=True, within=invokers)
    return SpreadState(constraint, counts, domains, selects_itself)


def _eligible(
    constraint: SpreadConstraint, function: Function, fleet: ClusterSnapshot
) -> tuple[Mask, IntArray]:
    """The invokers whose containers are counted, and their domains."""
    key = constraint.topology_key
    required_keys = _topology_keys(function, constraint.when_unsatisfiable)
    honoured = _honoured_plugins(constraint)

    def find() -> tuple[Mask, IntArray]:
        invokers = fleet.all_of(fleet.domains(required).has_key for required in required_keys)
        for plugin in honoured:
            for _, excluded in plugin.exclude(function, fleet):
                invokers &= ~excluded
        return invokers, np.bincount(fleet.domains(key).of_invoker[invokers]).nonzero()[0]

    # Functions that get the same mask from here also share their counts.
    exclusions = [(plugin.name, plugin.exclude_key(function)) for plugin in honoured]
    return fleet.remember((PodTopologySpread, key, required_keys, *exclusions), find)


def _honoured_plugins(constraint: SpreadConstraint) -> list[Plugin]:
    """The plug-ins whose excluded invokers are left out of the counts."""
    if constraint.when_unsatisfiable == SOFT and constraint.topology_key == HOSTNAME:
        return []  # as in kube-scheduler
    plugins: list[Plugin] = []
    if constraint.node_affinity_policy == "Honor":
        plugins.append(NodeAffinity())
    if constraint.node_taints_policy == "Honor":
        plugins.append(TaintToleration())
    return plugins
