"""Judges each figure of each function.

A check of a policy wants a whole interval on one side of the tolerance. Among many functions on a
noisy machine, some interval would always straddle it. So here the mean change picks the side, and
the repeats must only rule out the opposite mistake:

- Fail: the change is over the tolerance, and too consistent to be noise around no change.
- Pass: the change is within the tolerance, and its interval rules out twice the tolerance.
"""

from collections.abc import Iterator, Sequence
from math import atan, cos, pi, sin, sqrt
from statistics import fmean, stdev

from testbed.experiments.check.findings import FunctionFinding, Verdict
from testbed.experiments.check.functions.plan import FunctionCheckPlan
from testbed.experiments.check.functions.samples import (
    FAST_RUN,
    FIGURES,
    INIT,
    LATENCIES,
    MEAN_RUN,
    PHASES,
    FunctionSample,
    RunSamples,
)
from testbed.experiments.check.functions.tolerances import allowed_rise
from testbed.results.metrics import FAILED_REQUESTS
from testbed.results.statistics import Pair, PairedSample

# The chance that noise alone fails a figure. It is divided among the functions (a Bonferroni
# correction), so that many are no likelier to fail than one. The mean run time and the latencies
# include every stall and launch, so they get the stricter limit.
FALSE_ALARM_CHANCE = 0.02
FALSE_ALARM_CHANCE_IF_NOISY = 0.002
DECIMALS = 3

Repeat = tuple[RunSamples, RunSamples]  # the base's run, and the head's


def judge_functions(plan: FunctionCheckPlan, repeats: Sequence[Repeat]) -> list[FunctionFinding]:
    findings: list[FunctionFinding] = []
    no_calls = FunctionSample()
    for function in plan.head.packages:
        samples = [
            (base.get(function, no_calls), head.get(function, no_calls)) for base, head in repeats
        ]
        findings += _judge_function(plan, function, samples)
    return findings


def _judge_function(
    plan: FunctionCheckPlan, function: str, samples: list[tuple[FunctionSample, FunctionSample]]
) -> Iterator[FunctionFinding]:
    # A function that the base lacks has nothing to be slower than, but it can still fail calls.
    figures = [FAILED_REQUESTS] if function in plan.sides.only_in_head else FIGURES
    head_has_failures = any(head.figures.get(FAILED_REQUESTS) for _, head in samples)
    slower_phase = None
    for figure in figures:
        if plan.tolerances.get(function, figure) is None:
            continue
        pairs = [(base.figures.get(figure), head.figures.get(figure)) for base, head in samples]
        if figure == FAILED_REQUESTS:
            pairs = [(old or 0, new) for old, new in pairs]  # The base may never have called it.
        finding = judge_figure(plan, function, figure, pairs)
        if finding.verdict is Verdict.FAIL:
            if figure in LATENCIES:
                # Calls also queue behind a slower phase, which is then the cause to name.
                finding.phase = slower_phase or _phase_that_grew_most(samples)
            slower_phase = finding.phase
        if figure == FAST_RUN and finding.change is None and head_has_failures:
            # A function that is broken on both sides must not pass for lack of times.
            finding.verdict = Verdict.INCONCLUSIVE
            finding.reason = "no call succeeded on both sides"
        yield finding


def judge_figure(
    plan: FunctionCheckPlan, function: str, figure: str, pairs: Sequence[Pair]
) -> FunctionFinding:
    """The verdict is None if the figure can be left unjudged, and then `reason` says why."""
    known_pairs = [(old, new) for old, new in pairs if old is not None and new is not None]
    column, _, _ = figure.partition(".")
    finding = FunctionFinding(function, figure, len(known_pairs), phase=PHASES.get(column))
    too_few = "too few cold starts" if figure == INIT else "too few calls"
    if not known_pairs:
        finding.reason = too_few
        return finding

    tolerance = plan.tolerances.get(function, figure)
    assert tolerance is not None
    base_values, head_values = zip(*known_pairs, strict=True)
    changes = [round(new - old, DECIMALS) for old, new in known_pairs]
    sample = PairedSample(changes)
    allowed = round(allowed_rise(figure, tolerance, fmean(base_values)), DECIMALS)
    finding.base = round(fmean(base_values), DECIMALS)
    finding.head = round(fmean(head_values), DECIMALS)
    finding.change = round(sample.mean, DECIMALS)
    finding.tolerance = allowed

    interval = sample.interval()
    if interval is None:
        finding.reason = too_few if len(pairs) > 1 else "one repeat has no interval"
        finding.verdict = None if len(pairs) > 1 else Verdict.INCONCLUSIVE
        return finding
    low, high = interval
    # Failures in every run of the head and in none of the base count, however uneven they are.
    has_new_failures = figure == FAILED_REQUESTS and not any(base_values) and min(changes) > allowed
    if has_new_failures:
        low, high = min(changes), max(changes)
    finding.low = round(low, DECIMALS)
    finding.high = round(high, DECIMALS)

    is_over = finding.change > allowed
    is_significant = is_over and chance_of_noise(changes) < _false_alarm_share(plan, figure)
    if has_new_failures or is_significant:
        finding.verdict = Verdict.FAIL
    elif not is_over and finding.high <= 2 * allowed:
        finding.verdict = Verdict.PASS
    else:
        finding.reason = "too noisy"
        looks_worse = finding.low > allowed or (figure == MEAN_RUN and is_over and finding.low > 0)
        if looks_worse or _must_be_settled(plan, function, figure):
            finding.verdict = Verdict.INCONCLUSIVE
    return finding


def _false_alarm_share(plan: FunctionCheckPlan, figure: str) -> float:
    chance = FALSE_ALARM_CHANCE_IF_NOISY if figure in (MEAN_RUN, *LATENCIES) else FALSE_ALARM_CHANCE
    return chance / len(plan.head.packages)


def _must_be_settled(plan: FunctionCheckPlan, function: str, figure: str) -> bool:
    """Whether noise in this figure makes the check inconclusive. Otherwise it goes unjudged."""
    if figure == FAILED_REQUESTS or plan.tolerances.is_explicit(function, figure):
        return True
    return figure in (INIT, FAST_RUN) and function in plan.sides.changed


def _phase_that_grew_most(samples: list[tuple[FunctionSample, FunctionSample]]) -> str:
    def growth_ms(phase: str) -> float:
        return sum(
            head.phases_ms.get(phase, 0) - base.phases_ms.get(phase, 0) for base, head in samples
        )

    return max(PHASES.values(), key=growth_ms)


def chance_of_noise(changes: Sequence[float]) -> float:
    """The one-sided p-value of Student's t test, for changes whose mean is above zero."""
    standard_error = stdev(changes) / sqrt(len(changes))
    if standard_error == 0:
        return 0.0
    degrees_of_freedom = len(changes) - 1
    angle = atan(fmean(changes) / standard_error / sqrt(degrees_of_freedom))
    # For whole degrees of freedom, the distribution is a finite series in this angle's cosine.
    is_odd = degrees_of_freedom % 2
    series = 0.0
    term = cos(angle) if is_odd else 1.0
    for power in range(is_odd, degrees_of_freedom - 1, 2):
        series += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    within = 2 / pi * (angle + sin(angle) * series) if is_odd else sin(angle) * series
    return (1 - within) / 2
