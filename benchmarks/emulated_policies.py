"""Policies on an emulated cluster, beside the simulator's figures for the same runs."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from benchmarks.commands import compare, describe_validity, median_of, run_testbed, write_workload
from benchmarks.league import AZURE_2019, AZURE_INIT, trace_path
from benchmarks.page import Section, table
from testbed.experiments.simulated import simulate
from testbed.report.text.numbers import format_number, format_percent_change
from testbed.report.text.run_text import comparison_method, comparison_table
from testbed.results.folder import RUN_FILE, as_json, choose_folder, read_document
from testbed.results.summary import Summary
from testbed.workload.loader import read_workload
from testbed.workload.overrides import Overrides
from testbed.workload.run_plan import plan_run

METRICS = {"cold_starts": "Cold starts", "wait_ms.mean": "Mean wait (ms)"}
AZURE_METRICS = {"requests.ok": "Requests ok", **METRICS, "wait_ms.p99": "p99 wait (ms)"}
REDRAWS = 10
NUDGE_MS = 1e-6  # The simulator seeds its random times with the launch time.

BURSTY_METHOD = f"""
    This is `testbed compare bursty --platform hosts`, with its three repeats. Locust, the invokers
    and the functions' processes are real, and each invoker [emulates](platforms.md#emulation) a
    Docker host of its own. `fpc:limit=3` is the [league's](#league) best rival here.

    The second table sets those medians beside the simulator's, for the same seeds. The two draw
    different random launch times. *Redrawn* shows what that alone does: it is the range of the
    simulator's median over {REDRAWS} other draws.
"""
UNEVEN_METHOD = """
    The same, for a workload whose functions need from 1 to 16 containers. Its best rival is `flow`.
"""
AZURE_METHOD = f"""
    One run of the default policy on `hosts`, with 20 invokers of 16Gi. The load is ten minutes,
    from the second hour, of all 500 functions of the [league's](#league) Azure 2019 sample, with
    an `init` of {AZURE_INIT}.
"""


def measure_policies(workload: str, policies: Sequence[str]) -> Iterator[str]:
    folder = choose_folder(None, f"emulated-{workload}")
    comparison = compare(workload, policies, folder / "runs", "--platform=hosts")
    metrics = comparison_table(comparison)
    yield table(metrics.headers, metrics.rows)
    yield f"{comparison_method(comparison)} {describe_validity(comparison.runs)}"

    rows = []
    for policy in policies:
        live = [run for run in comparison.runs if run.policy == policy]
        draws = [_simulate_like(workload, live, draw) for draw in range(1 + REDRAWS)]
        for metric, title in METRICS.items():
            emulated = median_of(live, metric)
            simulated, *redrawn = (median_of(runs, metric) for runs in draws)
            numbers = [format_number(emulated), format_number(simulated)]
            spread = f"{format_number(min(redrawn))} to {format_number(max(redrawn))}"
            difference = format_percent_change(emulated / simulated)
            rows.append([f"`{policy}`", title, *numbers, difference, spread])
    headers = ["Policy", "Metric", "Emulated", "Simulated", "Difference", "Redrawn"]
    yield table(headers, rows, text_columns=2)


def _simulate_like(workload_name: str, live: Sequence[Summary], draw: int) -> list[Summary]:
    costs = live[0].provenance.costs
    assert costs is not None
    nudged = replace(costs, launch=replace(costs.launch, ms=costs.launch.ms + draw * NUDGE_MS))
    with TemporaryDirectory() as scratch:
        platform = Path(scratch, "platform.json")
        platform.write_bytes(as_json(nudged))
        workload = read_workload(workload_name, Overrides(platform=str(platform)))
        return [
            simulate(plan_run(workload, run.policy, run.seed), Path(scratch, str(run.seed)), costs)
            for run in live
        ]


def measure_azure() -> Iterator[str]:
    folder = choose_folder(None, "emulated-azure")
    trace = {"trace": str(trace_path(AZURE_2019)), "init": AZURE_INIT}
    workload = write_workload(
        folder / "azure.yaml",
        cluster={"platform": "hosts", "invokers": 20, "memory": "16Gi"},
        load=[trace | {"from": "1h", "duration": "10m"}],
    )
    runs = []
    for name, options in (("emulated", []), ("simulated", ["--sim"])):
        run_testbed("run", workload, *options, f"--out={folder / name}", check=False)
        runs.append(read_document(folder / name / RUN_FILE, Summary))
    rows = [
        [title, *(format_number(run.by_name()[metric]) for run in runs)]
        for metric, title in AZURE_METRICS.items()
    ]
    yield table(["", "Emulated", "Simulated"], rows)
    yield describe_validity(runs[:1])


BURSTY = Section(
    "emulated-bursty",
    "Policies on an emulated cluster",
    BURSTY_METHOD,
    "emulated",
    minutes=20,
    measure=partial(measure_policies, "bursty", ["cas", "fpc:limit=3", "adaptive"]),
)
UNEVEN = Section(
    "emulated-uneven",
    "Uneven functions on an emulated cluster",
    UNEVEN_METHOD,
    "emulated",
    minutes=14,
    measure=partial(measure_policies, "uneven", ["flow", "adaptive"]),
)
AZURE = Section(
    "emulated-azure",
    "A production trace on an emulated cluster",
    AZURE_METHOD,
    "emulated",
    minutes=15,
    measure=measure_azure,
)
