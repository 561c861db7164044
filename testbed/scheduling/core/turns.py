"""Which pending queues are worth another try, and in what order they get it.

Freed memory gives every cluster-wide queue another try, and thousands may wait. Yet the first of
them usually takes the memory, or shows that it is too little for any. So they are not listed or
sorted unless a policy reads them all.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from heapq import heapify, heappop, heappush
from math import inf
from sys import maxsize
from typing import Any

from testbed.scheduling.core.model import Cluster, Invoker, Queue
from testbed.scheduling.core.pending import Turn

# As tickets, these come before and after any that `PendingQueues` gives.
BEFORE_ALL = -maxsize
AFTER_ALL = maxsize


class Dirty:
    """What is worth another try: cluster-wide queues, and invokers, which stand for their queues.

    Of two queues that have waited equally long, the one that became dirty first goes first.
    """

    __slots__ = ("_cluster", "has_all", "tickets")

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.tickets: dict[Invoker | Queue, int] = {}
        self.has_all = False  # every pending cluster-wide queue is dirty, with or without a ticket

    def add_invoker(self, invoker: Invoker) -> None:
        offset = AFTER_ALL if self.has_all else BEFORE_ALL
        self.tickets.setdefault(invoker, len(self.tickets) + offset)

    def add_queue(self, queue: Queue) -> None:
        """Add a cluster-wide queue that is pending."""
        if self.has_all:
            self.tickets.setdefault(queue, self._cluster.pending_queues.turns[queue][1])
        else:
            self.tickets.setdefault(queue, len(self.tickets) + BEFORE_ALL)

    def clear(self) -> None:
        self.tickets.clear()
        self.has_all = False

    def split(self) -> tuple[Sequence[Queue], Queue | None]:
        """The queues that are ahead of the first that can serve, by longest wait, and that one."""
        turns = self._ticketed_turns()
        if not turns and not self.has_all:
            return (), None
        turns.sort()
        # Only a queue that has changed can serve, and it has a ticket.
        serving = None
        for position, turn in enumerate(turns):
            if turn[2].can_serve:
                serving = turn
                del turns[position:]
                break
        can_serve = serving[2] if serving else None
        if self.has_all and self._cluster.pending_queues:
            return QueuesInTurn(self._cluster, turns, self.tickets, serving), can_serve
        return [turn[2] for turn in turns], can_serve

    def by_priority(self) -> list[Queue]:
        """All the queues whose turn it is, by priority and then by longest wait."""
        pending = self._cluster.pending_queues
        tickets: dict[Queue, int] = {}
        if self.has_all:
            tickets = {queue: ticket for _, ticket, queue in pending.turns.values()}
        for dirty, ticket in self.tickets.items():
            if isinstance(dirty, Queue):
                if dirty in pending:
                    tickets[dirty] = ticket
            elif dirty.pending_queues:
                tickets[min(dirty.pending_queues, key=Queue.rank)] = ticket
        return sorted(tickets, key=lambda queue: (queue.rank(), tickets[queue]))

    def _ticketed_turns(self) -> list[Turn[Queue]]:
        """Only the first of an invoker's queues has a turn.

        Otherwise small functions would keep taking the memory that a large one waits for. A
        cluster-wide queue holds up no other.
        """
        pending = self._cluster.pending_queues
        turns = []
        for dirty, ticket in self.tickets.items():
            if isinstance(dirty, Queue):
                if dirty in pending:
                    turns.append((pending[dirty], ticket, dirty))
            elif dirty.pending_queues:
                since, _, first = dirty.pending_queues.first()
                turns.append((since, ticket, first))
        return turns


class QueuesInTurn(Sequence[Queue]):
    """Every pending queue whose turn comes before `end`. It is valid until the cluster changes."""

    def __init__(
        self,
        cluster: Cluster,
        ticketed: list[Turn[Queue]],
        tickets: dict[Invoker | Queue, int],
        end: Turn[Queue] | None,
    ) -> None:
        self._cluster = cluster
        self._pending = cluster.pending_queues
        self._ticketed = ticketed  # in order; these replace the turns that `_pending` has for them
        self._tickets = tickets
        self._end = end

    @cached_property
    def _queues(self) -> list[Queue]:
        turns = self._ticketed.copy()
        for line in self._pending.lines.values():
            turns += [turn for turn in line if turn[2] not in self._tickets]
        turns.sort()
        return [turn[2] for turn in turns if self._end is None or turn < self._end]

    def __getitem__(self, index: Any) -> Any:
        return self._queues[index]

    def __len__(self) -> int:
        return len(self._queues)

    def __iter__(self) -> Iterator[Queue]:
        return iter(self._queues)

    def __bool__(self) -> bool:
        return self._end is None or bool(self._ticketed) or any(self.worth_trying())

    def __contains__(self, queue: object) -> bool:
        if not isinstance(queue, Queue):
            return False
        if queue in self._tickets or queue not in self._pending:
            return any(turn[2] is queue for turn in self._ticketed)
        return self._end is None or self._pending.turns[queue] < self._end

    def worth_trying(self) -> Iterator[Queue]:
        """Merge the lines, and drop each line as soon as its functions are known not to fit."""
        # A line's key is its functions' memory. Line 0 has the ticketed queues, of any size.
        lines = {0: self._ticketed, **self._pending.lines}
        heads = [(line[0], memory, 0) for memory, line in lines.items() if line]
        heapify(heads)
        too_large = inf
        while heads:
            turn, line_memory, position = heappop(heads)
            if self._end is not None and turn >= self._end:
                return
            if position + 1 < len(lines[line_memory]):
                heappush(heads, (lines[line_memory][position + 1], line_memory, position + 1))
            queue = turn[2]
            function = queue.function
            is_repeat = line_memory != 0 and queue in self._tickets
            if is_repeat or function.spec.memory >= too_large:
                continue
            yield queue
            # A function does not evict its own containers, but another might.
            could_use_any_memory = queue.invoker is None and not function.available
            if could_use_any_memory and self._cluster.placement.needs_only_memory(function):
                too_large = function.spec.memory
                heads = [head for head in heads if head[1] < too_large]
                heapify(heads)


def worth_trying(queues: Sequence[Queue]) -> Iterable[Queue]:
    """For a `place` that goes through its queues until one has room, free or by eviction.

    Going on to the next queue means that the previous one had no room. So any queue that needs as
    much memory may be left out.
    """
    return queues.worth_trying() if isinstance(queues, QueuesInTurn) else queues
