"""The commands that break things on purpose: `fault` and `soak`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.options import JsonFlag, OutOption
from testbed.cli.output import notify, print_result
from testbed.cli.preflight import prepare_engine
from testbed.util.constants import DEFAULT_SEED, MAX_SEED, EngineKind
from testbed.util.errors import BadInputError, UserFacingError, did_you_mean
from testbed.util.text import plural

if TYPE_CHECKING:
    from testbed.api.client import Client
    from testbed.faults.spec import Fault


def fault(
    action: Annotated[
        str,
        typer.Argument(
            metavar="ACTION",
            help="kill, freeze or cut-off an invoker; restore, kill-containers, slow-engine or "
            "kill-scheduler.",
        ),
    ],
    invoker: Annotated[
        str | None,
        typer.Argument(
            metavar="[INVOKER]",
            help="Without one, restore, kill-containers and slow-engine apply to all.",
        ),
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option(
            "--for",
            metavar="DURATION",
            help="How long the fault lasts.",
            show_default="until `restore`; a killed process is restarted at once",
        ),
    ] = None,
    delay: Annotated[
        str | None,
        typer.Option("--by", metavar="DURATION", help="What slow-engine adds to each operation."),
    ] = None,
    function: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose containers to kill.", show_default="any"),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(metavar="N", help="How many containers to kill.", show_default="all"),
    ] = None,
) -> None:
    """Inject a fault into the testbed that is up.

    Examples:
      testbed fault freeze invoker-1 --for 10s
      testbed fault kill-containers --function resize --count 2
      testbed fault slow-engine --by 1s
      testbed fault kill-scheduler
      testbed fault restore
    """
    from testbed.api.client import Client
    from testbed.faults.spec import Action, Fault
    from testbed.workload.flags import struct_from_flags

    known_actions = [known.value for known in Action]
    if action not in known_actions:
        raise BadInputError(did_you_mean("action", action, known_actions))
    keys = {"invoker": invoker, "for": duration, "by": delay, "function": function, "count": count}
    new_fault = struct_from_flags(Fault, action=action, **keys)
    with Client.from_environment() as client:
        if new_fault.action is Action.KILL_SCHEDULER:
            _kill_scheduler(client, new_fault)
            return
        client.inject(new_fault)
        active_faults = client.status().faults
    print("Restored." if new_fault.action is Action.RESTORE else f"Injected: {new_fault}")
    open_ended = [active.title for active in active_faults if active.ends_in_s is None]
    if open_ended:
        notify(f"Until `testbed fault restore`: {'; '.join(open_ended)}")


def _kill_scheduler(client: "Client", kill: "Fault") -> None:
    """Wait for the next scheduler, so that a script's next command is not cut off."""
    restarts = client.status().scheduler.restarts
    client.inject(kill)
    killed_at = time.monotonic()
    status = client.wait_until(
        lambda status: status.scheduler.restarts > restarts, "the scheduler was not back"
    )
    down_s = time.monotonic() - killed_at
    containers = sum(len(invoker.containers) for invoker in status.invokers)
    print(f"Injected: {kill}")
    print(
        f"The scheduler was back after {down_s:.1f} s, with "
        f"{plural(len(status.ready_invokers), 'invoker')} and {plural(containers, 'container')}."
    )


def soak(
    duration: Annotated[
        str, typer.Option(metavar="DURATION", help="How long the load lasts.")
    ] = "15m",
    every: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="The time between faults.",
            show_default="10s, or less in a short soak",
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=MAX_SEED, metavar="N", help="Seeds the load and the faults.")
    ] = DEFAULT_SEED,
    out: OutOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Check that random faults lose no call, run none twice and leak nothing.

    Examples:
      testbed soak --duration 1m
    """
    from testbed.experiments.soak.plan import CLUSTER, SoakPlan
    from testbed.experiments.soak.run import run_soak
    from testbed.report.terminal.progress import TerminalProgress
    from testbed.report.terminal.verdicts import show_soak
    from testbed.results.folder import choose_folder
    from testbed.util.quantities import Duration

    load_duration = Duration.parse(duration)
    fault_interval = Duration.parse(every) if every else None
    plan = SoakPlan.of(load_duration, fault_interval, seed)
    engine_setup = prepare_engine(EngineKind.DOCKER, CLUSTER)
    folder = choose_folder(out, "soak")
    with TerminalProgress() as progress:
        result = run_soak(plan, engine_setup, folder, progress)
    print_result(result, show_soak, as_json, folder)
    if not result.passes:
        raise typer.Exit(UserFacingError.exit_code)
