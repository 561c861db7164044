"""The engine's cores, shared by all that it is working on."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from random import Random

from testbed.sim.agenda import Agenda
from testbed.sim.costs import Operation


class Processors:
    """When operations want more cores than there are, all slow down by the same factor.

    So one clock of progress serves them all, and each ends at a known reading of it.
    """

    def __init__(self, cores: int, agenda: Agenda, random: Random) -> None:
        self.stretch = 1.0  # how much longer than usual everything takes just now
        self._cores = cores
        self._agenda = agenda
        self._random = random
        self._wanted_cores = 0.0
        self._progress_s = self._progress_at = 0.0
        self._under_way: list[tuple[float, int, Operation, Callable[[], None]]] = []
        self._tie_breaker = count()
        self._forecasts = 0

    def start(self, operation: Operation, done: Callable[[], None]) -> None:
        self._catch_up()
        spread = operation.spread
        luck = self._random.lognormvariate(-spread * spread / 2, spread)  # its mean is 1
        end_s = self._progress_s + luck * operation.ms / 1e3
        heappush(self._under_way, (end_s, next(self._tie_breaker), operation, done))
        self._change_load(operation.cores)

    def _finish_first(self, forecast: int) -> None:
        if forecast == self._forecasts:  # otherwise the load has changed since
            self._catch_up()
            _, _, operation, done = heappop(self._under_way)
            self._change_load(-operation.cores)
            done()

    def _catch_up(self) -> None:
        self._progress_s += (self._agenda.now - self._progress_at) / self.stretch
        self._progress_at = self._agenda.now

    def _change_load(self, cores: float) -> None:
        self._wanted_cores += cores
        self.stretch = max(1.0, self._wanted_cores / self._cores)
        self._forecasts += 1
        if self._under_way:
            left_s = max(0.0, self._under_way[0][0] - self._progress_s) * self.stretch
            self._agenda.add(self._agenda.now + left_s, self._finish_first, self._forecasts)
