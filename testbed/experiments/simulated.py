"""Simulated runs, which stream their results to disk so that a long run needs little memory."""

import random
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from traceback import print_exception

from testbed.api.status import EngineInfo
from testbed.experiments.parallel_progress import split_progress
from testbed.experiments.process_pool import starmap_in_processes
from testbed.experiments.progress import NoProgress, Progress
from testbed.experiments.runner import RunJob
from testbed.platforms.costs import Costs
from testbed.results.aggregator import Aggregator
from testbed.results.calls import Calls
from testbed.results.chains import ChainWaits
from testbed.results.engine_load import EngineLoad
from testbed.results.folder import (
    COSTS_FILE,
    LOG_FILE,
    RECORDS_FILE,
    ROWS_FILE,
    RUN_FILE,
    as_json,
    as_json_lines,
    save_files,
    save_workload,
    saving_in,
)
from testbed.results.provenance import provenance_of
from testbed.results.rows import CSV_HEADER, LOAD, Row, answered_row, csv_lines, unanswered_row
from testbed.results.summary import Summary, summarise
from testbed.scheduling.core.records import Record, RequestRecord
from testbed.scheduling.loading.catalog import choose_policy
from testbed.sim.simulation import ARRIVALS_PER_BATCH, Reply, Simulation
from testbed.util.errors import UnavailableError
from testbed.workload.arrivals import Arrival
from testbed.workload.call_graph import expected_calls
from testbed.workload.function_times import FunctionTimes
from testbed.workload.loader import Workload
from testbed.workload.machines import costs_for, machines_of
from testbed.workload.run_plan import RunPlan
from testbed.workload.schedule import draw_arrivals

SCHEDULER_LOG_FILE = "logs/scheduler.log"
PROGRESS_UNIT = "expected requests"  # The true number depends on the seed, and on failures.


@dataclass(frozen=True)
class SimRunner:
    """Simulates runs, several at once if there are cores to spare.

    `costs` describes the platform `local`. A workload on any other platform brings its own costs.
    """

    costs: Costs
    summary_only: bool = field(default=False, kw_only=True)

    @property
    def engine(self) -> EngineInfo:
        return _simulated_engine(self.costs)

    def run_all(self, jobs: Sequence[RunJob], progress: Progress) -> Iterator[Summary]:
        if len(jobs) == 1:
            [(run, folder)] = jobs
            yield simulate(run, folder, self.costs, progress, self.summary_only)
            return
        requests = sum(_expected_requests(run) for run, _ in jobs)
        progress.begin(f"Simulating {len(jobs):,} runs", requests, PROGRESS_UNIT)
        with split_progress(progress, len(jobs)) as progress_by_job:
            argument_lists = [
                (run, folder, self.costs, job_progress, self.summary_only)
                for (run, folder), job_progress in zip(jobs, progress_by_job, strict=True)
            ]
            try:
                yield from starmap_in_processes(simulate, argument_lists)
            except BrokenExecutor:
                raise UnavailableError("a simulating process died; was it out of memory?") from None


def _expected_requests(run: RunPlan) -> int:
    return round(expected_calls(run.workload.file, run.workload.traces))


def simulate(
    run: RunPlan,
    folder: Path,
    local_costs: Costs,
    progress: Progress | None = None,
    summary_only: bool = False,
) -> Summary:
    """Simulate one run in this process, and save it in `folder`.

    With `summary_only`, the folder gets no rows, no records and no copy of the workload.
    """
    progress = progress or NoProgress()
    title = f"Simulating {run.policy}, seed {run.seed}"
    progress.begin(title, _expected_requests(run), PROGRESS_UNIT)
    random.seed(run.seed)  # A user's policy may draw from `random` instead of `cluster.random`.
    workload = run.workload
    policy = choose_policy(run.policy)
    costs = costs_for(workload, local_costs)
    provenance = provenance_of(run, policy, _simulated_engine(costs), run.seed, costs=costs)
    save_files(folder, {COSTS_FILE: as_json(costs), SCHEDULER_LOG_FILE: b""})
    if not summary_only:
        save_workload(folder, workload, policy.source)
        save_files(folder, {LOG_FILE: b""})

    with saving_in(folder), ExitStack() as stack:
        log_path = folder / SCHEDULER_LOG_FILE
        scheduler_log = stack.enter_context(log_path.open("w", encoding="utf-8"))
        stack.enter_context(redirect_stdout(scheduler_log))  # A policy may print.
        files = None if summary_only else _RunFiles(folder, stack)
        collector = _Collector(workload, costs, files)
        simulation = Simulation(workload, policy.make(), run.seed, costs, workload.warm_containers)
        _send_arrivals(draw_arrivals(workload, run.seed), simulation, collector, progress)
        if simulation.fault:
            print_exception(simulation.fault.error, file=scheduler_log)

    problems = [simulation.fault.message] if simulation.fault else []
    summary = summarise(run, policy, collector.aggregator, problems, provenance)
    save_files(folder, {RUN_FILE: as_json(summary)})
    return summary


