"""The `record` command, which measures the load that any other tool sends."""

from math import inf
from typing import Annotated

import typer

from testbed.cli.options import JsonFlag, OutOption
from testbed.cli.output import notify, print_result, write_html_report
from testbed.util.errors import BadInputError, UnavailableError, UserFacingError


def record(
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND ...]",
            help="Run this with the variables of `testbed env`, and record until it exits.",
        ),
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Stop after this long, as in 1h.",
            show_default="until COMMAND exits, or Ctrl-C",
        ),
    ] = None,
    out: OutOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure whatever the testbed that is up serves, so that it can be simulated.

    Examples:
      testbed record --duration 1h --out hour
      testbed record -- k6 run script.js
      testbed record --json -- pytest tests
    """
    import shlex

    from testbed.api.client import Client
    from testbed.experiments.recording.command import check_can_run
    from testbed.experiments.recording.run import RecordingPlan, check_can_record, record
    from testbed.report.terminal.progress import TerminalProgress
    from testbed.report.terminal.results import show_run
    from testbed.results.folder import choose_folder
    from testbed.results.lag import LagBounds
    from testbed.util.quantities import Duration

    duration_s = inf if duration is None else float(Duration.parse(duration))
    if duration_s == 0:
        raise BadInputError("--duration must be above zero; leave it out to record until Ctrl-C")
    if command:
        check_can_run(command)
    LagBounds.from_environment()  # A bad setting is refused now, and not after an hour.
    plan = RecordingPlan(duration_s, command or (), command_prints_to_stderr=as_json)

    with Client.from_environment() as client:
        check_can_record(client.status())
        folder = choose_folder(out, "recording")
        # A bar would draw over the command's own output.
        with TerminalProgress(has_bars=not command) as progress:
            summary = record(client, plan, folder, progress)

    print_result(summary, show_run, as_json, folder)
    write_html_report(folder)
    if summary.requests.scheduled:
        notify(f"Replay: testbed run {shlex.quote(str(folder))} --sim")
    # A recording's only expectation is that its command exits with 0.
    exit_codes = [expect.value for expect in summary.expect if not expect.met]
    failures = [f"the command exited with {code:g}" for code in exit_codes]
    if not summary.valid:
        invalid = f"the recording is invalid: {summary.problems[0]}"
        raise UnavailableError(", and ".join([*failures, invalid]))
    if failures:
        raise UserFacingError(failures[0])
