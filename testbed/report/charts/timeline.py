"""Builds the container timeline: a panel for each run, and in it a lane for each container."""

from collections.abc import Iterable
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import groupby

import numpy as np

from testbed.observability.explain_container import describe_launch, describe_removal
from testbed.observability.history import ContainerHistory
from testbed.report.charts.model import Band, Lane, Panel, Timeline
from testbed.report.saved.requests import BoolArray, RequestColumns, RowIndexes
from testbed.report.saved.run import RunRecords
from testbed.results.summary import Summary
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.outcomes import ColdReason
from testbed.util.errors import BadInputError
from testbed.util.text import format_duration, plural

# The panels share these limits equally. More bars would be a blur, and would make the page slow.
MAX_CALLS = 12_000
MAX_LAUNCHES = 5_000
TIME_DECIMALS = 4


@dataclass(frozen=True)
class TimelineWindow:
    """The part of a run that the timeline shows, in seconds from the start of the load."""

    start_s: float
    end_s: float
    run_end_s: float

    def rows_in(self, requests: RequestColumns) -> RowIndexes:
        """The requests that ran during the window."""
        started_s = requests.intended_s + requests.own_wait_ms / 1e3
        overlaps = (started_s <= self.end_s) & (requests.answered_s >= self.start_s)
        return np.flatnonzero(_ran(requests) & overlaps)


def choose_window(start_s: float, runs: list[RequestColumns]) -> TimelineWindow:
    """The longest window from `start_s` that stays within `MAX_CALLS`."""
    last_answers_s = [float(np.nanmax(requests.answered_s, initial=0)) for requests in runs]
    run_end_s = max(last_answers_s, default=0)
    if start_s and start_s >= run_end_s:
        raise BadInputError(f"--from is past the end: the last reply came at {run_end_s:,.1f} s")

    end_s = run_end_s
    for requests in runs:
        limit = MAX_CALLS // len(runs)
        answers_s = requests.answered_s[_ran(requests) & (requests.answered_s > start_s)]
        if len(answers_s) > limit:
            first_over_limit_s = float(np.partition(answers_s, limit)[limit])
            end_s = min(end_s, first_over_limit_s)
    return TimelineWindow(start_s, end_s, run_end_s)


def build_timeline(runs: dict[str, RunRecords], window: TimelineWindow) -> Timeline:
    start_s = window.start_s
    end_s = _end_within_launch_limit(runs, window)
    panels = [
        Panel(
            label=label,
            metrics=_main_metrics(records.run.summary),
            lanes=_build_lanes(records, start_s, end_s),
            bands=shaded_bands(records.run.summary, end_s),
        )
        for label, records in runs.items()
    ]
    is_whole = start_s == 0 and end_s == window.run_end_s
    return Timeline(start_s, end_s, is_whole, panels)


def shaded_bands(run: Summary, end_s: float) -> list[Band]:
    """The warm-up, and each fault until its recovery."""
    bands = []
    warmup_s = run.provenance.settings.get("warmup_s")
    if isinstance(warmup_s, float) and warmup_s:
        bands.append(Band("warm-up", 0, warmup_s))
    for fault in run.faults:
        if fault.at_s >= end_s:
            continue
        band_end_s = end_s
        if fault.lasted_s is not None and fault.recovered_s is not None:
            disturbed_s = fault.lasted_s + fault.recovered_s
            band_end_s = min(end_s, fault.at_s + disturbed_s)
        bands.append(Band(fault.fault, fault.at_s, band_end_s))
    return bands


def _ran(requests: RequestColumns) -> BoolArray:
    return requests.run_ms > 0


def _started_containers(records: RunRecords) -> list[ContainerHistory]:
    """Oldest first. A launch that was cancelled in the queue never became a container."""
    cancelled = [Phase.QUEUED, Phase.GONE]
    containers = records.history.containers.values()
    return [container for container in containers if container.phases[:2] != cancelled]


def _end_within_launch_limit(runs: dict[str, RunRecords], window: TimelineWindow) -> float:
    end_s = window.end_s
    for records in runs.values():
        limit = MAX_LAUNCHES // len(runs)
        containers = _started_containers(records)
        all_launches_s = [container.times[0] - records.origin_s for container in containers]
        launches_s = [launch_s for launch_s in all_launches_s if launch_s > window.start_s]
        if len(launches_s) > limit:
            end_s = min(end_s, launches_s[limit])
    return end_s


