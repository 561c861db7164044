"""How policies fare on a workload in the simulator, and the tables that show that."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.page import table
from testbed.experiments.progress import NoProgress
from testbed.experiments.simulated import SimRunner
from testbed.platforms.costs import read_costs
from testbed.report.text.numbers import format_percent_change
from testbed.results.summary import Summary
from testbed.sim.local_costs import BUILT_IN_COSTS_FILE
from testbed.util.errors import UnavailableError
from testbed.workload.loader import Workload
from testbed.workload.run_plan import plan_run

SEEDS = range(1, 6)
RANKED_BY = "wait_ms.mean"
COLUMNS = {
    "wait_ms.mean": "Mean wait (ms)",
    "wait_ms.p95": "p95 wait (ms)",
    "delayed": "Delayed",
    "cold_starts": "Cold starts",
    "containers_created": "Containers",
    "idle_gib_s": "Idle GiB-s",
}


class Standing:
    """One policy's runs."""

    def __init__(self, runs: Sequence[Summary]) -> None:
        self._metrics = [run.by_name() for run in runs]
        self.failed = max(run.requests.failed for run in runs)  # A median would hide a bad seed.

    def median(self, name: str) -> float:
        return float(median(metrics[name] for metrics in self._metrics))


Standings = dict[str, Standing]  # by policy
League = dict[str, Standings]  # on one platform, by workload


def standings_on(workload: Workload, policies: Sequence[str]) -> Standings:
    plans = [plan_run(workload, policy, seed) for policy in policies for seed in SEEDS]
    by_policy = defaultdict(list)
    with TemporaryDirectory() as scratch:
        jobs = [(plan, Path(scratch, str(position))) for position, plan in enumerate(plans)]
        runner = SimRunner(read_costs(BUILT_IN_COSTS_FILE), summary_only=True)
        for run in runner.run_all(jobs, NoProgress()):
            if not run.valid:
                raise UnavailableError(f"{run.policy} on {run.workload}: {run.problems[0]}")
            by_policy[run.policy].append(run)
    return {policy: Standing(runs) for policy, runs in by_policy.items()}


def ranks(standings: Standings) -> dict[str, int]:
    """Ranks only the policies that failed nothing, since a failed request has no wait."""
    waits_ms = {
        policy: standing.median(RANKED_BY)
        for policy, standing in standings.items()
        if not standing.failed
    }
    ordered = sorted(waits_ms.values())
    return {policy: 1 + ordered.index(wait_ms) for policy, wait_ms in waits_ms.items()}


def rank_table(league: League, policies: Sequence[str]) -> str:
    columns = [ranks(standings) for standings in league.values()]
    rows = []
    for policy in policies:
        cells = [str(column.get(policy, "fails")) for column in columns]
        rows.append([f"`{policy}`", *cells])
    return table(["Rank by mean wait", *league], rows)


def metrics_table(standings: Standings) -> str:
    rank_of = ranks(standings)
    rows = []
    for policy in sorted(standings, key=lambda policy: rank_of.get(policy, inf)):
        standing = standings[policy]
        cells = [_rounded(standing.median(name)) for name in COLUMNS]
        rows.append([str(rank_of.get(policy, "-")), f"`{policy}`", f"{standing.failed:,}", *cells])
    return table(["Rank", "Policy", "Failed", *COLUMNS.values()], rows, text_columns=2)


def changes_table(league: League, baselines: dict[str, str], metrics: dict[str, str]) -> str:
    """A row for each policy in `baselines`, with the change in `metrics` from its baseline."""
    rows = []
    for policy, baseline in baselines.items():
        cells = [
            _changes(standings[policy], standings[baseline], metrics)
            for standings in league.values()
        ]
        rows.append([f"`{policy}`", *cells])
    return table([" / ".join(metrics.values()), *league], rows)


def _changes(standing: Standing, baseline: Standing, metrics: dict[str, str]) -> str:
    ratios = [standing.median(name) / baseline.median(name) for name in metrics]
    changes = " / ".join(format_percent_change(ratio) for ratio in ratios)
    if standing.failed or baseline.failed:
        return f"{changes} (with failures)"
    return changes


def _rounded(value: float) -> str:
    if value < 100 and not value.is_integer():
        return f"{value:,.1f}"
    return f"{value:,.0f}"
