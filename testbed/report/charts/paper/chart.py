"""Draws each kind of chart that `model` defines."""

from collections.abc import Callable
from itertools import cycle
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import pts_to_poststep
from matplotlib.figure import Figure
from matplotlib.path import Path
from msgspec.structs import replace
from numpy.typing import NDArray

from testbed.observability.pages.palette import GREY, INK
from testbed.report.charts.model import Band, Chart, PointStyle, Series
from testbed.report.charts.paper import column
from testbed.report.charts.paper.annotations import Annotator, Point
from testbed.report.charts.paper.style import HATCHES, line_style

PLOT_HEIGHT_PT = 150  # of a figure without its legend
X_AXIS_HEIGHT_PT = 36
Y_LABEL_WIDTH_PT = 122
ROW_LABEL_WIDTH_PT = 100
ROW_GAP_PT = 6
INTERVAL_HEIGHT_PT = 4.2
MAX_NAME_WIDTH_PT = 170  # of all the names along an x axis
NAME_SPREAD = 0.35  # of the distance between two names
MARKER_SPACING = 0.2  # along a curve, as a share of the diagonal of the axes
MIN_STAIR_VERTICES = 400
BAR_LEGEND_HANDLE_EMS = 1.6

LegendHandles = list[Any]


def draw_chart(chart: Chart) -> Figure:
    if chart.x.names:
        chart = _side_by_side(chart)
    figure = column.new_figure(PLOT_HEIGHT_PT)
    y_label = column.wrapped(chart.y.label, Y_LABEL_WIDTH_PT)
    axes = figure.add_subplot(xlabel=chart.x.label, ylabel=y_label)
    if chart.x.is_log:
        axes.set_xscale("log", nonpositive="mask")
    if chart.y.is_log:
        axes.set_yscale("log", nonpositive="clip")  # A band may reach down to zero.
    handles = DRAWERS[chart.kind](axes, chart)
    draw_bands(axes, chart.bands)

    has_rows = chart.kind in ("stacks", "intervals")
    if has_rows:
        _label_rows(figure, axes, chart)
    else:
        axes.grid()
        column.use_plain_numbers(axes.yaxis)
    if chart.x.names:
        _name_x_ticks(figure, axes, chart.x.names)
    else:
        column.use_plain_numbers(axes.xaxis)
    if chart.x.is_count:
        axes.locator_params("x", integer=True)
    names = [series.name for series in chart.series]
    column.add_legend(figure, handles, names, BAR_LEGEND_HANDLE_EMS if has_rows else None)
    column.fit_x_axis(figure, axes)
    if chart.kind == "points":
        _annotate(axes, chart)
    return figure


def draw_bands(axes: Axes, bands: list[Band]) -> None:
    for band in bands:
        axes.axvspan(band.start_s, band.end_s, color=INK, alpha=0.08, linewidth=0)


def _side_by_side(chart: Chart) -> Chart:
    """Moves each series a little along the axis of names, so that equal values all show."""
    moved = []
    for position, series in enumerate(chart.series):
        offset = NAME_SPREAD * _offset_of(position, len(chart.series))
        moved.append(replace(series, x=[x + offset for x in series.x]))
    return replace(chart, series=moved)


def _offset_of(position: int, count: int) -> float:
    """Spreads positions evenly between -0.5 and 0.5."""
    return (position + 0.5) / count - 0.5


def _draw_curves(axes: Axes, chart: Chart) -> LegendHandles:
    _include_zero(axes, chart)
    handles = []
    for position, series in enumerate(chart.series):
        style = line_style(series, position)
        x, y = (series.x, series.y) if chart.kind == "lines" else _stairs(series)
        if series.is_curve and len(chart.series) == 1:
            style["marker"] = ""
        elif series.is_curve:
            # Each curve's markers begin further along, so that curves that coincide all show.
            offset = MARKER_SPACING * (position + 0.5) / len(chart.series)
            style["markevery"] = (offset, MARKER_SPACING)
        handles += axes.plot(x, y, linewidth=0.8, **style)
    return handles


def _stairs(series: Series) -> NDArray[Any]:
    """A line that holds each level until the next x. Markers can stand only on its vertices."""
    corners = pts_to_poststep(series.x, series.y)
    vertices_per_stretch = ceil(MIN_STAIR_VERTICES / len(series.x))
    return np.transpose(Path(corners.T).interpolated(vertices_per_stretch).vertices)


def _draw_stacks(axes: Axes, chart: Chart) -> LegendHandles:
    row_names = _row_names(chart)
    totals = [0.0] * len(row_names)
    handles = []
    axes.use_sticky_edges = False  # Otherwise the longest bar could touch the edge.
    for series, hatch in zip(chart.series, cycle(HATCHES)):
        rows = [row_names.index(str(name)) for name in series.y]
        style: Any = {"color": series.colour, "hatch": hatch, "edgecolor": INK, "linewidth": 0.3}
        handles.append(axes.barh(rows, series.x, height=0.65, left=totals, **style))
        totals = [total + value for total, value in zip(totals, series.x, strict=True)]
    axes.set_xlim(left=0)
    return handles


