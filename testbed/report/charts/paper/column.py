"""Fits a figure into one column. The width is fixed, so text wraps and the figure grows taller."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from textwrap import wrap
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from testbed.report.charts.paper.style import FONT_PT, STYLE

POINTS_PER_INCH = 72
COLUMN_INCHES = 3.33  # ACM's and USENIX's two-column pages have this width.
TEXT_WIDTH_PT = COLUMN_INCHES * POINTS_PER_INCH - 8  # The rest is the figure's margins.
LINE_PT = 1.3 * FONT_PT
TICK_GAP_PT = 4
MAX_LINES = 4
ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"


def new_figure(height_pt: float) -> Figure:
    figure = Figure((COLUMN_INCHES, height_pt / POINTS_PER_INCH), layout="constrained")
    FigureCanvasAgg(figure)  # Measuring text needs a canvas.
    return figure


def grow(figure: Figure, height_pt: float) -> None:
    figure.set_figheight(figure.get_figheight() + height_pt / POINTS_PER_INCH)


def to_points(pixels: float) -> float:
    return float(pixels * POINTS_PER_INCH / STYLE["figure.dpi"])


def width_pt(text: str) -> float:
    font = FontProperties(size=FONT_PT)
    measure = text_to_path.get_text_width_height_descent
    return max(measure(line, font, ismath=False)[0] for line in text.split("\n"))


def height_pt(text: str) -> float:
    return LINE_PT * len(text.split("\n"))


def wrapped(text: str, max_width_pt: float) -> str:
    """Text of too many lines loses its middle, because names differ at their start or their end."""
    if width_pt(text) <= max_width_pt:
        return text
    estimate = int(len(text) * max_width_pt / width_pt(text))
    for characters in range(estimate + 2, 1, -1):
        lines = wrap(text, characters, break_on_hyphens=False)
        if len(lines) > MAX_LINES:
            lines = [*lines[: MAX_LINES - 2], ELLIPSIS, text[-characters:]]
        if width_pt("\n".join(lines)) <= max_width_pt:
            return "\n".join(lines)
    return ELLIPSIS


def add_legend(
    figure: Figure, handles: Sequence[Any], names: Sequence[str], handle_ems: float | None = None
) -> None:
    """Puts the legend above the axes, in as few rows as fit. The figure grows to hold it."""
    handle_ems = handle_ems or STYLE["legend.handlelength"]
    labels = [wrapped(name, TEXT_WIDTH_PT - (handle_ems + 1) * FONT_PT) for name in names]
    column_counts = dict.fromkeys(ceil(len(names) / rows) for rows in range(1, len(names) + 1))
    for columns in column_counts:
        legend = figure.legend(
            handles, labels, loc="outside upper center", ncols=columns, handlelength=handle_ems
        )
        box = legend.get_window_extent()
        if columns == 1 or to_points(box.width) <= TEXT_WIDTH_PT:
            grow(figure, to_points(box.height))
            return
        legend.remove()


def use_plain_numbers(axis: Axis) -> None:
    """Labels the ticks as 1,000, where matplotlib would write a power of ten."""
    axis.set_major_formatter("{x:,.10g}")
    if axis.get_scale() != "log":
        return
    axis.set_minor_locator(NullLocator())
    # The shorter a log axis is, the finer its ticks must be for it to have a few.
    low, high = axis.get_view_interval()
    if high > 300 * low:
        axis.set_major_locator(LogLocator(subs=(1,)))
    elif high > 6 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    else:
        axis.set_major_locator(MaxNLocator(5))


def fit_x_axis(figure: Figure, axes: Axes) -> None:
    """Wraps the axis's label to the room that it has, and leaves out ticks that would collide."""
    label = axes.get_xlabel()
    axes.set_xlabel(" ")
    figure.draw_without_rendering()
    # The label is centred under the axes, so the right edge of the figure limits it.
    half_width_pt = to_points(figure.bbox.x1 - axes.bbox.intervalx.mean()) - TICK_GAP_PT
    label = wrapped(label, 2 * half_width_pt)
    axes.set_xlabel(label)
    grow(figure, height_pt(label) - LINE_PT)
    _thin_x_ticks(axes)
    figure.draw_without_rendering()


def _thin_x_ticks(axes: Axes) -> None:
    low, high = axes.get_xlim()
    ticks = [tick for tick in axes.get_xticklabels() if low <= tick.get_position()[0] <= high]
    for stride in range(1, len(ticks) + 1):
        kept = ticks[::stride]
        boxes = [tick.get_window_extent() for tick in kept]
        if all(to_points(right.x0 - left.x1) >= TICK_GAP_PT for left, right in pairwise(boxes)):
            positions = [tick.get_position()[0] for tick in kept]
            axes.set_xticks(positions, [tick.get_text() for tick in kept])
            return
