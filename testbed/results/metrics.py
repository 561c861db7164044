"""The numbers that describe a run."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, Self

import msgspec
from msgspec import Struct, field
from msgspec.structs import astuple

from testbed.scheduling.core.outcomes import ColdReason
from testbed.util.percentiles import nearest_rank

FAILED_REQUESTS = "requests.failed"
COST = "cost_usd"
MONTHLY_COST = "monthly_cost_usd"


class Distribution(Struct):
    """Percentiles and the mean of a sample. Every field is None if the sample was empty."""

    p50: float | None = None
    p95: float | None = None
    p99: float | None = None
    max: float | None = None
    mean: float | None = None

    @classmethod
    def of(cls, values: Iterable[float]) -> Self:
        return cls.of_sorted(sorted(values))

    @classmethod
    def of_sorted(cls, ordered: Sequence[float]) -> Self:
        if not ordered:
            return cls()
        return cls(
            p50=nearest_rank(ordered, 50),
            p95=nearest_rank(ordered, 95),
            p99=nearest_rank(ordered, 99),
            max=ordered[-1],
            mean=round(fmean(ordered), 3),
        )

    def rounded(self) -> Self:
        values = [None if value is None else round(value, 3) for value in astuple(self)]
        return type(self)(*values)


class RequestCounts(Struct):
    scheduled: int = 0
    ok: int = 0
    failed: int = 0


class CostParts(Struct):
    """What a run's cost is made of, in US dollars."""

    requests: float | None = None
    busy: float | None = None  # calls' run time in on-demand containers
    init: float | None = None  # on-demand containers' initialisation
    provisioned_busy: float | None = None  # calls' run time in a minimum's containers
    provisioned: float | None = None  # keeping the minimums, whether or not calls come


class Metrics(Struct, kw_only=True):
    """What a run measured after its warm-up. The field names are keys in run.json.

    Requests, failures, rates and percentiles cover the load's own requests. Starts, containers,
    memory and cost also cover the calls that timers, functions and retries made.
    """

    requests: RequestCounts = field(default_factory=RequestCounts)
    failures: dict[str, int] = {}  # by kind
    offered_rps: float = 0.0
    ok_rps: float = 0.0
    cold_starts: int = 0
    cold_reasons: dict[str, int] = field(default_factory=lambda: dict.fromkeys(ColdReason, 0))
    prewarmed_starts: int = 0  # the cold starts that took a stem cell
    resumed_starts: int = 0
    containers_created: int = 0
    evictions: int = 0
    memory_gib_s: float = 0.0  # reserved memory, integrated over time
    latency_ms: Distribution = field(default_factory=Distribution)  # from when a request was due
    wait_ms: Distribution = field(default_factory=Distribution)  # latency less the run time
    lag_ms: Distribution = field(default_factory=Distribution)  # how late requests were sent
    recovery_s: float | None = None  # the slowest recovery from an injected fault
    # These are None in a saved run that did not measure them.
    delayed: int | None = None  # requests that no ready container took on arrival
    busy_gib_s: float | None = None
    idle_gib_s: float | None = None
    # Latency over the run time with a core to itself. Also None if any such run time is unknown.
    slowdown: Distribution | None = None
    # These are None unless the workload has `prices`.
    cost_usd: float | None = None
    monthly_cost_usd: float | None = None  # of 730 hours of such runs
    cost_parts_usd: CostParts | None = None

    def by_name(self) -> dict[str, Any]:
        """Each metric under its dotted name, such as `latency_ms.p95`."""
        fields = {name: getattr(self, name) for name in Metrics.__struct_fields__}
        # These two may be None, and their names must always be there.
        fields["slowdown"] = self.slowdown or Distribution()
        fields["cost_parts_usd"] = self.cost_parts_usd or CostParts()
        named: dict[str, Any] = {}
        for name, value in msgspec.to_builtins(fields).items():
            if isinstance(value, dict):
                named |= {f"{name}.{key}": number for key, number in value.items()}
            else:
                named[name] = value
        return named


METRIC_NAMES = list(Metrics().by_name())
COST_METRICS = [name for name in METRIC_NAMES if "_usd" in name]
