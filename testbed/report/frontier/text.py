"""A frontier in words and tables, for the terminal and the page to lay out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from testbed.experiments.frontier.curves import CurvePoint, value_at
from testbed.experiments.frontier.result import COLD_STARTS, DELAYED, MEAN_WAIT, Frontier
from testbed.experiments.frontier.run import memory_span
from testbed.report.text.numbers import TextTable, format_number
from testbed.util.text import format_list, one_line

METRIC_TITLES = {COLD_STARTS: "Cold starts", DELAYED: "Delayed calls", MEAN_WAIT: "Mean wait (ms)"}
MEMORY_TITLE = "Idle memory (GiB-s)"
FORESIGHT = "foresight"
LEVELS = 5
BEST_MARK = "*"
TABLE_KEY = (
    f"Each column is an amount of idle memory in GiB-s, and {BEST_MARK} marks the best policy. "
    "Values are interpolated along each curve. "
    "A dash means that no point serves every call with so little memory."
)
FORESIGHT_KEY = (
    "Foresight is a keep-alive that knows every future call, and has unlimited room. "
    "It is no bound: a policy that prewarms, or makes calls queue, can do better."
)


class Level(NamedTuple):
    """An amount of idle memory at which the policies are compared."""

    idle_gib_s: float
    keep_alives: list[str]  # the reference keep-alives that hold exactly this much


def title(frontier: Frontier) -> str:
    seeds = frontier.seeds
    method = f"medians of {len(seeds)} seeds" if len(seeds) > 1 else f"seed {seeds[0]}"
    suffix = f"({frontier.launches} launches, platform {frontier.platform})"
    return f"{one_line(frontier.workload)} at equal idle memory, {method} {suffix}"


def levels_of(frontier: Frontier) -> list[Level]:
    """The memory of the two reference keep-alives, and log-spaced amounts along the curves."""
    references = frontier.keep_alives
    if not references:
        return []
    least, most = memory_span(references)
    least = max(least, min((point.idle_gib_s for point in frontier.points), default=0))
    amounts = {point.idle_gib_s for point in references.values()}
    if 0 < least < most:
        between = np.geomspace(least, most, LEVELS)[1:-1]
        amounts |= {least, *(float(f"{amount:.3g}") for amount in between)}
    # A single point may lie beyond that span, and would otherwise show in no column.
    trade_offs = [frontier.trade_off(curve, COLD_STARTS) for curve in frontier.curves]
    starts = [min(trade_off)[0] for trade_off in trade_offs if trade_off]
    amounts.add(max([most, *starts]))
    return [
        Level(amount, [name for name, point in references.items() if point.idle_gib_s == amount])
        for amount in sorted(amounts)
    ]


def level_tables(frontier: Frontier) -> list[TextTable]:
    levels = levels_of(frontier)
    return [_level_table(frontier, metric, levels) for metric in METRIC_TITLES] if levels else []


def answers(frontier: Frontier) -> Iterator[str]:
    """Which policy has the fewest cold starts with the memory of each reference keep-alive."""
    for level in levels_of(frontier):
        values = _values_at(frontier, COLD_STARTS, level)
        if level.keep_alives and values:
            keep_alive = " or ".join(level.keep_alives)
            yield f"With the idle memory of a {keep_alive} keep-alive, {_describe_best(values)}."


def _describe_best(cold_starts: dict[str, float]) -> str:
    best = _best(cold_starts)
    verb = "has" if len(best) == 1 else "have"
    text = f"{format_list(best)} {verb} the fewest cold starts: {cold_starts[best[0]]:,.0f}"
    if others := [policy for policy in cold_starts if policy not in best]:
        next_best = min(others, key=lambda policy: cold_starts[policy])
        text += f", against {cold_starts[next_best]:,.0f} for {next_best}"
    return text


def points_table(frontier: Frontier) -> TextTable:
    headers = ["Policy", MEMORY_TITLE, *METRIC_TITLES.values(), "Containers", "Failed", "Frontier"]
    rows = []
    for point in frontier.points:
        metrics = [point.value_of(metric) for metric in METRIC_TITLES]
        numbers = [point.idle_gib_s, *metrics, point.containers_created, point.failed]
        rows.append([point.policy, *map(format_number, numbers), "on" if point.on_frontier else ""])
    return TextTable(headers, rows)


def foresight_trade_off(frontier: Frontier) -> list[CurvePoint]:
    return [(point.idle_gib_s, point.cold_starts) for point in frontier.foresight]


def _level_table(frontier: Frontier, metric: str, levels: list[Level]) -> TextTable:
    headers = [METRIC_TITLES[metric]]
    rows = [[curve] for curve in frontier.curves]
    for level in levels:
        reference = f" ({', '.join(level.keep_alives)})" if level.keep_alives else ""
        headers.append(f"{format_number(level.idle_gib_s)}{reference}")
        values = _values_at(frontier, metric, level)
        best = _best(values)
        for curve, row in zip(frontier.curves, rows, strict=True):
            row.append((BEST_MARK if curve in best else "") + format_number(values.get(curve)))
    if metric == COLD_STARTS and frontier.foresight:
        foresight = foresight_trade_off(frontier)
        counts = [_as_shown(metric, value_at(foresight, level.idle_gib_s)) for level in levels]
        rows.append([FORESIGHT, *map(format_number, counts)])
    return TextTable(headers, rows)


def _values_at(frontier: Frontier, metric: str, level: Level) -> dict[str, float]:
    """By curve, for those that reach down to this level."""
    values = {
        curve: _as_shown(metric, value_at(frontier.trade_off(curve, metric), level.idle_gib_s))
        for curve in frontier.curves
    }
    return {curve: value for curve, value in values.items() if value is not None}


def _as_shown(metric: str, value: float | None) -> float | None:
    """Values that look the same in a table must tie."""
    if value is None:
        return None
    return round(value, 1 if metric == MEAN_WAIT and value < 100 else 0)


def _best(values: dict[str, float]) -> list[str]:
    return [curve for curve, value in values.items() if value == min(values.values())]
