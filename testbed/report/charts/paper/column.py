"""Fits a figure into one column. The width is fixed, so text wraps and the figure grows taller."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil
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
MAX_CHARS = 240
# Where a line may break, best first: between phrases, words, the parts of a label, and letters.
BREAKS = [r"(?<=[:,] )|(?<= )(?=\()", r"(?<= )", r"(?<=[:,/])", r""]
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
    if len(text) > MAX_CHARS:
        text = f"{text[: MAX_CHARS // 2]}{ELLIPSIS}{text[-MAX_CHARS // 2 :]}"
    lines = [""]
    for piece in _pieces(text, max_width_pt, BREAKS):
        if width_pt((lines[-1] + piece).rstrip()) > max_width_pt:
            lines.append("")
        lines[-1] += piece
    if len(lines) > MAX_LINES:
        lines = [lines[0], ELLIPSIS, *lines[2 - MAX_LINES :]]
    return "\n".join(line.strip() for line in lines)


def _pieces(text: str, max_width_pt: float, breaks: list[str]) -> Iterator[str]:
    """Splits the text at the best kind of break, and then each piece that is still too wide."""
    if not breaks or width_pt(text.rstrip()) <= max_width_pt:
        yield text
        return
    for piece in re.split(breaks[0], text):
        yield from _pieces(piece, max_width_pt, breaks[1:])


def add_legend(
    figure: Figure, handles: Sequence[Any], names: Sequence[str], handle_ems: float | None = None
) -> None:
    """Puts the legend above the axes, in as few rows as fit. The figure grows to hold it."""
    handle_ems = handle_ems or STYLE["legend.handlelength"]
    labels = [wrapped(name, TEXT_WIDTH_PT - (handle_ems + 1) * FONT_PT) for name in names]
    blanks = [" "] * len(labels)
    column_counts = dict.fromkeys(ceil(len(names) / rows) for rows in range(1, len(names) + 1))
    for columns in column_counts:
        legend = figure.legend(
            handles, blanks, loc="outside upper center", ncols=columns, handlelength=handle_ems
        )
        # Before version 3.10, matplotlib drops an entry that is made with a leading underscore.
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)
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
