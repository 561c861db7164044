"""Puts report.html together, and saves it in the result's folder."""

from pathlib import Path

from testbed.api.models import Explanation
from testbed.observability import pages
from testbed.report.charts.build import ReportData
from testbed.report.html.details import build_details, command_to_repeat
from testbed.report.html.overview import build_overview
from testbed.report.saved.requests import SLOWEST_IN_REPORT
from testbed.report.saved.run import RunRecords
from testbed.results.folder import REPORT_FILE, save_files
from testbed.util.text import printable

# The runs share these limits equally.
MAX_EXPLANATIONS_IN_PAGE = 2_000
MAX_TREE_ROWS_IN_PAGE = 10_000


def write_report(report: ReportData) -> Path:
    runs = report.records.values()
    script_data = {
        "timeline": report.timeline,
        "charts": report.charts,
        "folders": [str(records.run.folder.relative_to(report.folder)) for records in runs],
        "explanations": [_explanations(records, run_count=len(runs)) for records in runs],
        "chains": [_slowest_chain(records) for records in runs],
    }
    page = pages.render(
        "report.html",
        overview=build_overview(report.result),
        runs=[build_details(label, records) for label, records in report.records.items()],
        command=command_to_repeat(report),
        data=script_data,
    )
    save_files(report.folder, {REPORT_FILE: printable(page).encode()})
    return report.folder / REPORT_FILE


def _explanations(records: RunRecords, run_count: int) -> dict[str, Explanation]:
    """By request id. The slowest requests come first, then cold starts, then the longest waits."""
    slowest_rows = set(records.run.requests.slowest_in_report)

    def priority(row: int) -> tuple[bool, bool, float]:
        request = records.record_by_row[row]
        return row in slowest_rows, request.cold_reason is not None, request.waited_s

    limit = max(MAX_EXPLANATIONS_IN_PAGE // run_count, SLOWEST_IN_REPORT)
    rows = sorted(records.record_by_row, key=priority, reverse=True)[:limit]
    explanations: dict[str, Explanation] = {}
    tree_rows = 0
    for explanation in map(records.explain, rows):
        is_among_slowest = len(explanations) < SLOWEST_IN_REPORT
        if tree_rows > MAX_TREE_ROWS_IN_PAGE // run_count and not is_among_slowest:
            break
        explanations[explanation.request] = explanation
        tree_rows += len(explanation.tree)
    return explanations


def _slowest_chain(records: RunRecords) -> Explanation | None:
    rows = records.run.requests.slowest_chain
    return records.explain(rows[0]) if len(rows) else None
