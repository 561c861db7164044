"""Every built-in policy on every benchmark workload, simulated.

`python -m benchmarks.league` prints the same tables for other policies, platforms or workloads.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import generated
from benchmarks.page import Section
from benchmarks.standings import (
    RANKED_BY,
    SEEDS,
    League,
    Standings,
    changes_table,
    metrics_table,
    rank_table,
    standings_on,
)
from testbed.scheduling.loading.sources import BUILT_IN_POLICIES
from testbed.util.errors import UnavailableError, UserFacingError
from testbed.workload.loader import read_workload
from testbed.workload.overrides import Overrides

PLATFORMS = ("hosts", "pods")
BENCHMARKS = ("bursty", "overload", "mixed", "roomy", "steady", "uneven")
STRESS_CASE = "bursty"  # also run with one engine for all invokers

TRACES_VARIABLE = "AZURE_TRACES"
AZURE_2019 = "azure2019_500fn_8h"
AZURE_2021 = "azure2021/azure2021_head.csv"
AZURE_CLUSTER = {"invokers": 4, "memory": "2Gi"}
AZURE_SLICES: dict[str, tuple[str, dict[str, object]]] = {
    "azure-2019": (AZURE_2019, {"from": "1h", "duration": "30m", "sample": 100}),
    "azure-2021": (AZURE_2021, {}),
}
AZURE_INIT = "250ms"

VARIANTS = ["ch-p2c:overtake=true", "cas:keep=greedy-dual", "cas:keep=histogram"]
# No one limit suits every workload, so `fpc` is given whichever of these is best for each.
FPC_LIMITS = [f"fpc:limit={limit}" for limit in (2, 3, 4, 6, 8, 12, 16)]
BEST_LIMIT = "fpc:limit=best"
# Waits cover only the calls that succeed, so they cannot rank a policy that refuses the rest.
THROTTLING = ["lambda"]
POLICIES = [*(name for name in BUILT_IN_POLICIES if name not in THROTTLING), *VARIANTS]
# The paper of `cas` gives these two metrics, against `ch-p2c`.
PAPER_METRICS = {"cold_starts": "Cold starts", "latency_ms.p95": "p95 latency"}
CAS_WITHOUT_TIE_BREAK = "cas:prefer_holder=false"

RULES_OFF = {
    "cas": [
        "prefer_warm=false",
        "spare_needed=false",
        "take_released=false",
        "prefer_holder=false",
        "prefer_warm=false,spare_needed=false",
        "prefer_warm=false,spare_needed=false,prefer_holder=false",
    ],
    "adaptive": [
        "eviction_penalty=0s",
        "prewarm=false",
        "spares=false",
        "look_ahead=false",
        "by_age=false",
        "neediest_first=false",
        "keep=lru",
    ],
}
RULES_METRICS = {"containers_created": "Containers", "wait_ms.mean": "mean wait"}


LEAGUE_METHOD = f"""
    The league runs every built-in policy on the six benchmark workloads and two Azure traces, on
    the platforms `hosts` and `pods`.

    Each value is the median of {len(SEEDS)} seeds, with no interval, so read a small gap as a
    tie. Stem cells are off. *Failed* is the most in any seed. A failed request has no wait, so a
    policy that failed any has no rank. `{BEST_LIMIT}` stands for the best of {len(FPC_LIMITS)}
    limits from 2 to 16, chosen afterwards for each workload.

    Both Azure slices run on 4 invokers of 2Gi, with an `init` of {AZURE_INIT}. `azure-2019` is
    100 functions for 30 minutes from the second hour, and `azure-2021` is the trace's first 998
    calls. `{TRACES_VARIABLE}` names a folder that holds `azure2019_500fn_8h/` and
    `azure2021/azure2021_head.csv`, the samples of [Microsoft's
    traces](workloads.md#azure-functions) that
    [invitro](https://github.com/vhive-serverless/invitro) keeps.

    The paper of `cas` reports 72% fewer cold starts and 59% lower p95 latency than `ch-p2c`, on
    its own cluster and load. `prefer_holder=false` turns off a tie-break that is ours.

    In the stress case, all invokers share one two-core engine. It shows which policies overload a
    slow engine, and its gaps are far larger than a cluster's.
"""
RULES_METHOD = """
    Each cell is what changes when the named rules are off, on `hosts`. The workloads and seeds
    are those of the [league](#league).
"""


def measure_league() -> Iterator[str]:
    _require_traces()
    yield from _league_tables(PLATFORMS, POLICIES)


def measure_rules() -> Iterator[str]:
    _require_traces()
    yield _rules_table("hosts")


def trace_path(name: str) -> Path:
    _require_traces()
    return Path(os.environ[TRACES_VARIABLE], name).absolute()


def _require_traces() -> None:
    if TRACES_VARIABLE not in os.environ:
        raise UnavailableError(f"set {TRACES_VARIABLE}, as docs/benchmarks.md describes")


def _league_tables(
    platforms: Sequence[str], policies: Sequence[str], of_each_family: int | None = None
) -> Iterator[str]:
    for platform in platforms:
        league = _simulate(
            platform, [*policies, *FPC_LIMITS, CAS_WITHOUT_TIE_BREAK], of_each_family
        )
        ranked = {}
        for workload, standings in league.items():
            ranked[workload] = {policy: standings[policy] for policy in policies}
            ranked[workload][BEST_LIMIT] = standings[_best_limit(standings)]
        yield f"### On {platform}"
        yield rank_table(ranked, [*policies, BEST_LIMIT])
        limits = (_best_limit(standings).partition("=")[2] for standings in league.values())
        yield f"The best limits, in the order of the columns, are {', '.join(limits)}."
        yield "The change from `ch-p2c`:"
        baselines = dict.fromkeys(["cas", CAS_WITHOUT_TIE_BREAK], "ch-p2c")
        yield changes_table(league, baselines, PAPER_METRICS)
        for workload, standings in ranked.items():
            yield _collapsed(f"{workload} on {platform}", metrics_table(standings))
    yield "### Stress case"
    standings = standings_on(read_workload(STRESS_CASE), policies)
    yield _collapsed(f"{STRESS_CASE} on one shared engine", metrics_table(standings))


def _best_limit(standings: Standings) -> str:
    return min(
        FPC_LIMITS, key=lambda label: (standings[label].failed, standings[label].median(RANKED_BY))
    )


def _rules_table(platform: str, of_each_family: int | None = None) -> str:
    baselines = {}
    for policy, settings in RULES_OFF.items():
        for setting in settings:
            baselines[f"{policy}:{setting}"] = policy
    league = _simulate(platform, [*RULES_OFF, *baselines], of_each_family)
    return changes_table(league, baselines, RULES_METRICS)


def _collapsed(summary: str, content: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{content}\n\n</details>"


def _simulate(platform: str, policies: Sequence[str], of_each_family: int | None) -> League:
    league = {}
    with TemporaryDirectory() as folder:
        for name in _workloads(Path(folder), of_each_family):
            workload = read_workload(name, Overrides(platform=platform))
            print(f"Simulating {workload.name} on {platform}", file=sys.stderr)
            league[workload.name] = standings_on(workload, policies)
    return league


def _workloads(folder: Path, of_each_family: int | None) -> Iterator[str]:
    """Their names or paths. Those that are not bundled are written to `folder`."""
    if of_each_family:
        for family in generated.FAMILIES:
            yield from map(str, generated.generate(family, range(1, of_each_family + 1), folder))
        return
    yield from BENCHMARKS
    if TRACES_VARIABLE not in os.environ:
        print(f"The Azure slices are left out: {TRACES_VARIABLE} is not set.", file=sys.stderr)
        return
    for name, (trace, window) in AZURE_SLICES.items():
        load = [{"trace": str(trace_path(trace)), "init": AZURE_INIT, **window}]
        path = folder / f"{name}.yaml"
        path.write_text(json.dumps({"cluster": AZURE_CLUSTER, "load": load}))
        yield str(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rules", action="store_true", help="switch off each rule in turn")
    parser.add_argument("--generated", type=int, metavar="N", help="N of each generated family")
    parser.add_argument("--platform", action="append", help="in place of hosts and pods")
    parser.add_argument("--policy", action="append", default=[], help="one more for the table")
    options = parser.parse_args()
    platforms = options.platform or PLATFORMS
    if options.rules:
        for platform in platforms:
            print(f"### On {platform}", _rules_table(platform, options.generated), sep="\n\n")
    else:
        policies = [*POLICIES, *options.policy]
        print(*_league_tables(platforms, policies, options.generated), sep="\n\n")


LEAGUE = Section("league", "League", LEAGUE_METHOD, "simulated", minutes=5, measure=measure_league)
RULES = Section(
    "rules",
    "What each rule contributes",
    RULES_METHOD,
    "simulated",
    minutes=3,
    measure=measure_rules,
)

if __name__ == "__main__":
    try:
        main()
    except UserFacingError as error:
        sys.exit(f"error: {error}")
