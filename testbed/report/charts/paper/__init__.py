"""Draws the charts with matplotlib, as files that are one column of a paper wide.

`chart` and `timeline` draw the data. `column` fits a figure's text and legend into the column,
`annotations` finds room for labels among the data, and `style` holds what they all share.
"""

import io
from collections.abc import Iterator

import matplotlib
from matplotlib.figure import Figure

from testbed.report.charts.csv_export import csv_files
from testbed.report.charts.model import Chart, Timeline
from testbed.report.charts.paper.chart import draw_chart
from testbed.report.charts.paper.style import STYLE
from testbed.report.charts.paper.timeline import draw_timeline


def paper_files(
    charts: list[Chart], timeline: Timeline | None, file_format: str
) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file: a picture and a CSV for each chart."""
    with matplotlib.rc_context(STYLE):
        if timeline is not None and timeline.panels:
            yield f"timeline.{file_format}", _encode(draw_timeline(timeline), file_format)
        for chart in charts:
            yield f"{chart.name}.{file_format}", _encode(draw_chart(chart), file_format)
    yield from csv_files(charts, timeline)


def _encode(figure: Figure, file_format: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=file_format)
    return file.getvalue()