def _main_metrics(run: Summary) -> str:
    metrics = [plural(run.cold_starts, "cold start"), plural(run.containers_created, "container")]
    if run.latency_ms.p95 is not None:
        metrics.append(f"latency p95 {format_duration(run.latency_ms.p95 / 1e3)}")
    if run.requests.failed:
        metrics.append(f"{run.requests.failed:,} failed")
    return ", ".join(metrics)


def _build_lanes(records: RunRecords, start_s: float, end_s: float) -> list[Lane]:
    # These two are on the scheduler's clock, as the records are.
    start_at = records.origin_s + start_s
    end_at = records.origin_s + end_s
    containers = [
        container
        for container in _started_containers(records)
        if _existed_between(container, start_at, end_at)
    ]
    # Comparing lengths first puts invoker-2 before invoker-10.
    containers.sort(key=lambda container: (len(container.invoker), container.invoker))
    lanes = {
        container.name: _build_lane(container, records.origin_s, start_at, end_at)
        for container in containers
    }
    _add_requests(lanes, records, start_at)
    _pack_rows(lanes.values())
    return list(lanes.values())


def _existed_between(container: ContainerHistory, start_at: float, end_at: float) -> bool:
    was_gone_by_start = container.phases[-1] is Phase.GONE and container.times[-1] <= start_at
    return container.times[0] < end_at and not was_gone_by_start


def _first_step_shown(container: ContainerHistory, start_at: float) -> int:
    return max(0, container.step_at(start_at))


def _build_lane(
    container: ContainerHistory, origin_s: float, start_at: float, end_at: float
) -> Lane:
    steps = slice(_first_step_shown(container, start_at), container.step_before(end_at) + 1)
    phases = container.phases[steps]
    times = list(container.times[steps])
    if phases[-1] is Phase.GONE:
        del phases[-1]  # It gets no bar, and its time ends the bar before it.
    else:
        times.append(end_at)
    lane = Lane(
        container=container.name,
        function=container.function,
        invoker=container.invoker,
        phases=phases,
        times_s=[round(max(start_at, time) - origin_s, TIME_DECIMALS) for time in times],
        requests={},
        cold_steps=[],
        packed_row=0,
    )
    if container.function and container.has_recorded_launch:
        launched_s = container.times[0] - origin_s
        lane.launch = f"It {describe_launch(container, f'{launched_s:z,.2f} s')}."
    if container.removal_reason:
        removed_s = container.removed_at - origin_s
        lane.removal = f"It {describe_removal(container, f'{removed_s:z,.2f} s')}."
        was_evicted = container.removal_reason == ColdReason.EVICTED
        if was_evicted and start_at <= container.removed_at <= end_at:
            lane.evicted_s = round(removed_s, TIME_DECIMALS)
    return lane


def _add_requests(lanes: dict[str, Lane], records: RunRecords, start_at: float) -> None:
    """Gives each busy step the request that began it, and counts those that joined."""
    for request in records.record_by_row.values():
        lane = lanes.get(request.container or "")
        if lane is None or request.start is None:
            continue
        container = records.history.containers[lane.container]
        step = container.step_before(request.at) - _first_step_shown(container, start_at)
        if 0 <= step < len(lane.phases) and lane.phases[step] is Phase.BUSY:
            if request.neighbours:
                lane.further_calls[step] = lane.further_calls.get(step, 0) + 1
                lane.requests.setdefault(step, request.request)
                continue
            lane.requests[step] = request.request
            if request.cold_reason:
                lane.cold_steps.append(step)


def _pack_rows(lanes: Iterable[Lane]) -> None:
    """Gives each lane its invoker's first free row, so the fullest moment sets the height."""
    row_count = 0
    for _, invoker_lanes in groupby(lanes, key=lambda lane: lane.invoker):
        free_rows: list[int] = []
        used_rows: list[tuple[float, int]] = []  # a heap of (the time it comes free, the row)
        for lane in invoker_lanes:
            while used_rows and used_rows[0][0] <= lane.times_s[0]:
                _, row = heappop(used_rows)
                heappush(free_rows, row)
            if free_rows:
                lane.packed_row = heappop(free_rows)
            else:
                lane.packed_row = row_count
                row_count += 1
            heappush(used_rows, (lane.times_s[-1], lane.packed_row))
