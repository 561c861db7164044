"""A check in words, for the terminal, the page, Markdown and JUnit to lay out."""

from collections.abc import Iterator
from typing import NamedTuple

from testbed.experiments.check.findings import ExpectFinding, MetricFinding, Verdict
from testbed.experiments.check.plan import DEFAULT_REPEATS
from testbed.experiments.check.run import Check
from testbed.report.text import function_check_text
from testbed.report.text.numbers import (
    TextTable,
    format_metric,
    format_number,
    format_percent_change,
)
from testbed.report.text.run_text import distinct_notes, title_suffix
from testbed.results.metrics import METRIC_NAMES
from testbed.results.summary import INTERRUPTED
from testbed.util.text import one_line, plural

# A policy can improve any of these at the cost of the others, so the table shows them even when
# they are not judged.
ALWAYS_SHOWN = {
    "requests.failed",
    "cold_starts",
    "containers_created",
    "wait_ms.mean",
    "wait_ms.p95",
    "delayed",
    "memory_gib_s",
}


class FindingLine(NamedTuple):
    """A finding in one sentence."""

    name: str
    verdict: Verdict
    text: str


def title(check: Check) -> str:
    candidate = check.policies[-1].policy
    baseline = check.policies[0].policy if _has_baseline(check) else "the workload's expect lines"
    if check.baseline_folder:
        baseline += f" (saved in {check.baseline_folder})"
    if check.sides:
        candidate, baseline = check.sides.head, check.sides.base
    repeats = plural(len(check.seeds), "repeat")
    method = f"{check.workload} on {check.engine}, {repeats} {title_suffix(check)}"
    return one_line(f"{candidate} against {baseline}: {method}")


def table(check: Check) -> TextTable:
    metrics = _metrics_table(check)
    if check.sides is None:
        return metrics
    judged = {finding.figure for finding in check.figures}
    rows = [*function_check_text.table_rows(check)]
    rows += [row for row in metrics.rows if row[0] in judged]
    return TextTable(["Figure", "Base", "Head", "Change", "Tolerance", "Verdict"], rows)


def _metrics_table(check: Check) -> TextTable:
    findings = {finding.figure: finding for finding in check.figures}
    sides = ["Baseline", "Candidate"] if _has_baseline(check) else ["Candidate"]
    headers = ["Figure", *sides]
    if findings:
        headers += ["Change", "Tolerance", "Verdict"]

    rows = []
    for metric in sorted(METRIC_NAMES, key=_order_in_table):
        finding = findings.get(metric)
        if finding is None and metric not in ALWAYS_SHOWN:
            continue
        row = [metric]
        row += [format_metric(metric, result.medians.get(metric)) for result in check.policies]
        if finding is not None:
            tolerance = _format_amount(finding, finding.tolerance)
            row += [_format_change(finding), tolerance, finding.verdict]
        elif findings:
            row += ["", "", "not judged"]
        rows.append(row)
    return TextTable(headers, rows)


def metric_lines(check: Check) -> list[FindingLine]:
    return [
        FindingLine(finding.figure, finding.verdict, _describe_metric(finding))
        for finding in check.figures
    ]


def expect_lines(check: Check) -> list[FindingLine]:
    lines = []
    for finding in check.expect:
        name = f"expect {finding.figure} {finding.bound}"
        lines.append(FindingLine(name, finding.verdict, _describe_expect(finding)))
    return lines


def problems(check: Check) -> list[str]:
    """Why the check is invalid, if it is."""
    found = []
    for run in check.runs:
        side = run.workload if check.sides else run.policy
        found += [f"{side}, seed {run.seed}: {problem}" for problem in run.problems]
    if not found and not check.valid:
        return [INTERRUPTED]
    return found


