"""A trace that only counts the calls in each minute. A replay draws their times and durations.

Each call takes two random numbers: one for its time, and one for its duration. The first is a
random call's place in its minute, and an evenly spaced call's lateness. Spacing one function's
calls evenly therefore changes no duration, and no other function's times.
"""

from bisect import bisect, bisect_left
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from operator import attrgetter
from random import Random
from typing import NamedTuple, Self

from testbed.functions.triggers import TIMER
from testbed.util.csv_writing import encode_csv
from testbed.util.text import plural
from testbed.workload.arrivals import NO_DATA, Arrival
from testbed.workload.schema import FunctionEntry, Spacing

MINUTE_S = 60
MAX_LATENESS_S = 1  # A real timer is never exact, so a policy must not count on that.
PERCENTILES = (0, 1, 25, 50, 75, 99, 100)
# For each whole percentile up to 100: the known one below it, by position and by value, and the
# distance to the next. Looking this up is faster than a search for every call.
SEGMENTS = [
    (position, float(low), float(high - low))
    for position, (low, high) in enumerate(pairwise(PERCENTILES))
    for _ in range(low, high)
]
SEGMENTS.append(SEGMENTS[-1])
KEY_COLUMNS = ["HashApp", "HashFunction"]
DURATION_COLUMNS = [f"percentile_Average_{percentile}" for percentile in PERCENTILES]
WEIGHT_COLUMN = "Count"
DRAWN_NOTE = (
    "The trace counts calls by the minute: their times and durations are drawn from the seed."
)


class Durations(NamedTuple):
    """A distribution of durations, and how many of a function's calls it describes."""

    percentiles_ms: tuple[float, ...]  # at each of PERCENTILES
    weight: float = 1.0

    def ms_at(self, percentiles: Sequence[float]) -> list[float]:
        """Interpolate each linearly between the two nearest known percentiles."""
        known_ms = self.percentiles_ms
        durations_ms = []
        for percentile in percentiles:
            below, begins_at, width = SEGMENTS[int(percentile)]
            low_ms = known_ms[below]
            fraction = (percentile - begins_at) / width
            durations_ms.append(low_ms + fraction * (known_ms[below + 1] - low_ms))
        return durations_ms


@dataclass
class CountedFunction:
    """One function's number of calls in each minute, and the distribution of their durations."""

    app_id: str
    function_id: str
    name: str
    calls_per_minute: Sequence[int]
    durations: list[Durations]  # one for each different row that the trace has for the function
    trigger: str = ""  # empty if the trace does not say

    @cached_property
    def _weights_before(self) -> list[float]:
        """The total weight before each distribution, and then that of them all."""
        return list(accumulate((durations.weight for durations in self.durations), initial=0))

    def durations_ms(self, draws: Sequence[float]) -> list[float]:
        """Each random number picks both a distribution, by its weight, and a point in it."""
        if len(self.durations) == 1 and self.durations[0].weight == 1:
            return self.durations[0].ms_at([100 * draw for draw in draws])
        durations_ms = []
        for draw in draws:
            point = draw * self._weights_before[-1]
            position = bisect(self._weights_before, point, hi=len(self.durations)) - 1
            durations = self.durations[position]
            percentile = 100 * (point - self._weights_before[position]) / durations.weight
            durations_ms += durations.ms_at([percentile])
        return durations_ms


