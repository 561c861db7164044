"""Finds a function's containers by when they lived, since a long run has thousands of them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import inf
from operator import attrgetter

from testbed.observability.history import ContainerHistory
from testbed.scheduling.core.lifecycle import LIVE

BLOCK_SIZE = 32  # A search skips this many containers at once, if all of them have ended.

removed_at = attrgetter("removed_at")


class Lifetimes:
    """An index of one function's containers, which are given oldest first."""

    def __init__(self, containers: Sequence[ContainerHistory]) -> None:
        self._containers = containers
        launch_times = (container.times[0] for container in containers)
        self._latest_launches = list(accumulate(launch_times, max))  # sorted, for bisecting
        self._ends = list(map(_ended_at, containers))
        self._block_ends = [
            max(self._ends[first : first + BLOCK_SIZE])
            for first in range(0, len(containers), BLOCK_SIZE)
        ]
        # By reason, and under None for any reason. Of those removed at once, the oldest is last.
        self._removed = defaultdict[str | None, list[ContainerHistory]](list)
        newest_first = reversed(containers)
        for container in sorted(newest_first, key=removed_at):
            self._removed[None].append(container)
            self._removed[container.removal_reason].append(container)

    def overlapping(self, start: float, end: float) -> Iterator[ContainerHistory]:
        """Those that were launched by `end` and had not ended before `start`, oldest first."""
        launched = bisect_right(self._latest_launches, end)
        for first, block_end in zip(range(0, launched, BLOCK_SIZE), self._block_ends, strict=False):
            if block_end < start:
                continue
            for position in range(first, min(first + BLOCK_SIZE, launched)):
                if self._ends[position] >= start:
                    yield self._containers[position]

    def last_removed(self, until: float, reason: str | None) -> ContainerHistory | None:
        """The last container removed by that time for this reason. None stands for any reason."""
        removed = self._removed[reason]
        count = bisect_right(removed, until, key=removed_at)
        return removed[count - 1] if count else None


def _ended_at(container: ContainerHistory) -> float:
    return inf if container.phases[-1] in LIVE else container.times[-1]
