"""What run, compare, check and sweep have in common."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.common import EngineKind, prepare_engine, say
from testbed.errors import BadInputError

if TYPE_CHECKING:
    from testbed.api import EngineInfo
    from testbed.experiment.runner import Runner
    from testbed.load.overrides import Overrides
    from testbed.load.workload import Workload

WorkloadName = Annotated[
    str, typer.Argument(metavar="WORKLOAD", help="A file, or a name from `testbed workloads`.")
]
Seed = Annotated[
    int, typer.Option(min=0, max=2**53, metavar="N", help="Draws the arrivals and salts hashes.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a workload key: cluster.memory=2Gi."),
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="A new folder for the results. [default: in testbed-runs/]"),
]
Sim = Annotated[bool, typer.Option("--sim", help="Simulate it: seconds, and no Docker.")]
CostsFile = Annotated[
    Path | None,
    typer.Option(
        "--costs",
        metavar="FILE",
        help="For --sim. [default: those of `testbed calibrate`, or else built-in ones]",
    ),
]
Locustfile = Annotated[
    str | None, typer.Option(metavar="FILE", help="Your own, in place of the workload's `load`.")
]
LocustArgs = Annotated[
    list[str] | None,
    typer.Argument(metavar="-- LOCUST_ARGS", help="As in -- --users 10 --run-time 30s."),
]


def overrides_of(
    settings: list[str] | None,
    stem_cells: int | None,
    locustfile: str | None,
    locust_args: list[str] | None,
) -> "Overrides":
    from testbed.load.overrides import Overrides

    from_flag = [] if stem_cells is None else [f"cluster.stem_cells={stem_cells}"]
    return Overrides([*(settings or []), *from_flag], locustfile, locust_args or [])


def load_workload(name: str, overrides: "Overrides") -> "Workload":
    from testbed.experiment.figures import FIGURE_NAMES
    from testbed.load.workload import read_workload

    return read_workload(name, overrides, FIGURE_NAMES)


def choose_runner(
    workloads: Sequence["Workload"], seed: int, sim: bool, costs: Path | None, engine: EngineKind
) -> "Runner":
    if sim:
        from testbed.experiment.simulated import SimRunner
        from testbed.sim.costs import find_costs
        from testbed.sim.functions import FunctionTimes

        if engine is not EngineKind.DOCKER:
            raise BadInputError(
                "--sim uses no engine; `testbed calibrate --engine` gives its costs"
            )
        for workload in workloads:
            FunctionTimes(workload)
        return SimRunner(find_costs(costs))

    from testbed.experiment.run import LiveRunner

    if costs is not None:
        raise BadInputError("--costs is for the simulator; add --sim")
    clusters = (workload.file.cluster for workload in workloads)
    runner = LiveRunner(prepare_engine(engine, max(clusters, key=lambda it: it.total_memory)))
    for workload in workloads:
        warn_if_too_much(workload, runner.engine, seed)
    runner.build_images(workloads, say)
    return runner


def warn_if_too_much(workload: "Workload", engine: "EngineInfo", seed: int) -> None:
    from testbed.experiment.capacity import check_capacity

    if warning := check_capacity(workload, engine, seed):
        say(f"warning: {warning}")
