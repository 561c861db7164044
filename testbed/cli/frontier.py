"""The `frontier` command, which compares policies at equal idle memory."""

from dataclasses import replace
from typing import Annotated

import typer

from testbed.cli.output import notify, print_result, warn
from testbed.cli.run_options import RunOptions, with_simulation_options
from testbed.util.constants import MAX_REPEATS
from testbed.util.errors import UnavailableError


@with_simulation_options
def frontier(
    options: RunOptions,
    policies: Annotated[
        list[str] | None,
        typer.Option(
            "--policy",
            metavar="P",
            help="Give one or more. Its keep_alive or memory_price is varied, unless you set it.",
            show_default="the workload's, and the main built-in ones",
        ),
    ] = None,
    repeats: Annotated[
        int,
        typer.Option(
            min=1, max=MAX_REPEATS, metavar="N", help="Runs of each point. Two or more draw bands."
        ),
    ] = 1,
    _sim: Annotated[
        bool, typer.Option("--sim", hidden=True, help="It is implied, and may be given anyway.")
    ] = True,
) -> None:
    """Simulate policies, and chart cold starts against idle memory.

    Examples:
      testbed frontier azure.yaml --platform hosts
      testbed frontier azure.yaml --policy adaptive --policy ./mine.py --repeats 5
    """
    from testbed.experiments.frontier.run import plan_frontier, run_frontier
    from testbed.report.frontier.page import write_frontier_report
    from testbed.report.terminal.frontier import show_frontier
    from testbed.report.terminal.progress import TerminalProgress
    from testbed.results.folder import choose_folder

    workload = options.load_workload()
    # The runs are many, and `run` can repeat any of them in full.
    runner = replace(options.make_simulated_runner([workload]), summary_only=True)
    plan = plan_frontier(workload, policies or [], options.seeds(repeats))
    folder = choose_folder(options.out, f"{workload.name}-frontier")
    with TerminalProgress() as progress:
        result = run_frontier(plan, runner, folder, progress)

    print_result(result, show_frontier, options.as_json, folder)
    if options.as_json:
        warn(*result.warnings)
    if not options.summary_only:
        notify(f"Report: {write_frontier_report(folder, result)}")
    if not result.valid:
        raise UnavailableError(f"the frontier is incomplete: {result.problems[0]}")
