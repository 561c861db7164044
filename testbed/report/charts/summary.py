"""The charts that sum up whole runs: latency, the wait, cold starts, and a comparison's ratios."""

from itertools import cycle

import numpy as np

from testbed.experiments.compare import PolicyResult
from testbed.observability.pages.palette import (
    SERIES_COLOURS,
    WAIT_IN_CALLS,
    WAIT_STAGE_COLOURS,
)
from testbed.report.charts.model import ROW_AXIS, Axis, Chart, Series
from testbed.report.charts.policy_series import as_policies
from testbed.report.saved.requests import RequestColumns
from testbed.report.saved.run import SavedRun
from testbed.results.statistics import CONFIDENCE
from testbed.scheduling.core.outcomes import ColdReason
from testbed.util.text import format_duration, printable

# A latency curve has this many points evenly along it, and as many again crowded into its tail.
CURVE_POINTS = 150
SHARE_DECIMALS = 4
COMPARED_METRICS = {
    "wait_ms.mean": "Wait mean",
    "wait_ms.p95": "Wait p95",
    "delayed": "Delayed",
    "cold_starts": "Cold starts",
    "containers_created": "Containers",
    "latency_ms.p95": "Latency p95",
    "memory_gib_s": "Memory",
}


def latency_chart(runs: dict[str, SavedRun]) -> Chart:
    series = [_latency_curve(label, run) for label, run in runs.items()]
    return Chart(
        name="latency",
        title="Latency and its tail",
        caption="Of the requests that succeeded. "
        "A curve crosses 1% at its p99, so further left is better.",
        kind="lines",
        x=Axis("Latency (ms)", is_log=True),
        y=Axis("Requests this slow or slower (%)", is_log=True),
        series=as_policies(series),
    )


def _latency_curve(label: str, run: SavedRun) -> Series:
    slowest_first_ms = -np.sort(-run.requests.latency_ms[run.requests.succeeded])
    count = len(slowest_first_ms)
    if count == 0:
        return Series(label, "", [], [])
    # The slowest request has rank 1. The curve runs from the highest rank to the lowest.
    tail_ranks = np.geomspace(1, count, CURVE_POINTS)
    even_ranks = np.linspace(1, count, CURVE_POINTS)
    whole_ranks = np.concatenate([tail_ranks, even_ranks]).round().astype(int)
    ranks = np.unique(whole_ranks)[::-1]

    latencies_ms = slowest_first_ms[ranks - 1].tolist()
    percentages = [float(f"{100 * rank / count:.4g}") for rank in ranks]
    failed = run.summary.requests.failed
    name = f"{label} ({failed:,} failed)" if failed else label
    return Series(name, "", latencies_ms, percentages)


def cold_share_chart(runs: dict[str, SavedRun]) -> Chart:
    """The figure of Shahrad et al., "Serverless in the Wild", USENIX ATC 2020."""
    series = []
    # One function makes no distribution, and a chart without a series is left out.
    if any(len(np.unique(run.requests.function_indexes)) > 1 for run in runs.values()):
        series = [_cold_share_curve(label, run.requests) for label, run in runs.items()]
    return Chart(
        name="cold-share",
        title="Each function's share of cold calls",
        caption="Every function that was called counts once, however often it was called. "
        "Further up and to the left is better.",
        kind="cdf",
        x=Axis("Cold calls of a function (%)"),
        y=Axis("Functions (cumulative %)"),
        series=as_policies(series),
    )


def _cold_share_curve(label: str, requests: RequestColumns) -> Series:
    functions = requests.function_indexes[requests.counted]
    if len(functions) == 0:
        return Series(label, "", [], [])
    calls = np.bincount(functions)
    cold_calls = np.bincount(functions, weights=requests.were_cold[requests.counted])
    was_called = calls > 0
    shares = np.sort(100 * cold_calls[was_called] / calls[was_called]).round(SHARE_DECIMALS)
    x = np.unique([0, *shares, 100])  # The curve spans the whole axis.
    y = 100 * np.searchsorted(shares, x, side="right") / len(shares)
    return Series(label, "", x.tolist(), y.round(SHARE_DECIMALS).tolist())


