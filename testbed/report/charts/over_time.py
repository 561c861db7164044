"""The charts of arrivals, queue length and memory, which share one time axis."""

from collections.abc import Callable

import numpy as np

from testbed.observability.pages.palette import GREY
from testbed.report.charts.model import TIME_AXIS, Axis, Chart, Series
from testbed.report.charts.policy_series import as_policies
from testbed.report.charts.timeline import shaded_bands
from testbed.report.saved.requests import FloatArray
from testbed.report.saved.run import RunRecords
from testbed.util.constants import GIB
from testbed.util.text import format_duration

MAX_BINS = 400
# 0.1, 0.2, 0.5, 1, 2, 5 and so on.
BIN_WIDTHS_S = [multiple * 10.0**power for power in range(-1, 8) for multiple in (1, 2, 5)]

# Takes a run and the bins' edges, and gives a value for each bin.
BinMeasure = Callable[[RunRecords, FloatArray], FloatArray]


def charts_over_time(runs: dict[str, RunRecords], end_s: float) -> list[Chart]:
    bin_width_s = next(width_s for width_s in BIN_WIDTHS_S if end_s <= width_s * MAX_BINS)
    bin_count = end_s // bin_width_s + 1
    edges_s = np.arange(bin_count + 1) * bin_width_s
    first_run = next(iter(runs.values())).run
    bands = shaded_bands(first_run.summary, end_s)

    def chart(name: str, title: str, statistic: str, y_label: str, series: list[Series]) -> Chart:
        return Chart(
            name=name,
            title=title,
            caption=f"The {statistic} in each {format_duration(bin_width_s)}.",
            kind="steps",
            x=TIME_AXIS,
            y=Axis(y_label),
            series=series,
            bands=bands,
        )

    arrivals = _merge_if_equal(_series_per_run(runs, edges_s, _arrival_rates))
    queue = _series_per_run(runs, edges_s, _peak_queue_lengths)
    memory = _series_per_run(runs, edges_s, _peak_memory_gib)
    charts = [chart("arrivals", "Arrivals", "rate", "Requests a second", arrivals)]
    if not all(records.run.requests.of_load.all() for records in runs.values()):
        internal = _merge_if_equal(_series_per_run(runs, edges_s, _internal_call_rates))
        title = "Calls from functions, timers and retries"
        charts.append(chart("internal-calls", title, "rate", "Calls a second", internal))
    return [
        *charts,
        chart("queue", "Queue length", "longest", "Requests waiting", queue),
        chart("memory", "Memory", "most", "Reserved (GiB)", memory),
    ]


def _series_per_run(
    runs: dict[str, RunRecords], edges_s: FloatArray, measure: BinMeasure
) -> list[Series]:
    x = edges_s.round(3).tolist()
    series = []
    for label, records in runs.items():
        y = measure(records, edges_s).round(4).tolist()
        y.append(y[-1])  # The last step needs a point at its right edge too.
        series.append(Series(label, "", x, y))
    return as_policies(series)


def _merge_if_equal(series: list[Series]) -> list[Series]:
    first, *others = series
    if others and all(other.y == first.y for other in others):
        return [Series("every policy", GREY, first.x, first.y)]
    return series


def _arrival_rates(records: RunRecords, edges_s: FloatArray) -> FloatArray:
    requests = records.run.requests
    return _rates(requests.intended_s[requests.of_load], edges_s)


def _internal_call_rates(records: RunRecords, edges_s: FloatArray) -> FloatArray:
    requests = records.run.requests
    return _rates(requests.intended_s[~requests.of_load], edges_s)


def _rates(times_s: FloatArray, edges_s: FloatArray) -> FloatArray:
    counts, _ = np.histogram(times_s, edges_s)
    rates: FloatArray = counts / np.diff(edges_s)
    return rates


def _peak_queue_lengths(records: RunRecords, edges_s: FloatArray) -> FloatArray:
    requests = records.run.requests
    waited_s = (requests.queue_ms + requests.launch_ms + requests.init_ms) / 1e3
    had_to_wait = waited_s > 0
    joined_s = requests.sent_s[had_to_wait]
    left_s = joined_s + waited_s[had_to_wait]
    # Departures come first, so that one at the same instant as an arrival makes no false peak.
    times_s = np.concatenate([left_s, joined_s])
    changes = np.repeat([-1.0, 1.0], len(joined_s))
    in_time_order = np.argsort(times_s, kind="stable")
    lengths = changes[in_time_order].cumsum()
    return _peak_in_each_bin(times_s[in_time_order], lengths, edges_s)


def _peak_memory_gib(records: RunRecords, edges_s: FloatArray) -> FloatArray:
    times_s = np.array(records.history.reserved_times) - records.origin_s
    reserved_gib = np.array(records.history.reserved_bytes) / GIB
    return _peak_in_each_bin(times_s, reserved_gib, edges_s)


def _peak_in_each_bin(times_s: FloatArray, levels: FloatArray, edges_s: FloatArray) -> FloatArray:
    """The level starts at zero, and changes to `levels[n]` at `times_s[n]`, which is sorted."""
    # Each bin starts with the level that holds at its left edge.
    changes_so_far = np.searchsorted(times_s, edges_s[:-1], side="right")
    peaks = np.concatenate([[0.0], levels])[changes_so_far]
    # Every change within the bin may then raise its peak.
    bins = np.searchsorted(edges_s, times_s, side="right") - 1
    is_in_a_bin = (bins >= 0) & (bins < len(peaks))
    np.maximum.at(peaks, bins[is_in_a_bin], levels[is_in_a_bin])
    return peaks
