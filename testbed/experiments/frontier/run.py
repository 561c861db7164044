"""Simulates each policy along its curve, until the curve passes the two reference keep-alives."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from testbed.experiments.frontier.calls import foresight_for
from testbed.experiments.frontier.result import (
    ForesightPoint,
    Frontier,
    Point,
    failed_calls,
    mark_frontier,
    median_foresight,
    point_of,
)
from testbed.experiments.frontier.settings import Curve, curve_of
from testbed.experiments.process_pool import starmap_in_processes
from testbed.experiments.progress import Progress
from testbed.experiments.runner import run_until_stopped
from testbed.experiments.simulated import SimRunner
from testbed.results.folder import FRONTIER_FILE, as_json, file_name, save_files
from testbed.results.metrics import Distribution
from testbed.results.summary import INTERRUPTED, Summary
from testbed.util.csv_writing import encode_spreadsheet
from testbed.util.text import format_list
from testbed.workload.loader import Workload
from testbed.workload.run_plan import check_runs, plan_checked_run

TABLE_FILE = "frontier.csv"
DEFAULT_POLICIES = ["adaptive", "cas", "cas:keep=histogram", "fpc", "cidre", "knative"]
REFERENCES = {"1m": "cas:keep_alive=1m", "20m": "cas:keep_alive=20m"}
# In a short run the references hold much the same memory, so a curve goes further down.
MIN_SPAN = 4
PLATEAU_POINTS = 3  # A curve has levelled off once this many values hold the same memory.
CLOSE_ENOUGH = 0.99  # In a warning, amounts of memory with this ratio count as the same.


@dataclass(frozen=True)
class FrontierPlan:
    workload: Workload
    curves: Sequence[Curve]
    seeds: Sequence[int]


def plan_frontier(
    workload: Workload, policies: Sequence[str], seeds: Sequence[int]
) -> FrontierPlan:
    """Without `policies`, the workload's own is drawn with `DEFAULT_POLICIES`."""
    named = dict.fromkeys(policies or [workload.file.policy, *DEFAULT_POLICIES])
    curves = [curve_of(policy) for policy in named]
    check_runs(workload, [curve.chosen[0] for curve in curves], seeds)
    return FrontierPlan(workload, curves, seeds)


def run_frontier(
    plan: FrontierPlan, runner: SimRunner, folder: Path, progress: Progress
) -> Frontier:
    runs = _Runs(plan, runner, folder, progress)
    while (labels := runs.missing_labels()) and runs.simulate(labels):
        span = memory_span(runs.references())
        for curve in plan.curves:
            _extend(curve, runs.points_of(curve), *span)
    foresight = [] if runs.problems else _foresight(plan, runner, progress)
    problems = runs.problems or ([] if foresight else [INTERRUPTED])

    points = [point for curve in plan.curves for point in runs.points_of(curve)]
    mark_frontier(points)
    result = Frontier(
        workload=plan.workload.name,
        platform=plan.workload.file.cluster.platform_name,
        seeds=list(plan.seeds),
        valid=not problems,
        points=points,
        foresight=foresight,
        keep_alives=runs.references(),
        problems=problems,
        warnings=[],
        notes=runs.notes(),
    )
    result.warnings = list(_warnings(result))
    save_files(folder, {TABLE_FILE: _as_csv(result), FRONTIER_FILE: as_json(result)})
    return result


def memory_span(references: dict[str, Point]) -> tuple[float, float]:
    """The least and the most idle memory that every curve should reach."""
    memories = [point.idle_gib_s for point in references.values()]
    return min(*memories, max(memories) / MIN_SPAN), max(memories)


