"""The rows of requests.csv, which join the client's view of a request with the scheduler's."""

import csv
import io
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from testbed.loadgen.exchange import LOCUST_FAILURE, NO_REPLY
from testbed.loadgen.generator import LoadResult
from testbed.scheduling.core.outcomes import Origin
from testbed.scheduling.core.records import Record, RequestRecord
from testbed.workload.arrivals import Arrival

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Seconds = TypeVar("Seconds", float, "NDArray[np.float64]")  # one time, or a column of them

OK = "ok"
LOAD = Origin.LOAD  # Every row is compared with this, and looking up an enum's member is slow.
CUT_SHORT = "cut_short"  # The request was not sent, or not yet answered, when the run ended.
SMALLEST_PLAIN_FLOAT = 1e-4  # Python writes a smaller number with an exponent.


class Row(Struct, gc=False):
    """One request. The fields are the columns of requests.csv."""

    id: str | None
    function: str
    intended_s: float
    outcome: str
    start: str | None = None
    cold_reason: str | None = None
    invoker: str | None = None
    container: str | None = None
    queue_ms: float | None = None
    launch_ms: float | None = None
    init_ms: float | None = None
    run_ms: float | None = None
    wait_ms: float | None = None
    latency_ms: float | None = None
    lag_ms: float | None = None
    warmup: bool = False
    delayed: int = 1  # 0 if a ready container took the request on arrival
    origin: Origin = LOAD
    parent: str | None = None  # the request that made this one, or the attempt before it


CSV_HEADER = f"{','.join(Row.__struct_fields__)}\n".encode()


def unanswered_row(arrival: Arrival, warmup_s: float) -> Row:
    return Row(
        id=None,
        function=arrival.function,
        intended_s=round_s(arrival.at_s),
        outcome=CUT_SHORT,
        warmup=arrival.at_s < warmup_s,
    )


def answered_row(
    arrival: Arrival, warmup_s: float, record: RequestRecord, latency_s: float, lag_s: float | None
) -> Row:
    # A simulation calls this for every request. Most of the times are zero, and `and` skips
    # converting those.
    return Row(
        id=record.request,
        function=arrival.function,
        intended_s=round_s(arrival.at_s),
        outcome=_outcome_of(record),
        start=record.start,
        cold_reason=record.cold_reason,
        invoker=record.invoker,
        container=record.container,
        queue_ms=record.queue_s and to_ms(record.queue_s),
        launch_ms=record.launch_s and to_ms(record.launch_s),
        init_ms=record.init_s and to_ms(record.init_s),
        run_ms=to_ms(record.run_s),
        wait_ms=to_ms(latency_s - record.run_s),
        latency_ms=to_ms(latency_s),
        lag_ms=lag_s and to_ms(lag_s),
        warmup=arrival.at_s < warmup_s,
        delayed=int(record.delayed),
        origin=record.origin,
        parent=record.parent,
    )


def served_row(record: RequestRecord, load_began_at: float, warmup_s: float) -> Row:
    """The row of a call that no client of ours timed, so its times are the scheduler's."""
    arrival = Arrival(record.arrived_at - load_began_at, record.function, b"")
    return answered_row(arrival, warmup_s, record, record.at - record.arrived_at, lag_s=None)


def join_rows(
    load: LoadResult, records: Iterable[Record], warmup_s: float
) -> tuple[list[Row], list[str]]:
    """The load's rows, and a problem for each way in which requests lack exactly one outcome."""
    records_by_id = {
        record.request: record for record in records if isinstance(record, RequestRecord)
    }
    rows = [unanswered_row(arrival, warmup_s) for arrival in load.schedule]
    unmatched = 0
    for sample in load.samples:
        row = rows[sample.position]
        row.id = sample.request
        row.outcome = sample.outcome
        row.latency_ms = to_ms(sample.latency_s)
        row.lag_ms = None if sample.lag_s is None else to_ms(sample.lag_s)
        if sample.request is None:  # It got no reply, or was refused before it reached the core.
            continue
        record = records_by_id.get(sample.request)
        # An async call's reply says only that it was accepted, so its record gives the rest.
        if record is None or not (record.is_async or sample.outcome == _outcome_of(record)):
            unmatched += 1
            continue
        arrival = load.schedule[sample.position]
        latency_s = sample.latency_s
        if record.is_async:
            latency_s = (sample.lag_s or 0) + record.at - record.arrived_at
        rows[sample.position] = answered_row(arrival, warmup_s, record, latency_s, sample.lag_s)

    rejected_ids = {rejection.request for rejection in load.rejections}
    for row in rows:
        if row.outcome == OK and row.id in rejected_ids:
            row.outcome = LOCUST_FAILURE
    return rows, _accounting_problems(rows, load, unmatched)


def request_records_for(rows: Iterable[Row], records: Iterable[Record]) -> list[RequestRecord]:
    """The scheduler's records of these requests, without those of any other client."""
    ids = {row.id for row in rows}
    return [
        record for record in records if isinstance(record, RequestRecord) and record.request in ids
    ]


def csv_lines(rows: Iterable[Row]) -> bytes:
    """The lines that follow `CSV_HEADER`."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cells, rows))
    return text.getvalue().encode()


def _cells(row: Row) -> tuple[object, ...]:
    cells = astuple(row)
    if row.intended_s >= SMALLEST_PLAIN_FLOAT:
        return cells
    # The file spells numbers as our JSON does: 0.00001 and 1e-6, not Python's 1e-05 and 1e-06.
    # The other columns are in milliseconds, so they are never this small.
    request, function, intended_s, *rest = cells
    return (request, function, msgspec.json.encode(intended_s).decode(), *rest)


def _outcome_of(record: RequestRecord) -> str:
    return record.failure.kind if record.failure else OK


def _accounting_problems(rows: list[Row], load: LoadResult, unmatched: int) -> list[str]:
    times_sent = Counter(sample.position for sample in load.samples)
    counts = {
        "were not sent, or not yet answered, when the run ended": len(rows) - len(times_sent),
        "got no reply": sum(row.outcome == NO_REPLY for row in rows),
        "were sent more than once": sum(times > 1 for times in times_sent.values()),
        "have no matching record in the scheduler": unmatched,
    }
    return [
        f"{count:,} of {len(rows):,} requests {problem}"
        for problem, count in counts.items()
        if count
    ]


def round_s(seconds: Seconds) -> Seconds:
    """Round to the microsecond. `round` would take several times as long."""
    return (seconds * 1e6 + 0.5) // 1.0 / 1e6


def to_ms(seconds: Seconds) -> Seconds:
    """Convert to milliseconds, rounded to the microsecond as in `round_s`."""
    return (seconds * 1e6 + 0.5) // 1.0 / 1e3
