"""The `check` command, which passes or fails a policy, or a change to functions, for CI."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from os.path import realpath
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from testbed.cli.output import notify, print_result, warn, write_html_report
from testbed.cli.run_options import RunOptions, with_run_options
from testbed.util.constants import MAX_REPEATS
from testbed.util.errors import BadInputError, UnavailableError, UserFacingError

if TYPE_CHECKING:
    from testbed.experiments.check.run import Check
    from testbed.experiments.progress import Progress


class _PreparedCheck(NamedTuple):
    """A check of either kind, whose input has been accepted."""

    workload_name: str
    warnings: list[str]
    run: Callable[[Path, "Progress"], "Check"]


@with_run_options
def check(
    options: RunOptions,
    baseline_workload: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Check WORKLOAD's functions and settings against this workload's, which has the "
            "same load.",
        ),
    ] = None,
    candidate: Annotated[str | None, typer.Option(metavar="P", help="A policy to check.")] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="P|DIR",
            help="What --candidate is judged against: a policy, or the folder of an earlier run, "
            "comparison or check.",
            show_default="none if the workload has `expect` lines, or else its policy",
        ),
    ] = None,
    repeats: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=MAX_REPEATS,
            metavar="N",
            help="Runs of each side.",
            show_default="5, the saved baseline's, or 3 to 10 with --baseline-workload",
        ),
    ] = None,
    tolerances: Annotated[
        list[str] | None,
        typer.Option(
            "--tolerance",
            metavar="METRIC=10%",
            help="How much worse it may be: cold_starts=5%, wait_ms.p95=50ms, wait_ms.p99=off. "
            "With --baseline-workload also run_ms=5%, or FUNCTION:init_ms=200ms.",
        ),
    ] = None,
    allow_inconclusive: Annotated[
        bool, typer.Option("--allow-inconclusive", help="Exit with 0 if the data cannot tell.")
    ] = False,
    junitxml: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a summary for a pull request.")
    ] = None,
) -> None:
    """Pass or fail a change to your functions, or a policy.

    Examples:
      testbed check head/shop.yaml --baseline-workload base/shop.yaml --markdown check.md
      testbed check quick --sim --baseline cas --candidate ./mine.py
      testbed check quick --baseline saved/main --candidate adaptive --junitxml check.xml
    """
    from testbed.experiments.check.findings import Verdict
    from testbed.report.ci.junit import as_junit
    from testbed.report.ci.markdown import as_markdown
    from testbed.report.terminal.progress import TerminalProgress
    from testbed.report.terminal.verdicts import show_check
    from testbed.report.text.check_text import conclusion
    from testbed.results.folder import choose_folder
    from testbed.util.files import check_writable, write_output_file

    _check_outputs_differ(junitxml, markdown)
    if baseline_workload is not None:
        if candidate is not None or baseline is not None:
            raise BadInputError(
                "--candidate and --baseline check a policy, and --baseline-workload checks "
                "functions; there each side runs its file's `policy`, or both run --set policy=P"
            )
        prepared = _prepare_function_check(options, baseline_workload, repeats, tolerances or [])
    elif candidate is not None:
        prepared = _prepare_policy_check(options, candidate, baseline, repeats, tolerances or [])
    else:
        raise BadInputError(
            "give --baseline-workload FILE to check functions, or --candidate P to check a policy"
        )
    folder = choose_folder(options.out, f"{prepared.workload_name}-check")
    for path in (junitxml, markdown):
        if path:
            check_writable(path)
    # The printed result repeats the warnings. A live check gives them before it spends minutes.
    early_warnings = [] if options.sim else prepared.warnings
    warn(*early_warnings)

    with TerminalProgress() as progress:
        result = prepared.run(folder, progress)

    print_result(result, show_check, options.as_json, folder)
    if options.as_json:
        warn(*(warning for warning in result.warnings if warning not in early_warnings))
    if junitxml:
        write_output_file(junitxml, as_junit(result, allow_inconclusive).encode())
    if markdown:
        write_output_file(markdown, as_markdown(result).encode())
    if not options.summary_only:
        write_html_report(folder)

    if result.verdict is Verdict.FAIL:
        raise typer.Exit(UserFacingError.exit_code)
    may_be_inconclusive = allow_inconclusive and result.valid
    if result.verdict is Verdict.INCONCLUSIVE and not may_be_inconclusive:
        if options.as_json:
            notify(f"inconclusive: {conclusion(result)}")
        raise typer.Exit(UnavailableError.exit_code)


def _prepare_policy_check(
    options: RunOptions,
    candidate: str,
    baseline: str | None,
    repeats: int | None,
    tolerances: Sequence[str],
) -> _PreparedCheck:
    from testbed.experiments.check.baseline import SavedBaseline
    from testbed.experiments.check.plan import plan_check
    from testbed.experiments.check.run import run_check

    workload = options.load_workload()
    plan = plan_check(workload, candidate, baseline, repeats, options.given_seed, tolerances)
    runner = options.make_runner([workload])
    if isinstance(plan.baseline, SavedBaseline):
        plan.baseline.check_comparable(workload, runner)
    return _PreparedCheck(workload.name, plan.warnings, partial(run_check, plan, runner))


def _prepare_function_check(
    options: RunOptions, baseline_workload: str, repeats: int | None, tolerances: Sequence[str]
) -> _PreparedCheck:
    from testbed.experiments.check.functions.plan import plan_function_check
    from testbed.experiments.check.functions.run import run_function_check

    if options.summary_only:
        raise BadInputError(
            "--baseline-workload judges each function by its rows and records, "
            "so it cannot take --summary-only"
        )
    head = options.load_workload()
    try:
        base = replace(options, workload_name=baseline_workload).load_workload()
    except BadInputError as error:
        raise BadInputError(f"--baseline-workload: {error}") from None
    references = (baseline_workload, options.workload_name)
    plan = plan_function_check(base, head, references, repeats, options.seed, tolerances)
    runner = options.make_runner([base, head])
    return _PreparedCheck(head.name, plan.warnings, partial(run_function_check, plan, runner))


def _check_outputs_differ(junitxml: Path | None, markdown: Path | None) -> None:
    if junitxml is None or markdown is None or junitxml.is_char_device():
        return
    if realpath(junitxml) == realpath(markdown):
        raise BadInputError(f"--junitxml and --markdown both name {junitxml}; give each a file")
