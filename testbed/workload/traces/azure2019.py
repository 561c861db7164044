"""Reads the Azure Functions Trace 2019.

A day of this trace is three files: the calls to each function in each minute, percentiles of each
function's duration, and each app's memory. This module reads the first, and `azure2019_statistics`
reads the other two.
"""

import re
from array import array
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise
from operator import add
from pathlib import Path

from testbed.functions.triggers import OTHERS, TRIGGERS
from testbed.util.errors import BadInputError
from testbed.util.quantities import Size
from testbed.workload.schema import TraceEntry
from testbed.workload.traces.azure import (
    FunctionKey,
    claim_name,
    override_notes,
    synthetic_function,
)
from testbed.workload.traces.azure2019_statistics import keyed_rows, read_durations, read_memory
from testbed.workload.traces.loaded import check_size, count_notes, empty_slice_error
from testbed.workload.traces.per_minute import MINUTE_S, CountedFunction, PerMinuteTrace
from testbed.workload.traces.selection import choose_functions, keeps_every_function
from testbed.workload.traces.table import MAX_SECONDS, CsvTable, quote

# How the names of the counts, durations and memory files begin. Microsoft publishes them under the
# first set of names, and tools that sample the trace write the second.
FILE_PREFIXES = [
    ("invocations_per_function_md", "function_durations_percentiles", "app_memory_percentiles"),
    ("invocations", "durations", "memory"),
]
NON_MINUTE_COLUMNS = {"hashowner", "hashapp", "hashfunction", "trigger", ""}
MINUTE = re.compile(r"[0-9]{1,9}")
# Nine digits always fit in 32 bits. pandas writes 3.0 for 3 in a column that once had a gap.
COUNT = re.compile(r"([0-9]{1,9})(?:[.,]00?)?")


@dataclass
class _Calls:
    """One function's calls in the window. The file has a row for each of its triggers."""

    per_minute: "array[int]"
    by_trigger: Counter[str] = field(default_factory=Counter)

    @property
    def total(self) -> int:
        return self.by_trigger.total()

    @property
    def trigger(self) -> str:
        """The trigger of most of the calls. The name settles a tie, so row order is irrelevant."""
        return max(sorted(self.by_trigger), key=self.by_trigger.__getitem__)


def find_counts_file(folder: Path) -> Path:
    paths = sorted(folder.glob("invocations*.csv"))
    if not paths:
        raise BadInputError(
            f"{folder} is a folder with no invocations*.csv, as an Azure 2019 trace would have; "
            "name the trace's own file, unpacked"
        )
    if len(paths) > 1:
        raise BadInputError(f"{folder} holds {len(paths)} days; name one, such as {paths[0]}")
    return paths[0]


def read(table: CsvTable, entry: TraceEntry, known_functions: Collection[str]) -> PerMinuteTrace:
    """Read the counts in `table`, and the durations and memory in the files beside it."""
    minute_columns = _minute_columns(table)
    columns = _columns_in_slice(table, entry, minute_columns)
    counts, row_counts = _read_counts(table, entry, columns)
    trace = PerMinuteTrace([], entry.speedup, entry.arrivals or "random")
    if not counts:
        if len(columns) < len(minute_columns):
            raise empty_slice_error(entry, f"it lasts {len(minute_columns)}m from its first column")
        return trace
    totals = {key.name: calls.total for key, calls in counts.items()}
    triggers = {key.name: calls.trigger for key, calls in counts.items()}
    chosen, choice_notes = choose_functions(entry, totals, triggers)
    keys = sorted((key for key in counts if key.name in chosen), key=lambda key: key.short_ids)
    check_size(table, calls=sum(totals[name] for name in chosen), functions=len(keys))

    durations_file, memory_file = _sibling_files(table.path)
    durations, duration_notes = read_durations(durations_file, keys, row_counts)
    new_keys = [key for key in keys if key.name not in known_functions]
    memory: dict[FunctionKey, Size] = {}
    memory_notes: list[str] = []
    if entry.memory is None:
        memory, memory_notes = read_memory(memory_file, new_keys, row_counts)

    for key in keys:
        counted = CountedFunction(
            *key.short_ids, key.name, counts[key].per_minute, durations[key], triggers[key.name]
        )
        trace.counted_functions.append(counted)
        longest_call_ms = max(max(row.percentiles_ms) for row in durations[key])
        longest_call_s = longest_call_ms / 1e3 / entry.speedup
        trace.functions.append(synthetic_function(key.name, entry, longest_call_s, memory.get(key)))

    repeated_note = f"{table.path.name} has several rows for {{}}. Their calls are added up."
    trace.notes += [
        *trace.spacing_notes(),
        *count_notes({repeated_note: sum(row_counts[key] > 1 for key in keys)}),
        *duration_notes,
        *memory_notes,
        *_window_notes(entry, len(columns)),
        *choice_notes,
        *override_notes(entry, (key.name for key in keys), known_functions),
    ]
    return trace


