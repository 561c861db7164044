"""The commands that look into what has happened: `report` and `explain`."""

import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.options import JsonFlag
from testbed.cli.output import notify, print_json, warn
from testbed.util.constants import MAX_EXPLANATIONS
from testbed.util.errors import BadInputError, UnavailableError

CHARTS_FOLDER = "figures"
DEFAULT_SLOWEST = 3


class ChartFormat(StrEnum):
    SVG = "svg"
    PDF = "pdf"


def report(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", help="The folder of a run, comparison, check, sweep or frontier."
        ),
    ],
    chart_format: Annotated[
        ChartFormat | None,
        typer.Option(
            "--format", metavar="svg|pdf", help="The format of the charts.", show_default="svg"
        ),
    ] = None,
    start: Annotated[
        str, typer.Option("--from", metavar="DURATION", help="Where a long run's timeline begins.")
    ] = "0s",
    labels: Annotated[
        list[str] | None,
        typer.Option(
            "--label",
            metavar="OLD=NEW",
            help="Show a policy or a swept value under another name. Give one or more.",
        ),
    ] = None,
) -> None:
    """Rebuild a result's report, and write its charts for a paper.

    Examples:
      testbed report results --format pdf
      testbed report results --label cas:keep=histogram=Hybrid
    """
    from importlib.util import find_spec

    from testbed.report.charts.build import build_report_data
    from testbed.report.frontier.charts import frontier_charts
    from testbed.report.frontier.page import read_frontier, write_frontier_report
    from testbed.report.html.write import write_report
    from testbed.report.sweep.build import build_sweep_data
    from testbed.report.sweep.page import write_sweep_report
    from testbed.results.folder import FRONTIER_FILE, SWEEP_FILE, save_files
    from testbed.util.quantities import Duration

    start_s = float(Duration.parse(start))
    if (folder / SWEEP_FILE).exists():
        if start_s:
            raise BadInputError("a sweep's report has no timeline; give --from a run inside it")
        sweep_data = build_sweep_data(folder, labels or [])
        report_path = write_sweep_report(sweep_data)
        charts, timeline = sweep_data.charts, None
    elif (folder / FRONTIER_FILE).exists():
        if start_s:
            raise BadInputError("a frontier's report has no timeline, so it takes no --from")
        frontier = read_frontier(folder, labels or [])
        report_path = write_frontier_report(folder, frontier)
        charts, timeline = frontier_charts(frontier), None
    else:
        report_data = build_report_data(folder, start_s, labels or [])
        report_path = write_report(report_data)
        charts, timeline = report_data.charts, report_data.timeline
    print(f"Report: {report_path}")
    if not find_spec("matplotlib"):
        message = "the figures for a paper need matplotlib: pip install matplotlib"
        if chart_format:  # the user asked for charts, so it is an error to have none
            raise UnavailableError(message)
        notify(f"note: {message}")
        return

    from testbed.report.charts.paper import paper_files

    # matplotlib repeats a warning, such as that its font lacks a letter, for every figure.
    with warnings.catch_warnings(record=True) as caught:
        chart_files = dict(paper_files(charts, timeline, chart_format or ChartFormat.SVG))
    warn(*dict.fromkeys(str(warning.message) for warning in caught))
    save_files(folder / CHARTS_FOLDER, chart_files)
    print(f"Figures: {folder / CHARTS_FOLDER}")


def explain(
    request_id: Annotated[
        str | None,
        typer.Argument(
            metavar="[ID]",
            help="A request, such as r12, or a container, such as c3.",
            show_default="the slowest",
        ),
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--run", metavar="DIR", help="A saved run.", show_default="the testbed that is up"
        ),
    ] = None,
    slowest: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=MAX_EXPLANATIONS,
            metavar="N",
            help="How many of the slowest requests to explain.",
            show_default=str(DEFAULT_SLOWEST),
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Tell what happened to a request, and why it was cold or slow.

    For a container, tell why it was launched and why it was removed.

    Examples:
      testbed explain r12
      testbed explain c3
      testbed explain --run results --slowest 5
    """
    from testbed.report.terminal.console import make_console
    from testbed.report.terminal.requests import show_explanations

    if request_id is not None and slowest:
        raise BadInputError("give a request's id or --slowest, not both")
    if request_id is not None and not folder and Path(request_id).is_dir():
        raise BadInputError(f"{request_id} is a folder; give it as --run {request_id}")
    count = slowest or DEFAULT_SLOWEST

    if folder:
        from testbed.report.saved.result import read_result
        from testbed.report.saved.run import explain_saved_run

        explanations = explain_saved_run(folder, request_id, count)
        launches = read_result(folder).launches
    else:
        from testbed.api.client import Client

        with Client.from_environment() as client:
            explanations = client.explanations(request_id, count)
            launches = client.status().launches
    if launches != "real":
        notify(f"These launches were {launches}.")

    if as_json:
        print_json(explanations if request_id is None else explanations[0])
    else:
        show_explanations(make_console(), explanations)
