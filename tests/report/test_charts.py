"""The charts' data, checked against what run.json and requests.csv say."""

import csv
import io
import json
import shutil
from collections import defaultdict

import numpy as np
import pytest
from msgspec.structs import replace

from testbed.experiments.compare import Comparison, PolicyResult
from testbed.report.charts import timeline
from testbed.report.charts.build import build_report_data
from testbed.report.charts.paper import paper_files
from testbed.report.html.overview import build_overview
from testbed.report.html.write import write_report
from testbed.report.text.run_text import distinct_notes
from testbed.results.emulation import EmulationSummary
from testbed.results.lag import DEFAULT_LAG_BOUNDS
from testbed.results.metrics import METRIC_NAMES, Distribution
from testbed.results.statistics import Ratio
from testbed.util.errors import BadInputError
from tests.support.driver import rows_of
from tests.support.simulating import simulated


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    parent = tmp_path_factory.mktemp("run")
    simulated(parent, "demo", "ch-p2c")
    return next(parent.iterdir())


@pytest.fixture
def folder_copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def series_of(report, chart_name):
    return next(chart.series for chart in report.charts if chart.name == chart_name)


def area_under(report, chart_name):
    [steps] = series_of(report, chart_name)
    return np.dot(steps.y[:-1], np.diff(steps.x))


def test_the_timeline_marks_every_call_cold_start_and_eviction(folder):
    report = build_report_data(folder)
    run = report.result
    [panel] = report.timeline.panels
    assert report.timeline.is_whole
    assert run.evictions > 10
    assert sum(len(lane.requests) for lane in panel.lanes) == run.requests.ok
    assert sum(len(lane.cold_steps) for lane in panel.lanes) == run.cold_starts
    assert sum(lane.evicted_s is not None for lane in panel.lanes) == run.evictions
    drawn = {request: lane.container for lane in panel.lanes for request in lane.requests.values()}
    assert drawn == {row["id"]: row["container"] for row in rows_of(folder)}


def test_lanes_that_share_a_row_do_not_overlap(folder):
    [panel] = build_report_data(folder).timeline.panels
    row_free_from_s = {}
    for lane in panel.lanes:
        assert row_free_from_s.get(lane.packed_row, 0) <= lane.times_s[0]
        row_free_from_s[lane.packed_row] = lane.times_s[-1]
    assert len(row_free_from_s) < len(panel.lanes)


def test_the_latency_curve_passes_through_the_runs_percentiles(folder):
    report = build_report_data(folder)
    [curve] = series_of(report, "latency")
    assert curve.x[-1] == report.result.latency_ms.max
    assert curve.y[0] == 100
    latency_at_5_percent_ms = np.interp(5, curve.y[::-1], curve.x[::-1])
    assert latency_at_5_percent_ms == pytest.approx(report.result.latency_ms.p95, rel=0.02)


def test_the_cold_share_curve_counts_each_function_once(folder):
    were_cold = defaultdict(list)
    for row in rows_of(folder):
        were_cold[row["function"]].append(bool(row["cold_reason"]))
    shares = [100 * sum(calls) / len(calls) for calls in were_cold.values()]
    [curve] = series_of(build_report_data(folder), "cold-share")
    assert len(set(shares)) > 3
    assert curve.x == pytest.approx(sorted({0, *shares, 100}), abs=1e-4)
    for x, y in zip(curve.x, curve.y, strict=True):
        functions = sum(share <= x + 1e-4 for share in shares)
        assert y == pytest.approx(100 * functions / len(shares), abs=1e-4)


def test_one_function_has_no_cold_share_curve(tmp_path):
    workload = tmp_path / "one.yaml"
    workload.write_text(
        "functions: [{name: f, run: 1ms}]\n"
        "load: [{function: f, pattern: periodic, every: 1s, duration: 3s}]"
    )
    simulated(tmp_path, str(workload))
    [run_file] = tmp_path.glob("*/run.json")
    names = [chart.name for chart in build_report_data(run_file.parent).charts]
    assert "latency" in names
    assert "cold-share" not in names


def test_the_charts_add_up_to_the_runs_metrics(folder):
    report = build_report_data(folder)
    run = report.result
    assert sum(series.x[0] for series in series_of(report, "cold-starts")) == run.cold_starts
    assert sum(series.x[0] for series in series_of(report, "wait")) == pytest.approx(100, abs=0.1)
    assert area_under(report, "arrivals") == pytest.approx(run.requests.scheduled)
    # The next two charts show peaks, so their areas are a little too large.
    assert 1 <= area_under(report, "memory") / run.memory_gib_s < 1.1
    transport_ms = 3
    total_wait_s = (run.wait_ms.mean - transport_ms) / 1e3 * run.requests.ok
    assert 1 <= area_under(report, "queue") / total_wait_s < 1.2


