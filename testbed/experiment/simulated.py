"""Simulated runs. Each streams to its folder, so its length costs little memory."""

import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from traceback import print_exception
from typing import BinaryIO

from testbed.api import EngineInfo
from testbed.errors import UnavailableError
from testbed.experiment import folder as files
from testbed.experiment.plan import Run
from testbed.experiment.progress import Progress, Unwatched
from testbed.experiment.provenance import provenance_of
from testbed.experiment.rows import answered_row, row_for
from testbed.experiment.summary import Summary, summarise
from testbed.experiment.tally import Tally
from testbed.load.exchange import Arrival
from testbed.load.schedule import draw_arrivals
from testbed.load.snapshot import snapshot
from testbed.policies.catalog import choose_policy
from testbed.sim.costs import Costs
from testbed.sim.simulation import Simulation

BATCH = 1000  # arrivals between writes


@dataclass(frozen=True)
class SimRunner:
    costs: Costs

    @property
    def engine(self) -> EngineInfo:
        return _engine_of(self.costs)

    def run_each(self, jobs: Sequence[tuple[Run, Path]], progress: Progress) -> Iterator[Summary]:
        if len(jobs) == 1:
            yield simulate(*jobs[0], self.costs, progress)
            return
        # Slow to import, and one run has no use for it.
        from concurrent.futures import BrokenExecutor

        from joblib import Parallel, cpu_count, delayed

        progress.begin("Simulating", len(jobs), "runs")
        on_all_cores = Parallel(n_jobs=min(cpu_count(), len(jobs)), return_as="generator")
        warnings.filterwarnings("ignore", module="joblib")  # it complains if we stop early
        try:
            summaries = on_all_cores(delayed(simulate)(*job, self.costs) for job in jobs)
            for done, summary in enumerate(summaries, 1):
                progress.reached(done)
                yield summary
        except BrokenExecutor:
            raise UnavailableError("a simulating process died; was it out of memory?") from None


def simulate(run: Run, folder: Path, costs: Costs, progress: Progress | None = None) -> Summary:
    progress = progress or Unwatched()
    workload, policy, tally = run.workload, choose_policy(run.policy), Tally()
    provenance = provenance_of(run, policy, _engine_of(costs), run.seed, costs=costs)
    log = folder / "logs" / "scheduler.log"
    files.save_files(
        folder,
        {
            **snapshot(workload, policy.source.code),
            "costs.json": files.as_json(costs),
            "functions.log": b"",
            "logs/scheduler.log": b"",
        },
    )
    random.seed(run.seed)  # for a policy that draws from it, and not from `cluster.random`
    progress.begin(f"Simulating {run.policy}, seed {run.seed}", None, "requests")
    with (
        (folder / files.ROWS_FILE).open("wb") as rows,
        (folder / files.RECORDS_FILE).open("wb") as records,
        log.open("w", encoding="utf-8") as printed,
        redirect_stdout(printed),
    ):
        simulation = Simulation(workload, policy.make(), run.seed, costs)
        output = _Output(simulation, float(workload.file.warmup), tally, rows, records)
        arrivals = draw_arrivals(workload, run.seed)
        while simulation.fault is None and (batch := list(islice(arrivals, BATCH))):
            simulation.send(batch)
            progress.reached(output.write_answered())
        simulation.finish()
        output.write_answered()
        while batch := list(islice(arrivals, BATCH)):
            output.write_unsent(batch)
        if simulation.fault:
            print_exception(simulation.fault.error, file=printed)
    problems = [simulation.fault.message] if simulation.fault else []
    summary = summarise(run, tally, problems, provenance)
    files.save_files(folder, {files.RUN_FILE: files.as_json(summary)})
    return summary


@dataclass
class _Output:
    simulation: Simulation
    warmup_s: float
    tally: Tally
    rows: BinaryIO
    records: BinaryIO
    answered: int = 0

    def __post_init__(self) -> None:
        self.rows.write(files.CSV_HEADER)

    def write_answered(self) -> int:
        """Returns how many requests have been answered in all."""
        records, replies = self.simulation.take_records(), self.simulation.take_replies()
        rows = [
            answered_row(arrival, self.warmup_s, record, latency_s, 0.0)
            for arrival, record, latency_s in replies
        ]
        self.tally.add_rows(rows, [record for _, record, _ in replies])
        self.tally.add_records(records)
        self.rows.write(files.as_csv(rows))
        self.records.write(files.as_json_lines(records))
        self.answered += len(rows)
        return self.answered

    def write_unsent(self, arrivals: list[Arrival]) -> None:
        rows = [row_for(arrival, self.warmup_s) for arrival in arrivals]
        self.tally.add_rows(rows, [])
        self.rows.write(files.as_csv(rows))


def _engine_of(costs: Costs) -> EngineInfo:
    return EngineInfo("sim", id="sim", endpoint="", version="", cores=costs.cores, memory=0)
