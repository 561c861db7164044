"""The `sweep` command, which runs a workload once for each value of one key."""

from typing import Annotated

import typer

from testbed.cli.output import notify, print_result, warn
from testbed.cli.run_options import RunOptions, with_run_options
from testbed.util.constants import MAX_REPEATS, EngineKind
from testbed.util.errors import BadInputError, UnavailableError, UserFacingError


@with_run_options
def sweep(
    options: RunOptions,
    vary: Annotated[
        list[str],
        typer.Option(
            metavar="KEY=A,B,C",
            help="A workload key, as for --set, or a parameter of the policy: "
            "load.0.rate=10,20,40 or policy.keep_alive=1s,1m.",
        ),
    ],
    policies: Annotated[
        list[str] | None,
        typer.Option(
            "--policy", metavar="P", help="Give one or more.", show_default="the workload's"
        ),
    ] = None,
    repeats: Annotated[
        int,
        typer.Option(
            min=1, max=MAX_REPEATS, metavar="N", help="Runs of each value, which must all pass."
        ),
    ] = 1,
) -> None:
    """Vary one key, and find the values that meet `expect`, and with `prices` the cheapest.

    Examples:
      testbed sweep shop.yaml --vary load.0.rate=20,40,80
      testbed sweep shop.yaml --sim --vary cluster.memory=256Mi,512Mi,1Gi
      testbed sweep shop.yaml --platform lambda --vary functions.api.min_containers=0,5,10
      testbed sweep bursty --sim --platform hosts --vary cluster.invokers=4,8,16
    """
    from testbed.experiments.sweep import sweep
    from testbed.experiments.sweep_plan import plan_sweep
    from testbed.experiments.variation import Variation
    from testbed.report.sweep.build import build_sweep_data
    from testbed.report.sweep.page import write_sweep_report
    from testbed.report.terminal.progress import TerminalProgress
    from testbed.report.terminal.sweep import show_sweep
    from testbed.results.folder import choose_folder
    from testbed.results.summary import INTERRUPTED

    # `vary` is a list only so that a second --vary is an error, and does not replace the first.
    if len(vary) > 1:
        raise BadInputError("a sweep varies one key; --set fixes the others")
    variation = Variation.parse(vary[0])
    if variation.key == "cluster.platform" and options.platform is not None:
        raise BadInputError("--vary cluster.platform gives the platforms; leave out --platform")
    cases = variation.cases(options.load_workload, policies or [])
    is_on_docker = not options.sim and options.engine is EngineKind.DOCKER
    plan = plan_sweep(variation, cases, options.seeds(repeats), is_on_docker)

    runner = options.make_runner([case.workload for case in plan.cases_to_run])
    folder = choose_folder(options.out, f"{cases[0].workload.name}-sweep")
    with TerminalProgress() as progress:
        result = sweep(plan, runner, folder, progress)

    print_result(result, show_sweep, options.as_json, folder)
    if options.as_json:
        warn(*result.warnings)
    if not options.summary_only:
        notify(f"Report: {write_sweep_report(build_sweep_data(folder))}")
    if not result.valid:
        problems = [problem for run in result.runs for problem in run.problems]
        cause = problems[0] if problems else INTERRUPTED
        raise UnavailableError(f"some values have no valid result: {cause}")
    if not any(value_range.met for value_range in result.ranges):
        raise typer.Exit(UserFacingError.exit_code)
