"""The charts as data. The page's scripts read these structs as JSON, by their field names."""

from typing import Literal

from msgspec import Struct

from testbed.scheduling.core.lifecycle import Phase

PointStyle = Literal["filled", "hollow", "ringed"]


class Axis(Struct):
    label: str
    is_log: bool = False  # A log axis has no place for zero, so such a point is not drawn.
    names: list[str] = []  # In `points`, an x axis may have names, which stand at 0, 1, 2 and on.
    is_count: bool = False  # Such an x axis has ticks only at whole numbers.


TIME_AXIS = Axis("Time since the load began (s)")
ROW_AXIS = Axis("")


class Series(Struct):
    name: str
    colour: str
    x: list[float]
    y: list[float] | list[str]  # In `stacks` and `intervals`, these are the names of rows.
    # In `intervals`, these are the ends of each x's confidence interval. In `points`, they are the
    # edges of a shaded band around each y, which a lone point shows as an error bar.
    low: list[float] = []
    high: list[float] = []
    # In `points`, each point may have a label, which may be empty, and a style.
    labels: list[str] = []
    styles: list[PointStyle] = []
    has_markers: bool = True  # In `points`, False leaves only the line, as for a reference curve.
    is_joined: bool = True  # In `points`, False leaves out the line, and bands become error bars.
    # This chooses the dashes and the marker, which otherwise follow the series' place in the chart.
    # With it, a policy looks the same in a chart that leaves other policies out.
    pattern: int | None = None

    @property
    def is_curve(self) -> bool:
        return self.is_joined and len(self.x) > 1


class Band(Struct):
    """A stretch of time to shade: a fault, or the warm-up."""

    label: str
    start_s: float
    end_s: float


class Limit(Struct):
    """A labelled line across a chart of `points`, such as a bound of `expect`."""

    label: str
    axis: Literal["x", "y"]
    value: float


class Chart(Struct, kw_only=True):
    """One chart, of one of these kinds.

    lines      a curve for each series
    cdf        a cumulative distribution for each series, in percent
    steps      levels over time, in bins that the series share
    stacks     a stacked bar in each row
    intervals  ratios with their confidence intervals, in rows
    points     markers, which a line joins in their order
    """

    name: str  # It names the chart's files, and its element in the page.
    title: str
    caption: str
    kind: Literal["lines", "cdf", "steps", "stacks", "intervals", "points"]
    x: Axis
    y: Axis
    series: list[Series]
    bands: list[Band] = []
    limits: list[Limit] = []


class Lane(Struct, omit_defaults=True):
    """One container. In step n it is in `phases[n]`, from `times_s[n]` until `times_s[n + 1]`."""

    container: str
    function: str | None  # None for a stem cell
    invoker: str
    phases: list[Phase]
    times_s: list[float]
    requests: dict[int, str]  # the id of the first request that each busy step served
    cold_steps: list[int]  # the busy steps that served a cold start
    packed_row: int  # its row when lanes reuse the rows of containers that have gone
    launch: str = ""  # a sentence on when and why it was launched
    removal: str = ""  # a sentence on when and why it was removed
    evicted_s: float | None = None
    further_calls: dict[int, int] = {}  # of each busy step that served several


class Panel(Struct):
    """One run's part of the timeline. Its lanes are in order of invoker, and then of age."""

    label: str
    metrics: str  # a line of the run's main numbers
    lanes: list[Lane]
    bands: list[Band]


class Timeline(Struct):
    start_s: float
    end_s: float
    is_whole: bool  # False if it shows only a part of a long run
    panels: list[Panel]
