"""Reads the project's own format, with the columns at_s, function and optionally duration_s."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

from testbed.util.errors import BadInputError, did_you_mean
from testbed.workload.arrivals import Arrival
from testbed.workload.schema import TraceEntry
from testbed.workload.traces.loaded import PerCallTrace, take_slice
from testbed.workload.traces.table import MAX_SHOWN_CHARS, CsvTable

DURATION_COLUMN = "duration_s"


def read(table: CsvTable, entry: TraceEntry, known_functions: Collection[str]) -> PerCallTrace:
    if entry.given_keys("memory", "init", "init_per_gib"):
        raise BadInputError(
            f"{table.path} defines no functions; set memory and init in `functions`"
        )
    return take_slice(_read_calls(table, known_functions), entry, table)


def _read_calls(table: CsvTable, known_functions: Collection[str]) -> Iterator[Arrival]:
    time_column, function_column = table.columns("at_s", "function")
    duration_column = _find_duration_column(table)
    # Looking each name up here lets a million rows share one string for each function.
    shared_names = {name: name for name in known_functions}
    for row in table.rows():
        name = row[function_column].strip()
        if name not in shared_names:
            problem = did_you_mean("function", name[:MAX_SHOWN_CHARS], known_functions)
            raise table.error(f"{problem} (the workload's `functions` must list each one)")
        call = Arrival(table.seconds(row, time_column), shared_names[name])
        if duration_column is not None and row[duration_column].strip():
            call.duration_s = table.seconds(row, duration_column)
        yield call


def _find_duration_column(table: CsvTable) -> int | None:
    if DURATION_COLUMN in table.header:
        [column] = table.columns(DURATION_COLUMN)
        return column
    # Users may add columns of their own, but a misspelt duration_s must not be silently ignored.
    for name in table.header:
        if name != "function" and get_close_matches(name, [DURATION_COLUMN]):
            problem = did_you_mean("column", name, [DURATION_COLUMN])
            raise table.error(f"{problem} Its values must be in seconds.")
    return None
