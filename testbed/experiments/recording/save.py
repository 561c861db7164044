"""Makes a recording's run folder from the records that were written there."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from heapq import heappop, heappush
from itertools import islice
from pathlib import Path

from testbed.experiments.recording.measure import Measurements
from testbed.experiments.recording.recorded_workload import NAME, find_policy, replay_files
from testbed.experiments.recording.recorder import Recorder
from testbed.results.aggregator import Aggregator
from testbed.results.chains import ChainWaits
from testbed.results.emulation import EmulationSummary
from testbed.results.engine_load import EngineLoad
from testbed.results.folder import (
    COSTS_FILE,
    RECORDS_FILE,
    ROWS_FILE,
    as_json,
    read_records,
    save_files,
    saving_in,
)
from testbed.results.lag import LagBounds
from testbed.results.provenance import Provenance, provenance_of_testbed
from testbed.results.rows import CSV_HEADER, Row, csv_lines, served_row
from testbed.results.served import summarise_served
from testbed.results.summary import NO_CONTAINERS, Summary
from testbed.scheduling.core.records import Record, RequestRecord

RECORDS_PER_BATCH = 10_000


def save_recording(folder: Path, recorder: Recorder, problems: list[str]) -> Summary:
    """Write everything but the summary, which is returned."""
    status = recorder.first_status
    aggregator = _aggregator_for(recorder)
    with saving_in(folder), (folder / ROWS_FILE).open("wb") as rows_file:
        rows_file.write(CSV_HEADER)
        for rows in _rows_in_order(read_records(folder / RECORDS_FILE), recorder, aggregator):
            rows_file.write(csv_lines(rows))

    policy = find_policy(status)
    measurements = Measurements(read_records(folder / RECORDS_FILE), recorder.began_at)
    files = replay_files(recorder, measurements, policy)
    digest = sha256(b"".join(files.values())).hexdigest()
    provenance = provenance_of_testbed(status, recorder.began, digest, policy)
    if provenance.costs is not None:
        files[COSTS_FILE] = as_json(provenance.costs)
    save_files(folder, files)

    summary = summarise_served(
        NAME,
        status.policy,
        status.platform,
        aggregator,
        recorder.length_s,
        provenance,
        problems,
        status.scheduler.seed,
    )
    _add_engine_findings(summary, recorder, provenance)
    return summary


def _aggregator_for(recorder: Recorder) -> Aggregator:
    status = recorder.first_status
    launch_limit = sum(status.scheduler.launch_limit or engine.cores for engine in status.engines)
    aggregator = Aggregator(
        initial_reserved_bytes=sum(invoker.reserved for invoker in status.invokers),
        shared_engine=None if status.emulation else EngineLoad(launch_limit),
    )
    aggregator.faults.load_began_at = recorder.began_at
    return aggregator


def _rows_in_order(
    records: Iterable[Record], recorder: Recorder, aggregator: Aggregator
) -> Iterator[list[Row]]:
    """Feed the aggregator, and yield the rows in batches, in order of arrival.

    Records come in order of answer. So a row is held for the length of the longest call, after
    which no call that arrived before it can still be unanswered.
    """
    stream = iter(records)
    chain_waits = ChainWaits()
    held: list[tuple[float, str, Row]] = []  # a heap
    while batch := list(islice(stream, RECORDS_PER_BATCH)):
        requests = [record for record in batch if isinstance(record, RequestRecord)]
        rows = [served_row(request, recorder.began_at, warmup_s=0) for request in requests]
        chain_waits.add_to(rows, requests)
        aggregator.add_rows(rows, requests)
        aggregator.add_records(batch)
        for request, row in zip(requests, rows, strict=True):
            heappush(held, (request.arrived_at, request.request, row))
        ready = []
        while held and held[0][0] < batch[-1].at - recorder.longest_call_s:
            ready.append(heappop(held)[-1])
        yield ready
    yield [row for _, _, row in sorted(held)]


def _add_engine_findings(summary: Summary, recorder: Recorder, provenance: Provenance) -> None:
    before = recorder.first_status.emulation
    after = recorder.last_status.emulation
    if before is None or after is None:
        if summary.engine == "process":
            summary.notes.append(NO_CONTAINERS)
        return
    summary.emulation = EmulationSummary.between(before, after, recorder.lags_s)
    bounds = LagBounds.from_environment()
    summary.notes.append(f"Launches were emulated, with {provenance.costs}")
    summary.notes += summary.emulation.notes(bounds)
    if not bounds.allow(summary.emulation.behind_ms):
        # The calls and their run times hold all the same, so the recording stays valid.
        summary.notes.append(
            f"This machine fell behind the platform by up to {summary.emulation.behind_ms.max:,.0f}"
            " ms, so these waits are longer than the platform's. A replay has the platform's own."
        )
