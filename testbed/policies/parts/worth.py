"""What a container is worth, in one currency: the seconds of waiting that it saves callers."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import inf
from operator import attrgetter

from testbed.core.lifecycle import Phase
from testbed.core.model import Container, Function, Invoker, Queue
from testbed.policies.parts.history import HORIZON_S, History, replay

BURST_SEEN_S = 0.25  # calls that came this recently tell the rate of a burst,
BURST_AHEAD_S = 0.5  # which is taken to go on for about as long as a container takes to start
SLOW_CALLS_AHEAD = 10  # how many more a container is likely to serve, once it takes a slow one
SURE_TO_RETURN_S = 2.0  # a container that saves this much would be launched again if evicted
LONGEST_REPLAY = 48  # a longer queue is replayed as this many longer calls
# Below this many calls a second, the engine has time to spare, and evictions cost less.
BUSY_RATE = 15


@dataclass
class Appraiser:
    cold_start_s: float  # how much waiting is as bad as a needless cold start, in a busy cluster
    look_ahead: bool
    by_age: bool
    history: History = field(default_factory=History)
    now: float = 0.0

    @property
    def price_of_cold_start(self) -> float:
        return self.cold_start_s * min(1, self.history.count.at(self.now) / HORIZON_S / BUSY_RATE)

    def as_spare(self, function: Function, nth: int) -> float:
        """What the function's nth container would have saved its recent calls."""
        calls = self.history.of(function)
        return (calls.mean_wait_s(nth - 1) - calls.mean_wait_s(nth)) * calls.count.at(self.now)

    def as_last(self, function: Function) -> float:
        """Losing it means a cold start and another eviction: dear if soon, and little if not."""
        loss_s = self.history.startup_s(function) + self.price_of_cold_start
        return loss_s * self.need(function)

    def need(self, function: Function) -> float:
        """1 if its next call is expected in `HORIZON_S`: far more if sooner, far less if later."""
        return (HORIZON_S / self.history.of(function).next_call_in_s(self.now)) ** 4

    def of_launch_to_queue(self, queue: Queue) -> float:
        """What one more container, launched now, would save the requests that wait."""
        if not queue.waiting:
            return 0
        free_in_s = [self.free_in_s(container) for container in queue.containers]
        ready_in_s = self._ready_in_s(queue.function, next(iter(queue.containers)).invoker)
        if self.history.of(queue.function).init_s is None:  # it cannot overtake the first
            ready_in_s = max(ready_in_s, min(free_in_s))
        return self._saved_by(ready_in_s, queue, free_in_s)

    def of_launch_to_slow_calls(self, queue: Queue) -> float:
        """A large pool of slow calls can fall behind for minutes, and no short replay shows it."""
        if len(queue.coming) >= len(queue.waiting):
            return 0
        return SLOW_CALLS_AHEAD * max(
            0, self._run_s(queue) - self.history.startup_s(queue.function)
        )

    def of_victims(self, victims: Iterable[Container]) -> Iterator[float]:
        """What is lost with each, if they go in this order."""
        gone: Counter[Function] = Counter()
        for victim in victims:
            function, queue = victim.function, victim.queue
            nth = len(function.containers) - gone[function]
            gone[function] += 1
            if nth == 1:
                yield inf if queue.waiting else self.as_last(function)
            elif queue.waiting:
                others_in_s = [self.free_in_s(it) for it in queue.containers if it is not victim]
                yield self.as_spare(function, nth) + self._saved_by(0, queue, others_in_s)
            else:
                saves_s = self.as_spare(function, nth)
                relaunch_s = self.price_of_cold_start * min(1, saves_s / SURE_TO_RETURN_S)
                yield (saves_s + relaunch_s) * min(1, self.need(function))

    def eviction_order(self, invoker: Invoker) -> list[Container]:
        """The least worth for its memory first."""
        worths = dict(zip(invoker.available, self.of_victims(invoker.available), strict=True))
        return sorted(worths, key=lambda container: worths[container] / container.reserved)

    def free_in_s(self, container: Container) -> float:
        calls = self.history.of(container.function)
        if container.request is not None:
            elapsed_s = self.now - container.request.ran_at
            if self.by_age:
                return calls.run_left_s(elapsed_s)
            return max(0, calls.run_left_s(0) - elapsed_s)
        if container.ready_at < inf:
            return 0
        if container.phase is Phase.QUEUED:
            return self._ready_in_s(container.function, container.invoker, place_in_line=0.5)
        elapsed_s = self.now - container.launched_at
        at_least_s = elapsed_s / 4 if calls.init_s is None else 0
        return max(self.history.startup_s(container.function) - elapsed_s, at_least_s)

    def _ready_in_s(self, function: Function, invoker: Invoker, place_in_line: float = 1) -> float:
        engine = invoker.engine
        ahead = max(0, len(engine.backlog) + len(engine.launching) + 1 - engine.launch_limit)
        turn_in_s = place_in_line * ahead * self.history.launch_s / engine.launch_limit
        return turn_in_s + self.history.startup_s(function)

    def _saved_by(self, free_in_s: float, queue: Queue, others_in_s: list[float]) -> float:
        waiting, run_s = len(queue.waiting), self._run_s(queue)
        each_stands_for = max(1, waiting / LONGEST_REPLAY)
        arrivals = [0.0] * min(waiting, LONGEST_REPLAY) + self._rest_of_burst(
            queue, each_stands_for
        )
        calls = [(at, run_s * each_stands_for) for at in arrivals]
        saved_s = replay(calls, others_in_s) - replay(calls, [*others_in_s, free_in_s])
        return saved_s * each_stands_for

    def _run_s(self, queue: Queue) -> float:
        so_far_s = [self.now - it.request.ran_at for it in queue.containers if it.request]
        return self.history.of(queue.function).typical_run_s(so_far_s, self.now)

    def _rest_of_burst(self, queue: Queue, each_stands_for: float) -> list[float]:
        older = bisect(queue.waiting, self.now - BURST_SEEN_S, key=attrgetter("arrived_at"))
        gaps = len(queue.waiting) - older - 1 if self.look_ahead else 0
        to_come = round(gaps / each_stands_for * BURST_AHEAD_S / BURST_SEEN_S)
        return [BURST_AHEAD_S * (number + 1) / to_come for number in range(to_come)]
