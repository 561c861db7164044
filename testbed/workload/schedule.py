"""Draws a workload's arrivals from a seed. The same seed always gives the same arrivals."""

import heapq
from collections.abc import Iterator
from itertools import cycle, zip_longest
from operator import attrgetter
from random import Random

from testbed.workload.arrivals import Arrival, HttpRequest
from testbed.workload.loader import Workload
from testbed.workload.patterns import Pattern
from testbed.workload.traces.recorded import RecordedTrace

Content = tuple[bytes, HttpRequest | None]  # a call's payload, and any request that carries it


def draw_arrivals(workload: Workload, seed: int) -> Iterator[Arrival]:
    """Yield the arrivals in order of time. Only a pattern's times are held in memory."""
    streams = []
    for position, entry in enumerate(workload.file.load):
        # Each entry has its own random generator, so changing one entry does not affect the others.
        random = Random(f"{seed}/{position}")
        contents = cycle(_contents_of(workload, position))
        if isinstance(entry, Pattern):
            stream = _pattern_arrivals(entry, position, random, contents)
        elif isinstance(workload.traces[position], RecordedTrace):
            stream = workload.traces[position].replay(random)
        else:
            calls = workload.traces[position].replay(random)
            stream = _trace_arrivals(calls, workload.synthetic_functions, contents)
        streams.append(stream)
    return iter(heapq.merge(*streams, key=attrgetter("at_s")))


def draw_schedule(workload: Workload, seed: int) -> list[Arrival]:
    return list(draw_arrivals(workload, seed))


def end_of_load_s(workload: Workload, last_arrival_s: float) -> float:
    """Return when the load ends, in seconds. It may last beyond its last arrival."""
    patterns = [entry for entry in workload.file.load if isinstance(entry, Pattern)]
    pattern_ends_s = [pattern.start + pattern.duration for pattern in patterns]
    recorded_ends_s = [trace.length_s for trace in workload.recordings]
    return max([last_arrival_s, *pattern_ends_s, *recorded_ends_s])


def _contents_of(workload: Workload, position: int) -> list[Content]:
    payloads = workload.payloads[position]
    requests = [loaded.request for loaded in workload.http_requests.get(position, [])]
    return list(zip_longest(payloads, requests))


def _pattern_arrivals(
    pattern: Pattern, position: int, random: Random, contents: Iterator[Content]
) -> Iterator[Arrival]:
    start_s = float(pattern.start)
    offsets_s = sorted(pattern.times(random))
    gangs = pattern.gangs(position)
    for offset_s, (payload, http), gang in zip(offsets_s, contents, gangs, strict=False):
        yield Arrival(start_s + offset_s, pattern.function, payload, None, gang, http)


def _trace_arrivals(
    calls: Iterator[Arrival], synthetic_functions: set[str], contents: Iterator[Content]
) -> Iterator[Arrival]:
    """Only a synthetic function can be told a trace's duration. Other calls carry a payload."""
    for call in calls:
        if call.duration_s is not None and call.function in synthetic_functions:
            yield call
        else:
            payload, http = next(contents)
            yield Arrival(call.at_s, call.function, payload, http=http)
