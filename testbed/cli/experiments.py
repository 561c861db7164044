"""The `run` and `compare` commands, which measure a workload under one policy or several."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.options import PolicyOption
from testbed.cli.output import notify, print_result, warn, write_html_report
from testbed.cli.preflight import warn_if_over_capacity
from testbed.cli.run_options import LOAD_PANEL, RunOptions, with_run_options
from testbed.util.constants import MAX_REPEATS, EngineKind
from testbed.util.errors import BadInputError, UnavailableError, UserFacingError
from testbed.util.text import plural

if TYPE_CHECKING:
    from testbed.api.status import Status
    from testbed.results.summary import Summary


@with_run_options
def run(
    options: RunOptions,
    policy: PolicyOption = None,
    existing: Annotated[
        bool, typer.Option("--existing", help="Load the testbed that is up, not a private one.")
    ] = False,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="Wait at this address for the --workers, which `testbed worker` starts.",
            rich_help_panel=LOAD_PANEL,
        ),
    ] = None,
) -> None:
    """Send a workload with Locust, or simulate it, and measure it.

    Examples:
      testbed run quick
      testbed run bursty --sim --policy cas --set cluster.memory=2Gi
      testbed run examples --locustfile suite.py -- --users 10 --run-time 30s
    """
    from testbed.report.terminal.results import show_run

    if listen and not existing:
        raise BadInputError("--listen is for a testbed that is up: add --existing, and no --sim")
    if existing:
        summary, folder = _run_on_existing_testbed(options, policy, listen)
    else:
        summary, folder = _run_on_new_testbed(options, policy)

    print_result(summary, show_run, options.as_json, folder)
    if not options.summary_only:
        write_html_report(folder)
    if not summary.valid:
        raise UnavailableError(f"the run is invalid: {summary.problems[0]}")
    if not summary.passes:
        raise typer.Exit(UserFacingError.exit_code)


@with_run_options
def compare(
    options: RunOptions,
    policies: Annotated[
        list[str],
        typer.Option("--policy", metavar="P", help="Give two or more. The first is the baseline."),
    ],
    repeats: Annotated[
        int, typer.Option(min=1, max=MAX_REPEATS, metavar="N", help="Runs of each policy.")
    ] = 3,
) -> None:
    """Run a workload under several policies, and compare them.

    Examples:
      testbed compare demo --policy ch-p2c --policy cas --repeats 1
      testbed compare bursty --sim --platform hosts --policy adaptive --policy ./mine.py
    """
    from testbed.experiments.compare import ComparisonPlan, compare
    from testbed.report.terminal.progress import TerminalProgress
    from testbed.report.terminal.results import show_comparison
    from testbed.results.folder import choose_folder
    from testbed.results.summary import INTERRUPTED
    from testbed.workload.run_plan import check_runs

    if len(policies) < 2:
        raise BadInputError("a comparison needs two policies, as in --policy ch-p2c --policy cas")
    workload = options.load_workload()
    seeds = options.seeds(repeats)
    check_runs(workload, policies, seeds)
    runner = options.make_runner([workload])
    folder = choose_folder(options.out, f"{workload.name}-compare")
    with TerminalProgress() as progress:
        comparison = compare(ComparisonPlan(workload, policies, seeds), runner, folder, progress)

    print_result(comparison, show_comparison, options.as_json, folder)
    if options.as_json:
        warn(*comparison.warnings)
    if not options.summary_only:
        write_html_report(folder)
    if not comparison.valid:
        problems = [problem for run in comparison.runs for problem in run.problems]
        cause = problems[0] if problems else INTERRUPTED
        raise UnavailableError(
            f"only {len(comparison.seeds)} of {repeats} repeats are valid: {cause}"
        )
    if not all(run.meets_expectations for run in comparison.runs):
        raise typer.Exit(UserFacingError.exit_code)


def _run_on_new_testbed(options: RunOptions, policy: str | None) -> tuple["Summary", Path]:
    """Runs on a private or simulated testbed. Returns the summary and the results' folder."""
    from testbed.report.terminal.progress import TerminalProgress
    from testbed.results.folder import choose_folder
    from testbed.workload.run_plan import plan_run

    workload = options.load_workload()
    plan = plan_run(workload, policy or workload.file.policy, options.seed)
    runner = options.make_runner([workload])
    folder = choose_folder(options.out, f"{workload.name}-{plan.policy}")
    with TerminalProgress() as progress:
        [summary] = runner.run_all([(plan, folder)], progress)
    return summary, folder


def _run_on_existing_testbed(
    options: RunOptions, policy: str | None, listen: str | None
) -> tuple["Summary", Path]:
    """Runs on the testbed that is up. Returns the summary and the results' folder."""
    from testbed.api.client import Client
    from testbed.api.tls.cleartext import warn_if_served_in_clear
    from testbed.experiments.live import plan_emulated_run, run_on
    from testbed.loadgen.workers import Address, Workers
    from testbed.report.terminal.progress import TerminalProgress
    from testbed.results.folder import choose_folder
    from testbed.results.lag import LagBounds
    from testbed.workload.platform_checks import check_can_run_live
    from testbed.workload.run_plan import plan_run_on_existing

    if options.sim or options.costs:
        raise BadInputError("--existing loads the testbed that is up, so it cannot be simulated")
    if options.stem_cells is not None:
        raise BadInputError("--existing keeps the testbed as it is; give --stem-cells to `up`")
    LagBounds.from_environment()  # A bad setting is refused before anything is deployed.
    workload = options.load_workload()
    check_can_run_live(workload.file.cluster)
    if listen and workload.suite:
        raise BadInputError("--listen is for a workload's `load`; a locustfile runs in one process")
    address = Address.parse(listen).check_free() if listen else None
    workers = Workers(options.workers, address)

    with Client.from_environment() as client:
        status = client.status()
        plan = plan_run_on_existing(status, workload, policy, options.seed)
        for option in _options_overruled_by(status, options):
            warn(f"{option} has no effect, because --existing keeps the testbed as `up` made it")
        warn_if_over_capacity(plan.workload, status.engines, options.seed)
        pool_plan = plan_emulated_run(plan, status.engines[0])
        folder = choose_folder(options.out, f"{workload.name}-{plan.policy}")
        if address and not client.endpoint.uses_tls:
            warn_if_served_in_clear(address.host, "the workers' payloads and samples")
        if address:
            command = f"testbed worker {address.host}:{address.port}"
            notify(f"Waiting for {plural(workers.count, 'worker')}; start each with `{command}`")
        title = "Run, once they have joined" if address else "Run"
        with TerminalProgress() as progress:
            summary = run_on(
                client, plan, folder, progress, title, workers=workers, pool_plan=pool_plan
            )
    return summary, folder


def _options_overruled_by(status: "Status", options: RunOptions) -> Iterator[str]:
    for setting in options.settings or []:
        top_level_key = re.split("[.=]", setting)[0]
        if top_level_key in ("cluster", "policy"):
            yield f"--set {setting}"
    # Docker is the default, so it may not have been asked for.
    if options.engine not in (EngineKind.DOCKER, status.engine):
        yield f"--engine {options.engine}"