class _RunFiles:
    """Writes a simulation's rows and records as they come, in files that `stack` closes.

    Rows are written in order of arrival, so a row is held until every earlier request has a reply.
    """

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._rows_file = stack.enter_context((folder / ROWS_FILE).open("wb"))
        self._records_file = stack.enter_context((folder / RECORDS_FILE).open("wb"))
        self._rows_written = 0
        self._held_rows: dict[int, Row] = {}  # by position in order of arrival
        self._rows_file.write(CSV_HEADER)

    def write(self, records: list[Record], rows_by_position: Iterable[tuple[int, Row]]) -> None:
        self._records_file.write(as_json_lines(records))
        self._held_rows.update(rows_by_position)
        ready = []
        while self._rows_written in self._held_rows:
            ready.append(self._held_rows.pop(self._rows_written))
            self._rows_written += 1
        self._rows_file.write(csv_lines(ready))

    def write_unsent(self, rows: list[Row]) -> None:
        self._rows_file.write(csv_lines(rows))


class _Collector:
    """Passes a simulation's output to an aggregator, and to the run's files if it has any.

    Rows are slow to make, so they are made only for the files, or to add up a chain's waits.
    """

    def __init__(self, workload: Workload, costs: Costs, files: _RunFiles | None) -> None:
        self.aggregator = Aggregator.for_workload(workload, _shared_engine(workload, costs))
        self.answered = 0
        self._files = files
        self._chain_waits = ChainWaits()
        self._times = FunctionTimes(workload)
        self._warmup_s = float(workload.file.warmup)
        self._client_s = costs.client_ms / 1e3

    def add(self, records: list[Record], replies: list[Reply]) -> None:
        arrivals = [arrival for _, arrival, _ in replies]
        requests = [record for _, _, record in replies]
        uncontended_s = list(map(self._times.uncontended_s, arrivals))
        if self._files is None and not self._chain_waits.has_work_for(requests):
            calls = Calls.of_simulated(
                arrivals, requests, uncontended_s, self._warmup_s, self._client_s
            )
            self.aggregator.add_calls(calls, requests)
        else:
            rows = list(map(self._row, arrivals, requests))
            self._chain_waits.add_to(rows, requests)
            self.aggregator.add_rows(rows, requests, uncontended_s)
            if self._files is not None:
                positions = [position for position, _, _ in replies]
                self._files.write(records, zip(positions, rows, strict=True))
        self.aggregator.add_records(records)
        self.answered += len(replies)

    def _row(self, arrival: Arrival, record: RequestRecord) -> Row:
        latency_s = record.at - record.arrived_at
        if record.origin is not LOAD:  # No client sent it.
            return answered_row(arrival, self._warmup_s, record, latency_s, lag_s=None)
        return answered_row(arrival, self._warmup_s, record, latency_s + self._client_s, lag_s=0.0)

    def add_unsent(self, arrivals: list[Arrival]) -> None:
        rows = [unanswered_row(arrival, self._warmup_s) for arrival in arrivals]
        self.aggregator.add_rows(rows, records=[])
        if self._files is not None:
            self._files.write_unsent(rows)


def _send_arrivals(
    arrivals: Iterator[Arrival], simulation: Simulation, collector: _Collector, progress: Progress
) -> None:
    def collect(records: list[Record], replies: list[Reply]) -> None:
        collector.add(records, replies)
        progress.reached(collector.answered)

    simulation.run(arrivals, collect)
    # Arrivals are left over only if the policy failed.
    while batch := list(islice(arrivals, ARRIVALS_PER_BATCH)):
        collector.add_unsent(batch)


def _shared_engine(workload: Workload, costs: Costs) -> EngineLoad | None:
    """Only on the platform `local` do all invokers share one engine."""
    if workload.platform_costs is not None:
        return None
    [machine] = set(machines_of(workload.file.cluster, costs).values())
    return EngineLoad(machine.launch_limit)


def _simulated_engine(costs: Costs) -> EngineInfo:
    return EngineInfo("sim", id="sim", endpoint="", version="", cores=costs.cores, memory=0)
