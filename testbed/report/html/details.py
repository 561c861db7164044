"""The tables and texts below the page's charts."""

import shlex
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from testbed.platforms.catalog import LOCAL
from testbed.report.charts.build import ReportData
from testbed.report.saved.requests import RequestColumns, RowIndexes
from testbed.report.saved.run import RunRecords, SavedRun
from testbed.report.text.numbers import TextTable, format_number
from testbed.report.text.run_text import fault_table
from testbed.results.folder import COSTS_FILE, LOG_FILE
from testbed.results.metrics import Distribution
from testbed.results.summary import Summary
from testbed.scheduling.core.records import RequestRecord
from testbed.scheduling.loading.catalog import split_label
from testbed.scheduling.loading.sources import is_file
from testbed.workload.locations import WORKLOAD_FILE
from testbed.workload.saved_copy import POLICY_FILE, path_among_helpers

MAX_FUNCTIONS = 200
MAX_LOG_LINES = 100
MAX_TEXT_CHARS = 20_000
SLOWEST_HEADERS = ["Request", "Function", "Start or failure", "Latency (ms)"]
FUNCTION_HEADERS = [
    "Function",
    "Calls",
    "Failed",
    "Cold",
    "Wait mean",
    "Wait p95",
    "p50",
    "p95",
    "p99",
]


@dataclass(frozen=True)
class RunDetails:
    """What the page lists about one run."""

    label: str
    slowest: TextTable  # Each row begins with a request's id.
    functions: TextTable
    functions_left_out: int
    has_internal_calls: bool
    faults: TextTable
    log: str
    settings: dict[str, str]
    workload: str


def build_details(label: str, records: RunRecords) -> RunDetails:
    run = records.run
    function_rows = _function_rows(run.requests)
    return RunDetails(
        label=label,
        slowest=_slowest_table(records),
        functions=TextTable(FUNCTION_HEADERS, function_rows[:MAX_FUNCTIONS]),
        functions_left_out=max(0, len(function_rows) - MAX_FUNCTIONS),
        has_internal_calls=not run.requests.of_load.all(),
        faults=fault_table(run.summary.faults),
        log=_log_tail(run.folder),
        settings=_settings(run.summary),
        workload=_workload_text(run.folder),
    )


def command_to_repeat(report: ReportData) -> str:
    """The command that makes the same runs again, from within the result's folder."""
    runs = [records.run for records in report.records.values()]
    if not runs:
        return ""
    first_run = runs[0]
    if isinstance(report.result, Summary) or len(runs) == 1:
        arguments = _run_arguments(first_run, report.folder, first_run.summary.seed)
        return shlex.join(["testbed", "run", *arguments])

    seeds = {run.seed for run in report.result.runs}
    arguments = _run_arguments(first_run, report.folder, min(seeds))
    for run in runs:
        arguments += ["--policy", _policy_argument(run, report.folder)]
    arguments += ["--repeats", str(len(seeds))]
    return shlex.join(["testbed", "compare", *arguments])


def _run_arguments(run: SavedRun, result_folder: Path, seed: int) -> list[str]:
    run_folder = run.folder.relative_to(result_folder)
    arguments = [str(run_folder / WORKLOAD_FILE)]
    if run.summary.engine == "sim":
        arguments.append("--sim")
        # The saved workload names any other platform itself.
        if run.summary.platform == LOCAL:
            arguments += ["--costs", str(run_folder / COSTS_FILE)]
    elif run.summary.server_times:  # A recording holds no code and no payloads.
        arguments.append("--sim")
    else:
        arguments += ["--engine", run.summary.engine]
    return [*arguments, "--seed", str(seed)]


def _policy_argument(run: SavedRun, result_folder: Path) -> str:
    """A policy from a file is named by the run's own copy, as the original may have changed."""
    name, settings = split_label(run.summary.policy)
    if is_file(name):
        copy = POLICY_FILE if (run.folder / POLICY_FILE).exists() else path_among_helpers(name)
        name = str(run.folder.relative_to(result_folder) / copy)
    return f"{name}{settings}"