def _draw_intervals(axes: Axes, chart: Chart) -> LegendHandles:
    row_names = _row_names(chart)
    for row in range(0, len(row_names), 2):
        axes.axhspan(row - 0.5, row + 0.5, color=INK, alpha=0.05, linewidth=0)
    axes.axvline(1, color=INK, linewidth=0.5)
    handles = []
    for position, series in enumerate(chart.series):
        # The series are spread over the middle of a row, so that their intervals do not overlap.
        offset_rows = 0.8 * _offset_of(position, len(chart.series))
        y = [row_names.index(str(name)) + offset_rows for name in series.y]
        axes.hlines(y, series.low, series.high, series.colour)
        style = line_style(series, position)
        style["linestyle"] = ""
        handles += axes.plot(series.x, y, **style)
    return handles


def _draw_points(axes: Axes, chart: Chart) -> LegendHandles:
    _include_zero(axes, chart)
    axes.margins(0.08)
    for limit in chart.limits:
        draw_line = axes.axvline if limit.axis == "x" else axes.axhline
        draw_line(limit.value, color=GREY, linewidth=0.5, linestyle="--")
    handles = []
    for position, series in enumerate(chart.series):
        style = line_style(series, position)
        if not series.has_markers:
            style["marker"] = ""
        elif not series.is_curve:
            style["linestyle"] = ""
        _draw_spread(axes, series)
        points = [point for point in _points_of(series) if _is_drawable(chart, point)]
        handles += axes.plot([x for x, _ in points], [y for _, y in points], linewidth=0.8, **style)
        for point, point_style in zip(_points_of(series), series.styles, strict=False):
            if not _is_drawable(chart, point):
                continue
            if point_style == "hollow":
                axes.plot(*point, markerfacecolor="white", **style)
            elif point_style == "ringed":
                axes.plot(
                    *point, "o", color=INK, markersize=7, markeredgewidth=0.8, fillstyle="none"
                )
    return handles


def _draw_spread(axes: Axes, series: Series) -> None:
    """The band around a curve, or the error bars of points that no line joins."""
    if series.low and not series.is_curve:
        axes.vlines(series.x, series.low, series.high, series.colour, linewidth=0.6)
    elif series.low:
        style: Any = {"color": series.colour, "alpha": 0.15, "linewidth": 0}
        axes.fill_between(series.x, series.low, series.high, **style)


DRAWERS: dict[str, Callable[[Axes, Chart], LegendHandles]] = {
    "lines": _draw_curves,
    "cdf": _draw_curves,
    "steps": _draw_curves,
    "stacks": _draw_stacks,
    "intervals": _draw_intervals,
    "points": _draw_points,
}


def _include_zero(axes: Axes, chart: Chart) -> None:
    """A linear axis starts at zero."""
    axes.update_datalim([(0, 0)], updatex=not chart.x.is_log, updatey=not chart.y.is_log)


def _points_of(series: Series) -> list[Point]:
    return list(zip(series.x, map(float, series.y), strict=True))


def _is_drawable(chart: Chart, point: Point) -> bool:
    """A log axis has no place for zero."""
    x, y = point
    return (x > 0 or not chart.x.is_log) and (y > 0 or not chart.y.is_log)


def _annotate(axes: Axes, chart: Chart) -> None:
    marked = [series for series in chart.series if series.has_markers]
    markers = [point for series in marked for point in _points_of(series)]
    annotator = Annotator(axes, [point for point in markers if _is_drawable(chart, point)])
    for limit in chart.limits:
        annotator.label_limit(limit)

    labels: list[tuple[str, Point, PointStyle]] = []
    for series in chart.series:
        styles = series.styles or ["filled"] * len(series.x)
        labels += zip(series.labels, _points_of(series), styles, strict=False)
    labels.sort(key=lambda label: label[2] != "ringed")  # The ringed point is labelled first.
    for text, point, _ in labels:
        if text and _is_drawable(chart, point):
            annotator.label_point(text, point)


def _row_names(chart: Chart) -> list[str]:
    names = [str(name) for series in chart.series for name in series.y]
    return list(dict.fromkeys(names))


def _label_rows(figure: Figure, axes: Axes, chart: Chart) -> None:
    """Also makes the figure as tall as its rows need."""
    labels = [column.wrapped(name, ROW_LABEL_WIDTH_PT) for name in _row_names(chart)]
    axes.grid(axis="x")
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    row_height_pt = max(map(column.height_pt, labels)) + ROW_GAP_PT
    if chart.kind == "intervals":
        row_height_pt = max(row_height_pt, INTERVAL_HEIGHT_PT * len(chart.series))
    column.grow(figure, X_AXIS_HEIGHT_PT + row_height_pt * len(labels) - PLOT_HEIGHT_PT)


def _name_x_ticks(figure: Figure, axes: Axes, names: list[str]) -> None:
    """Names that do not fit side by side stand upright, and the figure grows to hold them."""
    widest_pt = max(map(column.width_pt, names))
    if (widest_pt + column.TICK_GAP_PT) * len(names) <= MAX_NAME_WIDTH_PT:
        axes.set_xticks(range(len(names)), names)
    else:
        labels = [column.wrapped(name, ROW_LABEL_WIDTH_PT) for name in names]
        axes.set_xticks(range(len(names)), labels, rotation="vertical")
        column.grow(figure, max(map(column.width_pt, labels)))
    axes.set_xlim(-0.5, len(names) - 0.5)
