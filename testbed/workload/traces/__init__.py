"""Reads a trace of calls from CSV, and cuts it to the slice that a workload asks for.

`read_trace` tells the format from the header, and hands the file to that format's module:
`plain`, `azure2019` or `azure2021`. Each returns a `LoadedTrace`, which can be replayed and
copied into a run folder. The plain and 2021 formats have a row for each call. The 2019 format only
counts the calls in each minute, so `per_minute` draws their times and durations from the seed.

A recording is not a CSV file, and has a module of its own, `recorded`.

Whatever a reader merges, makes up or leaves out goes into the trace's `notes`, and so into the
run's summary.

Start with `plain`, the simplest format.
"""

from collections.abc import Collection
from pathlib import Path

from testbed.workload.schema import TraceEntry
from testbed.workload.traces import azure2019, azure2021, plain
from testbed.workload.traces.loaded import LoadedTrace
from testbed.workload.traces.table import CsvTable, open_table
from testbed.workload.traces.unsupported import unsupported_format_error


def read_trace(entry: TraceEntry, folder: Path, known_functions: Collection[str]) -> LoadedTrace:
    path = folder / entry.trace
    if path.is_dir():
        path = azure2019.find_counts_file(path)
    with open_table(path) as table:
        trace = _read_table(table, entry, known_functions)
    if trace.size == 0:
        contents = "counts no call" if table.rows_read else "has a header and no rows"
        trace.notes = [f"{path.name} {contents}."]
    return trace


def _read_table(
    table: CsvTable, entry: TraceEntry, known_functions: Collection[str]
) -> LoadedTrace:
    header = set(table.header)
    if "at_s" in header:
        return plain.read(table, entry, known_functions)
    if "hashfunction" in header and not header & {"percentile_average_50", "averageallocatedmb"}:
        return azure2019.read(table, entry, known_functions)
    if "end_timestamp" in header or {"app", "func"} <= header:
        return azure2021.read(table, entry, known_functions)
    raise unsupported_format_error(table)
