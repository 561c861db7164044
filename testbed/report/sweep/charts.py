"""A sweep's charts: cost against latency, and the main metrics against the swept value."""

from collections.abc import Iterator
from typing import Literal

from testbed.experiments.sweep import Sweep, SweepOutcome, SweepPoint
from testbed.report.charts.model import Axis, Chart, Limit, PointStyle, Series
from testbed.report.charts.policy_series import as_policies
from testbed.report.charts.summary import COMPARED_METRICS
from testbed.report.sweep.text import goal_of, metric_title
from testbed.results.folder import file_name
from testbed.results.metrics import FAILED_REQUESTS, MONTHLY_COST
from testbed.util.text import printable
from testbed.workload.expectations import Bound

LATENCY_P99 = "latency_ms.p99"
TIME_METRICS = ("latency_ms.", "wait_ms.")
MAIN_METRICS = [LATENCY_P99, *COMPARED_METRICS, "idle_gib_s"]


def sweep_charts(sweep: Sweep, has_ordered_values: bool) -> list[Chart]:
    charts = []
    if sweep.is_priced:
        # A bound on another percentile can be drawn only on a chart of that percentile.
        bounded = [metric for metric in sweep.bounded_metrics if metric.startswith(TIME_METRICS)]
        charts += [_cost_chart(sweep, metric) for metric in dict.fromkeys([LATENCY_P99, *bounded])]
    failures = [FAILED_REQUESTS] if any(run.requests.failed for run in sweep.runs) else []
    metrics = dict.fromkeys([*MAIN_METRICS, *failures, *sweep.bounded_metrics])
    charts += [_chart_by_value(sweep, metric) for metric in metrics]
    for chart in charts:
        for series in chart.series:
            series.is_joined = has_ordered_values  # Nothing lies between values without an order.
    return charts


def _cost_chart(sweep: Sweep, metric: str) -> Chart:
    series = []
    for name, points in _points_by_policy(sweep, metric, MONTHLY_COST):
        styles = [_style_of(sweep, point) for point in points]
        labels = [
            printable(point.value) + (" (cheapest)" if style == "ringed" else "")
            for point, style in zip(points, styles, strict=True)
        ]
        x = _medians(points, metric)
        y = _medians(points, MONTHLY_COST)
        series.append(Series(name, "", x, y, labels=labels, styles=styles))
    return Chart(
        name=f"cost-and-{file_name(metric)}",
        title=f"Cost against {metric_title(metric).lower()}",
        caption=f"Each point is a value of {printable(sweep.key)}. {_explain_styles(sweep)}",
        kind="points",
        x=Axis(metric_title(metric)),
        y=Axis("Cost of a month (USD)"),
        series=as_policies(series),
        limits=[*_limits(sweep, metric, "x"), *_limits(sweep, MONTHLY_COST, "y")],
    )


def _chart_by_value(sweep: Sweep, metric: str) -> Chart:
    values = sweep.values
    series = []
    for name, points in _points_by_policy(sweep, metric):
        x = [float(values.index(point.value)) for point in points]
        y = _medians(points, metric)
        styles = [_style_of(sweep, point) for point in points]
        low, high = _spread(sweep, points, metric)
        series.append(Series(name, "", x, y, low, high, styles=styles))
    about_spread = ""
    if len(sweep.seeds) > 1:
        about_spread = " Each is a median, and its band or bar spans the repeats."
    return Chart(
        name=file_name(metric),
        title=metric_title(metric),
        caption=_explain_styles(sweep) + about_spread,
        kind="points",
        x=Axis(printable(sweep.key), names=[printable(value) for value in values]),
        y=Axis(metric_title(metric)),
        series=as_policies(series),
        limits=_limits(sweep, metric, "y"),
    )


def _points_by_policy(sweep: Sweep, *metrics: str) -> Iterator[tuple[str, list[SweepPoint]]]:
    """Each policy's name, with those of its points that have all these metrics."""
    for passing in sweep.ranges:
        points = [
            point
            for point in sweep.points_under(passing.policy)
            if all(point.medians.get(metric) is not None for metric in metrics)
        ]
        yield printable(passing.policy), points


def _spread(sweep: Sweep, points: list[SweepPoint], metric: str) -> tuple[list[float], list[float]]:
    """Each point's lowest and highest value in any valid repeat. One repeat has no spread."""
    if len(sweep.seeds) < 2:
        return [], []
    lows, highs = [], []
    for point in points:
        repeats = [run.by_name()[metric] for run in sweep.runs_of(point) if run.valid]
        values = [value for value in [*repeats, point.medians[metric]] if value is not None]
        lows.append(float(min(values)))
        highs.append(float(max(values)))
    return lows, highs


def _medians(points: list[SweepPoint], metric: str) -> list[float]:
    return [float(point.medians[metric] or 0) for point in points]


def _style_of(sweep: Sweep, point: SweepPoint) -> PointStyle:
    cheapest = sweep.cheapest
    if cheapest and (cheapest.value, cheapest.policy) == (point.value, point.policy):
        return "ringed"
    return "filled" if point.outcome is SweepOutcome.MET else "hollow"


def _explain_styles(sweep: Sweep) -> str:
    ring = ", and the cheapest of those has a ring" if sweep.cheapest else ""
    return f"Filled points {goal_of(sweep).plural}{ring}."


def _limits(sweep: Sweep, metric: str, axis: Literal["x", "y"]) -> list[Limit]:
    """There is more than one if the bound itself is what varies."""
    expectations = [expect for run in sweep.runs for expect in run.expect]
    bounds = dict.fromkeys(expect.bound for expect in expectations if expect.figure == metric)
    return [Limit(f"expect {bound.strip()}", axis, Bound.parse(bound).limit) for bound in bounds]
