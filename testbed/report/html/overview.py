"""The top of the page: the verdict in a sentence, and the metrics that it rests on."""

from dataclasses import dataclass, field

from testbed.experiments.check.findings import Verdict
from testbed.experiments.check.run import Check
from testbed.experiments.compare import Comparison, PolicyResult
from testbed.report.saved.result import SavedResult
from testbed.report.text import check_text, run_text
from testbed.report.text.numbers import TextTable, format_number, format_percent_change
from testbed.report.text.run_text import Remark, Tone
from testbed.results.metrics import FAILED_REQUESTS
from testbed.results.statistics import Ratio
from testbed.results.summary import Summary
from testbed.util.text import format_duration, format_list, plural

# The metrics in a comparison's verdict: each one's noun, and its words for less and for more.
VERDICT_WORDS = {
    "wait_ms.mean": ("mean wait", "lower", "higher"),
    "wait_ms.p95": ("p95 wait", "lower", "higher"),
    "cold_starts": ("cold starts", "fewer", "more"),
    "memory_gib_s": ("memory in use", "less", "more"),
}
MIN_CLEAR_CHANGE = 0.005  # A smaller change would be written as 0%.
MIN_CHANGE_IN_ONE_REPEAT = 0.05  # One repeat has no interval, and a smaller change is often noise.
TONES: dict[Verdict, Tone] = {Verdict.PASS: "good", Verdict.FAIL: "bad"}


@dataclass(frozen=True)
class Overview:
    """The words and the main table of a run, a comparison or a check."""

    title: str
    verdict: Remark
    table: TextTable | None
    remarks: list[Remark]
    notes: list[str]
    # A comparison's verdict is about its best candidate. Each other candidate gets a sentence.
    other_candidates: list[str] = field(default_factory=list)


def build_overview(result: SavedResult) -> Overview:
    if isinstance(result, Check):
        return _check_overview(result)
    if isinstance(result, Comparison):
        return _comparison_overview(result)
    return _run_overview(result)


def _run_overview(run: Summary) -> Overview:
    return Overview(
        title=run_text.run_title(run),
        verdict=_run_verdict(run),
        table=run_text.run_table(run),
        remarks=list(run_text.run_remarks(run)),
        notes=run.notes,
    )


def _run_verdict(run: Summary) -> Remark:
    if not run.valid:
        return Remark(f"This run is invalid: {run.problems[0]}.", "bad")
    served = plural(run.requests.scheduled, "request")
    if run.requests.failed:
        served = f"{run.requests.ok:,} of {served}"
    metrics = []
    if run.wait_ms.mean is not None and run.wait_ms.p95 is not None:
        metrics.append(f"a mean wait of {format_duration(run.wait_ms.mean / 1e3)}")
        metrics.append(f"a p95 wait of {format_duration(run.wait_ms.p95 / 1e3)}")
    cold_starts = plural(run.cold_starts, "cold start")
    if run.origins:
        calls = sum(counts.calls for counts in run.origins.values())
        cold_starts += f" among {plural(calls, 'call')} in all"
    metrics.append(cold_starts)
    text = f"{run.policy} served {served} with {format_list(metrics)}"

    missed = [f"{expect.figure} {expect.bound}" for expect in run.expect if not expect.met]
    if missed:
        text += f", and missed {format_list(missed)}"
    elif run.expect:
        text += ", and met every expectation"

    if not run.passes:
        return Remark(f"{text}.", "bad")
    return Remark(f"{text}.", "good" if run.expect else "plain")


def _check_overview(check: Check) -> Overview:
    verdict = f"{check.verdict.capitalize()}: {check_text.conclusion(check)}"
    remarks = [
        Remark(f"{line.name}: {line.text}", TONES.get(line.verdict, "plain"))
        for line in check_text.expect_lines(check)
    ]
    remarks += [Remark(f"INVALID: {problem}", "bad") for problem in check_text.problems(check)]
    remarks += [Remark(f"Warning: {warning}") for warning in check.warnings]
    return Overview(
        title=check_text.title(check),
        verdict=Remark(verdict, TONES.get(check.verdict, "plain")),
        table=check_text.table(check),
        remarks=remarks,
        notes=list(check_text.notes(check)),
    )


def _comparison_overview(comparison: Comparison) -> Overview:
    title = run_text.comparison_title(comparison)
    remarks = list(run_text.comparison_remarks(comparison))
    remarks += [Remark(f"Warning: {warning}") for warning in comparison.warnings]
    notes = run_text.distinct_notes(comparison.runs)
    if not comparison.seeds:
        return Overview(title, Remark(run_text.NOTHING_TO_COMPARE, "bad"), None, remarks, notes)

    baseline, *candidates = comparison.policies
    candidates.sort(key=_failures_then_wait)
    best, *others = [
        f"{candidate.policy} had {_describe_differences(baseline, candidate)}"
        for candidate in candidates
    ]
    verdict = f"Against {baseline.policy}, {best}"
    if len(comparison.seeds) == 1:
        verdict += ", in one repeat"
    if not comparison.valid:
        verdict += "; not every repeat was valid"
    return Overview(
        title=title,
        verdict=Remark(f"{verdict}.", "plain" if comparison.valid else "bad"),
        table=run_text.comparison_table(comparison),
        remarks=remarks,
        notes=[run_text.comparison_method(comparison), *notes],
        other_candidates=[f"{sentence}." for sentence in others],
    )


def _failures_then_wait(result: PolicyResult) -> tuple[float | None, float]:
    return result.medians[FAILED_REQUESTS], result.medians["wait_ms.mean"] or 0


def _describe_differences(baseline: PolicyResult, candidate: PolicyResult) -> str:
    differences = []
    if baseline.medians[FAILED_REQUESTS] or candidate.medians[FAILED_REQUESTS]:
        failed = _median(candidate, FAILED_REQUESTS)
        differences.append(f"{failed} failed requests against {_median(baseline, FAILED_REQUESTS)}")
    unclear = []
    for metric, (noun, less, more) in VERDICT_WORDS.items():
        ratio = candidate.ratios[metric]
        if ratio is None:  # A zero has no ratio, so both values are given.
            differences.append(
                f"{noun} at {_median(candidate, metric)} against {_median(baseline, metric)}"
            )
        elif _is_clear_change(ratio):
            percentage = format_percent_change(ratio.ratio).lstrip("+-")
            direction = less if ratio.ratio < 1 else more
            differences.append(f"{percentage} {direction} {noun}")
        else:
            unclear.append(noun)
    if unclear:
        differences.append(f"no clear difference in {format_list(unclear, word='or')}")
    return format_list(differences)


def _is_clear_change(ratio: Ratio) -> bool:
    """Whether the whole confidence interval lies to one side of 1."""
    if ratio.low is None or ratio.high is None:
        return abs(ratio.ratio - 1) >= MIN_CHANGE_IN_ONE_REPEAT
    return ratio.low >= 1 + MIN_CLEAR_CHANGE or ratio.high <= 1 - MIN_CLEAR_CHANGE


def _median(result: PolicyResult, metric: str) -> str:
    return format_number(result.medians[metric])