@dataclass
class PerMinuteTrace:
    """A `LoadedTrace` of counts. The counts are already sliced; a replay applies the speed-up."""

    counted_functions: list[CountedFunction]
    speedup: float
    spacing: Spacing = "random"
    functions: list[FunctionEntry] = field(default_factory=list)
    notes: list[str] = field(default_factory=lambda: [DRAWN_NOTE])

    @property
    def size(self) -> int:
        return sum(sum(function.calls_per_minute) for function in self.counted_functions)

    @property
    def triggers(self) -> dict[str, str]:
        functions = self.counted_functions
        return {function.name: function.trigger for function in functions if function.trigger}

    @property
    def length_s(self) -> float:
        return self._minutes * MINUTE_S / self.speedup

    @property
    def _minutes(self) -> int:
        if not self.counted_functions:
            return 1  # a saved copy can be read back only if it has a minute's column
        return len(self.counted_functions[0].calls_per_minute)

    @property
    def _evenly_spaced(self) -> list[CountedFunction]:
        if self.spacing == "auto":
            return [function for function in self.counted_functions if function.trigger == TIMER]
        return self.counted_functions if self.spacing == "even" else []

    def spacing_notes(self) -> list[str]:
        if self.spacing == "random":
            return []
        functions = plural(len(self._evenly_spaced), "function")
        if self.spacing == "auto":
            functions += " with a timer"
        return [
            f"`arrivals: {self.spacing}` spaces the calls of {functions} evenly within each "
            "minute. That is an assumption, not data from the trace."
        ]

    def replay(self, random: Random) -> Iterator[Arrival]:
        phases = self._draw_phases(random)
        due = attrgetter("at_s")
        late_calls: list[Arrival] = []  # those that lateness has pushed into the next minute
        for minute in range(self._minutes):
            calls = sorted([*late_calls, *self._draw_minute(minute, phases, random)], key=due)
            end_s = (minute + 1) * (MINUTE_S / self.speedup)
            first_late = bisect_left(calls, end_s, key=due)
            yield from calls[:first_late]
            late_calls = calls[first_late:]
        yield from late_calls

    def _draw_phases(self, random: Random) -> dict[str, float]:
        """Draw how far into its period each evenly spaced function is called, from 0 to 1.

        A phase depends only on the seed and the name, so it is the same in any window or sample.
        """
        seed = copy(random).getrandbits(64)  # The copy leaves the calls' own numbers unchanged.
        names = [function.name for function in self._evenly_spaced]
        return {name: Random(f"{seed}/{name}").random() for name in names}

    def _draw_minute(self, minute: int, phases: dict[str, float], random: Random) -> list[Arrival]:
        # How long a minute and a millisecond of the trace last in the replay.
        minute_s = MINUTE_S / self.speedup
        millisecond_s = 1e-3 / self.speedup
        calls = []
        for function in self.counted_functions:
            count = function.calls_per_minute[minute]
            if not count:
                continue
            draws = [random.random() for _ in range(2 * count)]
            parts_of_minute = draws[0::2]
            if function.name in phases:
                parts_of_minute = _spaced_evenly(parts_of_minute, phases[function.name])
            durations_ms = function.durations_ms(draws[1::2])
            calls += [
                Arrival((minute + part) * minute_s, function.name, NO_DATA, ms * millisecond_s)
                for part, ms in zip(parts_of_minute, durations_ms, strict=True)
            ]
        return calls

    def without_unused_triggers(self) -> Self:
        """Drop the triggers, unless the arrivals depend on them."""
        if self.spacing == "auto":
            return self
        functions = [replace(function, trigger="") for function in self.counted_functions]
        return replace(self, counted_functions=functions)

    def copy_files(self, stem: str) -> tuple[dict[str, object], dict[str, bytes]]:
        # The copy is part of the digest, so it has a column of weights only if it needs one.
        has_weights = any(len(function.durations) > 1 for function in self.counted_functions)
        duration_columns = [*DURATION_COLUMNS, WEIGHT_COLUMN] if has_weights else DURATION_COLUMNS
        has_triggers = bool(self.triggers) or self.spacing == "auto"
        label_columns = [*KEY_COLUMNS, "Trigger"] if has_triggers else KEY_COLUMNS
        count_rows = []
        duration_rows = []
        for function in self.counted_functions:
            key = [function.app_id, function.function_id]
            labels = [*key, function.trigger] if has_triggers else key
            count_rows.append([*labels, *function.calls_per_minute])
            for percentiles_ms, weight in function.durations:
                cells = [*percentiles_ms, weight] if has_weights else percentiles_ms
                duration_rows.append([*key, *cells])
        minute_columns = range(1, self._minutes + 1)
        files = {
            f"{stem}/invocations.csv": encode_csv([*label_columns, *minute_columns], count_rows),
            f"{stem}/durations.csv": encode_csv([*KEY_COLUMNS, *duration_columns], duration_rows),
        }
        entry: dict[str, object] = {"trace": stem, "speedup": self.speedup}
        if self.spacing != "random":
            entry["arrivals"] = self.spacing
        return entry, files


def _spaced_evenly(draws: Sequence[float], phase: float) -> list[float]:
    """How far into their minute a timer's calls come. Each random number is one's lateness."""
    return [
        (number + phase) / len(draws) + draw * MAX_LATENESS_S / MINUTE_S
        for number, draw in enumerate(draws)
    ]
