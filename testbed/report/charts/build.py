"""Reads a result's folder, and works out every chart of its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from testbed.experiments.compare import Comparison
from testbed.report.charts.model import Chart, Timeline
from testbed.report.charts.over_time import charts_over_time
from testbed.report.charts.summary import (
    cold_reasons_chart,
    cold_share_chart,
    latency_chart,
    ratios_chart,
    wait_chart,
)
from testbed.report.charts.timeline import build_timeline, choose_window
from testbed.report.saved.labels import Labels
from testbed.report.saved.result import (
    SavedResult,
    labels_of,
    read_result,
    read_runs_to_draw,
    renamed,
)
from testbed.report.saved.run import RunRecords


@dataclass(frozen=True)
class ReportData:
    """Everything that the page and the files for a paper are made from."""

    folder: Path
    result: SavedResult  # with its policies under the names to show
    records: dict[str, RunRecords]  # of the runs that are drawn, by label
    timeline: Timeline
    charts: list[Chart]


def build_report_data(
    folder: Path, from_s: float = 0.0, label_options: Sequence[str] = ()
) -> ReportData:
    """`from_s` is where the timeline begins. The other charts always cover the whole run."""
    stored = read_result(folder)
    labels = Labels.parse(label_options, labels_of(stored))
    result = renamed(stored, labels)
    runs = read_runs_to_draw(folder, stored, labels)
    window = choose_window(from_s, [run.requests for run in runs.values()])
    records = {}
    for label, run in runs.items():
        requests = run.requests
        rows_shown = [
            *requests.slowest_in_report,
            *requests.slowest_chain,
            *window.rows_in(requests),
        ]
        records[label] = RunRecords(run, rows_shown, labels.of(run.summary.policy))

    charts = []
    if isinstance(result, Comparison):
        charts.append(ratios_chart(result.policies, len(result.seeds)))
    charts += [
        wait_chart(runs),
        latency_chart(runs),
        cold_share_chart(runs),
        cold_reasons_chart(runs),
    ]
    if runs:
        charts += charts_over_time(records, window.run_end_s)
    charts_with_data = [chart for chart in charts if chart.series]
    return ReportData(folder, result, records, build_timeline(records, window), charts_with_data)
