"""The commands that work on deployed functions: `invoke`, `logs` and `delete`."""

import time
from typing import Annotated

import typer

from testbed.cli.async_calls import invoke_async
from testbed.cli.calls import invoke_or_raise, read_params, time_cold_start
from testbed.cli.options import DataOption
from testbed.cli.output import notify
from testbed.util.errors import BadInputError

FunctionArgument = Annotated[str, typer.Argument(metavar="NAME", help="The function's name.")]

FOLLOW_INTERVAL_S = 0.2


def invoke(
    name: FunctionArgument,
    data: DataOption = "{}",
    cold: Annotated[
        bool,
        typer.Option("--cold", help="Remove its containers, then call it twice: cold, and warm."),
    ] = False,
    is_async: Annotated[
        bool, typer.Option("--async", help="Print the call's id, and do not wait for its result.")
    ] = False,
) -> None:
    """Call a function, and print its result. A web server gets the data as POST /.

    Examples:
      testbed invoke hello --data '{"name": "you"}'
      testbed invoke hello --cold
      testbed invoke hello --async
    """
    from testbed.api.client import Client

    params = read_params(data)
    if is_async and cold:
        raise BadInputError("--cold times two calls, so it cannot go with --async")
    if is_async:
        invoke_async(name, params)
        return
    with Client.from_environment() as client:
        if cold:
            time_cold_start(client, name, params)
        else:
            call = invoke_or_raise(client, name, params)
            print(call.result.decode())


def logs(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A function.", show_default="all")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing.")] = False,
) -> None:
    """Show what functions have printed.

    Examples:
      testbed logs hello --follow
    """
    from testbed.api.client import Client

    position = 0
    with Client.from_environment() as client:
        while True:
            page = client.logs(name, position)
            if page.missed:
                notify(f"({page.missed:,} older lines are no longer kept)")
            for line in page.entries:
                print(line, flush=True)
            if not follow:
                break
            position = page.next
            time.sleep(FOLLOW_INTERVAL_S)
    if not page.entries:
        notify("Nothing has been printed.")


def delete(name: FunctionArgument) -> None:
    """Delete a function and its containers.

    Examples:
      testbed delete hello
    """
    from testbed.api.client import Client

    with Client.from_environment() as client:
        client.delete(name)
    print(f"Deleted {name}.")
