"""Runs and comparisons as terminal tables."""

from collections.abc import Iterable
from itertools import islice

from rich.console import Console

from testbed.experiment.compare import Comparison
from testbed.experiment.rows import CUT_SHORT
from testbed.experiment.statistics import Ratio
from testbed.experiment.summary import Summary
from testbed.report.faults import fault_table
from testbed.report.numbers import number, percent_change, titles_for
from testbed.report.terminal import harmless, make_table

MOST_LISTED = 8


def show_run(console: Console, run: Summary) -> None:
    console.print(f"\n{run.workload} on {run.engine}, seed {run.seed}\n", style="bold")
    table, figures = make_table("", run.policy, numbers_from=1), run.by_name()
    for name, title in titles_for(figures).items():
        table.add_row(title, number(figures[name]))
    console.print(table, "")
    if run.faults:
        console.print(fault_table(run.faults), "")
    if reasons := [f"{count:,} {reason}" for reason, count in run.cold_reasons.items() if count]:
        console.print(f"Why cold: {', '.join(reasons)}")
    _show_findings(console, run, prefix="")
    _show_notes(console, run.notes)


def show_comparison(console: Console, comparison: Comparison) -> None:
    if comparison.seeds:
        _show_side_by_side(console, comparison)
    else:
        console.print("No repeat was valid under every policy, so there is nothing to compare.")
    for run in comparison.runs:
        _show_findings(console, run, prefix=f"{run.policy}, seed {run.seed}: ")
    _show_notes(console, dict.fromkeys(note for run in comparison.runs for note in run.notes))


def _show_side_by_side(console: Console, comparison: Comparison) -> None:
    repeats = len(comparison.seeds)
    method = f"medians of {repeats} paired repeats" if repeats > 1 else "one repeat"
    console.print(f"\n{comparison.workload} on {comparison.engine}, {method}\n", style="bold")
    baseline, *candidates = comparison.policies
    headers = [header for each in candidates for header in (each.policy, "change")]
    table = make_table("", baseline.policy, *headers, numbers_from=1)
    for name, title in titles_for(*(each.medians for each in comparison.policies)).items():
        cells = [title, number(baseline.medians[name])]
        for candidate in candidates:
            change = "" if name.startswith("requests.") else _change(candidate.ratios[name])
            cells += [number(candidate.medians[name]), change]
        table.add_row(*cells)
    console.print(table, "")
    if repeats > 1:
        interval = f"{comparison.confidence:.0%} confidence interval"
        note = f"Change is the mean paired ratio to {baseline.policy}, with its {interval}."
    else:
        note = "One repeat has no confidence interval; --repeats 3 gives one."
    _show_notes(console, [note])


def _show_findings(console: Console, run: Summary, prefix: str) -> None:
    def say(text: str, style: str) -> None:
        console.print(harmless(prefix + text), style=style, soft_wrap=True)

    for function, calls in islice(run.served_on.items(), MOST_LISTED):
        places = [f"{invoker} ({count:,})" for invoker, count in islice(calls.items(), MOST_LISTED)]
        more = f" and {len(calls) - MOST_LISTED:,} more" if len(calls) > MOST_LISTED else ""
        say(f"{function} ran on {', '.join(places)}{more}", "")
    for reason, count in run.moves.items():
        say(f"{count:,} moved: {reason}", "")
    for kind, count in run.failures.items():
        example = f" ({run.failure_examples[kind]})" if kind in run.failure_examples else ""
        if kind != CUT_SHORT:  # the run's problems tell of those
            say(f"{count:,} failed with {kind}{example}", "red")
    for each in run.expect:
        verdict, style = ("met", "green") if each.met else ("NOT MET", "red")
        value = "not measured" if each.value is None else f"{each.value:,}"
        say(f"expect {each.figure} {each.bound}: {verdict} ({value})", style)
    for problem in run.problems:
        say(f"INVALID: {problem}", "bold red")


def _show_notes(console: Console, notes: Iterable[str]) -> None:
    for note in notes:
        console.print(harmless(note), style="dim", soft_wrap=True)


def _change(ratio: Ratio | None) -> str:
    if ratio is None:
        return "-"
    if ratio.low is None or ratio.high is None:
        return percent_change(ratio.ratio)
    return "{} ({} to {})".format(*map(percent_change, (ratio.ratio, ratio.low, ratio.high)))