def test_a_long_runs_timeline_shows_a_part_and_can_be_moved(folder, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_CALLS", 30)
    first = build_report_data(folder).timeline
    later = build_report_data(folder, from_s=10).timeline
    assert not first.is_whole
    assert first.end_s < 10
    assert later.start_s == 10
    assert later.end_s > 10
    for part in (first, later):
        lanes = part.panels[0].lanes
        assert 30 <= sum(len(lane.requests) for lane in lanes) < 60
        for lane in lanes:
            assert part.start_s <= lane.times_s[0] <= lane.times_s[-1] <= part.end_s + 1e-3
    with pytest.raises(BadInputError, match="past the end"):
        build_report_data(folder, from_s=1000)


def test_a_papers_charts_are_a_column_wide_and_their_data_is_no_formula(folder_copy):
    run_file = folder_copy / "run.json"
    run = json.loads(run_file.read_text())
    run_file.write_text(json.dumps(run | {"policy": "=$1^$"}))
    report = build_report_data(folder_copy)
    files = dict(paper_files(report.charts, report.timeline, "svg"))
    assert len(files) == 16
    for name, content in files.items():
        if name.endswith(".svg"):
            assert b'width="239.76pt"' in content
    steps = list(csv.DictReader(io.StringIO(files["timeline.csv"].decode())))
    assert sum(step["mark"] == "cold start" for step in steps) == run["cold_starts"]
    assert {step["policy"] for step in steps} == {"'=$1^$"}


@pytest.mark.parametrize(
    ("file_name", "damage", "message"),
    [
        ("requests.csv", lambda data: data[: data.index(b"r20,")], "has 19 requests"),
        ("requests.csv", lambda data: data.replace(b"0.0,", b"zero,"), "not as testbed wrote it"),
        ("requests.csv", lambda data: data.decode().encode("utf-16"), "not UTF-8"),
        ("records.jsonl", lambda data: data[:-30], "records.jsonl is damaged"),
        ("records.jsonl", lambda data: b"", "records.jsonl .* cut short"),
        ("run.json", lambda data: data.replace(b'"format": 1', b'"format": 2'), "later testbed"),
    ],
)
def test_a_damaged_folder_is_refused_by_name(folder_copy, file_name, damage, message):
    path = folder_copy / file_name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(BadInputError, match=message):
        write_report(build_report_data(folder_copy))


def test_a_folder_that_went_through_windows_gives_the_same_page(folder_copy):
    before = write_report(build_report_data(folder_copy)).read_bytes()
    for file_name in ("run.json", "requests.csv", "records.jsonl", "workload.yaml"):
        path = folder_copy / file_name
        path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert write_report(build_report_data(folder_copy)).read_bytes() == before


def test_one_repeat_claims_no_small_difference():
    medians = dict.fromkeys(METRIC_NAMES, 10) | {"requests.failed": 0}
    ratios = dict.fromkeys(METRIC_NAMES, Ratio(0.99)) | {"cold_starts": Ratio(1.1)}
    policies = [PolicyResult("a", medians, {}), PolicyResult("b", medians, ratios)]
    comparison = Comparison(
        workload="w", engine="sim", valid=True, seeds=[1], policies=policies, runs=[]
    )
    assert build_overview(comparison).verdict.text == (
        "Against a, b had 10% more cold starts and no clear difference in mean wait, p95 wait or "
        "memory in use, in one repeat."
    )


def test_of_several_emulated_runs_only_the_worst_lag_is_noted(folder):
    def run_that_was_behind(lag_ms):
        emulation = EmulationSummary(0, 0, Distribution.of([lag_ms]))
        notes = list(emulation.notes(DEFAULT_LAG_BOUNDS))
        return replace(build_report_data(folder).result, emulation=emulation, notes=notes)

    assert distinct_notes([run_that_was_behind(lag_ms) for lag_ms in (2, 7, 3)]) == [
        "This machine was behind the platform by 7 ms at p99 and 7 ms at most. "
        "That was the worst run."
    ]


def test_the_verdict_claims_only_what_an_interval_shows():
    medians = dict.fromkeys(METRIC_NAMES, 10)
    ratios = dict.fromkeys(METRIC_NAMES, Ratio(0.5, 0.2, 1.1))
    ratios["cold_starts"] = Ratio(0.25, 0.2, 0.3)
    ratios["memory_gib_s"] = Ratio(1.2, 1.1, 1.3)
    policies = [
        PolicyResult("a", medians, {}),
        PolicyResult("b", medians | {"requests.failed": 40}, ratios),
    ]
    comparison = Comparison(
        workload="w", engine="sim", valid=True, seeds=[1, 2], policies=policies, runs=[]
    )
    assert build_overview(comparison).verdict.text == (
        "Against a, b had 40 failed requests against 10, 75% fewer cold starts, "
        "20% more memory in use and no clear difference in mean wait or p95 wait."
    )
