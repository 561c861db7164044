"""A sweep in words and tables, for the terminal and the page to lay out."""

from collections.abc import Iterator
from typing import NamedTuple

from testbed.experiments.sweep import Cheapest, PassingRange, Sweep, SweepOutcome, SweepPoint
from testbed.report.text.numbers import METRIC_TITLES, TextTable, format_metric, format_usd
from testbed.report.text.run_text import distinct_notes, title_suffix
from testbed.results.metrics import COST, MONTHLY_COST
from testbed.util.text import one_line

# These metrics always have a column. Any other that `expect` bounds gets a column too.
COLUMN_TITLES = {
    "requests.ok": "Ok",
    "requests.failed": "Failed",
    "wait_ms.mean": "Wait\nmean (ms)",
    "wait_ms.p95": "Wait\np95 (ms)",
    "delayed": "Delayed",
    "cold_starts": "Cold\nstarts",
    "containers_created": "Containers",
    "memory_gib_s": "Memory\n(GiB-s)",
}
PRICED_COLUMN_TITLES = {
    "latency_ms.p99": "Latency\np99 (ms)",
    COST: "Cost of\nthe run",
    MONTHLY_COST: "Cost of\na month",
}


class Goal(NamedTuple):
    """The words for what a value must do to pass."""

    column: str
    singular: str
    plural: str


MEETS_EXPECT = Goal("expect", "meets expect", "meet expect")
HAS_NO_FAILURES = Goal("no failures", "has no failed request", "have no failed request")


def goal_of(sweep: Sweep) -> Goal:
    return MEETS_EXPECT if sweep.bounded_metrics else HAS_NO_FAILURES


def title(sweep: Sweep, policy: str) -> str:
    repeats = len(sweep.seeds)
    method = f"medians of {repeats} repeats" if repeats > 1 else "one run for each value"
    workload = one_line(sweep.workload)
    return f"{workload} on {sweep.engine} under {policy}, {method} {title_suffix(sweep)}"


def metric_title(metric: str) -> str:
    if metric == "idle_gib_s":
        return "Idle memory (GiB-s)"
    is_indented = METRIC_TITLES.get(metric, "").startswith(" ")  # Such a title cannot stand alone.
    return metric if is_indented else METRIC_TITLES.get(metric, metric)


def tables(sweep: Sweep, policy: str) -> list[TextTable]:
    """Costs have a table of their own, since one table would be too wide for a terminal."""
    if not sweep.is_priced:
        return [_table(sweep, policy, COLUMN_TITLES | _other_bounded(sweep, COLUMN_TITLES))]
    priced_columns = _other_bounded(sweep, PRICED_COLUMN_TITLES) | PRICED_COLUMN_TITLES
    return [_table(sweep, policy, COLUMN_TITLES), _table(sweep, policy, priced_columns)]


def answers(sweep: Sweep, passing: PassingRange) -> Iterator[str]:
    """What the sweep found under one policy. The most useful sentence comes first."""
    if passing.cheapest is not None:
        yield _describe_cheapest(sweep, passing.cheapest, passing.cheapest.value)
    yield from _describe_range(sweep, passing)


def overall_answer(sweep: Sweep) -> str | None:
    """The cheapest value under any policy, if there are prices and several policies."""
    if sweep.cheapest is None or len(sweep.ranges) == 1:
        return None
    setting = f"{sweep.cheapest.value} under {sweep.cheapest.policy}"
    return _describe_cheapest(sweep, sweep.cheapest, setting)


def refusals(sweep: Sweep) -> list[str]:
    refused = [point for point in sweep.points if point.outcome is SweepOutcome.REFUSED]
    return list(dict.fromkeys(f"{point.value} is refused: {point.refusal}" for point in refused))


def problems(sweep: Sweep) -> list[str]:
    found = [f"INVALID: {problem}" for run in sweep.runs for problem in run.problems]
    return list(dict.fromkeys(found))


def notes(sweep: Sweep) -> Iterator[str]:
    if not sweep.bounded_metrics:
        yield "The workload has no `expect`, so only failed requests count against a value."
    yield from distinct_notes(sweep.runs)


def _other_bounded(sweep: Sweep, columns: dict[str, str]) -> dict[str, str]:
    others = [metric for metric in sweep.bounded_metrics if metric not in columns]
    return {metric: metric_title(metric) for metric in others}


def _table(sweep: Sweep, policy: str, columns: dict[str, str]) -> TextTable:
    """A row for each value, which ends with the value's outcome."""
    rows = []
    for point in sweep.points_under(policy):
        medians = [format_metric(metric, point.medians.get(metric)) for metric in columns]
        rows.append([point.value, *medians, point.outcome.replace("_", " ")])
    return TextTable([sweep.key, *columns.values(), goal_of(sweep).column], rows)


def _describe_cheapest(sweep: Sweep, cheapest: Cheapest, setting: str) -> str:
    return (
        f"The cheapest {sweep.key} that {goal_of(sweep).singular} is {setting}: "
        f"{format_usd(cheapest.cost_usd)} for the run, "
        f"and {format_usd(cheapest.monthly_cost_usd)} for a month of such runs."
    )


def _describe_range(sweep: Sweep, passing: PassingRange) -> Iterator[str]:
    """Says which of the swept values reach the goal, and what fails just beyond them."""
    key = sweep.key
    goal = goal_of(sweep)
    points = sweep.points_under(passing.policy)
    if not passing.met:
        yield f"No value of {key} was seen to {goal.plural}."
        return
    if passing.lowest is None or passing.highest is None:  # The values have no order.
        yield f"These {goal.plural}: {', '.join(passing.met)}."
        return

    values = [point.value for point in points]
    first = values.index(passing.lowest)
    last = values.index(passing.highest)
    has_lower_miss = first > 0
    has_higher_miss = last < len(points) - 1
    if has_higher_miss:
        miss = _describe_miss(points[last + 1])
        yield f"The highest {key} that {goal.singular} is {passing.highest}; {miss}."
    if has_lower_miss:
        miss = _describe_miss(points[first - 1])
        yield f"The lowest {key} that {goal.singular} is {passing.lowest}; {miss}."
    if not has_lower_miss and not has_higher_miss:
        yield (
            f"The lowest {key} tried, {passing.lowest}, and the highest, {passing.highest}, "
            f"both {goal.plural}: any limit lies beyond them."
        )
    for point in points[first:last]:
        if point.outcome is not SweepOutcome.MET:
            yield f"In between, {_describe_miss(point)}; --repeats shows whether that is chance."


def _describe_miss(point: SweepPoint) -> str:
    if point.outcome is SweepOutcome.UNKNOWN:
        return f"{point.value} has no valid result"
    if point.outcome is SweepOutcome.REFUSED:
        return f"{point.value} is refused"
    return f"{point.value} misses on {' and '.join(point.unmet)}"
