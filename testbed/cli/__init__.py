"""The `testbed` command: it parses arguments, calls the other packages, and prints.

Each command is a function. typer reads its options from the signature, and its help from the
docstring. They are all registered below; start there. A command imports what it needs inside its
body, because importing everything would slow down every short command.

A command reports a failure by raising a `UserFacingError`, which `main` turns into one line on
standard error and an exit code. `main` also escapes whatever is printed, so no command has to.
"""

import atexit
import gc
import inspect
import signal
import sys
from collections import Counter
from collections.abc import Callable
from itertools import takewhile
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from testbed.cli import (
    async_calls,
    calibrate,
    catalogs,
    check,
    deploy,
    experiments,
    faults,
    frontier,
    functions,
    inspection,
    lifecycle,
    placement,
    record,
    services,
    sweep,
)
from testbed.cli.output import notify, warn
from testbed.util.errors import BadInputError, UnavailableError, UserFacingError
from testbed.util.streams import escape_standard_streams

HELP_FLAGS = ["-h", "--help"]
GC_THRESHOLD = 50_000  # imports and simulations make many objects, and little garbage
EXAMPLES = """Examples:
  testbed compare demo --policy ch-p2c --policy cas --repeats 1
  testbed up
  testbed deploy hello hello.py
  testbed invoke hello"""

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode="rich",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": HELP_FLAGS},
)


class _Command(TyperCommand):
    """Warns of an option that takes one value but was given several, of which only one counts."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                warn(f"{option.opts[0]} was given {times} times, and only the last one counts")
        return super().parse_args(ctx, args)


def _register(panel: str, *commands: Callable[..., None]) -> None:
    """Adds commands to a panel of `--help`. A docstring's examples are shown below the options."""
    for command in commands:
        docstring = inspect.cleandoc(command.__doc__ or "")
        description, heading, examples = docstring.partition("Examples:")
        epilog = heading + examples
        app.command(cls=_Command, help=description, epilog=epilog, rich_help_panel=panel)(command)


_register("Run a testbed", lifecycle.up, lifecycle.status, lifecycle.env)
_register("Run a testbed", lifecycle.down, lifecycle.doctor)
_register("Functions", deploy.deploy, functions.invoke, async_calls.result)
_register("Functions", functions.logs, functions.delete)
_register("Measure", experiments.run, experiments.compare, check.check)
_register("Measure", sweep.sweep, frontier.frontier, record.record, calibrate.calibrate)
_register("Look", inspection.report, inspection.explain)
_register("Look", catalogs.policies, catalogs.platforms, catalogs.workloads)
_register("Placement", placement.place, placement.gang, placement.label, placement.taint)
_register("Placement", placement.cordon, placement.uncordon, placement.drain, placement.rebalance)
_register("Break things", faults.fault, faults.soak)
_register("Several machines", services.scheduler, services.invoker, services.worker)
_register("Several machines", services.credentials)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"testbed {version('testbed')}")
        raise typer.Exit


@app.callback(epilog=EXAMPLES)
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    """A local serverless testbed: real containers, a scheduler that avoids cold starts, and Locust.

    `testbed COMMAND --help` has each command's options and examples.
    """
    if not _help_was_requested():
        from testbed.local.leftovers import clear_leftovers

        clear_leftovers(notify)


def main() -> None:
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # skips a last collection, which would only delay the exit
    _treat_stop_signals_as_ctrl_c()
    if not _help_was_requested():  # help has colours of its own
        escape_standard_streams()
        app.rich_markup_mode = None  # or a usage error would be boxed, with its line broken up
    try:
        app(prog_name="testbed")
    except UserFacingError as error:
        _exit_with_error(str(error), error.exit_code)
    except UnicodeEncodeError as error:  # The text is not shown, since it may be a secret.
        character = error.object[error.start]
        message = (
            f"a name, path or value holds {character}, which is not UTF-8; retype or rename it"
        )
        _exit_with_error(message, BadInputError.exit_code)
    except OSError as error:
        _exit_with_error(str(error), UnavailableError.exit_code)


def _help_was_requested() -> bool:
    arguments = sys.argv[1:]
    own_arguments = takewhile(lambda argument: argument != "--", arguments)
    return not arguments or any(argument in HELP_FLAGS for argument in own_arguments)


def _treat_stop_signals_as_ctrl_c() -> None:
    """A command then cleans up on SIGTERM and SIGHUP too."""
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) is not signal.SIG_IGN:  # respects `nohup`
            signal.signal(signal_number, signal.default_int_handler)


def _exit_with_error(message: str, exit_code: int) -> NoReturn:
    notify(f"error: {message}")
    sys.exit(exit_code)
