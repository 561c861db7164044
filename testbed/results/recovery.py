"""What each injected fault cost, according to the scheduler's records."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import inf

from msgspec import Struct

from testbed.scheduling.core.records import FaultRecord, FaultStage

StageTimes = dict[FaultStage, float]


class FaultOutcome(Struct):
    """What one fault did to a run."""

    fault: str
    at_s: float  # from the start of the load
    failed: int  # requests that failed between the fault's start and the recovery
    noticed_s: float | None  # from the fault's start; None if no invoker was lost
    lasted_s: float | None  # None if the fault never ended
    recovered_s: float | None  # from the fault's end


class FaultLog:
    """Holds when each fault reached each stage, and when requests failed.

    All times are on the scheduler's clock.
    """

    def __init__(self) -> None:
        self.load_began_at: float | None = None
        self._failure_times = array("d")
        self._lost_call_times = array("d")
        self._restart_times: list[float] = []
        # Both are keyed by the fault's number.
        self._titles: dict[int, str] = {}
        self._stage_times: dict[int, StageTimes] = defaultdict(dict)

    def add_failure(self, at: float) -> None:
        self._failure_times.append(at)

    def add_lost_call(self, at: float) -> None:
        """A call that a restart cut off may run on past the recovery, and is recorded only then."""
        self._lost_call_times.append(at)

    def add_restart(self, at: float) -> None:
        self._restart_times.append(at)

    def add(self, record: FaultRecord) -> None:
        self._titles.setdefault(record.fault, record.title)
        self._stage_times[record.fault][record.stage] = record.at

    def outcomes(self) -> list[FaultOutcome]:
        if not self._stage_times:
            return []
        # A lost call counts as failing at the restart that cut it off.
        cut_off_times = [self._last_restart_before(at) for at in self._lost_call_times]
        failure_times = sorted([*self._failure_times, *cut_off_times])
        return [
            self._outcome(self._titles[number], times, failure_times)
            for number, times in self._stage_times.items()
            if "began" in times
        ]

    def _last_restart_before(self, time: float) -> float:
        return max((at for at in self._restart_times if at <= time), default=time)

    def _outcome(
        self, title: str, times: StageTimes, failure_times: Sequence[float]
    ) -> FaultOutcome:
        failures_before_fault = bisect_left(failure_times, times["began"])
        failures_by_recovery = bisect_right(failure_times, times.get("recovered", inf))
        return FaultOutcome(
            fault=title,
            at_s=round(times["began"] - (self.load_began_at or 0.0), 3),
            failed=failures_by_recovery - failures_before_fault,
            noticed_s=_seconds_between(times, "began", "noticed"),
            lasted_s=_seconds_between(times, "began", "ended"),
            recovered_s=_seconds_between(times, "ended", "recovered"),
        )


def slowest_recovery_s(outcomes: Iterable[FaultOutcome]) -> float | None:
    """None if no fault ended, or if the testbed never recovered from a fault that did."""
    recoveries_s = []
    for outcome in outcomes:
        if outcome.lasted_s is None:
            continue
        if outcome.recovered_s is None:
            return None
        recoveries_s.append(outcome.recovered_s)
    return max(recoveries_s, default=None)


def _seconds_between(times: StageTimes, earlier: FaultStage, later: FaultStage) -> float | None:
    if earlier not in times or later not in times:
        return None
    return round(times[later] - times[earlier], 3)
