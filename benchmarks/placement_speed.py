"""Placements a second in a large cluster, beside the released version."""

import os
import subprocess
import sys
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from benchmarks.page import Section, table
from benchmarks.placement import INVOKERS
from benchmarks.summary_only import RELEASE, RELEASE_VARIABLE, THIS_CHECKOUT

ROUNDS = 4
METHOD = f"""
    The first table of [Placement](#placement), measured by this version and by commit `{RELEASE}`
    in turn, in CPU time. Each value is the best of {ROUNDS} fresh processes.
    `{RELEASE_VARIABLE}` names a checkout of that commit.
"""
# Both versions have these functions.
SCRIPT = f"""
import sys, time
from benchmarks import large_cluster, placement
placement.perf_counter = time.process_time
scheduling = getattr(large_cluster, sys.argv[1])
bench = large_cluster.large_cluster("kubernetes", {INVOKERS}, scheduling)
print(placement._placements_a_second(bench))
"""


def measure() -> Iterator[str]:
    release = os.environ.get(RELEASE_VARIABLE)
    if not release:
        sys.exit(f"set {RELEASE_VARIABLE} to a checkout of commit {RELEASE}")
    rows = []
    for title, scheduling in {"Plain": "anywhere", "Constrained": "apart_and_spread"}.items():
        rounds = [
            (_rate(release, scheduling), _rate(THIS_CHECKOUT, scheduling)) for _ in range(ROUNDS)
        ]
        before, now = map(max, zip(*rounds, strict=True))
        rows.append([title, f"{before:,.0f}", f"{now:,.0f}", f"{now / before:.2f} x"])
    yield table(["Placements a second", f"`{RELEASE}`", "This version", "Speed-up"], rows)


def _rate(python_path: str, scheduling: str) -> float:
    command = [sys.executable, "-c", SCRIPT, scheduling]
    environment = os.environ | {"PYTHONPATH": python_path}
    with TemporaryDirectory() as folder:  # Python would import from the working directory first.
        return float(subprocess.check_output(command, cwd=folder, env=environment))


SECTION = Section(
    "placement-speed", "Placement against the release", METHOD, "simulated", 1, measure
)
