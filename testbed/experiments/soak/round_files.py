"""Reads the evidence that a round's run folder holds."""

import csv
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path

import msgspec

from testbed.experiments.soak.counter import Reports
from testbed.experiments.soak.evidence import Evidence, Restarts
from testbed.observability.history import RunHistory
from testbed.results.folder import RECORDS_FILE, ROWS_FILE
from testbed.results.restarts import injected_downtimes
from testbed.results.rows import LOAD, OK
from testbed.scheduling.core.lifecycle import AVAILABLE, Phase
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.scheduling.core.records import Record, RequestRecord
from testbed.workload.run_plan import RunPlan
from testbed.workload.schedule import draw_arrivals

READY = {*AVAILABLE, Phase.BUSY}


def read_round(run: RunPlan, folder: Path, reports: Reports, evidence: Evidence) -> None:
    with (folder / ROWS_FILE).open() as file:
        rows = (row for row in csv.DictReader(file) if row["origin"] == LOAD)
        # Rows lack payloads, so the arrivals are drawn again.
        for arrival, row in zip(draw_arrivals(run.workload, run.seed), rows, strict=True):
            if row["outcome"] == OK:
                params = msgspec.json.decode(arrival.http.body if arrival.http else arrival.data)
                reports.successes.add(params["call"])
            elif not row["id"] and row["outcome"] != ErrorKind.SCHEDULER_LOST:
                evidence.unexplained_failures.append(
                    f"a call to {row['function']}: {row['outcome']}"
                )

    records = msgspec.json.Decoder(Record).decode_lines((folder / RECORDS_FILE).read_bytes())
    evidence.unexplained_failures += failures_outside_faults(records)
    add_restarts(records, evidence.restarts)


def failures_outside_faults(records: Sequence[Record]) -> Iterator[str]:
    """A call that a restart cut off may end after the recovery, so any overlap explains it."""
    faults = RunHistory(records, wanted=()).faults.values()
    for record in records:
        if isinstance(record, RequestRecord) and record.failure:
            is_lost = record.failure.kind is ErrorKind.SCHEDULER_LOST
            since = record.arrived_at if is_lost else record.at
            if not any(
                fault.began_at <= record.at and since <= fault.recovered_at for fault in faults
            ):
                yield f"{record.request} to {record.function}: {record.failure.kind}"


def add_restarts(records: Sequence[Record], restarts: Restarts) -> None:
    history = RunHistory(records, wanted=())
    restart_times = [restart.at for restart in history.restarts]
    for at, next_at in zip(restart_times, [*restart_times[1:], inf], strict=False):
        restarts.injected += 1
        for container in history.containers.values():
            if container.phase_at(at) in READY:
                restarts.ready_containers += 1
                is_lost = container.was_lost_in_restart and container.removed_at < next_at
                restarts.adopted_containers += not is_lost
    for downtime in injected_downtimes(records):
        restarts.down_s.append(round(downtime.restarted_at - downtime.killed_at, 3))
