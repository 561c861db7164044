"""Moves idle containers that have a better place.

A container is moved if it breaks a constraint, if its invoker has more than an even share of the
function's containers, or if its invoker is over-used. A pass plans all its moves in a dry run, and
then launches the replacements. `Drainer` removes each old container once its replacement is ready.
"""

from collections.abc import Callable
from math import ceil, floor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from testbed.scheduling.core.model import Cluster, Container, Function, Invoker
from testbed.scheduling.core.placement_actions import PlacementActions
from testbed.scheduling.core.records import MoveRecord
from testbed.scheduling.core.specs import MEMORY
from testbed.scheduling.placement.drainer import Drainer
from testbed.scheduling.placement.framework import Framework
from testbed.scheduling.placement.node_table import IntArray, Mask
from testbed.scheduling.placement.settings import Descheduling


class PlannedMove(NamedTuple):
    container: Container
    target: Invoker
    reason: str


class Descheduler:
    """Makes a pass when a user asks, and also on a timer if the settings give a period.

    A pass over an unchanged cluster would find nothing new. So only a change sets the timer, for
    the end of the present period, and idle time costs nothing.
    """

    def __init__(
        self,
        cluster: Cluster,
        actions: PlacementActions,
        settings: Descheduling,
        framework: Framework,
        drainer: Drainer,
    ) -> None:
        self._cluster = cluster
        self._actions = actions
        self._settings = settings
        self._framework = framework
        self._drainer = drainer
        self._last_pass_at = cluster.now
        self._is_timer_set = False

    def run(self, dry_run: bool) -> list[MoveRecord]:
        with self._framework.snapshot.dry_run():
            moves = self._plan()
        records = []
        for move in moves:
            old = move.container
            if not dry_run:
                if not self._can_begin(move):
                    continue
                new = self._actions.launch_replacement(old, move.target)
                self._drainer.replacements[new] = old
            record = MoveRecord(
                at=self._cluster.now,
                container=old.id,
                function=old.function.spec.name,
                source=old.invoker.spec.name,
                target=move.target.spec.name,
                reason=move.reason,
                dry_run=dry_run,
            )
            self._actions.record_move(record)
            records.append(record)
        return records

    def containers_changed(self) -> None:
        """A call that arrives just as a period ends comes after that period's pass."""
        self._schedule_pass(lambda periods: floor(periods) + 1)

    def constraints_changed(self) -> None:
        """A change that is made just as a period ends comes before that period's pass."""
        self._schedule_pass(lambda periods: max(1, ceil(periods)))

    def _schedule_pass(self, round_up: Callable[[float], int]) -> None:
        every = self._settings.every
        if every is None or self._is_timer_set:
            return
        periods = round_up((self._cluster.now - self._last_pass_at) / every)
        self._actions.set_timer(self._periodic_pass, self._last_pass_at + periods * every)
        self._is_timer_set = True

    def _periodic_pass(self) -> None:
        self._last_pass_at = self._cluster.now
        self._is_timer_set = False
        self.run(self._settings.dry_run)

    def _can_begin(self, move: PlannedMove) -> bool:
        """The plan may have counted on the room of a container that has yet to go."""
        function = move.container.function
        position = self._framework.snapshot.positions[move.target]
        return bool(self._free_places(function)[position]) and not function.failing

    # Planning, within a dry run

    def _plan(self) -> list[PlannedMove]:
        snapshot = self._framework.snapshot
        for old in self._drainer.replacements.values():
            if old.invoker in snapshot.positions:
                snapshot.assume_gone(old)
        unmoved: list[Container] = []
        for invoker in snapshot.invokers:
            unmoved += (container for container in invoker.available if snapshot.is_live(container))

        # One move can make another possible. Repeat until there is none, so that a second pass
        # would find nothing.
        moves: list[PlannedMove] = []
        while True:
            count_before = len(moves)
            to_try = [container for container in unmoved if self._may_be_misplaced(container)]
            for container in to_try:
                if len(moves) == self._settings.max_moves:
                    return moves
                move = self._find_move(container)
                if move is None:
                    snapshot.assume_back(container)
                else:
                    snapshot.assume_launch(container.function, move.target)
                    unmoved.remove(container)
                    moves.append(move)
            if len(moves) == count_before:
                return moves

    def _may_be_misplaced(self, container: Container) -> bool:
        """A quick test, which spares most containers a trial placement."""
        function = container.function
        snapshot = self._framework.snapshot
        position = snapshot.positions[container.invoker]
        if container.invoker not in self._framework.filter_static(function).invokers:
            return True
        if snapshot.counts.by_function[function][position].live > 1:
            return True
        share_used = 1 - snapshot.free[MEMORY][position] / snapshot.capacity[MEMORY][position]
        if 100 * share_used > self._settings.over_used_percent:
            return True
        return any(
            plugin.restricts(function, snapshot)
            for plugin in self._framework.plugins(function)
            if not plugin.is_about_capacity
        )

    def _find_move(self, container: Container) -> PlannedMove | None:
        """Look for a better place. Whether or not there is one, the container is assumed gone."""
        function = container.function
        settings = self._settings
        snapshot = self._framework.snapshot
        here = snapshot.positions[container.invoker]
        counts = self._live_counts(function)
        percent_used = self._percent_used()

        # The replacement starts first, so a target must be feasible with and without the original.
        targets = self._free_places(function)
        targets[here] = False
        snapshot.assume_gone(container)
        targets &= self._framework.filter_now(function).feasible

        # A target is stable if a later pass would not move the container away from it again.
        feasible_count = len(self._framework.filter_static(function).invokers)
        even_share = ceil(counts.sum() / max(1, feasible_count))
        stays_in_limit = self._percent_used(function.spec.memory) <= settings.over_used_percent
        stable = targets & (counts < even_share) & stays_in_limit

        broken = self._broken_constraints(function, here)
        if broken:
            candidates = (stable if stable.any() else targets).nonzero()[0]
            return self._best_move(container, candidates, broken[0])
        if counts[here] > even_share:
            candidates = self._no_worse_than(here, function, stable)
            return self._best_move(container, candidates, "a duplicate on its invoker")
        if percent_used[here] > settings.over_used_percent:
            under_used = stable & (percent_used < settings.under_used_percent)
            candidates = self._no_worse_than(here, function, under_used)
            return self._best_move(container, candidates, "its invoker is over-used")
        return None

    def _broken_constraints(self, function: Function, position: int) -> list[str]:
        broken = list(self._framework.filter_static(function).reasons_at(position))
        for reason, plugin in self._framework.filter_now(function).reasons_at(position).items():
            if not plugin.is_about_capacity:
                broken.append(reason)
        return broken

    def _no_worse_than(self, here: int, function: Function, targets: Mask) -> IntArray:
        """The positions of the targets that suit the function's preferences as well as `here`."""
        candidates = targets.nonzero()[0]
        if not len(candidates):
            return candidates
        scores_by_plugin = self._framework.scores(function, np.append(candidates, here))
        preference = np.zeros(len(candidates) + 1, np.int64)
        for plugin, scores in scores_by_plugin.items():
            if not plugin.is_about_capacity:
                preference += plugin.weight * scores
        no_worse: IntArray = candidates[preference[:-1] >= preference[-1]]
        return no_worse

    def _best_move(
        self, container: Container, candidates: IntArray, reason: str
    ) -> PlannedMove | None:
        if not len(candidates):
            return None
        best = candidates[self._framework.totals(container.function, candidates).argmax()]
        return PlannedMove(container, self._framework.snapshot.invokers[best], reason)

    def _free_places(self, function: Function) -> Mask:
        """Where the function may launch now without evicting."""
        feasible = self._framework.filter_now(function).feasible
        return feasible & ~self._framework.snapshot.must_evict(function)

    def _live_counts(self, function: Function) -> IntArray:
        snapshot = self._framework.snapshot
        counts = np.zeros(len(snapshot.invokers), np.int64)
        for position, count in snapshot.counts.by_function[function].items():
            counts[position] = count.live
        return counts

    def _percent_used(self, extra_memory: int = 0) -> NDArray[np.float64]:
        snapshot = self._framework.snapshot
        return 100 * (1 - (snapshot.free[MEMORY] - extra_memory) / snapshot.capacity[MEMORY])
