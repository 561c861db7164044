"""Finds the load's requests that a `kill-scheduler` fault cut off.

No record can be matched with such a request, since its id would have come with the reply. So it is
known by its times: it was sent before the next scheduler began, and failed soon after the kill.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from testbed.faults.spec import Action
from testbed.loadgen.exchange import LOCUST_FAILURE, NO_REPLY, ClientSample
from testbed.loadgen.generator import LoadResult
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.scheduling.core.records import FaultRecord, Record, RequestRecord, RestartRecord
from testbed.workload.schema import TimedFault

CLOCK_ERROR_S = 0.05  # between the load's clock and the scheduler's
CLOCK_SAMPLES = 100  # how many requests before a kill are used to align those clocks
NOTICE_S = 2.0  # A busy client may take this long to see that its connection has closed.
CUT_OFF = "the scheduler was killed before it replied; the call may have run"


class Downtime(NamedTuple):
    """The time without a scheduler, on the scheduler's clock."""

    killed_at: float
    restarted_at: float

    def explains(self, sent_at: float, failed_at: float) -> bool:
        was_under_way = sent_at <= self.restarted_at and failed_at >= self.killed_at - CLOCK_ERROR_S
        return was_under_way and failed_at <= self.restarted_at + NOTICE_S


def injected_downtimes(records: Iterable[Record]) -> list[Downtime]:
    downtimes = []
    killed_at = None
    for record in records:
        if isinstance(record, FaultRecord):
            if record.stage == "began" and record.title.startswith(Action.KILL_SCHEDULER):
                killed_at = record.at
        elif isinstance(record, RestartRecord) and record.injected and killed_at is not None:
            downtimes.append(Downtime(killed_at, record.at))
    return downtimes


def mark_cut_off_requests(
    load: LoadResult, records: Sequence[Record], faults: Iterable[TimedFault]
) -> list[float]:
    """Give those samples the outcome `scheduler_lost`, and return when each was cut off."""
    downtimes = injected_downtimes(records)
    if not downtimes:
        return []
    start_times = _load_start_times(load, records, faults, downtimes)
    cut_off_at = []
    for sample in load.samples:
        arrival = load.schedule[sample.position]
        if not (arrival.function and _has_no_reply(sample)):
            continue
        for downtime, load_began_at in zip(downtimes, start_times, strict=True):
            due_at = load_began_at + arrival.at_s
            sent_at = due_at + (sample.lag_s or 0)
            if downtime.explains(sent_at, failed_at=due_at + sample.latency_s):
                sample.outcome = ErrorKind.SCHEDULER_LOST.value
                sample.refusal = CUT_OFF
                cut_off_at.append(downtime.restarted_at)
                break
    return cut_off_at


def _has_no_reply(sample: ClientSample) -> bool:
    """A locustfile's request that gets no reply is recorded as the locustfile's failure."""
    return sample.request is None and sample.outcome in (NO_REPLY, LOCUST_FAILURE)


def _load_start_times(
    load: LoadResult,
    records: Iterable[Record],
    faults: Iterable[TimedFault],
    downtimes: Sequence[Downtime],
) -> list[float]:
    """When the load began, by the scheduler's clock as it was before each kill.

    The two clocks drift apart, and the scheduler's may step at a restart. So each time comes from
    the latest requests, and the least delayed of them gives the best estimate.
    """
    sent_s = {
        sample.request: load.schedule[sample.position].at_s + (sample.lag_s or 0)
        for sample in load.samples
    }
    answered = [
        record
        for record in records
        if isinstance(record, RequestRecord) and record.request in sent_s
    ]
    kills_s = [float(fault.at) for fault in faults if fault.action is Action.KILL_SCHEDULER]
    from_first_kill = downtimes[0].killed_at - min(kills_s) if kills_s else 0.0
    start_times = []
    for downtime in downtimes:
        end = bisect_right(answered, downtime.killed_at, key=lambda record: record.at)
        latest = answered[max(0, end - CLOCK_SAMPLES) : end]
        from_requests = [record.arrived_at - sent_s[record.request] for record in latest]
        start_times.append(min(from_requests, default=from_first_kill))
    return start_times
