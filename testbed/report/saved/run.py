"""Reads one run's folder: its summary, its requests, and the records that explain them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from testbed.api.models import Explanation
from testbed.observability.explain import Explainer
from testbed.observability.history import RunHistory
from testbed.report.saved.requests import RESTORE_ADVICE, RequestColumns, read_requests
from testbed.results.folder import (
    RECORDS_FILE,
    ROWS_FILE,
    RUN_FILE,
    no_result_error,
    read_document,
    read_records,
)
from testbed.results.summary import WAS_ALREADY_UP, Summary
from testbed.scheduling.core.records import RequestRecord
from testbed.util.errors import BadInputError
from testbed.workload.locations import check_is_not_summary_only

# This many requests are used to align the client's clock with the scheduler's.
CLOCK_SAMPLE_SIZE = 100


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    summary: Summary
    requests: RequestColumns


def read_run(folder: Path) -> SavedRun:
    summary = read_document(folder / RUN_FILE, Summary)
    check_is_not_summary_only(folder, f"{ROWS_FILE} or {RECORDS_FILE}")
    path = folder / ROWS_FILE
    requests = read_requests(path)
    # A report draws on both files, so it would contradict itself if they differed.
    counts = {
        "requests": (requests.counted & requests.of_load, summary.requests.scheduled),
        "requests that succeeded": (requests.succeeded, summary.requests.ok),
        "cold starts": (requests.counted & requests.were_cold, sum(summary.cold_reasons.values())),
    }
    for name, (rows, expected) in counts.items():
        found = int(rows.sum())
        if found != expected:
            raise BadInputError(
                f"{path} has {found:,} {name}, and {RUN_FILE} counts {expected:,}, "
                f"so one was cut short or edited; {RESTORE_ADVICE}"
            )
    return SavedRun(folder, summary, requests)


class RunRecords:
    """A saved run with its records: every container's, and those of the trees that `rows` are in.

    A row is a position in requests.csv, whose times count from the start of the load. The records
    are on the scheduler's clock, on which the load began at `origin_s`.
    """

    def __init__(self, run: SavedRun, rows: Iterable[int], policy_name: str | None = None) -> None:
        self.run = run
        recorded_rows = np.flatnonzero(run.requests.recorded)
        clock_rows = recorded_rows[:CLOCK_SAMPLE_SIZE].tolist()
        # The last request is read too, because a file that was cut short would lack it.
        wanted_rows = [*clock_rows, *recorded_rows[-1:], *rows]
        row_by_id = {run.requests.id_of(row): row for row in wanted_rows}
        tree_ids = map(run.requests.id_of, run.requests.rows_in_trees_of(wanted_rows))
        wanted_ids = {*row_by_id, *tree_ids}

        path = run.folder / RECORDS_FILE
        self.history = RunHistory(read_records(path), wanted_ids)
        missing_ids = wanted_ids - self.history.requests.keys()
        if missing_ids:
            raise BadInputError(f"{path} has no outcome for {min(missing_ids)}; was it cut short?")
        self.record_by_row: dict[int, RequestRecord] = {
            row_by_id[request_id]: record
            for request_id, record in self.history.requests.items()
            if request_id in row_by_id
        }

        # Each offset includes the request's time in transit, so the smallest is the most exact.
        clock_offsets_s = [
            self.record_by_row[row].arrived_at - float(run.requests.sent_s[row])
            for row in clock_rows
        ]
        self.origin_s = min(clock_offsets_s, default=0.0)
        is_whole = WAS_ALREADY_UP not in run.summary.notes
        policy_name = policy_name or run.summary.policy
        self._explainer = Explainer(self.history, policy_name, self.origin_s, is_whole)

    def explain(self, row: int) -> Explanation:
        had_client = self.run.requests.of_load[row] and not self.run.summary.server_times
        client_latency_ms = float(self.run.requests.latency_ms[row]) if had_client else None
        return self._explainer.explain(self.record_by_row[row], client_latency_ms)

    def explain_container(self, name: str) -> Explanation:
        container = self.history.containers.get(name)
        if container is None:
            raise BadInputError(
                f"{self.run.folder} has no request with the id {name!r}, and no such container"
            )
        return self._explainer.explain_container(container)


def explain_saved_run(folder: Path, request_id: str | None, slowest: int) -> list[Explanation]:
    """Explains the request or container with this id, or the slowest requests if there is no id."""
    _check_is_one_run(folder)
    run = read_run(folder)
    if request_id is None:
        rows = run.requests.slowest(slowest)
    else:
        rows = run.requests.rows_with_id(request_id)
        if len(rows) == 0:
            return [RunRecords(run, []).explain_container(request_id)]
    records = RunRecords(run, rows)
    return [records.explain(row) for row in rows]


def _check_is_one_run(folder: Path) -> None:
    if (folder / RUN_FILE).exists():
        return
    run_folders = sorted(str(path.parent) for path in folder.glob(f"*/{RUN_FILE}"))
    if not run_folders:
        raise no_result_error(folder)
    raise BadInputError(
        f"{folder} holds {len(run_folders)} runs; choose one, as in --run {run_folders[0]}"
    )
