"""Runs a function's plug-ins: where it may go, why not elsewhere, and which place is best."""

from collections import Counter
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from operator import add, attrgetter

import numpy as np
from msgspec import Struct

from testbed.scheduling.core.model import Cluster, Function, Invoker, OrderedSet
from testbed.scheduling.core.pod_spec import DEFAULT_PROFILE
from testbed.scheduling.core.specs import MEMORY
from testbed.scheduling.placement.node_table import IntArray, Mask
from testbed.scheduling.placement.plugin import Plugin
from testbed.scheduling.placement.plugins.resources_fit import insufficient
from testbed.scheduling.placement.profiles import build_plugins
from testbed.scheduling.placement.settings import Namespace, Profile
from testbed.scheduling.placement.snapshot import ClusterSnapshot
from testbed.scheduling.placement.user_plugins import FaultHandler
from testbed.scheduling.policies.kubernetes import MIN_INVOKERS_SCORED

# kube-scheduler's rule for how much of a cluster to score: half of a small one, a point less for
# every 125 invokers, and a twentieth of a large one.
MAX_PERCENT_SCORED = 50
MIN_PERCENT_SCORED = 5
INVOKERS_PER_PERCENT = 125

# A sample is first sought among this many times as many invokers as it needs.
SEARCH_WINDOW_FACTOR = 4

# A score is multiplied by this, which leaves room for a tie-break.
RANKS_PER_POINT = 2

# The caches hold on to retired functions, so they are emptied when there are this many.
MAX_RETIRED_FUNCTIONS = 1000


class Rejection(Struct):  # a Struct is quicker to make, and each placement makes several
    plugin: Plugin
    reason: str
    mask: Mask  # the invokers that it rules out


@dataclass
class FilterResult:
    """Which invokers a function may go on, and why it may not go on the others."""

    snapshot: ClusterSnapshot
    rejections: list[Rejection]
    feasible: Mask  # Results may share it, so copy it to change it.

    @classmethod
    def of(cls, snapshot: ClusterSnapshot, rejections: list[Rejection]) -> "FilterResult":
        rejected = snapshot.any_of(rejection.mask for rejection in rejections)
        return cls(snapshot, rejections, ~rejected)

    @cached_property
    def invokers(self) -> OrderedSet[Invoker]:
        positions = np.flatnonzero(self.feasible).tolist()
        return {self.snapshot.invokers[position]: None for position in positions}

    def ignoring(self, reason: str) -> "FilterResult":
        others = [rejection for rejection in self.rejections if rejection.reason != reason]
        return FilterResult.of(self.snapshot, others)

    def reasons_at(self, position: int) -> dict[str, Plugin]:
        """The reasons for ruling out one invoker, each with the plug-in that gave it."""
        applying = (rejection for rejection in self.rejections if rejection.mask[position])
        return {rejection.reason: rejection.plugin for rejection in applying}

    def summary(self) -> str:
        """A message like kube-scheduler's. An invoker counts under the first plug-in to refuse."""
        masks_by_plugin: dict[str, dict[str, Mask]] = {}
        for rejection in self.rejections:
            masks = masks_by_plugin.setdefault(rejection.plugin.name, {})
            if rejection.reason in masks:
                masks[rejection.reason] = masks[rejection.reason] | rejection.mask
            else:
                masks[rejection.reason] = rejection.mask

        counts = Counter[str]()
        remaining = self.snapshot.everyone
        for masks in masks_by_plugin.values():
            for reason, mask in masks.items():
                counts[reason] += int(np.count_nonzero(mask & remaining))
            remaining = remaining & ~self.snapshot.any_of(masks.values())

        reasons = sorted(f"{count} {reason}" for reason, count in counts.items() if count)
        available = f"{np.count_nonzero(remaining)}/{len(remaining)}"
        return f"{available} invokers are available: {', '.join(reasons)}"


