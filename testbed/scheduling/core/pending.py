"""Pending queues, kept in the order of their turns so that no event has to sort them."""

from bisect import bisect_left, insort
from itertools import count
from typing import TypeAlias, TypeVar

Q = TypeVar("Q")  # the model's `Queue`

# Since when a queue has waited, a ticket that breaks ties, and the queue. The lowest goes first.
Turn: TypeAlias = tuple[float, int, Q]


class PendingQueues(dict[Q, float]):
    """Each pending queue, with its `uncovered_since`. Only `put` and `discard` may change it."""

    __slots__ = ("_tickets", "lines", "turns")

    def __init__(self) -> None:
        self.turns: dict[Q, Turn[Q]] = {}
        # The turns in order, for each amount of memory that a function needs. No line is empty.
        self.lines: dict[int, list[Turn[Q]]] = {}
        self._tickets = count()

    def put(self, queue: Q, since: float, memory: int) -> None:
        """A queue that is pending already keeps its ticket."""
        old = self.turns.get(queue)
        if old is not None and old[0] == since:
            return
        line = self.lines.setdefault(memory, [])
        if old is None:
            ticket = next(self._tickets)
        else:
            ticket = old[1]
            del line[bisect_left(line, old)]
        turn = (since, ticket, queue)
        insort(line, turn)
        self.turns[queue] = turn
        self[queue] = since

    def discard(self, queue: Q, memory: int) -> None:
        turn = self.turns.pop(queue, None)
        if turn is None:
            return
        del self[queue]
        line = self.lines[memory]
        del line[bisect_left(line, turn)]
        if not line:
            del self.lines[memory]

    def first(self) -> Turn[Q]:
        return min([line[0] for line in self.lines.values()])
