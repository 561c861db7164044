"""How figures are named and written for people."""

from collections.abc import Mapping
from typing import NamedTuple

# Cold starts, containers, latency and memory always stand together: any one can be bought with
# the others.
TITLES = {
    "requests.ok": "Requests ok",
    "requests.failed": "Requests failed",
    "cold_starts": "Cold starts",
    "prewarmed_starts": "  of them cold (stem cell)",
    "containers_created": "Containers created",
    "evictions": "Evictions",
    "latency_ms.p50": "Latency p50 (ms)",
    "latency_ms.p95": "Latency p95 (ms)",
    "latency_ms.p99": "Latency p99 (ms)",
    "wait_ms.p95": "Wait p95 (ms)",
    "memory_gib_s": "Memory (GiB-s)",
    "recovery_s": "Slowest recovery (s)",
}
ONLY_IF_ANY = {"prewarmed_starts", "recovery_s"}


class TextTable(NamedTuple):
    """The first column names each row, and the rest hold its figures."""

    headers: list[str]
    rows: list[list[str]]


def titles_for(*columns: Mapping[str, float | None]) -> dict[str, str]:
    return {
        name: title
        for name, title in TITLES.items()
        if name not in ONLY_IF_ANY or any(figures.get(name) for figures in columns)
    }


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.1f}"


def percent_change(ratio: float) -> str:
    decimals = 2 if ratio < 0.01 else 0  # -100% would read as "none at all"
    return f"{ratio - 1:+z,.{decimals}%}"
