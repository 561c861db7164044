"""Four policies on real launches, under a load that swamps none of them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from benchmarks import fidelity
from benchmarks.commands import run_testbed
from benchmarks.page import Section, table
from testbed.experiments.compare import Comparison
from testbed.platforms.costs import Costs, read_costs
from testbed.report.text.run_text import comparison_method, comparison_table
from testbed.results.folder import COMPARISON_FILE, choose_folder, read_document
from testbed.util.bundled import WORKLOADS
from testbed.util.quantities import Duration
from testbed.workload.loader import read_workload
from testbed.workload.schedule import end_of_load_s

POLICIES = ("ch-p2c", "cas", "fpc", "adaptive")
REPEATS = 3
BASE_WORKLOAD = WORKLOADS / "demo.yaml"
WORST_UTILISATION = 0.8
TIME_KEYS = ("start", "every", "duration")  # `spread` is left out, so that bursts stay as sharp.
METHOD = f"""
    Locust sends the load, which is sized by the same rule for any policy. The command
    calibrates the engine. It then takes the worst case, in which every request needs a launch and
    a removal, and slows `demo` down until that work would fill {WORST_UTILISATION:.0%} of the
    engine's time. Each burst stays as sharp as it was.

    The second table is the simulator's error on the same runs, between medians. *Calibrated* uses
    the costs from before the runs, as a user would. *Rescaled* scales them to each live run's own
    launches, which takes the machine's changes of speed out of the error.
"""


def measure() -> Iterator[str]:
    folder = choose_folder(None, "live-benchmark")
    costs_file = folder / "costs.json"
    run_testbed("calibrate", f"--out={costs_file}")
    costs = read_costs(costs_file)

    safe_rate = WORST_UTILISATION * replacements_per_s(costs)
    slowdown = _mean_rate(BASE_WORKLOAD) / safe_rate
    workload_file = folder / "headline.yaml"
    workload_file.write_text(yaml.safe_dump(_slowed(BASE_WORKLOAD, slowdown)))

    runs = folder / "runs"
    policies = [f"--policy={policy}" for policy in POLICIES]
    run_testbed("compare", str(workload_file), *policies, f"--repeats={REPEATS}", f"--out={runs}")
    yield from _describe(read_document(runs / COMPARISON_FILE, Comparison))
    yield from fidelity.errors_against(runs, costs)


def _describe(comparison: Comparison) -> Iterator[str]:
    metrics = comparison_table(comparison)
    yield table(metrics.headers, metrics.rows)
    swamped = sum(run.engine_was_bottleneck for run in comparison.runs)
    yield (
        f"{comparison_method(comparison)} "
        f"The engine was the bottleneck in {swamped} of {len(comparison.runs)} runs."
    )


def replacements_per_s(costs: Costs) -> float:
    """How many containers the engine can launch each second while it removes as many."""
    core_ms = costs.launch.ms * costs.launch.cores + costs.removal.ms * costs.removal.cores
    by_cores = 1e3 * costs.cores / core_ms
    by_launch_limit = 1e3 * (costs.launch_limit or costs.cores) / costs.launch.ms
    return min(by_cores, by_launch_limit)


def _mean_rate(path: Path) -> float:
    workload = read_workload(str(path))
    return workload.expected_requests / end_of_load_s(workload, last_arrival_s=0)


def _slowed(path: Path, slowdown: float) -> dict[str, Any]:
    """The same bursts and as many single calls, `slowdown` times as far apart."""
    workload: dict[str, Any] = yaml.safe_load(path.read_text())
    for pattern in workload["load"]:
        for key in pattern.keys() & TIME_KEYS:
            pattern[key] = f"{Duration.parse(pattern[key]) * slowdown:.3f}s"
        if "rate" in pattern:
            pattern["rate"] = round(pattern["rate"] / slowdown, 4)
    return workload


SECTION = Section("live", "Policies on Docker", METHOD, "real", minutes=19, measure=measure)
