"""Fits the costs of launching and removing to what an engine was seen to do.

Operations that overlap slow each other down, as `testbed.platforms.cpu` models. Given how many
cores a launch and a removal each want, that slowdown can be undone, to give the time that each
operation would have taken alone. The fit picks the two core counts that make those times most
alike.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from testbed.platforms.costs import Operation
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.records import ContainerRecord, Record

Floats = NDArray[np.float64]

# A launch or a removal lasts from one of these phases to the next.
ENDED_BY = {Phase.STARTING: Phase.INITIALISING, Phase.REMOVING: Phase.GONE}
# These index every array that has a value for each kind of operation.
LAUNCH = 0
REMOVAL = 1

# The search starts with each operation wanting this share of the cores. Any two operations then
# contend, so the error has a slope to follow.
INITIAL_SHARE_OF_CORES = 0.6
DIRECTIONS = 32
LONGEST_STEP = 0.1
SHORTEST_STEP = 1e-4
ROUNDING_ERROR = 1e-9


class Span(NamedTuple):
    """One launch or removal."""

    is_launch: bool
    began_at: float
    ended_at: float


class EngineFit(NamedTuple):
    launch: Operation
    removal: Operation

    @property
    def cores_wanted(self) -> Floats:
        return np.array([self.launch.cores, self.removal.cores])


def spans_in(records: Iterable[Record]) -> list[Span]:
    spans = []
    latest: dict[str, ContainerRecord] = {}  # by container
    for record in records:
        if not isinstance(record, ContainerRecord):
            continue
        previous = latest.get(record.container)
        if previous is not None and ENDED_BY.get(previous.phase) is record.phase:
            spans.append(Span(previous.phase is Phase.STARTING, previous.at, record.at))
        latest[record.container] = record
    return spans


class EngineTrace:
    """Holds how many launches and removals an engine had in progress, over time."""

    def __init__(self, spans: Sequence[Span], cores: int) -> None:
        self._cores = cores
        self._is_launch = np.array([span.is_launch for span in spans])
        began = [span.began_at for span in spans]
        ended = [span.ended_at for span in spans]
        # The load changes only at these times. Each span has two indexes into them.
        self._times = np.unique(began + ended)
        self._began_index = np.searchsorted(self._times, began)
        self._ended_index = np.searchsorted(self._times, ended)

        kind = np.where(self._is_launch, LAUNCH, REMOVAL)
        changes = np.zeros((len(self._times), 2))
        np.add.at(changes, (self._began_index, kind), 1)
        np.add.at(changes, (self._ended_index, kind), -1)
        self._in_progress = changes.cumsum(axis=0)  # from each time until the next

    def fit(self) -> EngineFit:
        start = np.full(2, INITIAL_SHARE_OF_CORES * self._cores)
        cores_wanted = _minimise(self._squared_error, start, upper_bound=self._cores)
        launches_s, removals_s = self._times_alone_s(cores_wanted)
        return EngineFit(
            launch=_summarise(launches_s, cores_wanted[LAUNCH]),
            removal=_summarise(removals_s, cores_wanted[REMOVAL]),
        )

    def launch_ms_under(self, fit: EngineFit) -> float:
        """The mean time of a launch alone, given the core counts of another trace's fit."""
        launches_s, _ = self._times_alone_s(fit.cores_wanted)
        return _mean_ms(launches_s)

    def stretch_at(self, times: Sequence[float], fit: EngineFit) -> Floats:
        """How many times longer than alone any work took, at each of these times."""
        stretches = self._stretches(fit.cores_wanted)
        return stretches[np.searchsorted(self._times, times) - 1]

    def _squared_error(self, cores_wanted: Floats) -> float:
        """How far the operations' times alone are from the mean of their kind, in logarithms."""
        error = 0.0
        for times_s in self._times_alone_s(cores_wanted):
            logs = np.log(times_s)
            error += np.square(logs - logs.mean()).sum()
        return error

    def _stretches(self, cores_wanted: Floats) -> Floats:
        total_cores_wanted: Floats = self._in_progress @ cores_wanted
        return (total_cores_wanted / self._cores).clip(min=1)

    def _times_alone_s(self, cores_wanted: Floats) -> tuple[Floats, Floats]:
        """How long each launch, and each removal, would have taken with the engine to itself."""
        work_per_interval_s = np.diff(self._times) / self._stretches(cores_wanted)[:-1]
        progress_s = np.append(0, work_per_interval_s.cumsum())
        times_s = progress_s[self._ended_index] - progress_s[self._began_index]
        return times_s[self._is_launch], times_s[~self._is_launch]


def _summarise(times_alone_s: Floats, cores: float) -> Operation:
    spread = np.log(times_alone_s).std()
    return Operation(
        ms=_mean_ms(times_alone_s), cores=round(float(cores), 2), spread=round(float(spread), 2)
    )


def _mean_ms(times_s: Floats) -> float:
    return round(float(times_s.mean()) * 1e3, 1)


def _minimise(error_at: Callable[[Floats], float], start: Floats, upper_bound: float) -> Floats:
    """Moves to the best nearby pair for as long as that helps, and then takes finer steps.

    The steps are short because a long one can land where no operations contend, and the error is
    flat there. They are ratios, so that they suit any number of cores.
    """
    angles = np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    best = start
    step = LONGEST_STEP
    while step > SHORTEST_STEP:
        neighbours = (best * (1 + step * directions)).clip(max=upper_bound)
        best_neighbour = min(neighbours, key=error_at)
        if error_at(best_neighbour) < error_at(best) - ROUNDING_ERROR:
            best = best_neighbour
        else:
            step /= 2
    return best