class Framework:
    """Holds each profile's plug-ins, the snapshot that they read, and their cached answers.

    Filtering has two stages. `filter_static` runs each plug-in's `exclude`, and its answer lasts
    until the invokers change. `filter_now` adds each plug-in's `filter`, and its answer lasts until
    any container changes.
    """

    def __init__(
        self,
        cluster: Cluster,
        profiles: Mapping[str, Profile],
        namespaces: Mapping[str, Namespace],
        policy_profile: Mapping[str, object],
        on_fault: FaultHandler = lambda *_: None,
    ) -> None:
        self._cluster = cluster
        default = profiles.get(DEFAULT_PROFILE, Profile()).overridden_by(policy_profile)
        self._profiles = {**profiles, DEFAULT_PROFILE: default}
        self._plugins = {
            name: build_plugins(profile, namespaces, on_fault)
            for name, profile in self._profiles.items()
        }
        # Every placement runs the filters, so the plug-ins that define none are left out here.
        self._filters = {
            name: [plugin for plugin in plugins if type(plugin).filter is not Plugin.filter]
            for name, plugins in self._plugins.items()
        }
        self._next_sample_from = 0  # a position in the snapshot
        self.clear_caches()

    def for_cluster(self, cluster: Cluster) -> "Framework":
        """The same plug-ins, applied to another cluster."""
        other = copy(self)
        other._cluster = cluster
        other.clear_caches()
        return other

    # The snapshot and the caches

    def clear_caches(self) -> None:
        self._snapshot: ClusterSnapshot | None = None  # built when it is next needed
        self._static_results: dict[Function, FilterResult] = {}
        self._current_results: dict[Function, FilterResult] = {}
        self._current_version = 0  # the snapshot's version that `_current_results` is for
        self._is_restricted: dict[Function, bool] = {}
        self._retired_functions = 0

    def function_changed(self, function: Function) -> None:
        self._is_restricted = {}  # one function's anti-affinity can restrict any other
        if function.retired:
            self._retired_functions += 1
        if self._retired_functions > MAX_RETIRED_FUNCTIONS:
            self.clear_caches()
        elif self._snapshot is not None:
            self._snapshot.counts.register(function)

    def containers_changed(self, invoker: Invoker) -> None:
        if self._snapshot is not None:
            self._snapshot.mark_stale(invoker)

    def container_launched(self, invoker: Invoker, function: Function | None) -> None:
        if self._snapshot is not None:
            self._snapshot.mark_launched(invoker, function)

    @property
    def snapshot(self) -> ClusterSnapshot:
        """The snapshot, which reading this property brings up to date."""
        if self._snapshot is None:
            self._snapshot = ClusterSnapshot(self._cluster)
        if self._snapshot.stale:
            self._snapshot.refresh()
        return self._snapshot

    def plugins(self, function: Function) -> list[Plugin]:
        return self._plugins.get(_profile_name(function)) or self._plugins[DEFAULT_PROFILE]

    # Filtering

    def is_restricted(self, function: Function) -> bool:
        """Whether other containers can keep the function out by more than the memory they hold.

        If they cannot, the static filters are enough, because policies see memory for themselves.
        """
        if function not in self._is_restricted:
            snapshot = self.snapshot
            self._is_restricted[function] = self._cluster.has_priorities or any(
                plugin.restricts(function, snapshot) for plugin in self.plugins(function)
            )
        return self._is_restricted[function]

    def filter_static(self, function: Function) -> FilterResult:
        """Where the function could go if no container were in the way."""
        if function not in self._static_results:
            # Functions that ask the same of invokers share one result.
            keys = [plugin.exclude_key(function) for plugin in self.plugins(function)]
            self._static_results[function] = self.snapshot.remember(
                (FilterResult, _profile_name(function), *keys), lambda: self._run_excludes(function)
            )
        return self._static_results[function]

    def filter_now(self, function: Function) -> FilterResult:
        """Where a new container of the function may go now, evicting idle containers if need be."""
        snapshot = self._snapshot
        if snapshot is None or self._current_version != snapshot.version or snapshot.stale:
            snapshot = self.snapshot
            self._current_version = snapshot.version
            self._current_results = {}
        result = self._current_results.get(function)
        if result is None:
            result = self._current_results[function] = self._run_filters(function, snapshot)
        return result

    def filter_ignoring_memory(self, function: Function) -> FilterResult:
        """Where the function may wait in line for memory, as one with no constraints would."""
        result = self.filter_now(function)
        if function.spec.needs.scheduling.affinity.pod_affinity.required:
            # It may not evict the containers that it must be near, so it could hold the line up
            # for ever.
            return result
        result = result.ignoring(insufficient(MEMORY))
        # An invoker that is too small altogether gives the same reason, and stays ruled out.
        result.feasible &= self.filter_static(function).feasible
        return result

    def _run_excludes(self, function: Function) -> FilterResult:
        snapshot = self.snapshot
        rejections = []
        profile = _profile_name(function)
        if profile not in self._profiles:  # the function was deployed under other settings
            reason = f"unknown schedulerName {profile}"
            rejections.append(Rejection(Plugin(), reason, snapshot.everyone))
        for plugin in self.plugins(function):
            for reason, mask in plugin.exclude(function, snapshot):
                if mask.any():
                    rejections.append(Rejection(plugin, reason, mask))
        return FilterResult.of(snapshot, rejections)

    def _run_filters(self, function: Function, snapshot: ClusterSnapshot) -> FilterResult:
        static = self.filter_static(function)
        rejections = list(static.rejections)
        feasible = static.feasible
        for plugin in self._filters.get(_profile_name(function)) or self._filters[DEFAULT_PROFILE]:
            for reason, mask in plugin.filter(function, snapshot):
                rejections.append(Rejection(plugin, reason, mask))
                feasible = np.greater(feasible, mask)  # `feasible & ~mask`, in one pass
        return FilterResult(snapshot, rejections, feasible)

    # Scoring

    def sample(self, function: Function, feasible: Mask) -> IntArray:
        """The positions to score. In a large cluster, each sample begins where the last ended."""
        profile = self._profiles.get(_profile_name(function)) or Profile()
        wanted = how_many_to_score(len(feasible), profile.percentage_of_nodes_to_score)
        first = self._next_sample_from % (len(feasible) or 1)
        # A short window usually has enough, and is quicker to search than the whole cluster.
        sample = feasible[first : first + SEARCH_WINDOW_FACTOR * wanted].nonzero()[0]
        if len(sample) > wanted:
            sample = sample[:wanted] + first
        else:
            positions = feasible.nonzero()[0]
            if len(positions) <= wanted:
                return positions
            ahead = positions[positions.searchsorted(first) :][:wanted]
            sample = np.concatenate([ahead, positions[: wanted - len(ahead)]])  # wrap around
        self._next_sample_from = sample.item(-1) + 1
        return sample

    def scores(self, function: Function, candidates: IntArray) -> dict[Plugin, IntArray]:
        """The unweighted scores of each plug-in that has an opinion."""
        snapshot = self.snapshot
        by_plugin = {}
        for plugin in self.plugins(function):
            scores = plugin.score(function, snapshot, candidates)
            if scores is not None:
                by_plugin[plugin] = scores
        return by_plugin

    def totals(self, function: Function, candidates: IntArray) -> IntArray:
        """The weighted sum of each candidate's scores."""
        snapshot = self.snapshot
        weighted = []
        for plugin in self.plugins(function):
            scores = plugin.score(function, snapshot, candidates)
            if scores is not None:
                weighted.append(scores if plugin.weight == 1 else plugin.weight * scores)
        totals: IntArray = reduce(add, weighted)  # Two built-in plug-ins always have an opinion.
        return totals

    def ranks(self, function: Function, candidates: IntArray) -> IntArray:
        """`totals`, scaled up so that a tie goes to an invoker that needs no eviction."""
        ranks = self.totals(function, candidates)
        ranks *= RANKS_PER_POINT
        return ranks + ~self.snapshot.must_evict(function, candidates)


@lru_cache
def how_many_to_score(invokers: int, percentage: int | None) -> int:
    if not percentage:
        percentage = max(MIN_PERCENT_SCORED, MAX_PERCENT_SCORED - invokers // INVOKERS_PER_PERCENT)
    return max(MIN_INVOKERS_SCORED, invokers * percentage // 100)


_profile_name: Callable[[Function], str] = attrgetter("spec.needs.scheduling.scheduler_name")
