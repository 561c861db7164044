"""The commands about where containers run. Those that change an invoker follow kubectl."""

import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.calls import describe_call, failed_call_error, read_params
from testbed.cli.options import DataOption, JsonFlag
from testbed.cli.output import notify, print_json
from testbed.util.constants import MAX_GANG_SIZE
from testbed.util.errors import BadInputError, did_you_mean
from testbed.util.text import plural

if TYPE_CHECKING:
    from testbed.api.client import Client, InvokeResult

InvokerArgument = Annotated[
    str, typer.Argument(metavar="INVOKER", help="A name from `testbed status`.")
]

DRAIN_POLL_INTERVAL_S = 0.1


def place(
    snapshot: Annotated[
        Path,
        typer.Argument(
            metavar="SNAPSHOT", help="A file with invokers, their containers and a function."
        ),
    ],
    as_json: JsonFlag = False,
) -> None:
    """Show where a function would go, and why not elsewhere.

    Examples:
      testbed place workloads/snapshots/zones.yaml
    """
    from testbed.experiments import what_if
    from testbed.report.terminal.console import make_console
    from testbed.report.terminal.placement import show_placement

    answer = what_if.place(snapshot)
    if as_json:
        print_json(answer)
    else:
        show_placement(make_console(), answer)


def gang(
    names: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="A function for each member.")
    ],
    times: Annotated[
        int, typer.Option(min=1, max=MAX_GANG_SIZE, metavar="N", help="Members for each name.")
    ] = 1,
    at_least: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="How many members must start.", show_default="all"),
    ] = None,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long the gang may wait to start.")
    ] = "60s",
    data: DataOption = "{}",
) -> None:
    """Call functions that start together or not at all.

    It prints each member's result, or null.

    Examples:
      testbed gang trainer --times 4 --at-least 3
    """
    import secrets
    from multiprocessing.pool import ThreadPool

    from testbed.api.client import Client
    from testbed.scheduling.core.specs import GangSpec
    from testbed.util.quantities import Duration

    params = read_params(data)
    members = [name for name in names for _ in range(times)]
    size = len(members)
    if size > MAX_GANG_SIZE:
        raise BadInputError(f"a gang has at most {MAX_GANG_SIZE} members")
    gang_name = secrets.token_hex(4)
    spec = GangSpec(gang_name, size, at_least or size, Duration.parse(timeout))
    with Client.from_environment() as client, ThreadPool(size) as threads:
        # If one member were rejected, the others would wait for it until the timeout.
        _check_deployed(client, names)
        calls = threads.map(lambda name: client.invoke(name, params, spec), members, chunksize=1)
    for call in calls:
        notify(describe_call(call))
        print(call.result.decode() or "null")
    _raise_if_any_failed(members, calls)


def rebalance(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would move.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Move the idle containers that have a better place.

    Examples:
      testbed rebalance --dry-run
    """
    from testbed.api.client import Client

    with Client.from_environment() as client:
        moves = client.rebalance(dry_run)
    if as_json:
        print_json({"moves": moves})
        return
    verb = "Would move" if dry_run else "Moving"
    for move in moves:
        container = f"{move.function}/{move.container}"
        print(f"{verb} {container} from {move.source} to {move.target}: {move.reason}")
    if not moves:
        print("No idle container has a better place.")


def label(
    invoker: InvokerArgument,
    labels: Annotated[
        list[str], typer.Argument(metavar="KEY=VALUE...", help="Labels to set. KEY- removes one.")
    ],
) -> None:
    """Change a running invoker's labels.

    Examples:
      testbed label invoker-0 disk=ssd zone-
    """
    from testbed.workload.flags import parse_pairs

    _change_invoker(invoker, labels=parse_pairs(labels, removals=True))


def taint(
    invoker: InvokerArgument,
    taints: Annotated[
        list[str],
        typer.Argument(metavar="KEY=VALUE:EFFECT...", help="Taints to add. KEY- removes one."),
    ],
) -> None:
    """Change a running invoker's taints.

    Examples:
      testbed taint invoker-0 gpu=true:NoSchedule
    """
    from testbed.workload.flags import parse_taints

    added = []
    removed = []
    for argument in taints:
        if argument.endswith("-"):
            # A removal ignores the value, so gpu=true:NoSchedule- means gpu:NoSchedule-.
            removed.append(re.sub("=[^:]*", "", argument.removesuffix("-")))
        else:
            added.append(argument)
    _change_invoker(invoker, taint=parse_taints(added), untaint=removed)


def cordon(invoker: InvokerArgument) -> None:
    """Launch nothing more on an invoker.

    Its containers go on serving.

    Examples:
      testbed cordon invoker-0
    """
    _change_invoker(invoker, cordon=True)


def uncordon(invoker: InvokerArgument) -> None:
    """Launch on a cordoned or drained invoker again.

    Examples:
      testbed uncordon invoker-0
    """
    _change_invoker(invoker, cordon=False)


def drain(
    invoker: InvokerArgument,
    force: Annotated[
        bool, typer.Option("--force", help="Drain even if a function can run nowhere else.")
    ] = False,
) -> None:
    """Empty an invoker, without failing a call.

    It is cordoned, and each of its containers is removed once its call has ended.

    Examples:
      testbed drain invoker-0
    """
    from testbed.api.client import Client
    from testbed.api.models import InvokerChange

    with Client.from_environment() as client:
        client.change_invoker(invoker, InvokerChange(drain=True), force)
        draining = _container_names(client, invoker)
        if draining:
            notify(f"Waiting for {plural(len(draining), 'container')} to go")
        # Only those containers are waited for, and not any that arrive later.
        while draining & _container_names(client, invoker):
            time.sleep(DRAIN_POLL_INTERVAL_S)
    print(f"{invoker} is drained; `testbed uncordon {invoker}` brings it back.")


def _check_deployed(client: "Client", names: list[str]) -> None:
    deployed = [function.name for function in client.status().functions]
    for name in names:
        if name not in deployed:
            raise BadInputError(did_you_mean("function", name, deployed))


def _raise_if_any_failed(members: list[str], calls: list["InvokeResult"]) -> None:
    """Prefers a member's own failure to the `gang_failed` that it causes in the others."""
    from testbed.scheduling.core.outcomes import ErrorKind

    causes = []
    consequences = []
    for name, call in zip(members, calls, strict=True):
        if call.failure is None:
            continue
        error = failed_call_error(call.failure, name)
        if call.failure.kind is ErrorKind.GANG_FAILED:
            consequences.append(error)
        else:
            causes.append(error)
    errors = causes + consequences
    if errors:
        raise errors[0]


def _container_names(client: "Client", invoker_name: str) -> set[str]:
    invoker = client.status().ready_invokers.get(invoker_name)
    if invoker is None:
        return set()
    return {container.name for container in invoker.containers}


def _change_invoker(invoker: str, **fields: object) -> None:
    """Sends an `InvokerChange` with these fields, and prints the resulting labels and taints."""
    from testbed.api.client import Client
    from testbed.api.models import InvokerChange
    from testbed.report.terminal.status import format_labels_and_taints
    from testbed.workload.flags import struct_from_flags

    change = struct_from_flags(InvokerChange, **fields)
    with Client.from_environment() as client:
        attributes = client.change_invoker(invoker, change)
    labels_and_taints = ", ".join(format_labels_and_taints(attributes))
    print(f"{invoker}: {labels_and_taints or 'no labels and no taints'}")
