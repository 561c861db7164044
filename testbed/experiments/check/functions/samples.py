"""Sums up each function's calls and containers in one saved run."""

import csv
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median

from testbed.results.folder import RECORDS_FILE, ROWS_FILE, read_records
from testbed.results.metrics import FAILED_REQUESTS, Distribution
from testbed.results.rows import OK
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.records import ContainerRecord
from testbed.util.percentiles import nearest_rank

INIT = "init_ms"
# A busy machine only ever adds time, so a run's fast calls vary far less than its mean does.
FAST_RUN = "run_ms.p10"
MEAN_RUN = "run_ms.mean"
MEDIAN_LATENCY = "latency_ms.p50"
TAIL_LATENCY = "latency_ms.p95"
RUN_TIMES = (FAST_RUN, MEAN_RUN)
LATENCIES = (MEDIAN_LATENCY, TAIL_LATENCY)
FIGURES = (FAILED_REQUESTS, INIT, *RUN_TIMES, *LATENCIES)

# The phases of a call, by their columns in requests.csv
PHASES = {"queue_ms": "queue", "launch_ms": "launch", "init_ms": "initialisation", "run_ms": "run"}


@dataclass(frozen=True)
class FunctionSample:
    """One function in one run."""

    figures: dict[str, float | None] = field(default_factory=dict)
    phases_ms: dict[str, float] = field(default_factory=dict)  # the mean of its successful calls


RunSamples = dict[str, FunctionSample]  # by function


def read_samples(run_folder: Path) -> RunSamples:
    times_ms, failures = _read_calls(run_folder / ROWS_FILE)
    init_times_ms = _read_initialisations(run_folder / RECORDS_FILE)
    samples = {}
    for function in {*times_ms, *failures, *init_times_ms}:
        columns = times_ms[function]
        latency = Distribution.of(columns["latency_ms"])
        run_times_ms = sorted(columns["run_ms"])
        was_called = failures[function] or columns["latency_ms"]
        figures = {
            FAILED_REQUESTS: failures[function] if was_called else None,
            INIT: median(init_times_ms[function]) if init_times_ms[function] else None,
            FAST_RUN: nearest_rank(run_times_ms, 10) if run_times_ms else None,
            MEAN_RUN: fmean(run_times_ms) if run_times_ms else None,
            MEDIAN_LATENCY: latency.p50,
            TAIL_LATENCY: latency.p95,
        }
        phases_ms = {phase: fmean(columns[name]) for name, phase in PHASES.items() if columns[name]}
        samples[function] = FunctionSample(figures, phases_ms)
    return samples


def _read_calls(path: Path) -> tuple[dict[str, dict[str, list[float]]], dict[str, int]]:
    """Return each function's successful calls' times, by column, and its count of failures."""
    times_ms: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    failures: dict[str, int] = defaultdict(int)
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["warmup"] == str(True):
                continue
            if row["outcome"] != OK:
                failures[row["function"]] += 1
                continue
            for column in (*PHASES, "latency_ms"):
                if row[column]:
                    times_ms[row["function"]][column].append(float(row[column]))
    return times_ms, failures


def _read_initialisations(path: Path) -> dict[str, list[float]]:
    """Every container counts, including those of the warm-up and of `min_containers`."""
    times_ms = defaultdict(list)
    began_at = {}  # by container
    for record in read_records(path):
        if not isinstance(record, ContainerRecord):
            continue
        if record.phase is Phase.INITIALISING:
            began_at[record.container] = record.at
        elif record.phase is Phase.IDLE and record.container in began_at:
            times_ms[record.function].append((record.at - began_at.pop(record.container)) * 1e3)
    return times_ms
