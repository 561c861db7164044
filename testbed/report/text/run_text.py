"""Runs and comparisons in words, for the terminal and the page to lay out."""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Literal, NamedTuple

from testbed.experiments.compare import Comparison
from testbed.experiments.sweep import Sweep
from testbed.report.text.numbers import (
    TextTable,
    format_metric,
    format_percent_change,
    titles_to_show,
)
from testbed.results.emulation import WAS_BEHIND_PLATFORM
from testbed.results.recovery import FaultOutcome
from testbed.results.rows import CUT_SHORT
from testbed.results.statistics import Ratio
from testbed.results.summary import Summary
from testbed.results.tally import CallCounts
from testbed.scheduling.core.outcomes import Origin
from testbed.util.text import format_list, one_line, plural

MAX_LISTED = 8
NOTHING_TO_COMPARE = "No repeat was valid under every policy, so there is nothing to compare."

Tone = Literal["plain", "good", "bad"]


class Remark(NamedTuple):
    """A sentence about a result. Its tone sets its colour."""

    text: str
    tone: Tone = "plain"


def title_suffix(result: Summary | Comparison | Sweep) -> str:
    """Every title says how containers were launched, so that no metric is read without it."""
    return f"({result.launches} launches, platform {result.platform})"


def run_title(run: Summary) -> str:
    return f"{one_line(run.workload)} on {run.engine}, seed {run.seed} {title_suffix(run)}"


def run_table(run: Summary) -> TextTable:
    metrics = run.by_name()
    titles = titles_to_show(metrics)
    rows = [[title, format_metric(metric, metrics[metric])] for metric, title in titles.items()]
    return TextTable(["", run.policy], rows)


def run_remarks(run: Summary) -> Iterator[Remark]:
    for function, calls_by_invoker in islice(run.served_on.items(), MAX_LISTED):
        yield Remark(f"{function} ran on {_list_invokers(calls_by_invoker)}")
    for reason, count in run.moves.items():
        yield Remark(f"{count:,} moved: {reason}")
    for kind, count in run.failures.items():
        if kind == CUT_SHORT:
            continue  # The run's problems report these failures.
        yield Remark(f"{count:,} failed with {_describe_failure(run, kind)}", "bad")
    for origin, counts in run.origins.items():
        if origin == Origin.LOAD:
            continue
        for kind, count in counts.failures.items():
            calls = f"{plural(count, 'call')} of origin {origin}"
            yield Remark(f"{calls} failed with {_describe_failure(run, kind)}", "bad")
    for expect in run.expect:
        name = f"expect {expect.figure} {expect.bound}"
        value = "not measured" if expect.value is None else _format_exactly(expect.value)
        if expect.met:
            yield Remark(f"{name}: met ({value})", "good")
        else:
            yield Remark(f"{name}: NOT MET ({value})", "bad")
    for problem in run.problems:
        yield Remark(f"INVALID: {problem}", "bad")


def origin_table(run: Summary) -> TextTable:
    return _counts_table("Origin", run.origins)


def function_table(run: Summary) -> TextTable:
    """The functions with the most failures come first, and then those with the most cold starts."""
    ranked = sorted(run.functions.items(), key=lambda item: (-item[1].failed, -item[1].cold_starts))
    table = _counts_table("Function", dict(ranked[:MAX_LISTED]))
    if len(ranked) > MAX_LISTED:
        table.rows.append([f"{len(ranked) - MAX_LISTED:,} more in run.json", "", "", ""])
    return table


def fault_table(faults: list[FaultOutcome]) -> TextTable:
    table = TextTable(["Fault", "At", "Failed", "Noticed in", "Recovered in"], [])
    for outcome in faults:
        why_not_recovered = "not ended" if outcome.lasted_s is None else "never"
        row = [
            outcome.fault,
            _format_seconds(outcome.at_s),
            f"{outcome.failed:,}",
            _format_seconds(outcome.noticed_s),
            _format_seconds(outcome.recovered_s, if_none=why_not_recovered),
        ]
        table.rows.append(row)
    return table


