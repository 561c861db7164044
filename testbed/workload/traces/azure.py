"""What the two Azure formats share: they name functions by hashes, and come with no code."""

import re
from collections.abc import Collection, Iterable
from math import ceil
from typing import NamedTuple

from testbed.functions.package import DEFAULT_MEMORY, DEFAULT_TIMEOUT, MAX_TIMEOUT, check_name
from testbed.util.constants import GIB
from testbed.util.errors import BadInputError
from testbed.util.quantities import Duration, Size
from testbed.util.text import format_list
from testbed.workload.schema import FunctionEntry, TraceEntry
from testbed.workload.traces.loaded import count_notes
from testbed.workload.traces.table import MAX_SHOWN_CHARS, CsvTable

HASH = re.compile(r"[0-9a-fA-F]{64}")
SHORT_HASH_CHARS = 8
MAX_LISTED_FUNCTIONS = 500_000  # a published day has about a tenth of this
TIMEOUT_FACTOR = 2  # a function's timeout is this many times its longest call


class FunctionKey(NamedTuple):
    """Identifies a function, whose own id is unique only within its app."""

    app: str
    function: str  # empty in the key of a whole app

    @property
    def short_ids(self) -> tuple[str, str]:
        return _shorten(self.app), _shorten(self.function)

    @property
    def name(self) -> str:
        return "-".join(self.short_ids)


def read_id(table: CsvTable, cell: str) -> str:
    """Check the id of an app or a function, which becomes one half of the name APP-FUNCTION."""
    identifier = cell.strip()
    if HASH.fullmatch(identifier):
        return identifier.lower()
    try:
        check_name("app or function", identifier[:MAX_SHOWN_CHARS])
    except BadInputError as error:
        raise table.error(error) from None
    return identifier


def _shorten(identifier: str) -> str:
    return identifier[:SHORT_HASH_CHARS] if HASH.fullmatch(identifier) else identifier


def claim_name(table: CsvTable, key: FunctionKey, keys_by_name: dict[str, FunctionKey]) -> str:
    """Return the function's name. Two functions with one name would share their containers."""
    name = key.name
    owner = keys_by_name.setdefault(name, key)
    if owner != key:
        raise table.error(
            f"the functions {'/'.join(owner)} and {'/'.join(key)} would both be named {name}; "
            "change how one of their ids begins"
        )
    if len(keys_by_name) > MAX_LISTED_FUNCTIONS:
        raise table.error(f"over the limit of {MAX_LISTED_FUNCTIONS:,} functions in a file")
    return name


def override_notes(
    entry: TraceEntry, names: Iterable[str], known_functions: Collection[str]
) -> list[str]:
    if not entry.given_keys("memory", "init", "init_per_gib"):
        return []
    keys = format_list(["`memory`", "`init`", *entry.given_keys("init_per_gib")])
    note = f"The trace's {keys} do not apply to {{}} that the workload already defines."
    return count_notes({note: sum(name in known_functions for name in names)})


def synthetic_function(
    name: str, entry: TraceEntry, longest_call_s: float, traced_memory: Size | None = None
) -> FunctionEntry:
    """Define a synthetic function to stand in for a traced one, with time enough for its calls."""
    timeout_s = max(DEFAULT_TIMEOUT, ceil(TIMEOUT_FACTOR * longest_call_s))
    memory = entry.memory or traced_memory or DEFAULT_MEMORY
    return FunctionEntry(
        name,
        memory=memory,
        timeout=Duration(min(timeout_s, MAX_TIMEOUT)),
        init=_init_for(memory, entry),
    )


def _init_for(memory: Size, entry: TraceEntry) -> Duration | None:
    if not entry.init_per_gib:
        return entry.init
    init_s = (entry.init or 0) + entry.init_per_gib * memory / GIB
    return Duration(round(init_s, 6))
