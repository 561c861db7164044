"""How much worse than the base's each function of the head may be."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import product
from math import sqrt
from typing import Self

from testbed.experiments.check.functions.samples import (
    FAST_RUN,
    FIGURES,
    INIT,
    LATENCIES,
    MEAN_RUN,
    MEDIAN_LATENCY,
    RUN_TIMES,
    TAIL_LATENCY,
)
from testbed.experiments.check.tolerances import JUDGEABLE, Tolerance, read_setting
from testbed.results.metrics import FAILED_REQUESTS
from testbed.util.errors import BadInputError, did_you_mean

DEFAULT_PERCENT = {
    FAILED_REQUESTS: 10,
    INIT: 10,
    FAST_RUN: 10,
    MEAN_RUN: 10,
    MEDIAN_LATENCY: 25,
    TAIL_LATENCY: 50,
}
# A percentage allows at least this much, since less is mostly the machine's jitter.
FLOORS_MS = {INIT: 100, FAST_RUN: 1, MEAN_RUN: 1, MEDIAN_LATENCY: 10, TAIL_LATENCY: 50}
GROUPS = {"run_ms": RUN_TIMES, "latency_ms": LATENCIES}  # Each name sets all its figures.
EVERY_FUNCTION = ""


@dataclass(frozen=True)
class FunctionTolerances:
    """What the user gave with --tolerance."""

    given: dict[tuple[str, str], Tolerance | None]  # by function and name; None is `off`
    of_whole_run: dict[str, Tolerance]  # by metric, for those that are no function's figure

    @classmethod
    def read(cls, settings: Iterable[str], functions: Collection[str]) -> Self:
        """Each setting is METRIC=AMOUNT, or FUNCTION:METRIC=AMOUNT."""
        given = {}
        of_whole_run = {}
        for setting in settings:
            function, _, rest = setting.rpartition(":")
            if function and function not in functions:
                problem = did_you_mean("function", function, functions)
                raise BadInputError(f"--tolerance {setting}: {problem}")
            names = [*FIGURES, *GROUPS]
            metric, tolerance = read_setting(rest, names if function else [*names, *JUDGEABLE])
            if metric in names:
                given[function, metric] = tolerance
            elif tolerance is None:
                raise BadInputError(f"--tolerance {setting} has no effect: {metric} is not judged")
            else:
                of_whole_run[metric] = tolerance
        tolerances = cls(given, of_whole_run)
        is_any_on = any(tolerances.get(name, figure) for name in functions for figure in FIGURES)
        if not is_any_on and not of_whole_run:
            raise BadInputError("every figure is off, so this check could not fail")
        return tolerances

    def get(self, function: str, figure: str) -> Tolerance | None:
        """The most specific setting applies."""
        group, _, _ = figure.partition(".")
        for key in product((function, EVERY_FUNCTION), (figure, group)):
            if key in self.given:
                return self.given[key]
        return Tolerance(DEFAULT_PERCENT[figure], is_percent=True)

    def is_explicit(self, function: str, figure: str) -> bool:
        """Whether a setting names this very figure, and not just its group."""
        return (function, figure) in self.given or (EVERY_FUNCTION, figure) in self.given


def allowed_rise(figure: str, tolerance: Tolerance, base_value: float) -> float:
    """The tolerance in the figure's own unit."""
    if not tolerance.is_percent:
        return tolerance.amount
    # A count of random failures varies by its square root.
    floor = sqrt(base_value) if figure == FAILED_REQUESTS else FLOORS_MS[figure]
    return max(base_value * tolerance.amount / 100, floor)
