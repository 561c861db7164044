"""Runs a workload at several values of one key, to find which meet `expect`, and at what cost."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Literal

from msgspec import Struct

from testbed.experiments.compare import median_metrics
from testbed.experiments.progress import Progress
from testbed.experiments.runner import RunJob, Runner, run_until_stopped
from testbed.experiments.sweep_plan import RefusedCase, SweepPlan
from testbed.experiments.variation import SweepCase, sorted_as_quantities
from testbed.platforms.catalog import LOCAL
from testbed.platforms.emulation import launches_on
from testbed.results.folder import SWEEP_FILE, as_json, file_name, save_files
from testbed.results.metrics import COST, FAILED_REQUESTS, METRIC_NAMES, MONTHLY_COST
from testbed.results.summary import Summary
from testbed.util.csv_writing import encode_spreadsheet
from testbed.workload.run_plan import plan_checked_run

TABLE_FILE = "sweep.csv"


class SweepOutcome(StrEnum):
    """Whether a point met the workload's `expect` lines."""

    MET = "met"
    NOT_MET = "not_met"
    UNKNOWN = "unknown"  # A run was invalid, or never took place.
    REFUSED = "refused"  # The cluster cannot hold the minimums, so nothing ran.


class SweepPoint(Struct):
    """The result of one value under one policy, over all the repeats."""

    value: str
    policy: str
    outcome: SweepOutcome
    unmet: list[str]  # the metrics that missed their bound in any repeat
    medians: dict[str, float | None]
    refusal: str | None = None  # why, if it was refused


class Cheapest(Struct):
    """The point that meets `expect` at the lowest cost. Its costs are medians."""

    value: str
    policy: str
    cost_usd: float
    monthly_cost_usd: float | None


class PassingRange(Struct):
    """The values that meet `expect` under one policy. Only ordered values have a lowest one."""

    policy: str
    met: list[str]
    lowest: str | None
    highest: str | None
    cheapest: Cheapest | None = None  # None without prices, or if no value is met


class Sweep(Struct, kw_only=True):
    """What `sweep --json` prints and sweep.json holds."""

    format: Literal[1] = 1
    workload: str
    engine: str
    key: str
    seeds: list[int]
    valid: bool
    ranges: list[PassingRange]
    points: list[SweepPoint]  # by policy, then by value
    runs: list[Summary]  # in the order they ran
    platform: str = LOCAL  # a comma-separated list, if the platform is what varies
    launches: str = ""  # "real and emulated", if the platforms include `local` and others
    warnings: list[str] = []
    cheapest: Cheapest | None = None  # under any of the policies

    def __post_init__(self) -> None:
        self.launches = self.launches or launches_on(self.engine, self.platform)

    @property
    def values(self) -> list[str]:
        return list(dict.fromkeys(point.value for point in self.points))

    @property
    def has_ordered_values(self) -> bool:
        return sorted_as_quantities(self.key, self.values) is not None

    @property
    def points_that_ran(self) -> list[SweepPoint]:
        return [point for point in self.points if point.outcome is not SweepOutcome.REFUSED]

    @property
    def is_priced(self) -> bool:
        return any(run.cost_usd is not None for run in self.runs)

    @property
    def bounded_metrics(self) -> list[str]:
        return list(dict.fromkeys(expect.figure for run in self.runs for expect in run.expect))

    def points_under(self, policy: str) -> list[SweepPoint]:
        return [point for point in self.points if point.policy == policy]

    def runs_of(self, point: SweepPoint) -> list[Summary]:
        """The point's runs in the order of the seeds. The runs cycle through the points."""
        if point.outcome is SweepOutcome.REFUSED:
            return []
        points = self.points_that_ran
        return self.runs[points.index(point) :: len(points)]


def sweep(plan: SweepPlan, runner: Runner, folder: Path, progress: Progress) -> Sweep:
    summaries = run_until_stopped(runner, _jobs(plan, folder), progress)
    points = list(_points(plan, summaries))
    workloads = [case.workload for case in plan.cases_to_run]
    policies = dict.fromkeys(point.policy for point in points)
    platforms = dict.fromkeys(workload.file.cluster.platform_name for workload in workloads)
    launches = dict.fromkeys(launches_on(runner.engine.kind, name) for name in platforms)
    result = Sweep(
        workload=workloads[0].name,
        engine=runner.engine.kind,
        key=plan.variation.key,
        seeds=list(plan.seeds),
        valid=all(point.outcome is not SweepOutcome.UNKNOWN for point in points),
        ranges=[_range(policy, points, plan.variation.is_ordered) for policy in policies],
        points=points,
        runs=summaries,
        platform=", ".join(platforms),
        launches=" and ".join(launches),
        warnings=list(_warnings(plan.variation.key, points)),
        cheapest=_cheapest(points),
    )
    save_files(folder, {TABLE_FILE: _as_csv(result), SWEEP_FILE: as_json(result)})
    return result


