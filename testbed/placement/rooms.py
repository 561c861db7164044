"""Finds an invoker for one container, and the idle containers that make way for it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from testbed.core.model import Cluster, Container, Function, Invoker
from testbed.core.specs import MEMORY
from testbed.placement.judge import Judge
from testbed.placement.plugins.inter_pod_affinity import anchors_of
from testbed.placement.roster import Mask, Numbers


class Room(NamedTuple):
    invoker: Invoker
    victims: list[Container]


class Rooms:
    def __init__(self, cluster: Cluster, judge: Judge) -> None:
        self._cluster = cluster
        self._judge = judge

    def best(self, function: Function, among: Mask | None = None) -> Room | None:
        feasible = self._judge.current(function).feasible
        candidates = self._judge.sample(function, feasible if among is None else feasible & among)
        if not len(candidates):
            return None
        return self._highest(function, candidates, self._judge.totals(function, candidates))

    def by_gap(self, function: Function, largest: bool) -> Room | None:
        """Where the most of it would fit, or the fewest."""
        fleet, candidates = self._judge.fleet, self._judge.current(function).feasible.nonzero()[0]
        amounts = fleet.amounts(function).items()
        holds = [
            fleet.room[resource][candidates] // amount for resource, amount in amounts if amount
        ]
        fewest = holds[0]
        for other in holds[1:]:
            fewest = fewest.clip(max=other)
        return self._highest(
            function, candidates, fewest if largest else fewest.max(initial=0) - fewest
        )

    def victims(
        self, function: Function, invoker: Invoker, given: Sequence[Container] = ()
    ) -> list[Container] | None:
        """Those given that it may have, and as many more as its resources need."""
        fleet = self._judge.fleet
        position, anchors = fleet.positions[invoker], anchors_of(function, fleet)
        amounts = fleet.amounts(function).items()
        lacking = {key: amount - int(fleet.free[key][position]) for key, amount in amounts}
        victims: list[Container] = []

        def may_take(container: Container) -> bool:
            is_spared = container in anchors or container in victims
            return not is_spared and fleet.is_unclaimed(container)

        def take(container: Container) -> None:
            victims.append(container)
            for resource, amount in _held_by(container).items():
                lacking[resource] = lacking.get(resource, 0) - amount

        for container in filter(may_take, given):
            take(container)
        if max(lacking.values()) > 0:
            for container in filter(may_take, self._first_to_go(function, invoker)):
                if any(lacking.get(resource, 0) > 0 for resource in _held_by(container)):
                    take(container)
        return victims if max(lacking.values()) <= 0 else None

    def _highest(self, function: Function, candidates: Numbers, scores: Numbers) -> Room | None:
        for _ in range(len(candidates)):
            scores[best := scores.argmax()] = -1
            invoker = self._judge.fleet.invokers[candidates[best]]
            # Its own idle containers count as room in the arrays, but it never evicts them.
            if (victims := self.victims(function, invoker)) is not None:
                return Room(invoker, victims)
        return None

    def _first_to_go(self, function: Function, invoker: Invoker) -> Iterator[Container]:
        yield from invoker.leaving
        in_order: list[Container] = []
        with suppress(Exception):  # the adviser has laid it on the policy
            in_order = list(self._cluster.eviction_order(invoker))
        yield from (it for it in [*in_order, *invoker.available] if it.function is not function)


def _held_by(container: Container) -> dict[str, int]:
    return {MEMORY: container.reserved, **container.function.spec.needs.amounts}
