"""Loads a user's plug-ins, and guards the scheduler against their mistakes."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from testbed.scheduling.core.errors import IllegalDecisionError
from testbed.scheduling.core.model import Function
from testbed.scheduling.loading.guard import DECISION_LIMIT_S
from testbed.scheduling.loading.read_only import view_of
from testbed.scheduling.loading.user_files import read_code, run_file
from testbed.scheduling.loading.watchdog import watchdog
from testbed.scheduling.placement.fleet_view import view_of_fleet
from testbed.scheduling.placement.node_table import IntArray, Mask
from testbed.scheduling.placement.plugin import MAX_SCORE, Plugin, Rejections
from testbed.scheduling.placement.settings import MAX_WEIGHT
from testbed.scheduling.placement.snapshot import ClusterSnapshot
from testbed.util.errors import BadInputError

T = TypeVar("T")
# It is given the plug-in's name, the method that failed, and the error.
FaultHandler = Callable[[str, Callable[..., object], BaseException], None]


def read_plugins(path: Path) -> list[Plugin]:
    module = run_file(path, read_code(path), helpers={}, what="the plug-ins")
    plugins = getattr(module, "plugins", None)
    if not isinstance(plugins, list) or not all(isinstance(plugin, Plugin) for plugin in plugins):
        raise BadInputError(f"{path} needs `plugins = [...]`, a list of Plugin objects")
    for plugin in plugins:
        if type(plugin.weight) is not int or not 0 <= plugin.weight <= MAX_WEIGHT:
            raise BadInputError(f"{path}: a weight is a whole number from 0 to {MAX_WEIGHT:,}")
    for plugin in plugins:
        kind = type(plugin)
        methods = ("exclude", "filter", "score")
        if all(getattr(kind, method) is getattr(Plugin, method) for method in methods):
            raise BadInputError(f"{path}: {kind.__name__} needs an exclude, a filter or a score")
    return plugins


class GuardedPlugin(Plugin):
    """Runs a user's plug-in under a time limit, and checks its answers.

    It is given read-only views. A mistake stops the scheduler as a policy's does, and a filter that
    fails rules out every invoker.
    """

    def __init__(self, wrapped: Plugin, on_fault: FaultHandler) -> None:
        self.wrapped = wrapped
        self.weight = wrapped.weight
        self._on_fault = on_fault

    @property
    def name(self) -> str:
        return self.wrapped.name

    def exclude(self, function: Function, fleet: ClusterSnapshot) -> Rejections:
        return self._run_filter(self.wrapped.exclude, function, fleet)

    def filter(self, function: Function, fleet: ClusterSnapshot) -> Rejections:
        return self._run_filter(self.wrapped.filter, function, fleet)

    def restricts(self, function: Function, fleet: ClusterSnapshot) -> bool:
        method = self.wrapped.restricts
        return self._guard(method, lambda: bool(method(*_views_of(function, fleet))), fallback=True)

    def score(
        self, function: Function, fleet: ClusterSnapshot, candidates: IntArray
    ) -> IntArray | None:
        def call_and_check() -> IntArray | None:
            scores = self.wrapped.score(*_views_of(function, fleet), candidates.copy())
            return _check_scores(scores, candidates)

        return self._guard(self.wrapped.score, call_and_check, fallback=None)

    def _run_filter(
        self,
        method: Callable[[Function, ClusterSnapshot], Rejections],
        function: Function,
        fleet: ClusterSnapshot,
    ) -> Rejections:
        def call_and_check() -> list[tuple[str, Mask]]:
            return _check_rejections(method(*_views_of(function, fleet)), fleet)

        reject_all = [(f"{self.name} failed", fleet.everyone)]
        return self._guard(method, call_and_check, fallback=reject_all)

    def _guard(self, method: Callable[..., object], call: Callable[[], T], fallback: T) -> T:
        try:
            return watchdog().within(DECISION_LIMIT_S, call)
        except BaseException as error:
            self._on_fault(self.name, method, error)
            return fallback


def _views_of(function: Function, fleet: ClusterSnapshot) -> tuple[Function, ClusterSnapshot]:
    return view_of(function), view_of_fleet(fleet)


def _check_scores(answer: object, candidates: IntArray) -> IntArray | None:
    if answer is None:
        return None
    scores = np.asarray(answer, float)
    in_range = (scores >= 0) & (scores <= MAX_SCORE)
    if scores.shape != candidates.shape or not in_range.all():
        raise IllegalDecisionError("score must give each candidate from 0 to 100")
    return scores.astype(np.int64)


def _check_rejections(answer: object, fleet: ClusterSnapshot) -> list[tuple[str, Mask]]:
    pairs = list(answer) if isinstance(answer, Iterator) else answer
    if not isinstance(pairs, list | tuple) or not all(_is_pair(pair) for pair in pairs):
        raise IllegalDecisionError("a filter must yield pairs, as in `yield reason, mask`")
    rejections = [(str(reason), np.array(mask)) for reason, mask in pairs]
    for _, mask in rejections:
        if mask.shape != fleet.everyone.shape or mask.dtype != bool:
            raise IllegalDecisionError("a mask must be True or False for each of fleet.invokers")
    return rejections


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple) and len(value) == 2
