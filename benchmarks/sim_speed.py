"""How fast the simulator is, as whole `testbed` commands that write their run folders."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.league import AZURE_2019, trace_path
from benchmarks.page import Section, table
from testbed.sim.local_costs import BUILT_IN_COSTS_FILE

FUNCTIONS = 20
AMPLE_MEMORY = "64Gi"
METHOD = f"""
    Each row is one whole `testbed` command, which also writes its run folder and its report. The
    policy is `cas` unless stated. The Poisson load has {FUNCTIONS} functions, and the trace is
    the [league's](#league) sample of Azure 2019. A request that finds no warm container costs the
    scheduler more work, so a cluster that is too small is slower to simulate.
"""


class Usage(NamedTuple):
    requests: int
    failed: int
    seconds: float


def measure() -> Iterator[str]:
    cases = {
        "Poisson, 4 x 64Gi": poisson(500, AMPLE_MEMORY),
        "The same, ten times as long": poisson(5000, AMPLE_MEMORY),
        "Poisson, 4 x 64Gi, `adaptive`": poisson(2000, AMPLE_MEMORY, "adaptive"),
        "Poisson, 4 x 8Gi": poisson(1000, "8Gi"),
        "Azure 2019, 16 x 16Gi": azure(16, "16Gi"),
        "Its first hour, 4 x 4Gi": azure(4, "4Gi", duration="1h"),
    }
    rows = [_row(title, _simulate(workload, "run")) for title, workload in cases.items()]
    policies = ["--policy=cas", "--policy=cas"]
    in_parallel = _simulate(poisson(500, AMPLE_MEMORY), "compare", *policies, "--repeats=4")
    rows.append(_row(f"Eight of the first, on {os.cpu_count()} cores", in_parallel))
    yield table(["Load and cluster", "Requests", "Failed", "Requests a second"], rows)
    largest_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    yield f"The largest process used {largest_kib * 1024 / 1e6:,.0f} MB."


def _row(title: str, usage: Usage) -> list[str]:
    rate = usage.requests / usage.seconds
    return [title, f"{usage.requests:,}", f"{usage.failed:,}", f"{rate:,.0f}"]


def azure(invokers: int, memory: str, **window: str) -> str:
    cluster = {"invokers": invokers, "memory": memory}
    load = [{"trace": str(trace_path(AZURE_2019)), **window}]
    return json.dumps({"policy": "cas", "cluster": cluster, "load": load})


def poisson(seconds: int, memory: str, policy: str = "cas") -> str:
    names = [f"f{number}" for number in range(FUNCTIONS)]
    pattern = {"pattern": "poisson", "rate": 10, "duration": f"{seconds}s"}
    workload = {
        "policy": policy,
        "cluster": {"invokers": 4, "memory": memory},
        "functions": [{"name": name, "init": "250ms", "run": "50ms"} for name in names],
        "load": [{"function": name, **pattern} for name in names],
    }
    return json.dumps(workload)


def _simulate(workload: str, command: str, *options: str) -> Usage:
    with TemporaryDirectory() as folder:
        Path(folder, "w.yaml").write_text(workload)
        arguments = [
            command,
            "w.yaml",
            "--sim",
            f"--costs={BUILT_IN_COSTS_FILE}",
            "--json",
            *options,
        ]
        began = time.perf_counter()
        result = subprocess.run(
            [sys.executable, "-m", "testbed", *arguments], cwd=folder, capture_output=True
        )
        seconds = time.perf_counter() - began
    if not result.stdout:
        sys.exit(result.stderr.decode())
    document = json.loads(result.stdout)
    runs = document.get("runs", [document])
    requests = sum(run["requests"]["scheduled"] for run in runs)
    failed = sum(run["requests"]["failed"] for run in runs)
    return Usage(requests, failed, seconds)


SECTION = Section("sim", "Simulator speed", METHOD, "simulated", minutes=6, measure=measure)
