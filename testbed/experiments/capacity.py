"""Warns that a live run is too large for this machine, and suggests a slice that would fit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from math import ceil
from random import Random

from testbed.api.status import EngineInfo
from testbed.util.constants import GIB
from testbed.util.errors import BadInputError
from testbed.workload.arrivals import Arrival
from testbed.workload.call_graph import expected_calls
from testbed.workload.loader import Workload
from testbed.workload.schedule import draw_arrivals
from testbed.workload.schema import FunctionEntry, TraceEntry
from testbed.workload.traces.selection import sample_functions

MAX_LIVE_REQUESTS = 1_000_000
MAX_LENGTH_S = 3600
SUGGESTED_LENGTH_S = 300
# These are about half of what a modest core manages, since the engine, Locust and the testbed
# share the cores. Each function that is called may need several launches.
CALLS_PER_SECOND_PER_CORE = 250
FUNCTIONS_PER_MINUTE_PER_CORE = 50


def check_capacity(workload: Workload, engine: EngineInfo, seed: int) -> str | None:
    """Return a warning if a trace would overload the machine. Past the hard limit, raise."""
    requests = expected_calls(workload.file, workload.traces)
    if requests > MAX_LIVE_REQUESTS:
        raise BadInputError(
            f"{workload.name} has {requests:,.0f} requests, over the limit of "
            f"{MAX_LIVE_REQUESTS:,} for a live run; {_advice(workload, engine)}"
        )
    if not workload.traces:
        return None
    overloads = list(_overloads(draw_arrivals(workload, seed), workload, engine))
    if not overloads:
        return None
    problem = f"{workload.name} is too much for a live run here: {'; '.join(overloads)}"
    return f"{problem}.\n{_advice(workload, engine).capitalize()}"


def _overloads(
    arrivals: Iterable[Arrival], workload: Workload, engine: EngineInfo
) -> Iterator[str]:
    """Describe each way in which these arrivals are too much for the engine."""
    functions = {function.name: function for function in workload.file.functions}
    calls_by_second: Counter[int] = Counter()
    functions_by_minute: dict[int, set[str]] = defaultdict(set)
    byte_s_by_minute: dict[int, float] = defaultdict(float)
    for arrival in arrivals:
        function = functions[arrival.function]
        first_minute = int(arrival.at_s // 60)
        calls_by_second[int(arrival.at_s)] += 1
        functions_by_minute[first_minute].add(arrival.function)
        end_s = arrival.at_s + _run_time_s(arrival, function)
        memory_per_call = function.memory / (function.concurrency or 1)
        for minute in range(first_minute, ceil(end_s / 60)):
            busy_s = min(end_s, 60 * (minute + 1)) - max(arrival.at_s, 60 * minute)
            byte_s_by_minute[minute] += memory_per_call * busy_s

    length_s = max(calls_by_second, default=0)
    if length_s > MAX_LENGTH_S:
        yield f"it lasts {length_s / 3600:.1f} hours"

    peak_rate = max(calls_by_second.values(), default=0)
    max_rate = CALLS_PER_SECOND_PER_CORE * engine.cores
    if peak_rate > max_rate:
        yield f"it peaks at {peak_rate:,} calls a second, and about {max_rate:,} can be sent"

    if workload.platform_costs is not None:  # Emulated launches are cheap, and so is their memory.
        return

    peak_functions = max((len(names) for names in functions_by_minute.values()), default=0)
    max_functions = FUNCTIONS_PER_MINUTE_PER_CORE * engine.cores
    if peak_functions > max_functions:
        yield (
            f"it calls {peak_functions:,} functions in one minute, "
            f"and the engine keeps up with {max_functions:,}"
        )

    peak_bytes = max(byte_s_by_minute.values(), default=0) / 60
    max_bytes = min(engine.memory, workload.file.cluster.total_memory)
    if peak_bytes > max_bytes:
        yield f"its busiest minute needs {peak_bytes / GIB:,.1f} GiB, of {max_bytes / GIB:,.1f}"


def _run_time_s(arrival: Arrival, function: FunctionEntry) -> float:
    sleep_s = arrival.duration_s
    if sleep_s is None:
        sleep_s = function.run or 0
    return min(sleep_s + (function.compute or 0), function.timeout)


def _advice(workload: Workload, engine: EngineInfo) -> str:
    traces = workload.traces
    if traces:
        largest = max(traces, key=lambda position: traces[position].size)
        settings = _slice_that_fits(workload, largest, engine)
        if settings:
            flags = " ".join(f"--set load.{largest}.{setting}" for setting in settings)
            return f"use --sim, or a slice that fits: {flags}"
    return "use --sim, or lower the load"


def _slice_that_fits(workload: Workload, position: int, engine: EngineInfo) -> list[str]:
    """Take the trace's first few minutes, and halve its functions until the rest fits.

    The result is the settings that select the slice, or nothing if no slice fits.
    """
    entry = workload.file.load[position]
    assert isinstance(entry, TraceEntry)
    available_s = entry.window_s[1] - entry.skip
    trace_minutes = ceil(min(SUGGESTED_LENGTH_S * entry.speedup, available_s) / 60)
    if entry.given_keys("min_calls", "max_calls") and 60 * trace_minutes != available_s:
        return []  # These keys would choose other functions in a shorter window.
    replay_s = 60 * trace_minutes / entry.speedup
    replay = workload.traces[position].replay(Random(0))
    arrivals = list(takewhile(lambda arrival: arrival.at_s < replay_s, replay))

    functions = {arrival.function for arrival in arrivals}
    sample_size = len(functions)
    while sample_size:
        sample = sample_functions(functions, sample_size, entry.sample_seed)
        sampled_arrivals = (arrival for arrival in arrivals if arrival.function in sample)
        if not any(_overloads(sampled_arrivals, workload, engine)):
            return [f"duration={trace_minutes}m", f"sample={sample_size}"]
        sample_size //= 2
    return []