def comparison_title(comparison: Comparison) -> str:
    repeats = len(comparison.seeds)
    if repeats == 0:
        method = "no valid repeat"
    elif repeats == 1:
        method = "one repeat"
    else:
        method = f"medians of {repeats} paired repeats"
    workload = one_line(comparison.workload)
    return f"{workload} on {comparison.engine}, {method} {title_suffix(comparison)}"


def comparison_table(comparison: Comparison) -> TextTable:
    baseline, *candidates = comparison.policies
    headers = ["", baseline.policy]
    for candidate in candidates:
        headers += [candidate.policy, "change"]

    rows = []
    medians = [result.medians for result in comparison.policies]
    for metric, title in titles_to_show(*medians).items():
        is_request_count = metric.startswith("requests.")
        row = [title, format_metric(metric, baseline.medians[metric])]
        for candidate in candidates:
            change = "" if is_request_count else _format_change(candidate.ratios[metric])
            row += [format_metric(metric, candidate.medians[metric]), change]
        rows.append(row)
    return TextTable(headers, rows)


def comparison_method(comparison: Comparison) -> str:
    if len(comparison.seeds) < 2:
        return "One repeat has no confidence interval; --repeats 3 gives one."
    baseline = comparison.policies[0].policy
    return (
        f"Change is the mean paired ratio to {baseline}, "
        f"with its {comparison.confidence:.0%} confidence interval."
    )


def comparison_remarks(comparison: Comparison) -> Iterator[Remark]:
    for run in comparison.runs:
        for remark in run_remarks(run):
            yield Remark(f"{run.policy}, seed {run.seed}: {remark.text}", remark.tone)
    bottlenecked = Counter(run.policy for run in comparison.runs if run.engine_was_bottleneck)
    if bottlenecked:
        counts = [f"{plural(count, 'run')} of {policy}" for policy, count in bottlenecked.items()]
        yield Remark(f"The engine was the bottleneck in {format_list(counts)}.")


def distinct_notes(runs: list[Summary]) -> list[str]:
    """Every emulated run has its own note on lag, so only the worst run's is kept."""
    notes = []
    lag_notes: dict[str, float] = {}
    for run in runs:
        for note in run.notes:
            if run.emulation and note.startswith(WAS_BEHIND_PLATFORM):
                lag_notes[note] = run.emulation.behind_ms.p99 or 0.0
            else:
                notes.append(note)
    if lag_notes:
        worst = max(lag_notes, key=lambda note: lag_notes[note])
        notes.append(worst if len(lag_notes) == 1 else f"{worst} That was the worst run.")
    return list(dict.fromkeys(notes))


def _counts_table(heading: str, counts_by_name: dict[str, CallCounts]) -> TextTable:
    rows = [
        [name, f"{counts.calls:,}", f"{counts.failed:,}", f"{counts.cold_starts:,}"]
        for name, counts in counts_by_name.items()
    ]
    return TextTable([heading, "Calls", "Failed", "Cold starts"], rows)


def _describe_failure(run: Summary, kind: str) -> str:
    return f"{kind} ({run.failure_examples[kind]})" if kind in run.failure_examples else kind


def _format_exactly(value: float) -> str:
    """With every digit that could decide a bound, and with no exponent."""
    return f"{Decimal(f'{value:.12g}'):,f}"


def _list_invokers(calls_by_invoker: dict[str, int]) -> str:
    invokers = [f"{invoker} ({calls:,})" for invoker, calls in calls_by_invoker.items()]
    text = ", ".join(invokers[:MAX_LISTED])
    if len(invokers) > MAX_LISTED:
        text += f" and {len(invokers) - MAX_LISTED:,} more"
    return text


def _format_change(ratio: Ratio | None) -> str:
    if ratio is None:
        return "-"
    change = format_percent_change(ratio.ratio)
    if ratio.low is None or ratio.high is None:
        return change
    return f"{change} ({format_percent_change(ratio.low)} to {format_percent_change(ratio.high)})"


def _format_seconds(seconds: float | None, if_none: str = "-") -> str:
    return if_none if seconds is None else f"{seconds:z,.2f} s"
