"""What `--summary-only` costs, beside a full simulation by the released version."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.page import Section, table
from benchmarks.sim_speed import AMPLE_MEMORY, azure, poisson

RELEASE = "6f9b5e1"
RELEASE_VARIABLE = "RELEASE_PYTHONPATH"
THIS_CHECKOUT = str(Path(__file__).parents[1])
METHOD = f"""
    `run --sim --summary-only` under `cas`, beside `run --sim` at commit `{RELEASE}`, which also
    writes its rows, records and report. The two commands start together, and each is measured by
    its CPU time, start-up included. The loads are those of [the simulator's
    speed](#simulator-speed). `{RELEASE_VARIABLE}` names a checkout of that commit, and a folder
    that holds `plotly` if that is not installed.
"""
HEADERS = ["Load", "Command", "Calls", "CPU (s)", "Calls a CPU second", "Peak (MiB)", "Files (MiB)"]


class Usage(NamedTuple):
    calls: int
    cpu_s: float
    peak_mib: float
    files_mib: float

    def cells(self) -> list[str]:
        rate = self.calls / self.cpu_s
        sizes = [f"{self.peak_mib:,.0f}", f"{self.files_mib:,.0f}"]
        return [f"{self.calls:,}", f"{self.cpu_s:,.1f}", f"{rate:,.0f}", *sizes]


def measure() -> Iterator[str]:
    release = os.environ.get(RELEASE_VARIABLE)
    if not release:
        sys.exit(f"set {RELEASE_VARIABLE} to a checkout of commit {RELEASE}")
    loads = {
        "Poisson, 500 s": poisson(500, AMPLE_MEMORY),
        "Poisson, 2,500 s": poisson(2500, AMPLE_MEMORY),
        "Azure 2019, 8 h": azure(16, "16Gi"),
    }
    rows = []
    for title, workload in loads.items():
        with ThreadPoolExecutor() as threads:
            full = threads.submit(_simulate, workload, release)
            bare = threads.submit(_simulate, workload, THIS_CHECKOUT, "--summary-only")
        ratio = full.result().cpu_s / bare.result().cpu_s
        rows.append([title, f"`{RELEASE}`", *full.result().cells(), ""])
        rows.append([title, "`--summary-only`", *bare.result().cells(), f"{ratio:.2f} x"])
    yield table([*HEADERS, "Speed-up"], rows, text_columns=2)


def _simulate(workload: str, python_path: str, *options: str) -> Usage:
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "w.yaml").write_text(workload)
        command = [sys.executable, "-m", "testbed", "run", "w.yaml", "--sim", "--out=run", *options]
        # An empty home has no calibration, so both versions use their built-in costs.
        environment = os.environ | {"PYTHONPATH": python_path, "TESTBED_HOME": f"{folder}/home"}
        with (folder / "output").open("wb") as output:
            process = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=output, stderr=output
            )
        _, status, usage = os.wait4(process.pid, 0)  # This gives that one process's usage.
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit((folder / "output").read_text())
        summary = json.loads((folder / "run/run.json").read_text())
        file_bytes = sum(path.stat().st_size for path in (folder / "run").rglob("*"))
    cpu_s = usage.ru_utime + usage.ru_stime
    return Usage(
        summary["requests"]["scheduled"], cpu_s, usage.ru_maxrss / 2**10, file_bytes / 2**20
    )


SECTION = Section(
    "summary-only", "Summary-only simulations", METHOD, "simulated", minutes=4, measure=measure
)
