"""Draws the container timeline: a panel for each run, and in it a bar for each phase."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from testbed.observability.pages.palette import INK, PHASE_COLOURS
from testbed.report.charts.model import TIME_AXIS, Lane, Panel, Timeline
from testbed.report.charts.paper import column
from testbed.report.charts.paper.annotations import Point
from testbed.report.charts.paper.chart import X_AXIS_HEIGHT_PT, draw_bands
from testbed.scheduling.core.lifecycle import Phase

PANELS_HEIGHT_PT = 320  # The panels share this, so that six of them fit on a page.
MIN_PANEL_HEIGHT_PT = 50
MAX_PANEL_HEIGHT_PT = 90
TITLE_GAP_PT = 8
INVOKER_WIDTH_PT = 60
MAX_DIVIDED_INVOKERS = 12  # More lines than this would hide the bars.
BAR_HALF_HEIGHT_ROWS = 0.42
LEGEND_HANDLE_EMS = 1.2
COLD_START_MARKER = "v"
EVICTION_MARKER = "x"
MIN_MARKER_PT = 1.2
MAX_MARKER_PT = 2.6
# In grey, each of these phases would look like one that has no hatching.
PHASE_HATCHES = {
    Phase.QUEUED: "||||||||",
    Phase.STARTING: "////////",
    Phase.STEM_CELL: "\\\\\\\\\\\\\\\\",
    Phase.REMOVING: "xxxxxxxx",
}


def draw_timeline(timeline: Timeline) -> Figure:
    count = len(timeline.panels)
    panel_height_pt = min(max(PANELS_HEIGHT_PT / count, MIN_PANEL_HEIGHT_PT), MAX_PANEL_HEIGHT_PT)
    figure = column.new_figure(X_AXIS_HEIGHT_PT + count * (panel_height_pt + TITLE_GAP_PT))
    panel_axes = figure.subplots(count, sharex=True, squeeze=False)[:, 0]
    for axes, panel in zip(panel_axes, timeline.panels, strict=True):
        _draw_panel(axes, panel, panel_height_pt)
        _label_invokers(axes, panel.lanes, panel_height_pt)

    names = [name.get_text() for axes in panel_axes for name in axes.get_yticklabels()]
    title_width_pt = column.TEXT_WIDTH_PT - TITLE_GAP_PT - column.width_pt("\n".join(names))
    for axes, panel in zip(panel_axes, timeline.panels, strict=True):
        title = _title(panel, title_width_pt)
        axes.set_title(title, loc="left", pad=3)
        column.grow(figure, column.height_pt(title))

    last_axes = panel_axes[-1]
    last_axes.set(xlabel=TIME_AXIS.label, xlim=(timeline.start_s, timeline.end_s or 1))
    column.use_plain_numbers(last_axes.xaxis)
    handles = _legend_handles(timeline)
    column.add_legend(figure, list(handles.values()), list(handles), LEGEND_HANDLE_EMS)
    column.fit_x_axis(figure, last_axes)
    return figure


def _title(panel: Panel, max_width_pt: float) -> str:
    one_line = f"{panel.label}: {panel.metrics}"
    if column.width_pt(one_line) <= max_width_pt:
        return one_line
    return "\n".join(column.wrapped(part, max_width_pt) for part in (panel.label, panel.metrics))


def _legend_handles(timeline: Timeline) -> dict[str, Any]:
    lanes = [lane for panel in timeline.panels for lane in panel.lanes]
    phases_seen = {phase for lane in lanes for phase in lane.phases}
    patches = {
        phase.replace("_", " "): Patch(**_phase_style(phase))
        for phase in Phase
        if phase in phases_seen
    }
    return {
        **patches,
        "cold start": _markers([], COLD_START_MARKER),
        "evicted": _markers([], EVICTION_MARKER),
    }


def _phase_style(phase: Phase) -> dict[str, Any]:
    """Hatching takes the colour of the edge, which itself has no width."""
    hatch = PHASE_HATCHES.get(phase)
    return {"facecolor": PHASE_COLOURS[phase], "hatch": hatch, "edgecolor": "white", "linewidth": 0}


def _draw_panel(axes: Axes, panel: Panel, height_pt: float) -> None:
    _draw_bars(axes, panel.lanes)
    draw_bands(axes, panel.bands)
    last_row = max((lane.packed_row for lane in panel.lanes), default=0)
    axes.set_ylim(last_row + 0.6, -0.6)
    _draw_events(axes, panel.lanes, row_height_pt=height_pt / (last_row + 1))


def _draw_bars(axes: Axes, lanes: list[Lane]) -> None:
    bars_by_phase = defaultdict[Phase, list[list[Point]]](list)
    for lane in lanes:
        top = lane.packed_row - BAR_HALF_HEIGHT_ROWS
        bottom = lane.packed_row + BAR_HALF_HEIGHT_ROWS
        for phase, (start_s, end_s) in zip(lane.phases, pairwise(lane.times_s), strict=True):
            corners = [(start_s, top), (end_s, top), (end_s, bottom), (start_s, bottom)]
            bars_by_phase[phase].append(corners)
    for phase, bars in bars_by_phase.items():
        axes.add_collection(PolyCollection(bars, **_phase_style(phase)))


def _draw_events(axes: Axes, lanes: list[Lane], row_height_pt: float) -> None:
    cold_starts: list[Point] = []
    evictions: list[Point] = []
    for lane in lanes:
        cold_starts += [(lane.times_s[step], lane.packed_row) for step in lane.cold_steps]
        if lane.evicted_s is not None:
            evictions.append((lane.evicted_s, lane.packed_row))
    # A marker that is taller than its row would hide the bars of other containers.
    size_pt = min(max(row_height_pt, MIN_MARKER_PT), MAX_MARKER_PT)
    axes.add_line(_markers(cold_starts, COLD_START_MARKER, size_pt))
    axes.add_line(_markers(evictions, EVICTION_MARKER, size_pt))


def _label_invokers(axes: Axes, lanes: list[Lane], height_pt: float) -> None:
    """Names the invokers that there is room for, and draws a line between invokers."""
    rows_by_invoker = defaultdict[str, list[int]](list)
    for lane in lanes:
        rows_by_invoker[lane.invoker].append(lane.packed_row)
    bottom_row, top_row = axes.get_ylim()
    row_height_pt = height_pt / (bottom_row - top_row)

    name_by_row = {}
    free_from_pt = float("-inf")
    for invoker, rows in rows_by_invoker.items():
        name = column.wrapped(invoker, INVOKER_WIDTH_PT)
        middle_row = (min(rows) + max(rows)) / 2
        top_pt = middle_row * row_height_pt - column.height_pt(name) / 2
        if top_pt >= free_from_pt:
            name_by_row[middle_row] = name
            free_from_pt = top_pt + column.height_pt(name)
    axes.set_yticks(list(name_by_row), list(name_by_row.values()))
    axes.tick_params(axis="y", length=0)
    if len(rows_by_invoker) <= MAX_DIVIDED_INVOKERS:
        for rows in list(rows_by_invoker.values())[1:]:
            axes.axhline(min(rows) - 0.5, color=INK, linewidth=0.3)


def _markers(points: list[Point], marker: str, size_pt: float = MAX_MARKER_PT) -> Line2D:
    times_s = [time_s for time_s, _ in points]
    rows = [row for _, row in points]
    style: Any = {"marker": marker, "markersize": size_pt, "markeredgewidth": size_pt / 6}
    return Line2D(times_s, rows, color=INK, linestyle="", **style)
