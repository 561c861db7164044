"""Picks an invoker for one container, and the idle containers that it must evict there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from testbed.scheduling.core.model import Cluster, Container, Function, Invoker
from testbed.scheduling.core.specs import MEMORY
from testbed.scheduling.placement.framework import Framework
from testbed.scheduling.placement.node_table import IntArray, Mask
from testbed.scheduling.placement.plugins.inter_pod_affinity import anchors_of


class Candidate(NamedTuple):
    """A place for one container: an invoker, and the containers that must leave it first."""

    invoker: Invoker
    victims: list[Container]


class NodeSelection:
    """Turns the framework's filters and scores into a `Candidate`. It changes nothing."""

    def __init__(self, cluster: Cluster, framework: Framework) -> None:
        self._cluster = cluster
        self._framework = framework

    def by_score(self, function: Function, allowed: Mask | None = None) -> Candidate | None:
        framework = self._framework
        candidates = framework.sample(function, self._feasible(function, allowed))
        if not len(candidates):
            return None
        snapshot = framework.snapshot
        if snapshot.fits_everywhere(function):  # so there are no victims, and room breaks no tie
            best = framework.totals(function, candidates).argmax()
            return Candidate(snapshot.invokers[candidates.item(best)], [])
        ranks = framework.ranks(function, candidates)
        return self._first_with_room(function, candidates, ranks)

    def by_gap(
        self, function: Function, largest: bool, allowed: Mask | None = None
    ) -> Candidate | None:
        """The invoker that has room for the most containers of the function, or for the fewest."""
        snapshot = self._framework.snapshot
        candidates = self._feasible(function, allowed).nonzero()[0]
        fits_by_resource = [
            snapshot.room[resource][candidates] // amount
            for resource, amount in snapshot.amounts(function).items()
            if amount
        ]
        fits = np.min(fits_by_resource, axis=0)
        scores = fits if largest else fits.max(initial=0) - fits
        return self._first_with_room(function, candidates, scores)

    def choose_victims(
        self, function: Function, invoker: Invoker, given: Sequence[Container] = ()
    ) -> list[Container] | None:
        """Those of `given` that the function may evict, and as many more as its resources need.

        Returns None if there are too few.
        """
        snapshot = self._framework.snapshot
        position = snapshot.positions[invoker]
        if not given and snapshot.fits_in_free(function, position):
            return []
        return self._find_victims(function, invoker, given)

    def _find_victims(
        self, function: Function, invoker: Invoker, given: Sequence[Container]
    ) -> list[Container] | None:
        snapshot = self._framework.snapshot
        position = snapshot.positions[invoker]
        anchors = anchors_of(function, snapshot)
        lacking = {
            resource: amount - int(snapshot.free[resource][position])
            for resource, amount in snapshot.amounts(function).items()
        }
        victims: list[Container] = []

        def may_evict(container: Container) -> bool:
            if container in anchors or container in victims:
                return False
            return snapshot.is_evictable(container)

        def holds_what_is_lacking(container: Container) -> bool:
            return any(lacking.get(resource, 0) > 0 for resource in _resources_of(container))

        def add_victim(container: Container) -> None:
            victims.append(container)
            for resource, amount in _resources_of(container).items():
                lacking[resource] = lacking.get(resource, 0) - amount

        for container in given:
            if may_evict(container):
                add_victim(container)
        if max(lacking.values()) > 0:
            for container in self._eviction_order(function, invoker):
                if may_evict(container) and holds_what_is_lacking(container):
                    add_victim(container)
        return victims if max(lacking.values()) <= 0 else None

    def _feasible(self, function: Function, allowed: Mask | None) -> Mask:
        feasible = self._framework.filter_now(function).feasible
        return feasible if allowed is None else feasible & allowed

    def _first_with_room(
        self, function: Function, candidates: IntArray, scores: IntArray
    ) -> Candidate | None:
        """Try the candidates from the highest score down. This overwrites `scores`.

        A feasible invoker can still lack room: the filters count the function's own idle
        containers as room, but it never evicts those.
        """
        for _ in range(len(candidates)):
            best = scores.argmax()
            invoker = self._framework.snapshot.invokers[candidates[best]]
            victims = self.choose_victims(function, invoker)
            if victims is not None:
                return Candidate(invoker, victims)
            scores[best] = -1
        return None

    def _eviction_order(self, function: Function, invoker: Invoker) -> list[Container]:
        """Terminating containers, then the policy's choices, then any that the policy left out."""
        try:
            policy_order = list(self._cluster.eviction_order(invoker))
        except Exception:  # the core has recorded it as the policy's fault
            policy_order = []
        idle = [*policy_order, *invoker.available]
        of_others = [container for container in idle if container.function is not function]
        return [*invoker.terminating, *of_others]


def _resources_of(container: Container) -> dict[str, int]:
    return {MEMORY: container.reserved, **container.function.spec.needs.amounts}
