"""What the scheduler's records still say of the time before a recording began."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from testbed.experiments.recording.measure import InitTimes, rounded_s
from testbed.scheduling.core.records import ContainerRecord, Record, RequestRecord
from testbed.workload.recording import EarlierCall

# The built-in policies learn little or nothing from calls beyond these.
MAX_CALLS_PER_FUNCTION = 200
MAX_AGE_S = 24 * 3600


class Past(NamedTuple):
    # By function. One that is warm throughout has no other measure of its initialisation.
    init_s: dict[str, float]
    # A policy that learns would otherwise begin a replay knowing nothing, and launch differently.
    calls: list[EarlierCall]


def read_past(records: Sequence[Record], began_at: float) -> Past:
    records = [record for record in records if record.at <= began_at]
    init_times = InitTimes()
    for record in records:
        if isinstance(record, ContainerRecord):
            init_times.add(record)

    calls = []
    counts = Counter[str]()
    for record in reversed(records):
        if began_at - record.at > MAX_AGE_S:
            break
        # Policies learn nothing from a minimum's calls.
        if isinstance(record, RequestRecord) and record.start and not record.is_provisioned:
            counts[record.function] += 1
            if counts[record.function] <= MAX_CALLS_PER_FUNCTION:
                calls.append(_earlier_call(record, began_at))
    return Past(init_times.medians_s(), calls[::-1])


def _earlier_call(record: RequestRecord, began_at: float) -> EarlierCall:
    return EarlierCall(
        record.function,
        record.invoker or "",
        ago_s=rounded_s(began_at - record.at),
        latency_s=rounded_s(record.at - record.arrived_at),
        waited_s=rounded_s(record.waited_s),
        run_s=rounded_s(record.run_s),
    )
