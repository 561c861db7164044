"""Chooses a trace's functions: first by their calls and triggers, and then a sample of those."""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from math import inf

from testbed.util.errors import BadInputError
from testbed.util.text import format_list, plural
from testbed.workload.schema import TraceEntry

FILTER_KEYS = ("min_calls", "max_calls", "triggers")


def keeps_every_function(entry: TraceEntry) -> bool:
    return not entry.given_keys(*FILTER_KEYS, "sample")


def choose_functions(
    entry: TraceEntry, calls: Mapping[str, int], triggers: Mapping[str, str] | None = None
) -> tuple[set[str], list[str]]:
    """Return the chosen names, and notes. `calls` counts each function's calls in the window."""
    if triggers is not None and entry.triggers is not None:
        calls = _with_listed_triggers(entry, calls, triggers)
    matching = _within_call_limits(entry, calls)
    if entry.sample is None:
        return matching, []
    chosen = sample_functions(matching, entry.sample, entry.sample_seed)
    return chosen, _sample_notes(entry, len(matching))


def _with_listed_triggers(
    entry: TraceEntry, calls: Mapping[str, int], triggers: Mapping[str, str]
) -> dict[str, int]:
    wanted = entry.listed_triggers
    matching = {name: count for name, count in calls.items() if triggers[name] in wanted}
    if not matching:
        present = format_list(sorted(set(triggers.values()) - {""}), most=10) or "none"
        raise BadInputError(
            f"`triggers` leaves no function of {entry.trace}; those in its window have {present}"
        )
    return matching


def _within_call_limits(entry: TraceEntry, calls: Mapping[str, int]) -> set[str]:
    fewest = entry.min_calls or 0
    most = inf if entry.max_calls is None else entry.max_calls
    matching = {name for name, count in calls.items() if fewest <= count <= most}
    if calls and not matching:
        keys = format_list(entry.given_keys(*FILTER_KEYS))
        raise BadInputError(
            f"no function of {entry.trace} meets {keys}; those to choose from have "
            f"{min(calls.values()):,} to {max(calls.values()):,} calls in the window"
        )
    return matching


def sample_functions(functions: Iterable[str], size: int, seed: int) -> set[str]:
    """Choose `size` functions by a hash of each name.

    The order of the rows therefore does not matter, and a larger sample contains a smaller one.
    """

    def rank(function: str) -> bytes:
        return sha256(f"{seed}/{function}".encode()).digest()

    return set(sorted(functions, key=rank)[:size])


def _sample_notes(entry: TraceEntry, functions: int) -> list[str]:
    if entry.sample is None or entry.sample <= functions:
        return []
    asked = f"`sample` asks for {entry.sample:,}"
    found = plural(functions, "function")
    if filters := entry.given_keys(*FILTER_KEYS):
        return [f"{asked}, but the window has only {found} within {format_list(filters)}."]
    return [f"{asked}, but the trace calls only {found} in its window."]
