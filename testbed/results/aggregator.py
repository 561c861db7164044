"""Computes a run's metrics from its rows and the scheduler's records."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from math import inf
from typing import Self

import numpy as np

from testbed.results.calls import Calls, Numbers
from testbed.results.cost import CostMeter, monthly_usd, total_usd
from testbed.results.engine_load import EngineLoad
from testbed.results.memory_use import MemoryUse
from testbed.results.metrics import Distribution, Metrics, RequestCounts
from testbed.results.recovery import FaultLog, slowest_recovery_s
from testbed.results.rows import Row
from testbed.results.tally import CallTally
from testbed.scheduling.core.lifecycle import BUSY, IDLE, Phase
from testbed.scheduling.core.outcomes import ColdReason, ErrorKind, Start
from testbed.scheduling.core.records import (
    ContainerRecord,
    FaultRecord,
    MoveRecord,
    Record,
    RequestRecord,
    RestartRecord,
    StartRecord,
    StemCellRecord,
)
from testbed.workload.loader import Workload

# Slowdown divides by at least this run time, so that the shortest calls do not dominate it.
MIN_RUN_TIME_S = 0.01


class Aggregator:
    """Holds the counts and samples from which a run's metrics are computed.

    It takes rows and records in batches and keeps only numbers, so a long run needs little memory.
    The rows may be of any origin, and need no schedule: see `served`.
    """

    def __init__(
        self,
        initial_reserved_bytes: int = 0,
        count_by_invoker: bool = False,
        shared_engine: EngineLoad | None = None,
        cost_meter: CostMeter | None = None,
    ) -> None:
        self.shared_engine = shared_engine  # None if each invoker has its own machine
        self.successes_by_invoker: Counter[tuple[str, str]] = Counter()  # by (function, invoker)
        self.moves: Counter[str] = Counter()  # by the descheduler's reason
        self.faults = FaultLog()
        self.last_arrival_s = 0.0  # of the load
        self.warmup_failures = 0
        self.functions_called: set[str] = set()
        self.failure_examples: dict[str, str] = {}  # a message for each kind of failure
        self._count_by_invoker = count_by_invoker

        # These cover only the requests after the warm-up.
        self.tally = CallTally()
        self._cost_meter = cost_meter  # None if there are no prices

        # Of those, these cover only the load's own.
        self._latencies_ms = array("d")
        self._waits_ms = array("d")
        self._lags_ms = array("d")
        self._slowdowns: array[float] | None = array("d")  # None once any slowdown is unknown
        self._last_reply_s = 0.0

        # These use the scheduler's clock.
        self._memory = MemoryUse(initial_reserved_bytes)
        self._created_at = array("d")
        self._evicted_at = array("d")

    @classmethod
    def for_workload(
        cls, workload: Workload, shared_engine: EngineLoad | None, initial_reserved_bytes: int = 0
    ) -> Self:
        return cls(
            initial_reserved_bytes=initial_reserved_bytes,
            count_by_invoker=workload.uses_placement,
            shared_engine=shared_engine,
            cost_meter=CostMeter.of(workload),
        )

    def add_rows(
        self,
        rows: Sequence[Row],
        records: Sequence[RequestRecord],
        uncontended_s: Sequence[float | None] | None = None,
    ) -> None:
        """Add a batch of requests, with the scheduler's records of the same requests.

        `uncontended_s` has each row's run time with a core to itself, where that is known.
        """
        self.add_calls(Calls.of_rows(rows, uncontended_s or [None] * len(rows)), records)

    def add_calls(self, calls: Calls, records: Sequence[RequestRecord]) -> None:
        """As `add_rows`, for requests that are in columns already."""
        self.last_arrival_s = _largest(calls.intended_s[calls.is_load], self.last_arrival_s)
        self.functions_called.update([kind[0] for kind in calls.kinds])
        self._add_failures(records)
        if self.faults.load_began_at is None and records:
            self.faults.load_began_at = _load_began_at(calls, records)

        if calls.is_warmup.any():
            self.warmup_failures += int(np.count_nonzero(calls.is_warmup & ~calls.is_ok))
            warmup_ids = set(compress(calls.ids, calls.is_warmup))
            calls = calls.where(~calls.is_warmup)
            records = [record for record in records if record.request not in warmup_ids]
        self._memory.widen_window(
            start=min([record.arrived_at for record in records], default=inf),
            end=max([record.at for record in records], default=-inf),
        )
        if self._cost_meter is not None:
            self._cost_meter.add_calls(records)
        self._count_calls(calls)
        self._add_times(calls)
        self._add_slowdowns(calls)

    def add_records(self, records: Sequence[Record]) -> None:
        """Add a batch of the scheduler's records of every kind, in the order it made them."""
        self._memory.add(records)
        if self._cost_meter is not None:
            self._cost_meter.add_initialisations(records)
        rare_records = _without_routine(records)
        if self.shared_engine is not None:
            self.shared_engine.add(rare_records)
        for record in rare_records:
            if type(record) is ContainerRecord or type(record) is StemCellRecord:
                if record.phase is Phase.REMOVING and record.reason == ColdReason.EVICTED:
                    self._evicted_at.append(record.at)
            elif type(record) is StartRecord:
                self._created_at.append(record.at)
            elif type(record) is MoveRecord and not record.dry_run:
                self.moves[record.reason] += 1
            elif type(record) is FaultRecord:
                self.faults.add(record)
            elif type(record) is RestartRecord:
                self.faults.add_restart(record.at)

    def metrics(self, warmup_end_s: float, load_end_s: float) -> Metrics:
        load = self.tally.of_load()
        starts = self.tally.starts()
        cold_reasons = self.tally.cold_reasons()
        until_last_reply_s = max(load_end_s, self._last_reply_s) - warmup_end_s
        # A trace whose calls all come at one instant has no length of its own.
        offered_for_s = (load_end_s - warmup_end_s) or until_last_reply_s
        # Without a warm-up every container counts, since some start before the first call.
        counted_from = self._memory.window_start if warmup_end_s else -inf
        memory_gib_s = round(self._memory.reserved_gib_s(), 3)
        busy_gib_s = round(self._memory.busy_gib_s(), 3)
        metrics = Metrics(
            requests=RequestCounts(load.calls, load.ok, load.failed),
            failures=load.failures,
            offered_rps=_rate(load.calls, offered_for_s),
            ok_rps=_rate(load.ok, until_last_reply_s),
            cold_starts=starts[Start.COLD] + starts[Start.PREWARMED],
            cold_reasons={reason.value: cold_reasons[reason] for reason in ColdReason},
            prewarmed_starts=starts[Start.PREWARMED],
            resumed_starts=starts[Start.RESUMED],
            containers_created=_count_since(counted_from, self._created_at),
            evictions=_count_since(counted_from, self._evicted_at),
            memory_gib_s=memory_gib_s,
            latency_ms=_distribution_of(self._latencies_ms),
            wait_ms=_distribution_of(self._waits_ms),
            lag_ms=_distribution_of(self._lags_ms),
            recovery_s=slowest_recovery_s(self.faults.outcomes()),
            delayed=self.tally.delayed(),
            busy_gib_s=busy_gib_s,
            idle_gib_s=round(memory_gib_s - busy_gib_s, 3),
            slowdown=_distribution_of(self._slowdowns).rounded() if self._slowdowns else None,
        )
        if self._cost_meter is not None:
            length_s = max(0.0, until_last_reply_s)
            metrics.cost_parts_usd = self._cost_meter.parts(counted_from, length_s)
            metrics.cost_usd = total_usd(metrics.cost_parts_usd)
            metrics.monthly_cost_usd = monthly_usd(metrics.cost_usd, length_s)
        return metrics

    def _add_failures(self, records: Sequence[RequestRecord]) -> None:
        for record in records:
            if record.failure:
                self.failure_examples[record.failure.kind] = record.failure.message
                if record.failure.kind is ErrorKind.SCHEDULER_LOST:
                    self.faults.add_lost_call(record.at)
                else:
                    self.faults.add_failure(record.at)

    def _count_calls(self, calls: Calls) -> None:
        self.tally.add(calls.kinds)
        if self._count_by_invoker:
            ok = calls.where(calls.is_ok)
            functions = [kind[0] for kind in ok.kinds]
            self.successes_by_invoker.update(zip(functions, map(str, ok.invokers), strict=True))

    def _add_times(self, calls: Calls) -> None:
        _extend(self._lags_ms, calls.lag_ms[calls.is_load])
        replies_s = calls.intended_s + calls.latency_ms / 1e3
        has_reply = calls.is_load & (calls.latency_ms > 0)
        self._last_reply_s = _largest(replies_s[has_reply], self._last_reply_s)

        is_timed = calls.is_load & calls.is_ok
        _extend(self._latencies_ms, calls.latency_ms[is_timed])
        _extend(self._waits_ms, calls.wait_ms[is_timed])

    def _add_slowdowns(self, calls: Calls) -> None:
        is_timed = calls.is_load & calls.is_ok & ~np.isnan(calls.latency_ms)
        run_s = np.maximum(calls.uncontended_s[is_timed], MIN_RUN_TIME_S)
        if self._slowdowns is None or np.isnan(run_s).any():
            self._slowdowns = None
        else:
            _extend(self._slowdowns, calls.latency_ms[is_timed] / 1e3 / run_s)


