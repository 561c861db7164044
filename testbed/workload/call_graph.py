"""Checks the `calls` of synthetic functions, and counts the calls that they and timers add.

A loop is allowed, since the core stops it, by its depth or by its number of calls. But fan-outs
multiply, so a few lines can stand for more calls than could ever be made.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from testbed.functions.timers import times_in_run
from testbed.scheduling.core.chains.lineage import MAX_CALLS_IN_LOOPS, MAX_DEPTH
from testbed.util.errors import did_you_mean
from testbed.util.yaml_file import YamlFile
from testbed.workload.patterns import Pattern
from testbed.workload.schema import MAX_REQUESTS, FunctionEntry, WorkloadFile
from testbed.workload.traces.loaded import LoadedTrace, PerCallTrace
from testbed.workload.traces.per_minute import MINUTE_S, PerMinuteTrace
from testbed.workload.traces.recorded import RecordedTrace

TIMER_CALLS_COUNTED = 1000  # A timer's later calls are assumed to come at the same rate.

Traces = Mapping[int, LoadedTrace]  # by position in `load`


class _Tree(NamedTuple):
    calls: int  # including the first
    is_too_deep: bool  # so its first call fails


class CallGraph:
    """Holds which functions call which, and the size of each tree that it has worked out."""

    def __init__(self, functions: Iterable[FunctionEntry]) -> None:
        self._calls = {function.name: function.calls for function in functions if function.calls}
        self._trees: dict[tuple[str, int], _Tree] = {}  # by function and depth
        self._sizes_within: dict[tuple[str, int], int] = {}  # by function and levels

    def callees_of(self, callers: Iterable[str]) -> set[str]:
        """The functions that these call, directly or through others."""
        callees: set[str] = set()
        unvisited = list(callers)
        while unvisited:
            named = {entry.function for entry in self._calls.get(unvisited.pop(), [])}
            unvisited += named - callees
            callees |= named
        return callees

    def tree_size(self, function: str) -> int:
        """The most calls that one call to the function leads to, counting itself."""
        size = self._tree(function, depth=1).calls
        if size <= MAX_CALLS_IN_LOOPS:
            return size
        # With more levels than there are functions, every call is in a loop. The core runs only so
        # many of those, each of which may still try to make its own calls.
        functions = {function} | self.callees_of([function])
        before_loops = self._size_within(function, min(len(functions), MAX_DEPTH))
        most_direct_calls = max(self._size_within(name, levels=1) - 1 for name in functions)
        return min(size, before_loops + MAX_CALLS_IN_LOOPS * most_direct_calls)

    def _size_within(self, function: str, levels: int) -> int:
        """Count a call, and its descendants down to so many levels below it."""
        if (function, levels) not in self._sizes_within:
            entries = self._calls.get(function, []) if levels else []
            sizes = [call.count * self._size_within(call.function, levels - 1) for call in entries]
            self._sizes_within[function, levels] = 1 + sum(sizes)
        return self._sizes_within[function, levels]

    def _tree(self, function: str, depth: int) -> _Tree:
        if depth > MAX_DEPTH:
            return _Tree(1, is_too_deep=True)
        if (function, depth) not in self._trees:
            self._trees[function, depth] = self._count_tree(function, depth)
        return self._trees[function, depth]

    def _count_tree(self, function: str, depth: int) -> _Tree:
        calls = 1
        for entry in self._calls.get(function, []):
            child = self._tree(entry.function, depth + 1)
            calls += entry.count * child.calls
            is_refused = depth == MAX_DEPTH
            if is_refused or (entry.wait and child.is_too_deep):  # It makes no more calls.
                return _Tree(calls, is_too_deep=True)
        return _Tree(calls, is_too_deep=False)


def has_timer(function: FunctionEntry) -> bool:
    return function.every is not None or bool(function.cron)


def check_calls(source: YamlFile, file: WorkloadFile, traces: Traces) -> None:
    """Call this once the traces have added their functions to `file`."""
    if not any(function.calls or has_timer(function) for function in file.functions):
        return
    names = {function.name for function in file.functions}
    graph = CallGraph(file.functions)
    for position, function in enumerate(file.functions):
        keys = ("functions", position, "calls")
        if function.calls and not function.is_synthetic:
            problem = (
                f"{function.name} runs its own code, so it cannot have `calls`; "
                "the code can call other functions through $TESTBED_URL"
            )
            raise source.error(keys, problem)
        for number, entry in enumerate(function.calls or []):
            if entry.function not in names:
                raise source.error([*keys, number], did_you_mean("function", entry.function, names))
        if graph.tree_size(function.name) > MAX_REQUESTS:
            problem = (
                f"one call to {function.name} could lead to over {MAX_REQUESTS:,} more, which is "
                "the limit; counts multiply along a chain, so lower a `count` or break the loop"
            )
            raise source.error(keys, problem)

    total = expected_calls(file, traces)
    if total > MAX_REQUESTS:
        problem = (
            f"with the calls that functions and timers make, the load could come to {total:,.0f} "
            f"requests, over the limit of {MAX_REQUESTS:,}; shorten it, lower a `count`, "
            "or slow a timer"
        )
        raise source.error(["load"], problem)


def expected_calls(file: WorkloadFile, traces: Traces) -> float:
    """How many calls of every origin a run will have. For a loop, it is an upper bound."""
    graph = CallGraph(file.functions)
    calls = 0.0
    length_s = 0.0
    for position, entry in enumerate(file.load):
        if isinstance(entry, Pattern):
            calls += entry.expected_calls() * graph.tree_size(entry.function)
            length_s = max(length_s, entry.latest_arrival_s())
        else:
            trace_calls, trace_length_s = _calls_and_length_of(traces[position], graph)
            calls += trace_calls
            length_s = max(length_s, trace_length_s)
    for function in filter(has_timer, file.functions):
        calls += _timer_calls(function, length_s) * graph.tree_size(function.name)
    return calls


def _calls_and_length_of(trace: LoadedTrace, graph: CallGraph) -> tuple[int, float]:
    if isinstance(trace, PerCallTrace):
        counts = Counter(call.function for call in trace.calls)
        length_s = max((call.at_s for call in trace.calls), default=0.0)
    elif isinstance(trace, PerMinuteTrace):
        functions = trace.counted_functions
        counts = Counter({function.name: sum(function.calls_per_minute) for function in functions})
        minutes = max((len(function.calls_per_minute) for function in functions), default=0)
        length_s = minutes * MINUTE_S / trace.speedup
    else:  # A recorded call makes its recorded calls, whatever its function states.
        assert isinstance(trace, RecordedTrace)
        return trace.size, trace.length_s
    return sum(count * graph.tree_size(name) for name, count in counts.items()), length_s


def _timer_calls(function: FunctionEntry, length_s: float) -> float:
    times_s = times_in_run(function.every, function.cron or "", length_s)
    first_times_s = list(islice(times_s, TIMER_CALLS_COUNTED))
    if len(first_times_s) < TIMER_CALLS_COUNTED:
        return len(first_times_s)
    return TIMER_CALLS_COUNTED * length_s / first_times_s[-1]
