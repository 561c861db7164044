"""Tells a leak from a bounded buffer that is still filling."""

from collections.abc import Iterator
from typing import NamedTuple

from testbed.experiments.soak.evidence import SCHEDULER, Evidence, ProcessUsage, Stored
from testbed.experiments.soak.plan import ROUNDS
from testbed.invoker.engines.docker import THREADS
from testbed.scheduler.async_results import MAX_RESULTS
from testbed.scheduler.cloud_apis.openwhisk.activation import MAX_ACTIVATIONS
from testbed.scheduler.state.database import MAX_IDLE_WAL_BYTES
from testbed.scheduler.state.history import RECORDS_KEPT

MAX_MEMORY_GROWTH = 1.2
TRANSIENT_DESCRIPTORS = 4  # For example, an invoker may be reading /proc.
# Each of the two databases has a write-ahead log. The rest is for the small tables.
FIXED_DISK_BYTES = 2 * MAX_IDLE_WAL_BYTES + 2**20


class EntryBytes(NamedTuple):
    """What one entry of each of the scheduler's buffers takes, for the soak's calls."""

    record: int
    async_result: int
    activation: int


IN_MEMORY = EntryBytes(record=400, async_result=900, activation=2300)
ON_DISK = EntryBytes(record=200, async_result=500, activation=800)


def growth_problems(evidence: Evidence) -> Iterator[str]:
    stored = evidence.stored
    if len(stored) < ROUNDS:
        yield "too few rounds ended to tell"
        return
    for name, by_round in evidence.usage.items():
        if len(by_round) < ROUNDS:
            yield f"{name} was missing after a round"
        elif name == SCHEDULER:  # The last round kills it.
            first_bytes = _buffer_bytes(stored[0], IN_MEMORY)
            filled_bytes = _buffer_bytes(stored[-2], IN_MEMORY) - first_bytes
            yield from _growth(name, by_round[0], by_round[-2], filled_bytes, more_threads=0)
        else:  # These start the threads of their pools as they need them.
            yield from _growth(name, by_round[0], by_round[-1], more_bytes=0, more_threads=THREADS)


def disk_problems(evidence: Evidence) -> Iterator[str]:
    for number, stored in enumerate(evidence.stored, 1):
        max_bytes = FIXED_DISK_BYTES + _buffer_bytes(stored, ON_DISK)
        if stored.disk_bytes > max_bytes:
            yield f"over {max_bytes / 2**20:.1f} MiB after round {number}"


def _growth(
    name: str, first: ProcessUsage, last: ProcessUsage, more_bytes: int, more_threads: int
) -> Iterator[str]:
    if last.pid != first.pid:
        yield f"{name} was restarted, which would hide a leak"
    if last.memory > first.memory * MAX_MEMORY_GROWTH + more_bytes:
        yield f"{name}'s memory grew"
    if last.threads > first.threads + more_threads:
        yield f"{name}'s threads grew"
    if last.descriptors > first.descriptors + TRANSIENT_DESCRIPTORS:
        yield f"{name}'s descriptors grew"


def _buffer_bytes(stored: Stored, entry: EntryBytes) -> int:
    return (
        min(stored.records, RECORDS_KEPT) * entry.record
        + min(stored.async_results, MAX_RESULTS) * entry.async_result
        + min(stored.activations, MAX_ACTIVATIONS) * entry.activation
    )