def _without_routine(records: Sequence[Record]) -> list[Record]:
    """Leave out the three records that every warm call makes, which are nearly all of them."""
    rare: list[Record] = []
    for record in records:
        if type(record) is ContainerRecord:
            if record.phase is not BUSY and record.phase is not IDLE:
                rare.append(record)
        elif type(record) is not RequestRecord:
            rare.append(record)
    return rare


def _extend(sample: "array[float]", values: Numbers) -> None:
    """Append the values that are known."""
    sample.frombytes(values[~np.isnan(values)].tobytes())


def _distribution_of(sample: "array[float]") -> Distribution:
    """Sorting as a list would take four times the memory, and far longer."""
    return Distribution.of_sorted(np.sort(sample).data)


def _largest(values: Numbers, at_least: float) -> float:
    return float(values.max(initial=at_least))


def _load_began_at(calls: Calls, records: Sequence[RequestRecord]) -> float:
    """When the load began on the scheduler's clock, judging by the least delayed request."""
    intended_s: dict[str | None, float] = dict(
        zip(calls.ids, calls.intended_s.tolist(), strict=True)
    )
    return min(record.arrived_at - intended_s[record.request] for record in records)


def _count_since(start: float, sorted_times: Sequence[float]) -> int:
    return len(sorted_times) - bisect_left(sorted_times, start)


def _rate(count: int, duration_s: float) -> float:
    return round(count / duration_s, 3) if duration_s > 0 else 0.0
