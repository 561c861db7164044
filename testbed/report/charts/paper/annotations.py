"""Writes labels inside the axes, each in a place where it covers no marker and no other label."""

from collections.abc import Iterable
from itertools import product
from typing import Any

from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Bbox

from testbed.report.charts.model import Limit
from testbed.report.charts.paper.column import to_points, wrapped

MARKER_RADIUS_PT = 2.5
MAX_LABEL_WIDTH_PT = 90
POINT_GAP_PT = 4
LINE_GAP_PT = 1.5
# The places that are tried along a limit's line, as fractions of the axes. An end is best.
PLACES_ALONG_LINE = [0.99, 0.01, 0.8, 0.2, 0.65, 0.35, 0.5]
# A direction from the labelled spot gives the side of the text that faces the spot.
HORIZONTAL_ALIGNMENT = {1: "left", 0: "center", -1: "right"}
VERTICAL_ALIGNMENT = {1: "bottom", 0: "center", -1: "top"}
DIRECTIONS = [(1, 1), (1, 0), (0, 1), (-1, 1), (1, -1), (-1, 0), (0, -1), (-1, -1)]

Point = tuple[float, float]
Placement = dict[str, Any]  # arguments of `annotate`


class Annotator:
    """It works in pixels, so the figure must have its final layout."""

    def __init__(self, axes: Axes, markers: Iterable[Point]) -> None:
        self._axes = axes
        radius_px = MARKER_RADIUS_PT / to_points(1)
        centres_px = map(axes.transData.transform, markers)
        self._markers = [Bbox([centre, centre]).padded(radius_px) for centre in centres_px]
        self._labels: list[Bbox] = []

    def label_point(self, text: str, point: Point) -> None:
        """A label that finds no room is left out. The chart's CSV still has it."""
        placements = [_beside(point, direction, POINT_GAP_PT) for direction in DIRECTIONS]
        self._place(text, placements, avoid=self._markers + self._labels)

    def label_limit(self, limit: Limit) -> None:
        placements = []
        for along, side in product(PLACES_ALONG_LINE, (1, -1)):
            inwards = -1 if along > 0.5 else 1
            if limit.axis == "x":
                placement = _beside((limit.value, along), (side, inwards), LINE_GAP_PT)
                placement["xycoords"] = self._axes.get_xaxis_transform()
            else:
                placement = _beside((along, limit.value), (inwards, side), LINE_GAP_PT)
                placement["xycoords"] = self._axes.get_yaxis_transform()
            placements.append(placement)
        # A line means nothing without its label, so that may cover a marker if it has to.
        if not self._place(limit.label, placements, avoid=self._markers + self._labels):
            self._place(limit.label, placements, avoid=self._labels)

    def _place(self, text: str, placements: list[Placement], avoid: list[Bbox]) -> bool:
        """Takes the free place that the fewest lines cross. Returns whether there was one."""
        text = wrapped(text, MAX_LABEL_WIDTH_PT)
        area = self._axes.bbox
        free: list[tuple[Placement, Bbox]] = []
        for placement in placements:
            trial = self._axes.annotate(text, **placement)
            box = trial.get_window_extent()
            trial.remove()
            is_inside = area.contains(box.x0, box.y0) and area.contains(box.x1, box.y1)
            if is_inside and not box.count_overlaps(avoid):
                free.append((placement, box))
        if not free:
            return False
        placement, box = min(free, key=lambda place: self._count_lines_through(place[1]))
        halo = [withStroke(linewidth=1.5, foreground="white")]
        self._axes.annotate(text, **placement, path_effects=halo, in_layout=False)
        self._labels.append(box)
        return True

    def _count_lines_through(self, box: Bbox) -> int:
        paths = [line.get_transform().transform_path(line.get_path()) for line in self._axes.lines]
        return sum(path.intersects_bbox(box, filled=False) for path in paths)


def _beside(spot: Point, direction: tuple[int, int], gap_pt: float) -> Placement:
    across, up = direction
    return {
        "xy": spot,
        "xytext": (across * gap_pt, up * gap_pt),
        "textcoords": "offset points",
        "horizontalalignment": HORIZONTAL_ALIGNMENT[across],
        "verticalalignment": VERTICAL_ALIGNMENT[up],
    }