def conclusion(check: Check) -> str:
    """The reason for the verdict, worded to follow "Pass:", "Fail:" or "Inconclusive:"."""
    if check.verdict is Verdict.PASS:
        reasons = []
        if check.sides:
            reasons.append(_no_function_is_worse(check))
        if check.figures:
            reasons.append("every interval is within its tolerance")
        if check.expect:
            reasons.append("every expect line is met")
        return f"{' and '.join(reasons)}."

    if check.verdict is Verdict.FAIL:
        return f"{'; '.join(_failures(check))}."

    if not check.valid:
        return f"not every run was valid ({problems(check)[0]})."
    findings = [finding for finding in check.functions if finding.verdict is Verdict.INCONCLUSIVE]
    lines = metric_lines(check) + expect_lines(check)
    names = [function_check_text.name_of(finding) for finding in findings]
    names += [line.name for line in lines if line.verdict is Verdict.INCONCLUSIVE]
    if not names:
        return "no figure could be judged, since no function had calls on both sides."
    return f"the data cannot tell for {', '.join(names)}. {_advice_if_inconclusive(check)}"


def notes(check: Check) -> Iterator[str]:
    if check.sides:
        yield from function_check_text.notes(check, check.sides)
    if check.figures:
        subject = "The whole run's figures" if check.sides else "Figures"
        interval = f"{check.confidence:.0%} confidence interval"
        yield f"{subject} are medians. Change is the mean paired change, with its {interval}."
    yield from distinct_notes(check.runs)


def _failures(check: Check) -> Iterator[str]:
    yield from function_check_text.regressions(check)
    for finding in check.figures:
        if finding.verdict is Verdict.FAIL and finding.change is not None:
            change = _format_amount(finding, finding.change)
            tolerance = _format_amount(finding, finding.tolerance)
            yield f"{finding.figure} changed by {change}, past its tolerance of {tolerance}"
    for line in expect_lines(check):
        if line.verdict is Verdict.FAIL:
            yield f"{line.name} was {line.text}"


def _no_function_is_worse(check: Check) -> str:
    unjudged = sum(finding.verdict is None for finding in check.functions)
    caveat = f" ({plural(unjudged, 'figure')} could not be judged)" if unjudged else ""
    return f"no function is worse by more than its tolerance{caveat}"


def _has_baseline(check: Check) -> bool:
    return len(check.policies) > 1


def _order_in_table(metric: str) -> int:
    if metric.startswith("requests."):
        return 0
    if metric.startswith("wait_ms."):
        return 1
    return 2


def _advice_if_inconclusive(check: Check) -> str:
    if len(check.seeds) == 1:
        return f"One repeat has no interval; use --repeats {DEFAULT_REPEATS}."
    if check.sides:
        return function_check_text.advice_if_inconclusive(check)
    if check.repeats_needed is not None:
        repeats = check.repeats_needed
        both_sides = ", on both sides" if check.baseline_folder else ""
        return f"About {repeats} repeats would{both_sides}: --repeats {repeats}."
    if len(set(check.seeds)) == 1:
        return "One saved run is too few for this noise; save a baseline with several repeats."
    if any(finding.change is None for finding in check.figures):
        return "A figure needs a request that succeeded in every run."
    return "The change is too near its tolerance for any number of repeats; set --tolerance."


def _describe_metric(finding: MetricFinding) -> str:
    if finding.change is None:
        return "not measured in every run"
    tolerance = _format_amount(finding, finding.tolerance)
    text = f"changed by {_format_change(finding)}; the tolerance is {tolerance}"
    if finding.repeats_needed is not None:
        text += f"; about {finding.repeats_needed} repeats would tell"
    return text


def _describe_expect(finding: ExpectFinding) -> str:
    if not finding.values:
        return "no valid run"
    measured = [value for value in finding.values if value is not None]
    lowest = format_metric(finding.figure, min(measured, default=None))
    highest = format_metric(finding.figure, max(measured, default=None))
    value_range = lowest if lowest == highest else f"{lowest} to {highest}"
    runs = len(finding.values)
    return f"met in {runs - finding.missed} of {runs} runs ({value_range})"


def _format_change(finding: MetricFinding) -> str:
    if finding.change is None:
        return "-"
    change = _format_amount(finding, finding.change)
    if finding.low is None or finding.high is None:
        return change
    low = _format_amount(finding, finding.low)
    high = _format_amount(finding, finding.high)
    return f"{change} ({low} to {high})"


def _format_amount(finding: MetricFinding, amount: float) -> str:
    """A signed amount in the finding's unit, which is either percent or the metric's own."""
    if finding.is_percent:
        return format_percent_change(1 + amount / 100)
    sign = "+" if amount > 0 else ""
    return f"{sign}{format_number(amount)}"
