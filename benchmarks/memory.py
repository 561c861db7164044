"""The scheduler's memory over a million warm calls."""

from collections.abc import Iterator

import psutil

from benchmarks.finding import Finding
from benchmarks.noop import testbed_with_noop
from benchmarks.warm import latencies_ms, port_of
from testbed.invoker.engines import EngineSetup


def measure(engine: EngineSetup) -> Iterator[Finding]:
    calls, resident = 0, []
    with testbed_with_noop(engine) as client:
        scheduler = psutil.Process(client.status().scheduler.pid)
        for enough in (100_000, 1_000_000):
            while calls < enough:
                calls += len(latencies_ms(port_of(client), 8, seconds=1))
            resident.append(scheduler.memory_info().rss / 1e6)
    early, late = resident
    measured = f"{late:.1f} MB ({late / early:.2f} x)"
    yield Finding("After 1M calls", measured, f"{early:.1f} MB", "1.2 x", late <= 1.2 * early)