def _jobs(plan: SweepPlan, folder: Path) -> list[RunJob]:
    jobs = []
    for seed in plan.seeds:
        for number, case in enumerate(plan.cases_to_run, 1):
            run = plan_checked_run(case.workload, case.label, seed)
            name = file_name(f"{number}-{case.policy}-{case.value}")
            jobs.append((run, folder / f"{name}-seed{seed}"))
    return jobs


def _points(plan: SweepPlan, summaries: list[Summary]) -> Iterator[SweepPoint]:
    cycle_length = len(plan.cases_to_run)  # The jobs cycle through the cases.
    runs_by_case = (summaries[position::cycle_length] for position in range(cycle_length))
    for case in plan.cases:
        if isinstance(case, RefusedCase):
            outcome = SweepOutcome.REFUSED
            yield SweepPoint(case.value, case.policy, outcome, [], median_metrics([]), case.reason)
        else:
            yield _point(case, next(runs_by_case), repeats=len(plan.seeds))


def _point(case: SweepCase, runs: list[Summary], repeats: int) -> SweepPoint:
    valid_runs = [run for run in runs if run.valid]
    unmet = _unmet_metrics(valid_runs)
    if unmet:
        outcome = SweepOutcome.NOT_MET
    elif len(valid_runs) == repeats:
        outcome = SweepOutcome.MET
    else:
        outcome = SweepOutcome.UNKNOWN
    return SweepPoint(case.value, case.policy, outcome, unmet, median_metrics(valid_runs))


def _unmet_metrics(runs: list[Summary]) -> list[str]:
    unmet = []
    for run in runs:
        unmet += [expectation.figure for expectation in run.expect if not expectation.met]
    if any(run.has_unexpected_failures for run in runs):
        unmet.append(FAILED_REQUESTS)
    return list(dict.fromkeys(unmet))


def _range(policy: str, points: list[SweepPoint], is_ordered: bool) -> PassingRange:
    own_points = [point for point in points if point.policy == policy]
    met = [point.value for point in own_points if point.outcome is SweepOutcome.MET]
    lowest, highest = (met[0], met[-1]) if met and is_ordered else (None, None)
    return PassingRange(policy, met, lowest, highest, _cheapest(own_points))


def _cheapest(points: list[SweepPoint], metric: str = COST) -> Cheapest | None:
    """Of points that cost the same, the first is chosen, which has the lowest value."""
    candidates = [
        point
        for point in points
        if point.outcome is SweepOutcome.MET and point.medians[metric] is not None
    ]
    if not candidates:
        return None
    best = min(candidates, key=lambda point: point.medians[metric] or 0.0)
    return Cheapest(best.value, best.policy, best.medians[COST] or 0.0, best.medians[MONTHLY_COST])


def _warnings(key: str, points: list[SweepPoint]) -> Iterator[str]:
    tried = [point for point in points if point.outcome is not SweepOutcome.REFUSED]
    for policy in dict.fromkeys(point.policy for point in tried):
        first, *others = (point for point in tried if point.policy == policy)
        are_identical = others and all(other.medians == first.medians for other in others)
        if are_identical and first.outcome is not SweepOutcome.UNKNOWN:
            yield f"Under {policy}, every value of {key} gave the same figures."
    for_a_run = _cheapest(points)
    for_a_month = _cheapest(points, MONTHLY_COST)
    if for_a_run and for_a_month and for_a_run.monthly_cost_usd != for_a_month.monthly_cost_usd:
        yield (
            f"{for_a_month.value} under {for_a_month.policy} costs less for a month than "
            f"{for_a_run.value} under {for_a_run.policy}, but only because its run lasted longer, "
            "so that a month holds fewer."
        )


def _as_csv(result: Sweep) -> bytes:
    rows = (
        [point.value, point.policy, point.outcome, " ".join(point.unmet), *point.medians.values()]
        for point in result.points
    )
    return encode_spreadsheet(["value", "policy", "outcome", "unmet", *METRIC_NAMES], rows)
