"""How metrics are titled and formatted for people."""

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from testbed.results.metrics import COST, COST_METRICS, MONTHLY_COST

# In the order of a table's rows. Wait comes first, because it is the part of latency that a
# scheduler can change. Wait, cold starts, containers and memory are always shown together, because
# a policy can improve any of them at the cost of the others.
METRIC_TITLES = {
    "requests.ok": "Requests ok",
    "requests.failed": "Requests failed",
    "wait_ms.mean": "Wait mean (ms)",
    "wait_ms.p95": "Wait p95 (ms)",
    "wait_ms.p99": "Wait p99 (ms)",
    "delayed": "Delayed",
    "cold_starts": "Cold starts",
    "prewarmed_starts": "  of them cold (stem cell)",
    "containers_created": "Containers created",
    "evictions": "Evictions",
    "latency_ms.p50": "Latency p50 (ms)",
    "latency_ms.p95": "Latency p95 (ms)",
    "latency_ms.p99": "Latency p99 (ms)",
    "slowdown.p95": "Slowdown p95",
    "memory_gib_s": "Memory (GiB-s)",
    "idle_gib_s": "  of it idle",
    "recovery_s": "Slowest recovery (s)",
    COST: "Cost of the run",
    "cost_parts_usd.requests": "  of it requests",
    "cost_parts_usd.busy": "  of it run time, on demand",
    "cost_parts_usd.init": "  of it initialisation",
    "cost_parts_usd.provisioned_busy": "  of it run time, provisioned",
    "cost_parts_usd.provisioned": "  of it keeping the minimums",
    MONTHLY_COST: "Cost of a month",
}
HIDDEN_IF_ZERO = {"prewarmed_starts", "recovery_s", *COST_METRICS}
HIDDEN_IF_UNKNOWN = {"delayed", "slowdown.p95", "idle_gib_s", COST, MONTHLY_COST}


class TextTable(NamedTuple):
    """The first column names each row, and the others hold its values."""

    headers: list[str]
    rows: list[list[str]]


def titles_to_show(*columns: Mapping[str, float | None]) -> dict[str, str]:
    """The title of each metric that deserves a row in a table with these columns."""

    def is_shown(metric: str) -> bool:
        values = [column.get(metric) for column in columns]
        if metric in HIDDEN_IF_UNKNOWN:
            return any(value is not None for value in values)
        if metric in HIDDEN_IF_ZERO:
            return any(values)
        return True

    return {metric: title for metric, title in METRIC_TITLES.items() if is_shown(metric)}


def format_number(value: float | None) -> str:
    if value is None:
        return "-"
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:z.1f}"


def format_usd(amount: float | None) -> str:
    """To the cent, or to three significant digits if that shows more."""
    if amount is None:
        return "-"
    if amount >= 1:
        return f"${amount:,.2f}"
    if amount == 0:
        return "$0"
    three_digits = Decimal(f"{amount:#.3g}")
    return f"${three_digits:f}"  # A Decimal keeps its trailing zeros, and `f` avoids an exponent.


def format_metric(metric: str, value: float | None) -> str:
    return format_usd(value) if metric in COST_METRICS else format_number(value)


def format_percent_change(ratio: float) -> str:
    """For example, "-25%" for a ratio of 0.75."""
    decimals = 2 if ratio < 0.01 else 0  # "-100%" would read as "none at all".
    return f"{ratio - 1:+z,.{decimals}%}"
