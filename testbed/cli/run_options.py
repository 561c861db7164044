"""The options that the measuring commands share, and the workload and runner they choose."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial, wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from testbed.cli.options import EngineOption, JsonFlag, OutOption, PlatformOption, StemCellsOption
from testbed.cli.output import notify, warn
from testbed.cli.preflight import prepare_engine, warn_if_over_capacity
from testbed.util.constants import DEFAULT_SEED, MAX_SEED, MAX_WORKERS, EngineKind
from testbed.util.errors import BadInputError

if TYPE_CHECKING:
    from testbed.experiments.runner import Runner
    from testbed.experiments.simulated import SimRunner
    from testbed.workload.loader import Workload

LOAD_PANEL = "The load"
SIMULATOR_PANEL = "The simulator"
MAX_WARNINGS = 10
LIVE_OPTIONS = ("locust_args", "locustfile", "workers", "engine")


@dataclass(frozen=True)
class RunOptions:
    """The values of the shared options. `with_run_options` adds them to a command."""

    workload_name: Annotated[
        str,
        typer.Argument(
            metavar="WORKLOAD",
            help="A file, the folder of a run or a recording, or a name from `testbed workloads`.",
        ),
    ]
    locust_args: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- LOCUST_ARGS]", help="Passed to Locust, as in -- --users 10 --run-time 30s."
        ),
    ] = None
    locustfile: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Your own locustfile, in place of the workload's `load`.",
            rich_help_panel=LOAD_PANEL,
        ),
    ] = None
    workers: Annotated[
        int,
        typer.Option(
            min=1,
            max=MAX_WORKERS,
            metavar="N",
            help="How many Locust workers share the `load`.",
            rich_help_panel=LOAD_PANEL,
        ),
    ] = 1
    sim: Annotated[
        bool,
        typer.Option(
            "--sim",
            help="Simulate the run, which takes seconds and needs no Docker.",
            rich_help_panel=SIMULATOR_PANEL,
        ),
    ] = False
    summary_only: Annotated[
        bool,
        typer.Option(
            "--summary-only",
            help="Save each simulation's run.json, and no rows, records or report.",
            rich_help_panel=SIMULATOR_PANEL,
        ),
    ] = False
    costs: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The costs for --sim on the platform local.",
            show_default="from `testbed calibrate`, or else built in",
            rich_help_panel=SIMULATOR_PANEL,
        ),
    ] = None
    platform: PlatformOption = None
    engine: EngineOption = EngineKind.DOCKER
    stem_cells: StemCellsOption = None
    given_seed: Annotated[
        int | None,
        typer.Option(
            "--seed",
            min=0,
            max=MAX_SEED,
            metavar="N",
            help="Seeds the arrivals. Each repeat takes the next seed.",
            show_default=str(DEFAULT_SEED),
            rich_help_panel=LOAD_PANEL,
        ),
    ] = None
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change a workload key: cluster.memory=2Gi."
        ),
    ] = None
    out: OutOption = None
    as_json: JsonFlag = False
    _warned: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        if self.summary_only and not self.sim:
            raise BadInputError("--summary-only is for the simulator; add --sim")

    @property
    def seed(self) -> int:
        return DEFAULT_SEED if self.given_seed is None else self.given_seed

    def seeds(self, repeats: int) -> range:
        return range(self.seed, self.seed + repeats)

    def load_workload(self, varied: str | None = None) -> "Workload":
        """Reads the workload with the flags applied. `varied` is a sweep's own KEY=VALUE."""
        from testbed.workload.unused_keys import UnusedKeys

        workload = self._read_workload(self.settings or [], varied)
        if workload.suite and self.workers > 1:
            raise BadInputError(
                "--workers share a workload's `load`; a locustfile runs in one process"
            )
        unused = UnusedKeys(workload, self.sim)
        for flag, reason in unused.flags().items():
            if not self._is_needed_to_load(flag, varied):
                raise BadInputError(f"{flag} has no effect: {reason}")
        self._warn([*unused.warnings(), *workload.warnings])
        return workload

    def _read_workload(self, settings: Sequence[str], varied: str | None) -> "Workload":
        from testbed.experiments.recording.locust_run import read_for_simulation
        from testbed.report.terminal.progress import showing_activity
        from testbed.results.metrics import METRIC_NAMES
        from testbed.workload.loader import read_workload
        from testbed.workload.overrides import Overrides

        locust_args = self.locust_args or []
        overrides = Overrides(
            settings, self.locustfile, locust_args, varied, self.platform, self.stem_cells
        )
        read = read_for_simulation if self.sim else read_workload
        with showing_activity(f"Reading {self.workload_name}"):  # A trace may be large.
            return read(self.workload_name, overrides, METRIC_NAMES)

    def _is_needed_to_load(self, flag: str, varied: str | None) -> bool:
        """Whether the workload is invalid without this --set, as when it supplies a variable."""
        from testbed.workload.function_times import check_times_are_stated

        others = [setting for setting in self.settings or [] if f"--set {setting}" != flag]
        try:
            workload = self._read_workload(others, varied)
            if self.sim:
                check_times_are_stated(workload)
        except BadInputError:
            return flag.startswith("--set")
        return False

    def _warn(self, warnings: Iterable[str]) -> None:
        """Gives each warning once, though a sweep reads the workload for each of its values."""
        new_warnings = [warning for warning in warnings if warning not in self._warned]
        self._warned.update(new_warnings)
        warn(*new_warnings[:MAX_WARNINGS])
        if len(new_warnings) > MAX_WARNINGS:
            warn(f"there are {len(new_warnings) - MAX_WARNINGS:,} more warnings")

    def make_runner(self, workloads: Sequence["Workload"]) -> "Runner":
        """Checks that all these workloads can run with these options, before any of them starts."""
        if self.sim:
            return self.make_simulated_runner(workloads)
        return self._make_live_runner(workloads)

    def make_simulated_runner(self, workloads: Sequence["Workload"]) -> "SimRunner":
        from testbed.experiments.simulated import SimRunner
        from testbed.sim.local_costs import BUILT_IN_COSTS_FILE, find_costs
        from testbed.workload.function_times import check_times_are_stated

        if self.engine is not EngineKind.DOCKER:
            raise BadInputError(
                "--sim uses no engine; `testbed calibrate --engine` gives its costs"
            )
        if self.workers > 1:
            raise BadInputError("--sim uses no Locust, so it has no --workers")
        for workload in workloads:
            check_times_are_stated(workload)

        needs_local_costs = any(workload.platform_costs is None for workload in workloads)
        if needs_local_costs:
            return SimRunner(find_costs(self.costs), summary_only=self.summary_only)
        if self.costs is not None:
            platform = workloads[0].file.cluster.platform_name
            raise BadInputError(
                f"--costs describes the platform local, and this run is on {platform}; "
                f"name the file as the platform instead: --platform {self.costs}"
            )
        # Every workload brings its platform's costs, so the user's calibration is left unread.
        return SimRunner(find_costs(BUILT_IN_COSTS_FILE), summary_only=self.summary_only)

    def _make_live_runner(self, workloads: Sequence["Workload"]) -> "Runner":
        from testbed.experiments.live import LiveRunner
        from testbed.loadgen.workers import Workers
        from testbed.workload.platform_checks import check_can_run_live

        clusters = [workload.file.cluster for workload in workloads]
        for cluster in clusters:
            check_can_run_live(cluster)
        if self.costs is not None:
            raise BadInputError("--costs is for the simulator; add --sim")

        largest_cluster = max(clusters, key=lambda cluster: cluster.total_memory)
        engine_setup = prepare_engine(self.engine, largest_cluster)
        runner = LiveRunner(engine_setup, Workers(self.workers))
        for workload in workloads:
            warn_if_over_capacity(workload, [runner.engine], self.seed)
        runner.build_images(workloads, notify)
        return runner


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Decorates a command whose first parameter is a `RunOptions`."""
    return _with_options(command, RunOptions, left_out=())


def with_simulation_options(command: Callable[..., None]) -> Callable[..., None]:
    """Like `with_run_options`, for a command that always simulates."""
    return _with_options(command, partial(RunOptions, sim=True), left_out=("sim", *LIVE_OPTIONS))


def _with_options(
    command: Callable[..., None], make_options: Callable[..., RunOptions], left_out: Sequence[str]
) -> Callable[..., None]:
    """typer cannot share a group of options between commands.

    So the wrapper's signature lists each field as a parameter, and the wrapper packs their values
    into a `RunOptions` again.
    """
    fields = signature(RunOptions).parameters
    shared_parameters = [parameter for name, parameter in fields.items() if name not in left_out]
    own_parameters = list(signature(command).parameters.values())[1:]

    @wraps(command, assigned=("__name__", "__doc__"))
    def wrapper(**arguments: Any) -> None:
        shared = {parameter.name: arguments[parameter.name] for parameter in shared_parameters}
        own = {parameter.name: arguments[parameter.name] for parameter in own_parameters}
        command(make_options(**shared), **own)

    # Among keyword-only parameters, a required one may follow one that has a default.
    parameters = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for parameter in own_parameters + shared_parameters
    ]
    wrapper.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return wrapper
