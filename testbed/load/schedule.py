"""Draws a workload's arrivals from the seed, in order of time and one at a time."""

from collections.abc import Iterator
from heapq import merge
from operator import attrgetter
from random import Random

import msgspec

from testbed.load.exchange import Arrival
from testbed.load.patterns import Pattern
from testbed.load.workload import Workload


def draw_arrivals(workload: Workload, seed: int) -> Iterator[Arrival]:
    streams = []
    for position, entry in enumerate(workload.file.load):
        # A generator for each entry, so that changing one leaves the others as they were.
        random = Random(f"{seed}/{position}")
        if isinstance(entry, Pattern):
            streams.append(_draw(entry, random))
        else:
            streams.append(_replay(workload.traces[position].replay(random), workload))
    return iter(merge(*streams, key=attrgetter("at_s")))


def draw_schedule(workload: Workload, seed: int) -> list[Arrival]:
    return list(draw_arrivals(workload, seed))


def end_of_load(workload: Workload, last_arrival_s: float) -> float:
    patterns = (entry for entry in workload.file.load if isinstance(entry, Pattern))
    return max([last_arrival_s, *(entry.start + entry.duration for entry in patterns)])


def _draw(entry: Pattern, random: Random) -> Iterator[Arrival]:
    data = msgspec.json.encode(entry.data)
    for at_s in sorted(entry.times(random)):
        yield Arrival(entry.start + at_s, entry.function, data)


def _replay(calls: Iterator[Arrival], workload: Workload) -> Iterator[Arrival]:
    """A function with code takes as long as it takes."""
    synthetic = workload.synthetic_functions
    return (it if it.function in synthetic else Arrival(it.at_s, it.function) for it in calls)
