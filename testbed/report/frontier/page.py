"""Reads a frontier's folder, and writes its report.html."""

from collections.abc import Sequence
from pathlib import Path

from testbed.experiments.frontier.result import Frontier
from testbed.observability import pages
from testbed.report.frontier import text
from testbed.report.frontier.charts import frontier_charts
from testbed.report.saved.labels import Labels
from testbed.report.text.run_text import Remark
from testbed.results.folder import FRONTIER_FILE, REPORT_FILE, read_document, save_files
from testbed.util.text import printable


def read_frontier(folder: Path, label_options: Sequence[str] = ()) -> Frontier:
    """The curves get the names to show. A point keeps its label, since `run` needs that."""
    frontier = read_document(folder / FRONTIER_FILE, Frontier)
    if label_options and frontier.points:
        labels = Labels.parse(label_options, frontier.curves)
        for point in frontier.points:
            point.curve = labels.of(point.curve)
        frontier.warnings = [labels.in_sentence(warning) for warning in frontier.warnings]
    return frontier


def write_frontier_report(folder: Path, frontier: Frontier) -> Path:
    remarks = [Remark(f"INVALID: {problem}", "bad") for problem in frontier.problems]
    remarks += [Remark(warning) for warning in frontier.warnings]
    page = pages.render(
        "frontier.html",
        title=text.title(frontier),
        answers=list(text.answers(frontier)) or ["No policy has a result to compare."],
        level_tables=text.level_tables(frontier),
        keys=[text.TABLE_KEY, text.FORESIGHT_KEY],
        points=text.points_table(frontier),
        remarks=remarks,
        notes=frontier.notes,
        data={"charts": frontier_charts(frontier)},
    )
    save_files(folder, {REPORT_FILE: printable(page).encode()})
    return folder / REPORT_FILE