def _slowest_table(records: RunRecords) -> TextTable:
    requests = records.run.requests
    table = TextTable(SLOWEST_HEADERS, [])
    for row in requests.slowest_in_report:
        record = records.record_by_row[row]
        outcome = _start_or_failure(record).replace("_", " ")
        latency = format_number(requests.latency_ms[row])
        table.rows.append([record.request, record.function, outcome, latency])
    return table


def _start_or_failure(request: RequestRecord) -> str:
    if request.failure:
        return request.failure.kind
    if request.cold_reason:
        return f"{request.start}: {request.cold_reason}"
    return str(request.start)


def _function_rows(requests: RequestColumns) -> list[list[str]]:
    """The functions with the most cold starts come first, and ties go by name."""
    rows_by_function = _group_rows_by_function(requests)
    cold_starts = {
        name: int(requests.were_cold[rows].sum()) for name, rows in rows_by_function.items()
    }
    table_rows = []
    for name in sorted(rows_by_function, key=lambda name: (-cold_starts[name], name)):
        rows = rows_by_function[name]
        ok_rows = rows[requests.were_ok[rows]]
        recorded_ok_rows = ok_rows[requests.recorded[ok_rows]]
        # Sorting with numpy first makes the sort in `Distribution.of` quick.
        latency = Distribution.of(np.sort(requests.latency_ms[ok_rows]).tolist())
        wait = Distribution.of(requests.wait_ms[recorded_ok_rows].tolist())
        counts = [len(rows), len(rows) - len(ok_rows), cold_starts[name]]
        metrics = [*counts, wait.mean, wait.p95, latency.p50, latency.p95, latency.p99]
        table_rows.append([name, *map(format_number, metrics)])
    return table_rows


def _group_rows_by_function(requests: RequestColumns) -> dict[str, RowIndexes]:
    """It sorts once, because a scan for each of thousands of functions would be slow."""
    rows = np.flatnonzero(requests.counted)
    rows = rows[np.argsort(requests.function_indexes[rows], kind="stable")]
    indexes, group_starts = np.unique(requests.function_indexes[rows], return_index=True)
    groups = np.split(rows, group_starts)[1:]  # The piece before the first group is empty.
    names = [requests.function_names[index] for index in indexes]
    return dict(zip(names, groups, strict=True))


def _settings(run: Summary) -> dict[str, str]:
    values = {"policy": run.policy, "seed": run.seed}
    for name, value in msgspec.to_builtins(run.provenance).items():
        if name == "settings":
            values.update(value)
        else:
            values[name] = value
    return {
        name.replace("_", " "): _format_setting(value)[:MAX_TEXT_CHARS]
        for name, value in values.items()
        if value or value == 0
    }


def _format_setting(setting: object) -> str:
    if not isinstance(setting, dict):
        return str(setting)
    parts = []
    for name, value in setting.items():
        if isinstance(value, dict):
            parts.append(f"{name} ({_format_setting(value)})")
        elif value not in (None, ""):
            parts.append(f"{name} {value}")
    return ", ".join(parts)


def _log_tail(run_folder: Path) -> str:
    text = _read_optional_text(run_folder / LOG_FILE)
    lines = text[-MAX_TEXT_CHARS:].splitlines()
    return "\n".join(lines[-MAX_LOG_LINES:])


def _workload_text(run_folder: Path) -> str:
    text = _read_optional_text(run_folder / WORKLOAD_FILE)
    if len(text) > MAX_TEXT_CHARS:
        return f"{text[:MAX_TEXT_CHARS]}\n..."
    return text


def _read_optional_text(path: Path) -> str:
    """People delete such files from the folders that they pass on, and no chart needs them."""
    if not path.exists():
        return ""
    return path.read_text("utf-8-sig", errors="replace")
