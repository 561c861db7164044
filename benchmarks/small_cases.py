"""Two small workloads that a league's mean wait would hide: a neighbour, and a rare chain."""

import csv
from collections.abc import Iterator
from itertools import pairwise
from math import inf
from pathlib import Path
from statistics import fmean, median, quantiles
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.commands import write_workload
from benchmarks.league import PLATFORMS
from benchmarks.page import Section, table
from benchmarks.standings import SEEDS
from testbed.experiments.simulated import simulate
from testbed.platforms.costs import read_costs
from testbed.results.folder import ROWS_FILE
from testbed.sim.local_costs import BUILT_IN_COSTS_FILE
from testbed.workload.loader import read_workload
from testbed.workload.overrides import Overrides
from testbed.workload.run_plan import plan_run

POLICIES = ("cas", "fpc", "adaptive")
API_STARTS_S = 20
API_SETTLES_S = 10
NEIGHBOUR: dict[str, Any] = {
    "cluster": {"invokers": 2, "memory": "1Gi"},
    "functions": [
        {"name": "batch", "memory": "128Mi", "run": "2s"},
        {"name": "api", "memory": "128Mi", "run": "100ms"},
    ],
    "load": [
        {"function": "batch", "pattern": "poisson", "rate": 12, "duration": "120s"},
        {
            "function": "api",
            "pattern": "poisson",
            "rate": 15,
            "start": f"{API_STARTS_S}s",
            "duration": "100s",
        },
    ],
}
STEP = {"init": "250ms", "run": "50ms"}
CHAINS_TO_LEARN = 3
CHAIN: dict[str, Any] = {
    "cluster": {"invokers": 2, "memory": "2Gi"},
    "functions": [
        *({"name": name, **STEP, "calls": [{"function": to}]} for name, to in pairwise("abcd")),
        {"name": "d", **STEP},
    ],
    "load": [{"function": "a", "pattern": "poisson", "rate": 0.0001, "duration": "100h"}],
}
METHOD = f"""
    In the *neighbour* case, `batch` needs 24 containers of a cluster that holds 16. After
    {API_STARTS_S} s, `api` begins, and needs two. Its p95 wait leaves out its first
    {API_SETTLES_S} s, and calls that fail. In the *chain* case, four functions call each other in
    turn, at random times about three hours apart. The mean end-to-end wait leaves out the first
    {CHAINS_TO_LEARN} chains. Waits are medians of {len(SEEDS)} seeds, and failures are the most in
    any.
"""
Rows = list[dict[str, str]]


def measure() -> Iterator[str]:
    rows = []
    for platform in PLATFORMS:
        for policy in POLICIES:
            api = _rows_by_seed(NEIGHBOUR, platform, policy, "api")
            chains = _rows_by_seed(CHAIN, platform, policy, "a")
            failed = max(sum(row["outcome"] != "ok" for row in calls) for calls in api)
            chain_ms = median(fmean(_waits_ms(calls[CHAINS_TO_LEARN:])) for calls in chains)
            api_ms = median(map(_settled_p95_ms, api))
            api_wait = "none served" if api_ms == inf else f"{api_ms:,.0f}"
            rows.append([platform, f"`{policy}`", f"{failed:,}", api_wait, f"{chain_ms:,.0f}"])
    headers = ["Platform", "Policy", "`api` failed", "`api` p95 wait (ms)", "Chain's wait (ms)"]
    yield table(headers, rows, text_columns=2)


def _rows_by_seed(keys: dict[str, Any], platform: str, policy: str, function: str) -> list[Rows]:
    by_seed = []
    with TemporaryDirectory() as scratch:
        path = write_workload(Path(scratch, "case.yaml"), **keys)
        workload = read_workload(str(path), Overrides(platform=platform))
        for seed in SEEDS:
            folder = Path(scratch, str(seed))
            simulate(plan_run(workload, policy, seed), folder, read_costs(BUILT_IN_COSTS_FILE))
            with (folder / ROWS_FILE).open(newline="") as file:
                by_seed.append([row for row in csv.DictReader(file) if row["function"] == function])
    return by_seed


def _waits_ms(rows: Rows) -> list[float]:
    return [float(row["wait_ms"]) for row in rows if row["outcome"] == "ok"]


def _settled_p95_ms(rows: Rows) -> float:
    settled = [row for row in rows if float(row["intended_s"]) >= API_STARTS_S + API_SETTLES_S]
    waits_ms = _waits_ms(settled)
    return quantiles(waits_ms, n=20)[-1] if len(waits_ms) > 1 else inf


SECTION = Section(
    "small-cases", "A neighbour and a chain", METHOD, "simulated", minutes=1, measure=measure
)
