"""Works out a run's figures from its rows and records, in batches, keeping only numbers."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf

from testbed.core.lifecycle import Phase
from testbed.core.outcomes import ColdReason, Start
from testbed.core.records import (
    ContainerRecord,
    FaultRecord,
    MoveRecord,
    Record,
    RequestRecord,
    StartRecord,
    StemCellRecord,
)
from testbed.experiment.figures import Figures, Requests, Spread
from testbed.experiment.recovery import FaultLog, slowest_recovery_s
from testbed.experiment.rows import OK, Row


class Tally:
    def __init__(self, reserved_before: int = 0, by_invoker: bool = False) -> None:
        self.served: Counter[tuple[str, str]] | None = Counter() if by_invoker else None
        self.moves: Counter[str] = Counter()
        self.faults = FaultLog()
        self.last_arrival_s = 0.0
        self.warmup_failures = 0
        self.functions_called: set[str] = set()
        self.failure_examples: dict[str, str] = {}
        # Of the requests after the warm-up:
        self._outcomes: Counter[str] = Counter()
        self._starts: Counter[str | None] = Counter()
        self._cold_reasons: Counter[str | None] = Counter()
        self._latencies_ms, self._waits_ms, self._lags_ms = array("d"), array("d"), array("d")
        self._last_reply_s = 0.0
        # On the scheduler's clock:
        self._began, self._ended = inf, -inf
        self._created_at, self._evicted_at = array("d"), array("d")
        self._reserved_from, self._reserved = array("d", [-inf]), array("q", [reserved_before])

    def add_rows(self, rows: Sequence[Row], answers: Sequence[RequestRecord]) -> None:
        """`answers` are the scheduler's records of them."""
        if not rows:
            return
        self.last_arrival_s = max(self.last_arrival_s, *[row.intended_s for row in rows])
        self.functions_called.update([row.function for row in rows])
        failures = [(it.at, it.failure) for it in answers if it.failure]
        self.failure_examples |= {failure.kind: failure.message for _, failure in failures}
        self.faults.add_failures([at for at, _ in failures])
        if self.faults.load_began_at is None and answers:
            due_s = {row.id: row.intended_s for row in rows}
            self.faults.load_began_at = min(it.arrived_at - due_s[it.request] for it in answers)
        if warmup := {row.id for row in rows if row.warmup}:
            self.warmup_failures += sum(row.warmup and row.outcome != OK for row in rows)
            rows = [row for row in rows if not row.warmup]
            answers = [answer for answer in answers if answer.request not in warmup]
        self._began = min([self._began, *[answer.arrived_at for answer in answers]])
        self._ended = max([self._ended, *[answer.at for answer in answers]])
        self._outcomes.update([row.outcome for row in rows])
        self._starts.update([row.start for row in rows])
        self._cold_reasons.update([row.cold_reason for row in rows if row.cold_reason])
        succeeded = [row for row in rows if row.outcome == OK]
        if self.served is not None:
            self.served.update((row.function, str(row.invoker)) for row in succeeded)
        self._latencies_ms.extend([it.latency_ms for it in succeeded if it.latency_ms is not None])
        self._waits_ms.extend([row.wait_ms for row in succeeded if row.wait_ms is not None])
        self._lags_ms.extend([row.lag_ms for row in rows if row.lag_ms is not None])
        replies_s = [row.intended_s + row.latency_ms / 1e3 for row in rows if row.latency_ms]
        self._last_reply_s = max([self._last_reply_s, *replies_s])

    def add_records(self, records: Iterable[Record]) -> None:
        reserved, removing = self._reserved[-1], Phase.REMOVING
        for record in records:
            if type(record) is ContainerRecord or type(record) is StemCellRecord:
                if record.reserved != reserved:
                    self._reserved_from.append(record.at)
                    self._reserved.append(reserved := record.reserved)
                if record.phase is removing and record.reason == ColdReason.EVICTED:
                    self._evicted_at.append(record.at)
            elif type(record) is StartRecord:
                self._created_at.append(record.at)
            elif type(record) is MoveRecord and not record.dry_run:
                self.moves[record.reason] += 1
            elif type(record) is FaultRecord:
                self.faults.add(record)

    def figures(self, warmup_end_s: float, load_end_s: float) -> Figures:
        until_last_reply_s = max(load_end_s, self._last_reply_s) - warmup_end_s
        # A trace whose calls all come at one instant has no length of its own.
        offered_for_s = (load_end_s - warmup_end_s) or until_last_reply_s
        scheduled, ok = self._outcomes.total(), self._outcomes[OK]
        counted_from = self._began if warmup_end_s else -inf  # stem cells start before any call
        return Figures(
            requests=Requests(scheduled, ok, scheduled - ok),
            failures={str(kind): count for kind, count in self._outcomes.items() if kind != OK},
            offered_rps=_rate(scheduled, offered_for_s),
            ok_rps=_rate(ok, until_last_reply_s),
            cold_starts=self._starts[Start.COLD] + self._starts[Start.PREWARMED],
            cold_reasons={reason.value: self._cold_reasons[reason] for reason in ColdReason},
            prewarmed_starts=self._starts[Start.PREWARMED],
            resumed_starts=self._starts[Start.RESUMED],
            containers_created=_count_since(counted_from, self._created_at),
            evictions=_count_since(counted_from, self._evicted_at),
            memory_gib_s=round(self._byte_seconds() / 2**30, 3),
            latency_ms=Spread.of(self._latencies_ms),
            wait_ms=Spread.of(self._waits_ms),
            lag_ms=Spread.of(self._lags_ms),
            recovery_s=slowest_recovery_s(self.faults.outcomes()),
        )

    def _byte_seconds(self) -> float:
        periods = zip(
            self._reserved, self._reserved_from, [*self._reserved_from[1:], inf], strict=True
        )
        return sum(
            reserved * max(0.0, min(until, self._ended) - max(since, self._began))
            for reserved, since, until in periods
        )


def _count_since(start: float, times: Sequence[float]) -> int:
    return len(times) - bisect_left(times, start)


def _rate(count: int, seconds: float) -> float:
    return round(count / seconds, 3) if seconds > 0 else 0.0
