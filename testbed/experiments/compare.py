"""Compares several policies on the same arrivals, in paired repeats."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Literal

from msgspec import Struct, field

from testbed.experiments.progress import Progress
from testbed.experiments.runner import Runner, run_until_stopped
from testbed.platforms.catalog import LOCAL
from testbed.platforms.emulation import Launches, launches_on
from testbed.results.folder import COMPARISON_FILE, as_json, file_name, save_files
from testbed.results.metrics import METRIC_NAMES
from testbed.results.statistics import CONFIDENCE, Pair, Ratio, paired_ratio
from testbed.results.summary import Summary
from testbed.util.text import format_list
from testbed.workload.loader import Workload
from testbed.workload.run_plan import plan_checked_run

# Runs in the order they ran, keyed by the repeat and the policy's position.
Runs = dict[tuple[int, int], Summary]


class PolicyResult(Struct):
    """One policy's results over all the repeats, by the name of the metric."""

    policy: str
    medians: dict[str, float | None]
    ratios: dict[str, Ratio | None]  # to the baseline; empty for the baseline itself


class Comparison(Struct, kw_only=True):
    """What `compare --json` prints and compare.json holds. The first policy is the baseline."""

    format: Literal[1] = 1
    workload: str
    engine: str
    valid: bool
    seeds: list[int]  # of the repeats in which every run was valid; the results use only these
    confidence: float = CONFIDENCE
    policies: list[PolicyResult]
    runs: list[Summary]  # in the order they ran
    platform: str = LOCAL
    launches: Launches | None = None
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.launches = self.launches or launches_on(self.engine, self.platform)


@dataclass(frozen=True)
class ComparisonPlan:
    """The plan of a comparison. There is a repeat for each seed, in which every policy runs."""

    workload: Workload
    policies: Sequence[str]
    seeds: Sequence[int]

    def run(self, runner: Runner, folder: Path, progress: Progress) -> Runs:
        order = list(running_order(len(self.seeds), len(self.policies)))
        jobs = []
        for repeat, position in order:
            run = plan_checked_run(self.workload, self.policies[position], self.seeds[repeat])
            jobs.append((run, folder / self._folder_name(repeat, position)))
        summaries = run_until_stopped(runner, jobs, progress)
        return dict(zip(order, summaries, strict=False))

    def _folder_name(self, repeat: int, position: int) -> str:
        seed = self.seeds[repeat]
        name = f"{position + 1}-{file_name(self.policies[position])}-seed{seed}"
        is_seed_reused = self.seeds.count(seed) > 1
        return f"{name}-{repeat + 1}" if is_seed_reused else name


def compare(plan: ComparisonPlan, runner: Runner, folder: Path, progress: Progress) -> Comparison:
    runs = plan.run(runner, folder, progress)
    comparison = tabulate(plan.workload, runner.engine.kind, plan.policies, plan.seeds, runs)
    save_files(folder, {COMPARISON_FILE: as_json(comparison)})
    return comparison


def running_order(repeats: int, policies: int) -> Iterator[tuple[int, int]]:
    """Yield each run's repeat and the position of its policy.

    An engine slows down as it is used, so each repeat starts with the next policy.
    """
    for repeat in range(repeats):
        for turn in range(policies):
            yield repeat, (repeat + turn) % policies


def complete_repeats(runs: Runs, repeats: int, policies: int) -> dict[int, list[Summary]]:
    """The repeats in which every policy's run was valid, each with its runs in policy order."""
    complete = {}
    for repeat in range(repeats):
        keys = [(repeat, position) for position in range(policies)]
        if all(key in runs and runs[key].valid for key in keys):
            complete[repeat] = [runs[key] for key in keys]
    return complete


def tabulate(
    workload: Workload, engine: str, policies: Sequence[str], seeds: Sequence[int], runs: Runs
) -> Comparison:
    repeats = complete_repeats(runs, len(seeds), len(policies))
    return Comparison(
        workload=workload.name,
        engine=engine,
        valid=len(repeats) == len(seeds),
        seeds=[seeds[repeat] for repeat in repeats],
        policies=policy_results(policies, list(repeats.values())),
        runs=list(runs.values()),
        platform=workload.file.cluster.platform_name,
        warnings=_identical_results_warnings(policies, list(repeats.values())),
    )


def policy_results(policies: Sequence[str], repeats: list[list[Summary]]) -> list[PolicyResult]:
    """Each repeat has a run for each policy. The first policy is the baseline."""
    baseline_runs = [repeat[0] for repeat in repeats]
    results = []
    for position, policy in enumerate(policies):
        policy_runs = [repeat[position] for repeat in repeats]
        ratios = _ratios(baseline_runs, policy_runs) if position > 0 else {}
        results.append(PolicyResult(policy, median_metrics(policy_runs), ratios))
    return results


def _identical_results_warnings(policies: Sequence[str], repeats: list[list[Summary]]) -> list[str]:
    """A warning for each group of policies that no metric of any repeat tells apart."""
    if not repeats:
        return []
    groups = defaultdict(list)
    for position, policy in enumerate(policies):
        results = tuple(tuple(repeat[position].by_name().values()) for repeat in repeats)
        groups[results].append(policy)
    return [
        f"Every repeat was identical under {format_list(group)}, so this workload shows nothing "
        "of any difference between them. One that is longer, heavier or short of memory may."
        for group in groups.values()
        if len(group) > 1
    ]


def median_metrics(runs: Sequence[Summary]) -> dict[str, float | None]:
    """The median of each metric, or None for a metric that any of the runs lacks."""
    return {name: _median(values) for name, values in _values_by_metric(runs).items()}


def paired_metrics(
    baseline_runs: Sequence[Summary], candidate_runs: Sequence[Summary]
) -> dict[str, list[Pair]]:
    """For each metric, the baseline's and the candidate's value in every repeat."""
    baseline = _values_by_metric(baseline_runs)
    candidate = _values_by_metric(candidate_runs)
    return {name: list(zip(baseline[name], candidate[name], strict=True)) for name in METRIC_NAMES}


def _ratios(
    baseline_runs: Sequence[Summary], candidate_runs: Sequence[Summary]
) -> dict[str, Ratio | None]:
    pairs = paired_metrics(baseline_runs, candidate_runs)
    return {name: paired_ratio(pairs[name]) for name in METRIC_NAMES}


def _values_by_metric(runs: Sequence[Summary]) -> dict[str, list[float | None]]:
    metrics_by_run = [run.by_name() for run in runs]
    return {name: [metrics[name] for metrics in metrics_by_run] for name in METRIC_NAMES}


def _median(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    if not values or len(known) < len(values):
        return None
    return median(known)
