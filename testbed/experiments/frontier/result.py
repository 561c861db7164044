"""What `frontier --json` prints and frontier.json holds."""

from collections.abc import Sequence
from statistics import median
from typing import Annotated, Literal

from msgspec import Meta, Struct

from testbed.experiments.compare import median_metrics
from testbed.experiments.frontier.curves import CurvePoint, undominated
from testbed.experiments.frontier.foresight import Plan
from testbed.platforms.emulation import Launches
from testbed.results.metrics import Distribution
from testbed.results.summary import Summary

MEMORY = "idle_gib_s"
COLD_STARTS = "cold_starts"
DELAYED = "delayed"
MEAN_WAIT = "wait_ms.mean"
MAX_FORESIGHT_POINTS = 200

Amount = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0)] | Amount  # The median of an even number may not be whole.


class Point(Struct, kw_only=True):
    """One policy at one value of its setting. The figures are medians over the seeds."""

    policy: str  # the label, which `run` takes
    curve: str  # the policy as the user named it
    idle_gib_s: Amount
    delayed: Count
    cold_starts: Count
    containers_created: Count
    failed: int  # calls of any origin, in the worst seed
    wait_ms: Distribution
    on_frontier: bool = False
    ranges: dict[str, tuple[Amount, Amount]]  # the least and the most in any seed, by metric

    def value_of(self, metric: str) -> float | None:
        return self.wait_ms.mean if metric == MEAN_WAIT else getattr(self, metric)


class ForesightPoint(Struct):
    idle_gib_s: Amount
    cold_starts: Count


class Frontier(Struct, kw_only=True):
    format: Literal[1] = 1
    workload: str
    platform: str
    launches: Launches = "simulated"
    seeds: Annotated[list[int], Meta(min_length=1)]
    valid: bool
    points: list[Point]  # by curve, and then by the setting, from the least memory to the most
    foresight: list[ForesightPoint]  # by rising memory
    keep_alives: dict[str, Point]  # the two references, by how long they keep a container
    problems: list[str]
    warnings: list[str]
    notes: list[str]

    @property
    def curves(self) -> list[str]:
        return list(dict.fromkeys(point.curve for point in self.points))

    def points_of(self, curve: str) -> list[Point]:
        return [point for point in self.points if point.curve == curve]

    def trade_off(self, curve: str, metric: str) -> list[CurvePoint]:
        """Idle memory and the metric, at each of the curve's points that failed nothing."""
        return [
            (point.idle_gib_s, value)
            for point in self.points_of(curve)
            if not point.failed and (value := point.value_of(metric)) is not None
        ]


def point_of(curve: str, runs: Sequence[Summary]) -> Point:
    """Sum up one label's runs, of which there is one for each seed."""
    medians = median_metrics(runs)
    metrics_by_run = [run.by_name() for run in runs]
    ranges = {}
    for metric in (MEMORY, DELAYED, COLD_STARTS, MEAN_WAIT):
        if medians[metric] is not None:
            values = [metrics[metric] for metrics in metrics_by_run]
            ranges[metric] = (min(values), max(values))
    waits_ms = (medians[f"wait_ms.{name}"] for name in Distribution.__struct_fields__)
    return Point(
        policy=runs[0].policy,
        curve=curve,
        idle_gib_s=round(medians[MEMORY] or 0.0, 3),
        delayed=medians[DELAYED] or 0,
        cold_starts=medians[COLD_STARTS] or 0,
        containers_created=medians["containers_created"] or 0,
        failed=max(failed_calls(run) for run in runs),
        wait_ms=Distribution(*waits_ms).rounded(),
        ranges=ranges,
    )


def failed_calls(run: Summary) -> int:
    """A timer's call that fails would save a cold start too, so every origin counts."""
    return max(run.requests.failed, sum(counts.failed for counts in run.origins.values()))


def mark_frontier(points: Sequence[Point]) -> None:
    candidates = [point for point in points if not point.failed]
    best = undominated((point.idle_gib_s, point.cold_starts) for point in candidates)
    for point in candidates:
        point.on_frontier = (point.idle_gib_s, point.cold_starts) in best


def median_foresight(curves: Sequence[Sequence[Plan]]) -> list[ForesightPoint]:
    """Take the same number of evenly spaced plans from each seed's curve, and their medians."""
    count = min(MAX_FORESIGHT_POINTS, max(map(len, curves), default=0))
    points = []
    for position in range(count):
        fraction = position / max(1, count - 1)
        plans = [curve[round(fraction * (len(curve) - 1))] for curve in curves]
        idle_gib_s = round(max(0.0, median(plan.idle_gib_s for plan in plans)), 3)
        points.append((idle_gib_s, median(plan.cold_starts for plan in plans)))
    return [ForesightPoint(*point) for point in undominated(points)]