def wait_chart(runs: dict[str, SavedRun]) -> Chart:
    percentages_by_row: dict[str, list[float]] = {}
    for label, run in runs.items():
        mean_wait_ms = run.summary.wait_ms.mean
        if mean_wait_ms:
            row_name = f"{label}: {format_duration(mean_wait_ms / 1e3)}"
            percentages_by_row[row_name] = _wait_percentages(run.requests, mean_wait_ms)

    series = []
    if percentages_by_row:
        for position, (stage, colour) in enumerate(WAIT_STAGE_COLOURS.items()):
            x = [percentages[position] for percentages in percentages_by_row.values()]
            if stage != WAIT_IN_CALLS or any(x):
                series.append(Series(stage, colour, x, list(percentages_by_row)))
    return Chart(
        name="wait",
        title="Where the wait went",
        caption="Beside each name is the mean wait of its requests that succeeded.",
        kind="stacks",
        x=Axis("Share of the wait (%)"),
        y=ROW_AXIS,
        series=series,
    )


def _wait_percentages(requests: RequestColumns, mean_wait_ms: float) -> list[float]:
    """Each stage's share of the wait, in the order of `WAIT_STAGE_COLOURS`."""
    measured_stages = (requests.queue_ms, requests.launch_ms, requests.init_ms)
    means_ms = [stage_ms[requests.succeeded].mean() for stage_ms in measured_stages]
    in_calls_ms = 0.0
    if requests.has_chains:
        in_calls_ms = max(0.0, (requests.wait_ms - requests.own_wait_ms)[requests.succeeded].mean())
    transport_and_lag_ms = max(0.0, mean_wait_ms - sum(means_ms) - in_calls_ms)
    means_ms += [transport_and_lag_ms, in_calls_ms]
    return [round(float(100 * mean_ms / sum(means_ms)), 2) for mean_ms in means_ms]


def cold_reasons_chart(runs: dict[str, SavedRun]) -> Chart:
    series = []
    for reason, colour in zip(ColdReason, cycle(SERIES_COLOURS)):
        counts = [float(run.summary.cold_reasons.get(reason, 0)) for run in runs.values()]
        if any(counts):
            series.append(Series(reason.replace("_", " "), colour, counts, list(runs)))
    return Chart(
        name="cold-starts",
        title="Cold starts by reason",
        caption="Why no warm container served the request.",
        kind="stacks",
        x=Axis("Cold starts", is_count=True),
        y=ROW_AXIS,
        series=series,
    )


def ratios_chart(policies: list[PolicyResult], repeats: int) -> Chart:
    """The first policy is the baseline."""
    baseline = printable(policies[0].policy)
    if repeats > 1:
        about_intervals = f"A bar is the {CONFIDENCE:.0%} interval: one that crosses 1 cannot tell."
    else:
        about_intervals = "One repeat has no interval."
    return Chart(
        name="ratios",
        title=f"Against {baseline}",
        caption=f"Left of 1 is less. {about_intervals}",
        kind="intervals",
        x=Axis(f"Ratio to {baseline}", is_log=True),
        y=ROW_AXIS,
        series=as_policies([_ratio_series(result) for result in policies]),
    )


def _ratio_series(result: PolicyResult) -> Series:
    ratio_by_title = {}
    for metric, title in COMPARED_METRICS.items():
        ratio = result.ratios.get(metric)
        if ratio is not None:
            ratio_by_title[title] = ratio
    ratios = ratio_by_title.values()
    return Series(
        name=printable(result.policy),
        colour="",
        x=[ratio.ratio for ratio in ratios],
        y=list(ratio_by_title),
        low=[ratio.low or ratio.ratio for ratio in ratios],
        high=[ratio.high or ratio.ratio for ratio in ratios],
    )
