"""Reads the durations file and the memory file of the Azure Functions Trace 2019.

The published files list some functions and apps more than once, and leave others out. Rows with
the same key are weighted by how many measurements each sums up, so their order does not matter.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from math import ceil, fsum
from pathlib import Path
from statistics import fmean, median

from testbed.functions.package import DEFAULT_MEMORY
from testbed.util.constants import MIB
from testbed.util.errors import BadInputError
from testbed.util.quantities import Size
from testbed.workload.traces.azure import MAX_LISTED_FUNCTIONS, FunctionKey, read_id
from testbed.workload.traces.loaded import count_notes
from testbed.workload.traces.per_minute import DURATION_COLUMNS, WEIGHT_COLUMN, Durations
from testbed.workload.traces.table import MAX_SECONDS, CsvTable, open_table

MEMORY_COLUMN = "AverageAllocatedMb"
MEMORY_WEIGHT_COLUMN = "SampleCount"
# The other columns that Microsoft's files have. Nobody needs to be told that they are not used.
PUBLISHED_COLUMNS = {
    *("hashowner", "average", "count", "minimum", "maximum", "samplecount"),
    *(f"averageallocatedmb_pct{percentile}" for percentile in (1, 5, 25, 50, 75, 95, 99, 100)),
}
MIN_MEMORY_MIB = 32  # less leaves the runtime no room
MAX_MEMORY_MIB = 2**20
MAX_WEIGHT = 1e15

Values = tuple[float, ...]


@dataclass
class _StatisticsFile:
    """The rows of a durations file or a memory file, by function or by app."""

    name: str
    weights: dict[FunctionKey, dict[Values, float]]  # of each different row of values
    row_counts: Counter[FunctionKey]
    weighting: str  # completes the phrase "They are weighted"
    column_notes: list[str]

    def mean(self, key: FunctionKey) -> Values:
        rows = self.weights[key]
        weights = list(rows.values())
        return tuple(fmean(column, weights) for column in zip(*rows, strict=True))

    def notes(
        self, used: Collection[FunctionKey], listed: Collection[FunctionKey], noun: str
    ) -> list[str]:
        """`used` has the keys in the slice, and `listed` has all those in the invocations file."""
        repeated = sum(self.row_counts[key] > 1 for key in used)
        unlisted = sum(key not in listed for key in self.row_counts)
        counts = {
            f"{self.name} has several rows for {{}}. They are weighted {self.weighting}.": repeated,
            f"{self.name} has rows for {{}} that the invocations file lacks.": unlisted,
        }
        return self.column_notes + count_notes(counts, noun)


def read_durations(
    path: Path, keys: list[FunctionKey], listed: Collection[FunctionKey]
) -> tuple[dict[FunctionKey, list[Durations]], list[str]]:
    """Return the durations of each of `keys`, and notes on them."""
    if not path.exists():
        raise BadInputError(
            f"cannot read {path}: an Azure 2019 trace needs the day's durations file, unpacked, "
            "beside its invocations file"
        )
    file = _read_file(path, DURATION_COLUMNS, WEIGHT_COLUMN, _parse_duration_ms, by_function=True)
    if not file.weights:
        raise BadInputError(f"{path} has a header and no rows; the functions need durations")
    missing = [key for key in keys if key not in file.weights]
    typical_row = {_median_row(file): 1.0} if missing else {}

    durations = {}
    negative = unordered = 0
    for key in keys:
        rows = file.weights.get(key, typical_row)
        negative += any(min(row) < 0 for row in rows)
        unordered += any(list(row) != sorted(row) for row in rows)
        durations[key] = [Durations(_clamp_to_zero(row), weight) for row, weight in rows.items()]
    counts = {
        f"{file.name} has no row for {{}}. Each takes the median of the others.": len(missing),
        f"{file.name} has negative durations for {{}}. They count as zero.": negative,
        f"{file.name} has percentiles out of order for {{}}. They are used as given.": unordered,
    }
    return durations, file.notes(keys, listed, "function") + count_notes(counts)


def _median_row(file: _StatisticsFile) -> Values:
    rows = [_clamp_to_zero(file.mean(key)) for key in file.weights]
    return tuple(median(column) for column in zip(*rows, strict=True))


def _clamp_to_zero(durations_ms: Values) -> Values:
    """A negative duration counts as zero, so that one bad clock does not rule out a day."""
    return tuple(max(0.0, duration_ms) for duration_ms in durations_ms)


def read_memory(
    path: Path, keys: list[FunctionKey], listed: Collection[FunctionKey]
) -> tuple[dict[FunctionKey, Size], list[str]]:
    """Return the memory of those of `keys` that the file covers, and notes on it.

    Microsoft's file has a row for each app, whose memory is divided evenly among its functions.
    A sampled trace may have a row for each function instead.
    """
    default = f"{DEFAULT_MEMORY}, unless `memory` is set beside `trace`"
    if not path.exists():  # days 13 and 14 were published without one
        note = f"There is no {path.name}, and so no memory for {{}}. Each takes {default}."
        return {}, count_notes({note: len(keys)})
    with open_table(path) as table:
        by_function = "hashfunction" in table.header
    file = _read_file(path, [MEMORY_COLUMN], MEMORY_WEIGHT_COLUMN, _parse_memory_mib, by_function)

    def owner_of(key: FunctionKey) -> FunctionKey:
        return key if by_function else FunctionKey(key.app, "")

    sharers = Counter(owner_of(key) for key in listed)
    memory = {}
    raised = 0
    for key in keys:
        owner = owner_of(key)
        if owner in file.weights:
            [owner_mib] = file.mean(owner)
            memory_mib = ceil(owner_mib / sharers[owner])
            raised += memory_mib < MIN_MEMORY_MIB
            memory[key] = Size(max(MIN_MEMORY_MIB, memory_mib) * MIB)
    counts = {
        f"{file.name} has no row for {{}}. Each takes {default}.": len(keys) - len(memory),
        f"The memory of {{}} is raised to {MIN_MEMORY_MIB}Mi, which the runtime needs.": raised,
    }
    owners = {owner_of(key) for key in keys}
    notes = file.notes(owners, sharers, "function" if by_function else "app")
    return memory, notes + count_notes(counts)


def _read_file(
    path: Path,
    value_names: list[str],
    weight_name: str,
    parse: Callable[[CsvTable, list[str], int], float],
    by_function: bool,
) -> _StatisticsFile:
    # A weight matters only where a key is repeated, so a first pass finds those keys.
    with open_table(path) as table:
        row_counts = Counter(key for key, _ in keyed_rows(table, by_function))

    rows: dict[FunctionKey, list[tuple[Values, float]]] = defaultdict(list)
    with open_table(path) as table:
        value_columns = table.columns(*value_names)
        has_weights = weight_name.lower() in table.header
        weight_column = table.columns(weight_name)[0] if has_weights else None
        for key, row in keyed_rows(table, by_function):
            values = tuple(parse(table, row, column) for column in value_columns)
            weight = 1.0
            if weight_column is not None and row_counts[key] > 1:
                weight = _parse_weight(table, row, weight_column)
            rows[key].append((values, weight))
    return _StatisticsFile(
        name=path.name,
        weights={key: _merge_rows(rows_of_key) for key, rows_of_key in rows.items()},
        row_counts=row_counts,
        weighting=f"by {weight_name}" if has_weights else f"equally, for lack of {weight_name}",
        column_notes=table.unused_columns_notes(PUBLISHED_COLUMNS),
    )


def _merge_rows(rows: list[tuple[Values, float]]) -> dict[Values, float]:
    """Sort the rows and merge the equal ones. A row of no weight counts only if all are so."""
    weighted_rows = [(values, weight) for values, weight in rows if weight > 0]
    weights: dict[Values, list[float]] = defaultdict(list)
    for values, weight in sorted(weighted_rows or rows):
        weights[values].append(weight or 1.0)
    if len(weights) == 1:  # a weight of one leaves the values exactly as they are
        return dict.fromkeys(weights, 1.0)
    return {values: fsum(parts) for values, parts in weights.items()}


def keyed_rows(table: CsvTable, by_function: bool) -> Iterator[tuple[FunctionKey, list[str]]]:
    [app_column] = table.columns("HashApp")
    function_column = table.columns("HashFunction")[0] if by_function else None
    for row in table.rows():
        if table.rows_read > MAX_LISTED_FUNCTIONS:
            raise table.error(f"over the limit of {MAX_LISTED_FUNCTIONS:,} rows in a file")
        app = read_id(table, row[app_column])
        function = "" if function_column is None else read_id(table, row[function_column])
        yield FunctionKey(app, function), row


def _parse_duration_ms(table: CsvTable, row: list[str], column: int) -> float:
    duration_ms = table.large_number(row, column, "milliseconds", signed=True)
    if abs(duration_ms) > MAX_SECONDS * 1e3:
        raise table.error(f"{table.header[column]} is over the limit of 30 days, in milliseconds")
    return duration_ms


def _parse_memory_mib(table: CsvTable, row: list[str], column: int) -> float:
    memory_mib = table.large_number(row, column, "megabytes")
    if memory_mib > MAX_MEMORY_MIB:
        raise table.error(f"{table.header[column]} is over the limit of 1Ti; it counts megabytes")
    return memory_mib


def _parse_weight(table: CsvTable, row: list[str], column: int) -> float:
    weight = table.large_number(row, column, "a number of measurements")
    if weight > MAX_WEIGHT or 0 < weight < 1 / MAX_WEIGHT:
        raise table.error(f"{table.header[column]} must be a number of measurements, not {weight}")
    return weight
