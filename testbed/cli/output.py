"""How commands print. Results go to standard output, and everything else to standard error."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console

T = TypeVar("T")


def notify(message: str) -> None:
    print(message, file=sys.stderr)


def warn(*warnings: str) -> None:
    for warning in warnings:
        notify(f"warning: {warning}")


def print_json(document: object) -> None:
    import msgspec

    compact = msgspec.json.encode(document)
    print(msgspec.json.format(compact).decode())


def print_result(
    result: T, show: Callable[["Console", T], None], as_json: bool, saved_in: Path
) -> None:
    """Prints a saved result, as JSON or with `show`, and says where it is."""
    from testbed.report.terminal.console import make_console

    if as_json:
        print_json(result)
    else:
        # The block buffers the output. Otherwise `| head` would stop the command before its report.
        with make_console() as console:
            show(console, result)
    notify(f"Saved in {saved_in}")


def write_html_report(folder: Path) -> None:
    from testbed.report.charts.build import build_report_data
    from testbed.report.html.write import write_report
    from testbed.report.terminal.console import make_console

    with make_console(stderr=True).status("Writing the report"):
        path = write_report(build_report_data(folder))
    notify(f"Report: {path}")