class _Runs:
    """Holds the summaries so far. Each label is simulated once, however many curves have it."""

    def __init__(
        self, plan: FrontierPlan, runner: SimRunner, folder: Path, progress: Progress
    ) -> None:
        self.problems: list[str] = []
        self._plan = plan
        self._runner = runner
        self._folder = folder
        self._progress = progress
        self._by_label: dict[str, list[Summary]] = {}  # only of those with a valid run on each seed

    def missing_labels(self) -> list[str]:
        chosen = [label for curve in self._plan.curves for label in curve.chosen]
        wanted = dict.fromkeys([*REFERENCES.values(), *chosen])
        return [label for label in wanted if label not in self._by_label]

    def simulate(self, labels: list[str]) -> bool:
        """Return whether every run was made, and is valid."""
        seeds = self._plan.seeds
        jobs = []
        for number, label in enumerate(labels, len(self._by_label) + 1):
            for seed in seeds:
                run = plan_checked_run(self._plan.workload, label, seed)
                jobs.append((run, self._folder / f"{number}-{file_name(label)}-seed{seed}"))
        summaries = run_until_stopped(self._runner, jobs, self._progress)

        for label in labels:
            runs = [run for run in summaries if run.policy == label and run.valid]
            if len(runs) == len(seeds):
                self._by_label[label] = runs
        self.problems += [f"{run.policy}: {text}" for run in summaries for text in run.problems]
        if len(summaries) < len(jobs) and not self.problems:
            self.problems.append(INTERRUPTED)
        return not self.problems

    def points_of(self, curve: Curve) -> list[Point]:
        simulated = [label for label in curve.chosen if label in self._by_label]
        return [point_of(curve.policy, self._by_label[label]) for label in simulated]

    def references(self) -> dict[str, Point]:
        return {
            duration: point_of(label, self._by_label[label])
            for duration, label in REFERENCES.items()
            if label in self._by_label
        }

    def notes(self) -> list[str]:
        """Prefer the runs without failures, whose notes do not differ only in a count."""
        runs = [run for label_runs in self._by_label.values() for run in label_runs]
        noted = [run for run in runs if not failed_calls(run)] or runs[:1]
        return list(dict.fromkeys(note for run in noted for note in run.notes))


def _extend(curve: Curve, points: list[Point], least_gib_s: float, most_gib_s: float) -> None:
    """Add a value at each end of the curve that falls short."""
    memories = [point.idle_gib_s for point in points]
    if min(memories) >= least_gib_s:
        curve.extend_down()
    has_levelled_off = len(set(memories[-PLATEAU_POINTS:])) == 1
    if max(memories) <= most_gib_s and not has_levelled_off:
        curve.extend_up()


def _foresight(plan: FrontierPlan, runner: SimRunner, progress: Progress) -> list[ForesightPoint]:
    """The list is empty after Ctrl-C, so that the policies' points are still saved."""
    unit = "seed" if len(plan.seeds) == 1 else "seeds"
    progress.begin("Working out foresight", len(plan.seeds), unit)
    argument_lists = [(plan.workload, seed, runner.costs) for seed in plan.seeds]
    curves = []
    with suppress(KeyboardInterrupt):
        for curve in starmap_in_processes(foresight_for, argument_lists):
            curves.append(curve)
            progress.reached(len(curves))
        return median_foresight(curves)
    return []


def _warnings(result: Frontier) -> Iterator[str]:
    for curve in result.curves:
        points = result.points_of(curve)
        if failing := [point.policy for point in points if point.failed]:
            which = (
                f"every point of {curve}" if len(failing) == len(points) else format_list(failing)
            )
            yield f"Calls failed under {which}. The tables and the frontier leave such points out."
    if result.valid:
        yield from _reach_warnings(result)


def _reach_warnings(result: Frontier) -> Iterator[str]:
    short_gib_s, long_gib_s = (point.idle_gib_s for point in result.keep_alives.values())
    if short_gib_s >= CLOSE_ENOUGH * long_gib_s:
        yield (
            "A keep-alive of 20m holds no more memory here than one of 1m. A longer workload, with "
            "rarer calls and more memory, would tell the policies' curves apart."
        )
        return
    for curve in result.curves:
        memories = [point.idle_gib_s for point in result.points_of(curve)]
        if len(memories) == 1:
            continue
        if min(memories) == max(memories):
            yield f"{curve} holds the same idle memory at every value of its setting."
            continue
        if CLOSE_ENOUGH * min(memories) > short_gib_s:
            yield f"No value tried makes {curve} hold as little memory as a 1m keep-alive."
        if max(memories) < CLOSE_ENOUGH * long_gib_s:
            yield f"No value tried makes {curve} hold as much memory as a 20m keep-alive."


def _as_csv(result: Frontier) -> bytes:
    columns = [name for name in Point.__struct_fields__ if name not in ("wait_ms", "ranges")]
    waits = Distribution.__struct_fields__
    rows = (
        [getattr(point, name) for name in columns]
        + [getattr(point.wait_ms, name) for name in waits]
        for point in result.points
    )
    return encode_spreadsheet([*columns, *(f"wait_ms.{name}" for name in waits)], rows)
