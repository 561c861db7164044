"""Each chart's data as CSV, for people who want to draw it themselves."""

from collections.abc import Iterator, Sequence

from testbed.report.charts.model import Chart, Lane, Timeline
from testbed.util.csv_writing import encode_spreadsheet

TIMELINE_HEADER = [
    "policy",
    "invoker",
    "container",
    "function",
    "phase",
    "start_s",
    "end_s",
    "request",
    "mark",
]


def csv_files(charts: list[Chart], timeline: Timeline | None) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file."""
    if timeline is not None and timeline.panels:
        yield "timeline.csv", timeline_csv(timeline)
    for chart in charts:
        yield f"{chart.name}.csv", chart_csv(chart)


def chart_csv(chart: Chart) -> bytes:
    has_intervals = any(series.low for series in chart.series)
    header = ["series", chart.x.label, chart.y.label or "row"]
    if has_intervals:
        header += ["low", "high"]
    has_labels = any(any(series.labels) for series in chart.series)
    if has_labels:
        header.append("label")
    rows = []
    for series in chart.series:
        x = [chart.x.names[int(index)] for index in series.x] if chart.x.names else series.x
        columns: list[Sequence[object]] = [x, series.y]
        blanks = [""] * len(x)
        if has_intervals:
            columns += [series.low or blanks, series.high or blanks]
        if has_labels:
            columns.append(series.labels or blanks)
        rows += [[series.name, *point] for point in zip(*columns, strict=True)]
    return encode_spreadsheet(header, rows)


def timeline_csv(timeline: Timeline) -> bytes:
    rows: list[list[object]] = []
    for panel in timeline.panels:
        for lane in panel.lanes:
            rows += _lane_rows(panel.label, lane)
    return encode_spreadsheet(TIMELINE_HEADER, rows)


def _lane_rows(policy: str, lane: Lane) -> Iterator[list[object]]:
    mark_by_step = dict.fromkeys(lane.cold_steps, "cold start")
    if lane.evicted_s is not None:
        last_step = len(lane.phases) - 1
        mark_by_step[last_step] = "evicted"
    for step, phase in enumerate(lane.phases):
        yield [
            policy,
            lane.invoker,
            lane.container,
            lane.function,
            phase,
            lane.times_s[step],
            lane.times_s[step + 1],
            lane.requests.get(step),
            mark_by_step.get(step),
        ]
