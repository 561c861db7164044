"""Counts the core's records as they are made, for Prometheus and the dashboard."""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Collection
from dataclasses import dataclass, field

from testbed.api.models import SecondSample
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.outcomes import ColdReason, Start
from testbed.scheduling.core.records import (
    ContainerRecord,
    InvokerRecord,
    Record,
    RequestRecord,
    StartRecord,
)
from testbed.util.percentiles import nearest_rank

BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
MAX_FUNCTIONS = 200  # Any further functions share OVERFLOW_LABEL.
OVERFLOW_LABEL = "_other"  # No function's name can begin with an underscore.
SECONDS_KEPT = 120
COLD_STARTS_KEPT = 12
REMOVING = Phase.REMOVING  # This saves a slow enum lookup on every call.


@dataclass(slots=True)
class Histogram:
    """Holds a count for each of `BUCKETS_S`, and a last count for anything longer."""

    counts: list[int] = field(default_factory=lambda: [0] * (len(BUCKETS_S) + 1))
    total_s: float = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKETS_S, seconds)] += 1
        self.total_s += seconds


@dataclass(slots=True)
class FunctionCounts:
    """Holds one function's counters. The histograms cover only requests that succeeded."""

    failures: Counter[str] = field(default_factory=Counter)
    starts: Counter[Start] = field(default_factory=Counter)
    cold_reasons: Counter[ColdReason] = field(default_factory=Counter)
    latency: Histogram = field(default_factory=Histogram)
    wait: Histogram = field(default_factory=Histogram)


class Meter:
    """Holds totals since the scheduler started, and a sample of each recent second.

    These are plain numbers, because each of prometheus-client's would take a lock on every call.
    """

    def __init__(self, deployed: Collection[str]) -> None:
        self.functions: dict[str, FunctionCounts] = {}
        self.containers_created = 0
        self.invokers_lost = 0
        self.removals = Counter[str]()  # by reason
        self.seconds = deque[SecondSample](maxlen=SECONDS_KEPT)
        self.cold_starts = deque[RequestRecord](maxlen=COLD_STARTS_KEPT)  # newest first
        self._deployed = deployed
        self._this_second = SecondSample()
        self._latencies_s: list[float] = []  # of this second

    def observe(self, record: Record) -> None:
        if type(record) is ContainerRecord:
            if record.phase is REMOVING:
                self.removals[record.reason] += 1
        elif type(record) is RequestRecord:
            self._count_request(record)
        elif type(record) is StartRecord:
            self.containers_created += 1
        elif type(record) is InvokerRecord and record.state == "lost":
            self.invokers_lost += 1

    def end_second(self, queued: int) -> None:
        latencies_s = sorted(self._latencies_s)
        sample = self._this_second
        sample.ok = len(latencies_s)
        sample.queued = queued
        if latencies_s:
            sample.p50_ms = round(nearest_rank(latencies_s, 50) * 1e3, 2)
            sample.p95_ms = round(nearest_rank(latencies_s, 95) * 1e3, 2)
        self.seconds.append(sample)
        self._this_second = SecondSample()
        self._latencies_s = []

    def _count_request(self, request: RequestRecord) -> None:
        counts = self.functions.get(request.function)
        if counts is None:
            counts = self.add_function(request.function)
        if request.start:
            counts.starts[request.start] += 1
        if request.cold_reason:
            counts.cold_reasons[request.cold_reason] += 1
            self.cold_starts.appendleft(request)
            self._this_second.cold += 1
        if request.failure:
            counts.failures[request.failure.kind] += 1
            self._this_second.failed += 1
        else:
            latency_s = request.at - request.arrived_at
            self._latencies_s.append(latency_s)
            counts.latency.add(latency_s)
            counts.wait.add(max(0.0, latency_s - request.run_s))

    def add_function(self, function: str) -> FunctionCounts:
        """Return the function's counts, which start at zero if it has none yet."""
        if function in self.functions:
            return self.functions[function]
        if function not in self._deployed:
            # The function was deleted during the call, and its series must not come back.
            return FunctionCounts()
        label = function if len(self.functions) < MAX_FUNCTIONS else OVERFLOW_LABEL
        return self.functions.setdefault(label, FunctionCounts())