def _window_notes(entry: TraceEntry, minutes: int) -> list[str]:
    if entry.duration is None or entry.duration <= minutes * MINUTE_S:
        return []
    return [f"`duration` asks for {entry.duration}, but the trace ends after {minutes}m of it."]


def _sibling_files(counts_file: Path) -> tuple[Path, Path]:
    """Return the paths of the same day's durations file and memory file."""
    name = counts_file.name
    for counts_prefix, durations_prefix, memory_prefix in FILE_PREFIXES:
        if counts_prefix in name:
            durations_file = counts_file.with_name(name.replace(counts_prefix, durations_prefix))
            memory_file = counts_file.with_name(name.replace(counts_prefix, memory_prefix))
            return durations_file, memory_file
    return counts_file.with_name("durations.csv"), counts_file.with_name("memory.csv")


def _read_counts(
    table: CsvTable, entry: TraceEntry, columns: list[int]
) -> tuple[dict[FunctionKey, _Calls], Counter[FunctionKey]]:
    """Return the counts of each function that is called in the slice, and every function's rows."""
    trigger_column = _trigger_column(table, entry)
    # If every function is kept, a trace that is too large can be refused before its last row.
    refuses_early = keeps_every_function(entry)
    counts: dict[FunctionKey, _Calls] = {}
    row_counts: Counter[FunctionKey] = Counter()
    keys_by_name: dict[str, FunctionKey] = {}
    total_calls = 0
    for key, row in keyed_rows(table, by_function=True):
        row_counts[key] += 1
        calls = _parse_counts(table, row, columns)
        if not any(calls):
            continue
        claim_name(table, key, keys_by_name)
        if key in counts:
            counts[key].per_minute = array("Q", map(add, calls, counts[key].per_minute))
        else:
            counts[key] = _Calls(calls)
        row_calls = sum(calls)
        trigger = "" if trigger_column is None else _parse_trigger(row[trigger_column])
        counts[key].by_trigger[trigger] += row_calls
        total_calls += row_calls
        if refuses_early:
            check_size(table, calls=total_calls, functions=len(counts))
    return counts, row_counts


def _trigger_column(table: CsvTable, entry: TraceEntry) -> int | None:
    if "trigger" in table.header:
        column = table.header.index("trigger")
        table.use([column])
        return column
    if entry.triggers is not None:
        raise table.error("it has no Trigger column, which `triggers` needs")
    if entry.arrivals == "auto":
        raise table.error(
            "it has no Trigger column, by which `arrivals: auto` finds the timers; "
            "use `even` or `random`"
        )
    return None


def _parse_trigger(cell: str) -> str:
    trigger = cell.strip().lower()
    return trigger if not trigger or trigger in TRIGGERS else OTHERS


def _columns_in_slice(table: CsvTable, entry: TraceEntry, minute_columns: list[int]) -> list[int]:
    if entry.skip % MINUTE_S or (entry.duration or 0) % MINUTE_S:
        raise BadInputError(
            f"{table.path} counts by the minute; give `from` and `duration` in whole minutes"
        )
    begin_s, end_s = entry.window_s
    columns = [
        column
        for minute, column in enumerate(minute_columns)
        if begin_s <= minute * MINUTE_S < end_s
    ]
    if len(columns) * MINUTE_S > MAX_SECONDS:
        raise table.error("over the limit of 30 days; take a slice with `duration`")
    table.use(columns)
    return columns


def _minute_columns(table: CsvTable) -> list[int]:
    """Return the position of each minute's column, in order of time."""
    minutes_and_columns = sorted(
        (int(name), column) for column, name in enumerate(table.header) if MINUTE.fullmatch(name)
    )
    if not minutes_and_columns:
        raise table.error("it has no column for each minute; `trace` names the invocations file")
    for name in table.header:
        if not MINUTE.fullmatch(name) and name not in NON_MINUTE_COLUMNS:
            raise table.error(f"the column {quote(name)} is not the number of a minute; remove it")
    minutes = [minute for minute, _ in minutes_and_columns]
    for minute, next_minute in pairwise(minutes):
        if next_minute != minute + 1:
            raise table.error(
                f"the column of minute {minute} is followed by {next_minute}; "
                "each minute needs exactly one column"
            )
    return [column for _, column in minutes_and_columns]


def _parse_counts(table: CsvTable, row: list[str], columns: list[int]) -> "array[int]":
    # A day has millions of cells, so they are examined one by one only if the whole row fails.
    try:
        return array("I", [int(row[column]) for column in columns])
    except (ValueError, OverflowError):
        return array("I", [_parse_count(table, row, column) for column in columns])


def _parse_count(table: CsvTable, row: list[str], column: int) -> int:
    count = COUNT.fullmatch(row[column].strip())
    if count is None:
        problem = f"must be a count of calls, not {quote(row[column])}"
        raise table.error(f"minute {table.header[column]} {problem}; write 0 to 999999999")
    return int(count[1])
