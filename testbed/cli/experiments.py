"""run and compare."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.common import Engine, EngineKind, Json, Policy, StemCells, add_report, present
from testbed.cli.run_options import (
    CostsFile,
    LocustArgs,
    Locustfile,
    Out,
    Seed,
    Settings,
    Sim,
    WorkloadName,
    choose_runner,
    load_workload,
    overrides_of,
    warn_if_too_much,
)
from testbed.errors import BadInputError, UnavailableError, UserFacingError

if TYPE_CHECKING:
    from testbed.experiment.summary import Summary
    from testbed.load.workload import Workload


def run(
    name: WorkloadName,
    policy: Policy = None,
    existing: Annotated[
        bool, typer.Option("--existing", help="Load the testbed that is up, not a private one.")
    ] = False,
    locustfile: Locustfile = None,
    locust_args: LocustArgs = None,
    sim: Sim = False,
    costs: CostsFile = None,
    engine: Engine = EngineKind.DOCKER,
    stem_cells: StemCells = None,
    seed: Seed = 1,
    settings: Settings = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Send a workload with Locust, or simulate it, and measure it."""
    from testbed.experiment.folder import choose_folder
    from testbed.experiment.plan import plan_run
    from testbed.report.progress import TerminalProgress
    from testbed.report.results import show_run

    if existing and (sim or costs):
        raise BadInputError("--existing loads the testbed that is up, so it cannot be simulated")
    if existing and stem_cells is not None:
        raise BadInputError("--existing keeps the testbed as it is; give --stem-cells to `up`")
    workload = load_workload(name, overrides_of(settings, stem_cells, locustfile, locust_args))
    if existing:
        summary, folder = _run_on_existing(workload, policy, seed, out)
    else:
        plan = plan_run(workload, policy or workload.file.policy, seed)
        runner = choose_runner([workload], seed, sim, costs, engine)
        folder = choose_folder(out, f"{workload.name}-{plan.policy}")
        with TerminalProgress() as progress:
            [summary] = runner.run_each([(plan, folder)], progress)

    present(summary, show_run, as_json, folder)
    add_report(folder)
    if not summary.valid:
        raise UnavailableError(f"the run is invalid: {summary.problems[0]}")
    if not summary.passes:
        raise typer.Exit(UserFacingError.exit_code)


def compare(
    name: WorkloadName,
    policies: Annotated[
        list[str],
        typer.Option("--policy", metavar="P", help="Give two or more. The first is the baseline."),
    ],
    repeats: Annotated[
        int, typer.Option(min=1, max=1000, metavar="N", help="Each takes the next seed.")
    ] = 3,
    locustfile: Locustfile = None,
    locust_args: LocustArgs = None,
    sim: Sim = False,
    costs: CostsFile = None,
    engine: Engine = EngineKind.DOCKER,
    stem_cells: StemCells = None,
    seed: Seed = 1,
    settings: Settings = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Run a workload under several policies, and compare them."""
    from testbed.experiment.compare import Trial, compare
    from testbed.experiment.folder import choose_folder
    from testbed.experiment.plan import check_runs
    from testbed.experiment.summary import INTERRUPTED
    from testbed.report.progress import TerminalProgress
    from testbed.report.results import show_comparison

    if len(policies) < 2:
        raise BadInputError("a comparison needs two policies, as in --policy ch-p2c --policy cas")
    workload = load_workload(name, overrides_of(settings, stem_cells, locustfile, locust_args))
    seeds = range(seed, seed + repeats)
    check_runs(workload, policies, seeds)
    runner = choose_runner([workload], seed, sim, costs, engine)
    folder = choose_folder(out, f"{workload.name}-compare")
    with TerminalProgress() as progress:
        comparison = compare(Trial(workload, policies, seeds), runner, folder, progress)

    present(comparison, show_comparison, as_json, folder)
    add_report(folder)
    if not comparison.valid:
        cause = next((run.problems[0] for run in comparison.runs if run.problems), INTERRUPTED)
        raise UnavailableError(
            f"only {len(comparison.seeds)} of {repeats} repeats are valid: {cause}"
        )
    if not all(run.meets_expectations for run in comparison.runs):
        raise typer.Exit(UserFacingError.exit_code)


def _run_on_existing(
    workload: "Workload", policy: str | None, seed: int, out: Path | None
) -> tuple["Summary", Path]:
    from testbed.client import Client
    from testbed.experiment.folder import choose_folder
    from testbed.experiment.plan import plan_run_on
    from testbed.experiment.run import run_on
    from testbed.report.progress import TerminalProgress

    with Client.of_running_testbed() as client:
        status = client.status()
        plan = plan_run_on(status, workload, policy, seed)
        warn_if_too_much(plan.workload, status.invokers[0].engine, seed)
        folder = choose_folder(out, f"{workload.name}-{plan.policy}")
        with TerminalProgress() as progress:
            return run_on(client, plan, folder, progress), folder
