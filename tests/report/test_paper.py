"""Every figure fits one column of a paper. The tests measure what matplotlib has drawn."""

from itertools import combinations

import matplotlib
import pytest
from matplotlib.text import Text

from testbed.report.charts.model import ROW_AXIS, Axis, Chart, Lane, Limit, Panel, Series, Timeline
from testbed.report.charts.paper import paper_files
from testbed.report.charts.paper.chart import draw_chart
from testbed.report.charts.paper.style import STYLE
from testbed.report.charts.paper.timeline import draw_timeline
from testbed.report.charts.policy_series import as_policies
from testbed.report.charts.summary import COMPARED_METRICS
from testbed.scheduling.core.lifecycle import Phase

POLICIES = [f"ch-p2c:overtake=tru{letter}" for letter in "abcdef"]
ROWS = list(COMPARED_METRICS.values())
RISING = [1e3, 1e4, 1e5, 1e6]
MAX_HEIGHT_INCHES = 8.5  # The text of a page is 9 inches high, and a figure needs a caption.


def chart(name, kind, x, y, series, **fields):
    return Chart(name=name, title="", caption="", kind=kind, x=x, y=y, series=series, **fields)


def curves(x, names=POLICIES, **fields):
    """Curves that lie close together, with a band around each."""
    all_series = []
    for position, name in enumerate(names):
        y = [(900 + 80 * position) / step for step in range(1, len(x) + 1)]
        band = {"low": [0.9 * value for value in y], "high": [1.1 * value for value in y]}
        all_series.append(Series(name, "", x, y, **band, **fields))
    return as_policies(all_series)


def frontier():
    lone = Series("a lone point", "#000000", [2e4], [700], low=[650], high=[780])
    reference = Series("a reference", "#555555", [0, *RISING], [9e2, 500, 200, 90, 0])
    reference.has_markers = False
    limits = [Limit("1-minute keep-alive", "x", 2e4), Limit("20-minute keep-alive", "x", 4e4)]
    axes = Axis("Idle memory (GiB-s)", is_log=True), Axis("Cold starts")
    return chart("frontier", "points", *axes, [*curves(RISING), lone, reference], limits=limits)


def ratios():
    x = [0.01, 0.1, 0.5, 1, 2, 10, 300]
    series = as_policies([Series(name, "", x, ROWS, low=x, high=x) for name in POLICIES])
    return chart("ratios", "intervals", Axis(f"Ratio to {POLICIES[0]}", True), ROW_AXIS, series)


def stacks(name, rows):
    names = ["queue", "launch", "initialisation", "transport and lag", "in the calls that it made"]
    series = [Series(name, "#56B4E9", [250_000.0] * len(rows), rows) for name in names]
    return chart(name, "stacks", Axis("Share of the wait (%)"), ROW_AXIS, series)


def named(name, names):
    series = curves([float(position) for position in range(len(names))])
    axes = Axis("functions.api.min_containers", names=names), Axis("Latency p99 (ms)")
    return chart(name, "points", *axes, series, limits=[Limit("expect < 900", "y", 900)])


LOG_AXES = Axis("Latency (ms)", True), Axis("Requests this slow or slower (%)", True)
FAILING = [f"{name} (12,345 failed)" for name in POLICIES]
LABELS = ["128Mi", "256Mi (cheapest)", "512Mi", "1Gi"]
CHARTS = [
    chart("latency", "lines", *LOG_AXES, curves(RISING, FAILING)),
    chart("cold-share", "cdf", Axis("Cold (%)"), Axis("Functions (%)"), curves([0, 5, 50, 100])),
    chart("queue", "steps", Axis("Time (s)"), Axis("Requests waiting"), curves(RISING)),
    chart("cost", "points", Axis("p99 (ms)"), Axis("USD"), curves(RISING, labels=LABELS)),
    frontier(),
    ratios(),
    stacks("wait", [f"{name}: 1.25 s" for name in POLICIES]),
    stacks("very-long-names", ["W" * 300, "/a/long/path" * 9]),
    named("policies-as-values", POLICIES),
    named("many-values", [f"{number}Mi" for number in range(100, 200)]),
]


def timeline():
    phases = [phase for phase in Phase if phase is not Phase.GONE]
    times_s = [10_000.0 * step for step in range(len(phases) + 1)]
    lanes = [Lane("c", "f", f"invoker-{row}", phases, times_s, {}, [3], row) for row in range(10)]
    metrics = "12,345 cold starts, 12,345 containers, p95 1.25 s, 1,234 failed"
    return Timeline(0, times_s[-1], True, [Panel(name, metrics, lanes, []) for name in POLICIES])


@pytest.fixture(autouse=True)
def paper_style():
    with matplotlib.rc_context(STYLE):
        yield


def drawn_texts(figure):
    """A figure also holds the labels of ticks that are out of view, so this watches it draw."""
    boxes = {}
    draw = Text.draw

    def draw_and_measure(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            boxes[text] = text.get_window_extent(renderer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", draw_and_measure)
        figure.draw_without_rendering()
    return boxes


def check_fits_a_column(figure):
    """Returns the texts that were drawn."""
    boxes = drawn_texts(figure)
    assert figure.get_figwidth() == 3.33
    assert figure.get_figheight() <= MAX_HEIGHT_INCHES
    [legend] = figure.legends
    for artist, box in [*boxes.items(), (legend, legend.get_window_extent())]:
        assert all(figure.bbox.contains(*corner) for corner in box.corners()), artist
    for text in boxes:
        assert text.get_fontsize() >= 7, text
    for one, other in combinations(boxes, 2):
        assert not boxes[one].overlaps(boxes[other]), (one, other)
    for axes in figure.axes:
        assert not legend.get_window_extent().overlaps(axes.bbox)
        assert axes.bbox.width >= 0.45 * figure.bbox.width
    return [text.get_text() for text in boxes]


@pytest.mark.parametrize("chart", CHARTS, ids=lambda chart: chart.name)
def test_a_chart_fits_a_column_with_its_whole_legend(chart):
    texts = check_fits_a_column(draw_chart(chart))
    assert {series.name for series in chart.series} <= set(texts)
    assert {limit.label for limit in chart.limits} <= set(texts)


def test_a_timeline_of_six_policies_fits_a_column():
    texts = check_fits_a_column(draw_timeline(timeline()))
    assert [text.split("\n")[0] for text in texts if "failed" in text] == POLICIES


def test_series_differ_without_their_colours():
    lines = draw_chart(CHARTS[0]).legends[0].get_lines()
    assert len({line.get_marker() for line in lines}) == len(POLICIES)
    assert len({str(line._unscaled_dash_pattern) for line in lines}) == len(POLICIES)
    patches = draw_chart(stacks("wait", POLICIES)).legends[0].get_patches()
    assert len({patch.get_hatch() for patch in patches}) == 5


def test_a_pdf_embeds_truetype_and_its_csv_has_the_bands():
    files = dict(paper_files([frontier()], None, "pdf"))
    assert b"/FontFile2" in files["frontier.pdf"]
    assert b"/Type3" not in files["frontier.pdf"]
    rows = files["frontier.csv"].decode().splitlines()
    assert rows[0] == "series,Idle memory (GiB-s),Cold starts,low,high"
    assert "a lone point,20000.0,700,650,780" in rows
    assert rows[-1] == "a reference,1000000.0,0,,"
