"""Small statistical tools for `adaptive`, which know nothing of the cluster."""

from bisect import bisect
from collections.abc import Iterable
from heapq import heapreplace
from itertools import accumulate
from math import inf
from typing import NamedTuple

from testbed.scheduling.policies.adaptive.gaps import MIN_GAP_S


class EmpiricalDistribution:
    """Past durations, from which to predict how much longer a run or a pause will last."""

    def __init__(self, durations_s: Iterable[float]) -> None:
        self._sorted_s = sorted(durations_s)
        self._prefix_sums_s = list(accumulate(self._sorted_s, initial=0.0))

    def beyond(self, elapsed_s: float) -> tuple[int, float]:
        """How many durations exceed `elapsed_s`, and by how many seconds in total."""
        shorter = bisect(self._sorted_s, elapsed_s)
        longer = len(self._sorted_s) - shorter
        sum_of_longer_s = self._prefix_sums_s[-1] - self._prefix_sums_s[shorter]
        return longer, sum_of_longer_s - longer * elapsed_s


class DecayingCount:
    """Roughly how many events happened in the last `window_s`. It fades slowly once they stop."""

    def __init__(self, window_s: float) -> None:
        self._window_s = window_s
        self._count = 0.0
        self._counted_at = 0.0

    def add(self, now: float) -> None:
        self._count = self.at(now) + 1
        self._counted_at = now

    def at(self, now: float) -> float:
        return self._count * self._window_s / (self._window_s + now - self._counted_at)


class Replay(NamedTuple):
    wait_s: float  # of all the calls
    bursts: int  # how many separate times calls had to wait


def replay(calls: Iterable[tuple[float, float]], free_at: Iterable[float]) -> Replay:
    """Serves calls in order, each by the first container to be free.

    A call is its arrival time and its run time. `free_at` has one time for each container.
    """
    heap = sorted(free_at)
    total_wait_s = 0.0
    bursts = 0
    burst_ends_at = -inf
    for arrived_at, run_s in calls:
        starts_at = heap[0]
        if starts_at > arrived_at:
            total_wait_s += starts_at - arrived_at
            if arrived_at > burst_ends_at:
                bursts += 1
            burst_ends_at = starts_at + MIN_GAP_S
        else:
            starts_at = arrived_at
        heapreplace(heap, starts_at + run_s)
    return Replay(total_wait_s, bursts)
