"""Reads requests.csv into numpy arrays, because a run can have millions of rows."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from testbed.results.folder import read_in_blocks
from testbed.results.rows import CSV_HEADER, OK
from testbed.util.errors import BadInputError

SLOWEST_IN_REPORT = 6
RESTORE_ADVICE = "restore the original file, or repeat the run"
SPACE_BESIDE_COMMA = re.compile(r" +, *|, +")
QUOTED_EMPTY_CELL = re.compile(r',""(?=,)')
NUMBER_COLUMNS = (
    "intended_s",
    "queue_ms",
    "launch_ms",
    "init_ms",
    "run_ms",
    "wait_ms",
    "latency_ms",
    "lag_ms",
)
# The columns that are read, with their numpy types. "S3" keeps a word's first three letters, which
# saves memory and is enough to tell its values apart.
COLUMN_TYPES = {
    "id": "S24",
    "function": "O",
    "outcome": "S3",
    "cold_reason": "S3",
    "warmup": "S1",
    **dict.fromkeys(NUMBER_COLUMNS, "f8"),
}
CHAIN_COLUMN_TYPES = {"origin": "S1", "parent": "S24"}  # An older run lacks these.

FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]
RowIndexes = NDArray[np.intp]


@dataclass(frozen=True)
class RequestColumns:
    """The columns of requests.csv, as arrays with an item for each row. A missing number is NaN."""

    function_names: list[str]
    function_indexes: NDArray[np.int32]  # into `function_names`
    ids: NDArray[np.bytes_]
    parent_ids: NDArray[np.bytes_]  # empty for a request that has none
    of_load: BoolArray  # not made by a timer, a function or a retry
    counted: BoolArray  # not part of the warm-up
    were_ok: BoolArray
    were_cold: BoolArray
    intended_s: FloatArray
    queue_ms: FloatArray
    launch_ms: FloatArray
    init_ms: FloatArray
    run_ms: FloatArray
    wait_ms: FloatArray  # For a request of the load, it is the wait of its whole chain.
    latency_ms: FloatArray
    lag_ms: FloatArray

    @cached_property
    def succeeded(self) -> BoolArray:
        """The requests whose latency run.json sums up."""
        return self.of_load & self.counted & self.were_ok

    @cached_property
    def recorded(self) -> BoolArray:
        """The requests that the scheduler has a record of. Only the client saw the others."""
        return ~np.isnan(self.wait_ms)

    @cached_property
    def sent_s(self) -> FloatArray:
        return self.intended_s + np.nan_to_num(self.lag_ms) / 1e3

    @cached_property
    def answered_s(self) -> FloatArray:
        return self.intended_s + self.latency_ms / 1e3

    @cached_property
    def own_wait_ms(self) -> FloatArray:
        """The wait before a request ran, without the waits of the calls that it then made."""
        return self.latency_ms - self.run_ms

    @cached_property
    def has_chains(self) -> bool:
        return bool((self.parent_ids != b"").any())

    @cached_property
    def slowest_in_report(self) -> RowIndexes:
        return self.slowest(SLOWEST_IN_REPORT)

    @cached_property
    def slowest_chain(self) -> RowIndexes:
        """The slowest request that began a chain, if there is one."""
        if not self.has_chains:
            return np.empty(0, np.intp)
        began_chain = (self.parent_ids == b"") & np.isin(self.ids, self.parent_ids)
        return self.slowest(1, among=began_chain)

    def slowest(self, count: int, among: BoolArray | bool = True) -> RowIndexes:
        """Requests from the load come first, since their trees show the calls that they made."""
        measured = self.counted & self.recorded & among
        of_load = self._slowest_of(measured & self.of_load, count)
        others = self._slowest_of(measured & ~self.of_load, count)
        return np.concatenate([of_load, others])[:count]

    def _slowest_of(self, chosen: BoolArray, count: int) -> RowIndexes:
        rows = np.flatnonzero(chosen)
        # A stable sort of millions of rows would take seconds, so most are ruled out first.
        if len(rows) > count:
            latencies_ms = self.latency_ms[rows]
            threshold_ms = np.sort(latencies_ms)[-count]
            rows = rows[latencies_ms >= threshold_ms]
        slowest_first = np.argsort(-self.latency_ms[rows], kind="stable")
        return rows[slowest_first[:count]]

    def rows_in_trees_of(self, rows: list[int]) -> RowIndexes:
        """Every recorded request that is in the same tree of calls as one of these."""
        if not self.has_chains:
            return np.array(rows, np.intp)
        roots = self._root_rows()
        return np.flatnonzero(np.isin(roots, roots[rows]) & self.recorded)

    def _root_rows(self) -> RowIndexes:
        by_id = np.argsort(self.ids)
        places = np.searchsorted(self.ids, self.parent_ids, sorter=by_id)
        candidates = by_id[np.minimum(places, len(by_id) - 1)]
        has_parent = self.ids[candidates] == self.parent_ids
        ancestors = np.where(has_parent, candidates, np.arange(len(by_id)))
        for _ in range(len(by_id).bit_length()):  # Each pass doubles the generations spanned.
            ancestors = ancestors[ancestors]
        return ancestors

    def rows_with_id(self, request_id: str) -> RowIndexes:
        has_id = self.ids == request_id.encode(errors="replace")
        return np.flatnonzero(self.recorded & has_id)

    def id_of(self, row: int) -> str:
        return bytes(self.ids[row]).decode()


def read_requests(path: Path) -> RequestColumns:
    blocks = read_in_blocks(path)
    first_block = next(blocks, "").lstrip()
    header_line, _, first_rows = first_block.partition("\n")
    header = [name.strip(' "').lower() for name in header_line.split(",")]
    # A name gets the next free index when it is first looked up.
    index_by_function = defaultdict[str, int](count().__next__)
    try:
        _check_header(header)
        parsed_blocks = [
            _parse_block(block, header, index_by_function) for block in chain([first_rows], blocks)
        ]
    except ValueError as error:
        raise BadInputError(
            f"{path} is not as testbed wrote it: {error}; {RESTORE_ADVICE}"
        ) from None

    columns = {}
    for name in list(parsed_blocks[0]):
        # Taking the pieces out frees them, so that only one column is ever in memory twice.
        columns[name] = np.concatenate([block.pop(name) for block in parsed_blocks])
    # Someone may have sorted the file by another column. Comparing lengths puts r9 before r10.
    if (np.diff(columns["intended_s"]) < 0).any():
        ids = columns["ids"]
        order = np.lexsort((ids, np.char.str_len(ids), columns["intended_s"]))
        columns = {name: column[order] for name, column in columns.items()}
    return RequestColumns(function_names=list(index_by_function), **columns)


def _check_header(header: list[str]) -> None:
    if any(name not in header for name in COLUMN_TYPES):
        raise ValueError(f"its first line should be, with commas: {CSV_HEADER.decode().strip()}")


def _parse_block(
    block: str, header: list[str], index_by_function: dict[str, int]
) -> dict[str, NDArray[Any]]:
    """The arrays of a `RequestColumns`, for the rows of one block."""
    rows = _load_rows(block, header)
    if not np.isfinite(rows["intended_s"]).all():
        raise ValueError("a row has no intended_s")
    function_indexes = map(index_by_function.__getitem__, rows["function"])
    counted = rows["warmup"] != b"T"
    were_ok = rows["outcome"] == OK.encode()
    if not np.isfinite(rows["latency_ms"][counted & were_ok]).all():
        raise ValueError("a request that succeeded has no latency_ms")
    if _has_chain_columns(header):
        of_load = rows["origin"] == b"l"
        parent_ids = np.where(rows["parent"] == b"nan", b"", rows["parent"])
    else:
        of_load = np.ones(len(rows), np.bool_)
        parent_ids = np.zeros(len(rows), "S1")
    return {
        "function_indexes": np.fromiter(function_indexes, np.int32),
        "ids": _narrowed(rows["id"]),
        "parent_ids": _narrowed(parent_ids),
        "of_load": of_load,
        "counted": counted,
        "were_ok": were_ok,
        "were_cold": rows["cold_reason"] != b"nan",
        **{name: rows[name].copy() for name in NUMBER_COLUMNS},
    }


def _has_chain_columns(header: list[str]) -> bool:
    return all(name in header for name in CHAIN_COLUMN_TYPES)


def _narrowed(ids: NDArray[np.bytes_]) -> NDArray[np.bytes_]:
    longest = np.char.str_len(ids).max(initial=1)
    return ids.astype(f"S{longest}")


def _tidy(block: str) -> str:
    """Undo what editors and spreadsheets add: blank rows, spaces, and quotes around nothing."""
    if " " in block:
        block = SPACE_BESIDE_COMMA.sub(",", block)
    if '""' in block:
        block = QUOTED_EMPTY_CELL.sub(",", block)
    return "\n".join([line.strip() for line in block.split("\n") if line.strip(', "\t')])


def _load_rows(block: str, header: list[str]) -> NDArray[Any]:
    # numpy reads four times as fast as the csv module, but it refuses an empty cell as a number.
    # Adjacent empty cells share a comma, so filling them all takes two passes.
    filled = _tidy(block).replace(",,", ",nan,").replace(",,", ",nan,")
    lines = filled.splitlines()
    types = dict(COLUMN_TYPES)
    if _has_chain_columns(header):
        types.update(CHAIN_COLUMN_TYPES)
    row_type = np.dtype(list(types.items()))
    if not lines:
        return np.empty(0, row_type)
    positions = [header.index(name) for name in types]
    return np.loadtxt(
        lines, row_type, comments=None, delimiter=",", usecols=positions, ndmin=1, quotechar='"'
    )
