"""How closely this machine kept to a platform's model, in a run with emulated launches."""

from collections.abc import Iterable, Iterator
from typing import Self

from msgspec import Struct

from testbed.api.status import EmulationStatus
from testbed.results.lag import DEFAULT_LAG_BOUNDS, MAX_LAG_VARIABLE, LagBounds
from testbed.results.metrics import Distribution
from testbed.util.text import plural

FELL_BEHIND_PLATFORM = "this machine fell behind the platform"  # how that problem starts
WAS_BEHIND_PLATFORM = "This machine was behind the platform"  # how the note on lag starts


class EmulationSummary(Struct):
    docker_containers: int  # in the pool, at the end
    pool_misses: int  # launches that found the pool empty, and waited for Docker
    behind_ms: Distribution  # how much later than in the model each operation ended

    @classmethod
    def between(
        cls, before: EmulationStatus, after: EmulationStatus, lags_s: Iterable[float]
    ) -> Self:
        return cls(
            docker_containers=after.docker_containers,
            pool_misses=after.pool_misses - before.pool_misses,
            behind_ms=Distribution.of(lag_s * 1e3 for lag_s in lags_s).rounded(),
        )

    def problems(self, bounds: LagBounds) -> list[str]:
        if bounds.allow(self.behind_ms):
            return []
        if self.pool_misses:
            advice = (
                "the pool ran dry; state every function's `init` and `run`, so that a simulation "
                "sizes it, or with a locustfile give the busy function `max_containers`"
            )
        else:
            advice = "lower the load, emulate fewer invokers, close other programs, or use --sim"
        return [
            f"{FELL_BEHIND_PLATFORM} by {self._describe_lag()} (the bounds are {bounds}); {advice}"
        ]

    def notes(self, bounds: LagBounds) -> Iterator[str]:
        if self.docker_containers:
            pool = plural(self.docker_containers, "Docker container")
            yield f"The emulated containers ran in a pool of {pool}."
        if self.pool_misses:
            yield f"The pool ran dry, so {self.pool_misses:,} of the launches waited for Docker."
        if self.behind_ms.max is None or not bounds.allow(self.behind_ms):
            return
        lag = f"{WAS_BEHIND_PLATFORM} by {self._describe_lag()}"
        if DEFAULT_LAG_BOUNDS.allow(self.behind_ms):
            yield f"{lag}."
        else:
            yield f"{lag}, which passes only because {MAX_LAG_VARIABLE} is set."

    def _describe_lag(self) -> str:
        return f"{self.behind_ms.p99:,.0f} ms at p99 and {self.behind_ms.max:,.0f} ms at most"
