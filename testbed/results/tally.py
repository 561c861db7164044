"""Counts a run's calls by function, origin, outcome and start."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, field

from testbed.results.rows import OK
from testbed.scheduling.core.outcomes import COLD_STARTS, Origin


class CallCounts(Struct):
    """What became of the calls of one origin, or to one function."""

    calls: int = 0
    ok: int = 0
    failed: int = 0
    cold_starts: int = 0
    failures: dict[str, int] = field(default_factory=dict)  # by kind


class _Kind(NamedTuple):
    function: str
    origin: str
    outcome: str
    start: str | None
    cold_reason: str | None
    delayed: int


# A `_Kind` as a plain tuple, since making a named one for each call would slow a simulation.
Kind = tuple[str, str, str, str | None, str | None, int]


class CallTally:
    """Holds how many calls there were of each kind."""

    def __init__(self) -> None:
        self._counts: Counter[Kind] = Counter()

    def add(self, kinds: Iterable[Kind]) -> None:
        self._counts.update(kinds)

    def starts(self) -> Counter[str | None]:
        return self._counted_by("start")

    def cold_reasons(self) -> Counter[str | None]:
        return self._counted_by("cold_reason")

    def delayed(self) -> int:
        return sum(count for kind, count in self._kinds() if kind.delayed)

    def of_load(self) -> CallCounts:
        return self.by_origin().get(Origin.LOAD, CallCounts())

    def by_origin(self) -> dict[str, CallCounts]:
        counts = self._grouped_by("origin")
        return {origin.value: counts[origin] for origin in Origin if origin in counts}

    def by_function(self) -> dict[str, CallCounts]:
        return dict(sorted(self._grouped_by("function").items()))

    def _kinds(self) -> list[tuple[_Kind, int]]:
        return [(_Kind(*kind), count) for kind, count in self._counts.items()]

    def _counted_by(self, attribute: str) -> Counter[str | None]:
        counts: Counter[str | None] = Counter()
        for kind, count in self._kinds():
            counts[getattr(kind, attribute)] += count
        return counts

    def _grouped_by(self, attribute: str) -> dict[str, CallCounts]:
        groups: dict[str, CallCounts] = {}
        for kind, count in self._kinds():
            group = groups.setdefault(getattr(kind, attribute), CallCounts())
            group.calls += count
            if kind.start in COLD_STARTS:
                group.cold_starts += count
            if kind.outcome == OK:
                group.ok += count
            else:
                group.failed += count
                outcome = str(kind.outcome)
                group.failures[outcome] = group.failures.get(outcome, 0) + count
        return groups
