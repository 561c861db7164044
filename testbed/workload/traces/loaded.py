"""A trace in memory, whatever its format, and the ways of taking a slice of one."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf
from operator import attrgetter
from random import Random
from typing import Protocol

from testbed.util.csv_writing import encode_csv
from testbed.util.errors import BadInputError
from testbed.util.text import format_list, plural
from testbed.workload.arrivals import Arrival
from testbed.workload.schema import MAX_REQUESTS, FunctionEntry, TraceEntry
from testbed.workload.traces.selection import choose_functions
from testbed.workload.traces.table import MAX_SECONDS, CsvTable

PLAIN_COLUMNS = ("at_s", "function", "duration_s")
MAX_FUNCTIONS = 5000


class LoadedTrace(Protocol):
    """The slice of a trace that a workload asked for."""

    functions: list[FunctionEntry]  # the functions that the trace itself defines
    notes: list[str]  # these tell the user what was merged, made up or left out

    @property
    def size(self) -> int:
        """The number of calls."""

    @property
    def triggers(self) -> dict[str, str]:
        """What calls each function, for those of which the trace says so."""

    def replay(self, random: Random) -> Iterator[Arrival]:
        """Yield the calls in order of time."""

    def copy_files(self, stem: str) -> tuple[dict[str, object], dict[str, bytes]]:
        """Return a `load` entry that replays this slice, and its files, named after `stem`."""


@dataclass
class PerCallTrace:
    """A `LoadedTrace` that lists every call, already sliced and sped up."""

    calls: list[Arrival]
    functions: list[FunctionEntry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.calls)

    @property
    def triggers(self) -> dict[str, str]:
        return {}

    def replay(self, random: Random) -> Iterator[Arrival]:
        return iter(sorted(self.calls, key=attrgetter("at_s")))

    def copy_files(self, stem: str) -> tuple[dict[str, object], dict[str, bytes]]:
        path = f"{stem}.csv"
        rows = ((call.at_s, call.function, call.duration_s) for call in self.calls)
        return {"trace": path}, {path: encode_csv(PLAIN_COLUMNS, rows)}


def take_slice(calls: Iterable[Arrival], entry: TraceEntry, table: CsvTable) -> PerCallTrace:
    """Apply the entry's window, its choice of functions and its `speedup` to the calls."""
    if keys := entry.given_keys("arrivals", "triggers"):
        raise BadInputError(
            f"{table.path} gives each call's own time and no trigger; remove {format_list(keys)}, "
            "which only an Azure 2019 trace takes"
        )
    in_window = _calls_in_window(calls, entry, table)
    chosen, choice_notes = choose_functions(entry, Counter(call.function for call in in_window))
    kept = [call for call in in_window if call.function in chosen]
    notes = table.unused_columns_notes() + choice_notes
    longest_s = 0.0
    for call in kept:
        call.at_s = (call.at_s - entry.skip) / entry.speedup
        if call.duration_s is not None:
            call.duration_s /= entry.speedup
        longest_s = max(longest_s, call.at_s, call.duration_s or 0)
    if longest_s > MAX_SECONDS:
        notes.append("`speedup` stretches the trace past 30 days, so its saved copy cannot be run.")
    return PerCallTrace(kept, notes=notes + _tie_notes(kept, table))


def _calls_in_window(calls: Iterable[Arrival], entry: TraceEntry, table: CsvTable) -> list[Arrival]:
    begin_s, end_s = entry.window_s
    if (begin_s, end_s) == (0, inf):  # every row will be kept, so refuse a huge trace early
        check_size(table, calls=table.count_lines() - 1)
    kept = []
    first_s, last_s = inf, -inf  # of the calls outside the window
    for call in calls:
        if begin_s <= call.at_s < end_s:
            kept.append(call)
            if len(kept) > MAX_REQUESTS:
                break
        else:
            first_s = min(first_s, call.at_s)
            last_s = max(last_s, call.at_s)
    check_size(table, calls=len(kept))
    if table.rows_read and not kept:
        raise empty_slice_error(entry, f"its calls are from {first_s:.10g}s to {last_s:.10g}s")
    return kept


def _tie_notes(calls: list[Arrival], table: CsvTable) -> list[str]:
    """Rows in order of time also give the order of simultaneous calls. Other rows do not."""
    if all(call.at_s <= next_call.at_s for call, next_call in pairwise(calls)):
        return []
    neighbours = pairwise(sorted(calls, key=attrgetter("at_s")))
    if not any(call.at_s == next_call.at_s and call != next_call for call, next_call in neighbours):
        return []
    return [
        f"{table.path.name} is not in order of time, and some of its calls are simultaneous. "
        "Those are sent in the order of their rows."
    ]


def check_size(table: CsvTable, calls: int = 0, functions: int = 0) -> None:
    if calls > MAX_REQUESTS or functions > MAX_FUNCTIONS:
        raise BadInputError(
            f"{table.path} is over the limit of {MAX_REQUESTS:,} requests and {MAX_FUNCTIONS:,} "
            "functions; take a slice, as with `duration: 10m` and `sample: 50` beside `trace`"
        )


def empty_slice_error(entry: TraceEntry, extent: str) -> BadInputError:
    return BadInputError(
        f"this slice of {entry.trace} has no call; {extent}, so change `from` or `duration`"
    )


def count_notes(counts: dict[str, int], noun: str = "function") -> list[str]:
    """Make a note of each sentence whose count is not zero. The count takes the place of {}."""
    return [text.replace("{}", plural(count, noun), 1) for text, count in counts.items() if count]
