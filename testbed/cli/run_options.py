"""What run, compare and check have in common."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.common import EngineKind, prepare_engine, say
from testbed.errors import BadInputError

if TYPE_CHECKING:
    from testbed.api import EngineInfo
    from testbed.experiment.runner import Runner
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


def load_workload(name: str, settings: list[str] | None, stem_cells: int | None) -> "Workload":
    from testbed.experiment.figures import FIGURE_NAMES
    from testbed.load.workload import read_workload

    from_flag = [] if stem_cells is None else [f"cluster.stem_cells={stem_cells}"]
    return read_workload(name, [*(settings or []), *from_flag], FIGURE_NAMES)


def choose_runner(
    workload: "Workload", seed: int, sim: bool, costs: Path | None, engine: EngineKind
) -> "Runner":
    if sim:
        from testbed.experiment.simulated import SimRunner
        from testbed.sim.costs import find_costs
        from testbed.sim.functions import FunctionTimes

        if engine is not EngineKind.DOCKER:
            raise BadInputError(
                "--sim uses no engine; `testbed calibrate --engine` gives its costs"
            )
        FunctionTimes(workload)
        return SimRunner(find_costs(costs))

    from testbed.experiment.run import LiveRunner

    if costs is not None:
        raise BadInputError("--costs is for the simulator; add --sim")
    runner = LiveRunner(prepare_engine(engine, workload.file.cluster))
    warn_if_too_much(workload, runner.engine, seed)
    return runner


def warn_if_too_much(workload: "Workload", engine: "EngineInfo", seed: int) -> None:
    from testbed.experiment.capacity import check_capacity

    if warning := check_capacity(workload, engine, seed):
        say(f"warning: {warning}")
