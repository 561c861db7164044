"""Tells a run's own calls from whatever else happened on a shared testbed meanwhile."""

from collections import Counter
from collections.abc import Iterator, Sequence

from testbed.api.status import Change, Status
from testbed.loadgen.exchange import NO_REPLY
from testbed.observability.critical_path import CallTrees
from testbed.results.chains import load_began_at
from testbed.results.rows import CUT_SHORT, Row
from testbed.scheduling.core.outcomes import ErrorKind, Origin
from testbed.scheduling.core.records import Record, RequestRecord
from testbed.util.text import format_list, plural
from testbed.workload.schema import WorkloadFile


def own_records(
    file: WorkloadFile,
    load_rows: Sequence[Row],
    requests: Sequence[RequestRecord],
    load_length_s: float,
) -> list[RequestRecord]:
    """The records of the run's own chains.

    Before and after the load, a shared testbed's timers follow the wall clock. Those calls are left
    out, so that the run has the same timers' calls as on a private testbed.
    """
    began_at = load_began_at(load_rows, requests)
    ended_at = began_at + load_length_s
    return [
        record
        for record, root in _with_own_roots(file, load_rows, requests)
        if root.origin is not Origin.TIMER or began_at <= root.arrived_at <= ended_at
    ]


def other_traffic_notes(
    file: WorkloadFile,
    rows: Sequence[Row],
    records: Sequence[Record],
    before: Status,
    after: Status,
) -> Iterator[str]:
    """`rows` are the load's. `records` are all that the scheduler made between the two statuses."""
    counts = Counter({"call": _other_calls(file, rows, records, after)})
    counts += _other_changes(file, before, after)  # This also drops a count that is not above zero.
    if counts:
        others = format_list((plural(count, noun) for noun, count in counts.items()), most=10)
        yield (
            f"The testbed saw other traffic during this run: {others}. Starts, containers, memory "
            "and waits may not be this workload's alone; without --existing they would be."
        )
    if before.faults:
        faults = format_list(fault.title for fault in before.faults)
        yield f"The run began under a fault that is not the workload's: {faults}."


def _with_own_roots(
    file: WorkloadFile, load_rows: Sequence[Row], requests: Sequence[RequestRecord]
) -> list[tuple[RequestRecord, RequestRecord]]:
    """Each request whose chain began with the run's load or with its functions, and that root."""
    own_ids = {row.id for row in load_rows}
    own_functions = {function.name for function in file.functions}

    def is_own(root: RequestRecord) -> bool:
        if root.origin is Origin.LOAD:
            return root.request in own_ids
        return root.function in own_functions

    trees = CallTrees(requests)
    with_roots = [(record, trees.root_of(record)) for record in requests]
    return [(record, root) for record, root in with_roots if is_own(root)]


def _other_calls(
    file: WorkloadFile, rows: Sequence[Row], records: Sequence[Record], after: Status
) -> int:
    requests = [record for record in records if isinstance(record, RequestRecord)]
    answered = len(requests) - len(_with_own_roots(file, rows, requests))
    # An async call that has not ended may be the run's own, and has a note of its own.
    scheduler = after.scheduler
    unanswered = max(0, scheduler.queued + scheduler.running - scheduler.async_calls)
    # An id comes with the reply, so these calls of the run's own cannot be told from others.
    without_reply = (NO_REPLY, CUT_SHORT, ErrorKind.SCHEDULER_LOST)
    own_without_id = sum(row.id is None and row.outcome in without_reply for row in rows)
    return answered + unanswered - own_without_id


def _other_changes(file: WorkloadFile, before: Status, after: Status) -> Counter[str]:
    changes = Counter(after.scheduler.changes)
    changes.subtract(before.scheduler.changes)
    changes[Change.FAULT] -= len(file.faults or [])
    changes[Change.INVOKER] -= len(file.changes or [])
    known_invokers = {invoker.name for invoker in before.invokers}
    changes["new invoker"] = sum(invoker.name not in known_invokers for invoker in after.invokers)
    return changes
