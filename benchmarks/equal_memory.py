"""`adaptive` against keep-alive rules on production traces, at equal idle memory."""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import write_workload
from benchmarks.league import AZURE_2019, AZURE_2021, AZURE_INIT, PLATFORMS, trace_path
from benchmarks.page import Section, table
from benchmarks.standings import SEEDS, Standings, standings_on
from testbed.experiments.frontier.curves import value_at
from testbed.report.text.numbers import format_number, format_percent_change
from testbed.workload.loader import read_workload

RARE = {"max_calls": 500, "sample": 150}
BUSY = {"max_calls": 3000, "sample": 100, "sample_seed": 7, "from": "4h", "duration": "2h"}
SLICES: dict[str, tuple[str, dict[str, object]]] = {
    "Azure 2019, rare, `auto`": (AZURE_2019, {**RARE, "arrivals": "auto"}),
    "Azure 2019, busy, `auto`": (AZURE_2019, {**BUSY, "arrivals": "auto"}),
    "Azure 2019, rare, `random`": (AZURE_2019, {**RARE, "arrivals": "random"}),
    "Azure 2021": (AZURE_2021, {}),
}
OURS = [f"adaptive:memory_price={price}" for price in (200, 50, 12, 4, 1, 0.3)]
RIVALS = [
    *(f"cas:keep_alive={time}" for time in ("1m", "6m", "20m")),
    *(f"cas:keep=histogram,keep_alive={time}" for time in ("6m", "20m", "1h", "4h")),
]
METRICS = {
    "cold_starts": "Cold starts",
    "wait_ms.mean": "Mean wait (ms)",
    "containers_created": "Containers",
}
METHOD = f"""
    Each row is one setting of a rival. Beside each of its results is that of `adaptive` at the same
    idle memory, interpolated between {len(OURS)} values of `memory_price` as
    [`frontier`](frontier.md#reading-it) does. Values are medians of {len(SEEDS)} seeds, on a
    cluster with ample memory and with an `init` of {AZURE_INIT}. At equal idle memory, the cold
    starts of `fpc` and `cidre` are close to those of `cas`, so they have no rows.

    *Rare* is 8 hours of 150 functions that have up to 500 calls each. *Busy* is 2 hours of 100 that
    have up to 3,000. Both come from the [league's](#league) sample. `auto` and `random` are their
    [`arrivals`](workloads.md#triggers-and-timers). `auto` assumes that a timer fires within a
    second of its period, which favours any policy that prewarms.
    Every function's first call is cold.
"""


def measure() -> Iterator[str]:
    for platform in PLATFORMS:
        yield f"### Equal memory on {platform}"
        for title, (trace, keys) in SLICES.items():
            print(f"Simulating {title} on {platform}", file=sys.stderr)
            with TemporaryDirectory() as folder:
                path = write_workload(
                    Path(folder, "trace.yaml"),
                    cluster={"platform": platform, "invokers": 8, "memory": "64Gi"},
                    load=[{"trace": str(trace_path(trace)), "init": AZURE_INIT, **keys}],
                )
                standings = standings_on(read_workload(str(path)), [*OURS, *RIVALS])
            rows = [_row(rival, standings) for rival in RIVALS]
            yield table([title, "Idle GiB-s", *METRICS.values()], rows)
            failed = sum(standing.failed for standing in standings.values())
            if failed:
                yield f"{failed:,} requests failed."


def _row(rival: str, standings: Standings) -> list[str]:
    memory = standings[rival].median("idle_gib_s")
    cells = []
    for metric in METRICS:
        theirs = standings[rival].median(metric)
        curve = [
            (standings[ours].median("idle_gib_s"), standings[ours].median(metric)) for ours in OURS
        ]
        ours = value_at(curve, memory)
        if ours is None:
            cells.append(f"{format_number(theirs)} / out of reach")
        else:
            change = format_percent_change(ours / theirs)
            cells.append(f"{format_number(theirs)} / {format_number(ours)} ({change})")
    return [f"`{rival}`", format_number(memory), *cells]


SECTION = Section("equal-memory", "Equal memory", METHOD, "simulated", minutes=12, measure=measure)
