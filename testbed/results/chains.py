"""What chains of calls add to a run's rows.

Timers, functions and retries make *internal* calls, which no schedule lists and no client sees.
Their rows come from the scheduler's records alone. A request of the load also waits whenever a call
on its critical path does, so its row's `wait_ms` is the whole chain's.
"""

from collections.abc import Iterable, Sequence
from heapq import merge
from operator import attrgetter

from testbed.observability.critical_path import CallTrees, by_arrival, is_waited_for
from testbed.results.rows import LOAD, Row, served_row, to_ms
from testbed.scheduling.core.records import RequestRecord


class ChainWaits:
    """Holds the calls that were waited for, until the first caller in their chain has ended."""

    def __init__(self) -> None:
        self._trees = CallTrees()

    def has_work_for(self, records: Sequence[RequestRecord]) -> bool:
        """Whether `add_to` may have anything to do for this batch."""
        return bool(self._trees) or any(record.parent for record in records)

    def add_to(self, rows: Iterable[Row], records: Sequence[RequestRecord]) -> None:
        """Add its calls' waits to each row of the load. Batches must come in order of time.

        `records` are those of the rows, and of every internal call since the last batch.
        """
        for record in records:
            if record.parent is not None and is_waited_for(record):
                self._trees.add(record)
        if not self._trees:
            return
        roots = {record.request: record for record in records if not is_waited_for(record)}
        for row in rows:
            if row.origin is LOAD and row.wait_ms is not None and row.id in roots:
                calls_wait_s = self._trees.wait_of_calls_s(roots[row.id])
                row.wait_ms = to_ms(row.wait_ms / 1e3 + calls_wait_s)
        for root in roots.values():
            self._trees.remove_descendants(root)


def with_internal_calls(
    load_rows: Sequence[Row], requests: Sequence[RequestRecord], warmup_s: float
) -> list[Row]:
    """All of a live run's rows, in order of arrival. The load's rows gain their chains' waits."""
    internal = sorted((record for record in requests if record.origin is not LOAD), key=by_arrival)
    if not internal:
        return list(load_rows)
    began_at = load_began_at(load_rows, requests)
    internal_rows = [served_row(record, began_at, warmup_s) for record in internal]
    ChainWaits().add_to(load_rows, requests)
    return list(merge(load_rows, internal_rows, key=attrgetter("intended_s")))


def load_began_at(load_rows: Iterable[Row], requests: Sequence[RequestRecord]) -> float:
    """On the scheduler's clock. The request that was least delayed gives the best estimate."""
    sent_s = {row.id: row.intended_s + (row.lag_ms or 0) / 1e3 for row in load_rows}
    estimates = [
        record.arrived_at - sent_s[record.request]
        for record in requests
        if record.request in sent_s
    ]
    return min(estimates or [record.arrived_at for record in requests], default=0.0)
