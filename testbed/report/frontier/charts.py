"""A frontier's charts: cold starts, delayed calls and mean wait, each against idle memory."""

from bisect import bisect_right

from testbed.experiments.frontier.result import COLD_STARTS, Frontier
from testbed.observability.pages.palette import INK
from testbed.report.charts.model import Axis, Chart, Limit, Series
from testbed.report.charts.policy_series import as_policies
from testbed.report.frontier import text
from testbed.results.folder import file_name
from testbed.util.text import printable

MIN_RATIO_FOR_LOG_AXIS = 5
SOLID = 0  # the pattern of a line without dashes


def frontier_charts(frontier: Frontier) -> list[Chart]:
    charts = [_chart(frontier, metric) for metric in text.METRIC_TITLES]
    return [chart for chart in charts if chart.series]


def _chart(frontier: Frontier, metric: str) -> Chart:
    series = as_policies([_series(frontier, curve, metric) for curve in frontier.curves])
    if metric == COLD_STARTS and frontier.foresight:
        series.append(_foresight_series(frontier))
    memories = [memory for line in series for memory in line.x]
    values = [float(value) for line in series for value in line.y]
    title = text.METRIC_TITLES[metric]
    return Chart(
        name=file_name(metric),
        title=f"{title} against idle memory",
        caption=_caption(frontier),
        kind="points",
        x=Axis(text.MEMORY_TITLE, _suits_log_axis(memories)),
        y=Axis(title, _suits_log_axis(values)),
        series=series,
        limits=[
            Limit(", ".join(level.keep_alives), "x", level.idle_gib_s)
            for level in text.levels_of(frontier)
            if level.keep_alives
        ],
    )


def _series(frontier: Frontier, curve: str, metric: str) -> Series:
    points = [point for point in frontier.points_of(curve) if metric in point.ranges]
    points.sort(key=lambda point: point.idle_gib_s)  # A higher setting may hold less memory.
    series = Series(
        printable(curve),
        colour="",
        x=[point.idle_gib_s for point in points],
        y=[float(point.value_of(metric) or 0) for point in points],
        styles=["hollow" if point.failed else "filled" for point in points],
    )
    if len(frontier.seeds) > 1:
        series.low = [point.ranges[metric][0] for point in points]
        series.high = [point.ranges[metric][1] for point in points]
    return series


def _foresight_series(frontier: Frontier) -> Series:
    """The curve begins at almost no memory, so it is cut to the policies' part of the axis."""
    x, y = map(list, zip(*text.foresight_trade_off(frontier), strict=True))
    least_gib_s = min((point.idle_gib_s for point in frontier.points), default=0)
    last_at_or_below = bisect_right(x, least_gib_s) - 1
    first = max(0, min(last_at_or_below, len(x) - 2))  # A line needs two points.
    return Series(text.FORESIGHT, INK, x[first:], y[first:], has_markers=len(x) == 1, pattern=SOLID)


def _suits_log_axis(values: list[float]) -> bool:
    return bool(values) and 0 < MIN_RATIO_FOR_LOG_AXIS * min(values) < max(values)


def _caption(frontier: Frontier) -> str:
    sentences = [
        "Lower and further left is better. Each point is one value of a policy's setting.",
        "Upright lines mark the memory of a 1-minute and a 20-minute keep-alive.",
    ]
    if len(frontier.seeds) > 1:
        sentences.append("A band runs from the least to the most in any seed.")
    if any(point.failed for point in frontier.points):
        sentences.append("Calls failed at the hollow points.")
    return " ".join(sentences)
