"""A recording as a trace: its calls with their measured times, and the containers it began with."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from random import Random

from msgspec.structs import replace

from testbed.functions.triggers import TIMER
from testbed.scheduling.core.outcomes import Failure, Origin
from testbed.util.errors import BadInputError, did_you_mean
from testbed.util.text import format_list
from testbed.workload.arrivals import Arrival, WarmContainer
from testbed.workload.call_plans import CallPlan, MeasuredChild, measured_plan
from testbed.workload.recording import RecordedCall, Recording
from testbed.workload.schema import FunctionEntry, TraceEntry
from testbed.workload.traces.loaded import empty_slice_error
from testbed.workload.traces.table import MAX_SHOWN_CHARS

SUFFIX = ".jsonl"
REPLAYED_FAILURE = "as in the recording"
MAX_DEPTH = 100  # far beyond the depth at which a testbed stops a chain


@dataclass
class RecordedTrace:
    """A `LoadedTrace` that only the simulator can replay."""

    recording: Recording
    called: set[str]  # by calls of any origin
    warm_containers: list[WarmContainer]
    notes: list[str]
    functions: list[FunctionEntry] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.recording.calls)

    @property
    def triggers(self) -> dict[str, str]:
        calls = self.recording.calls
        return {call.function: TIMER for call in calls if call.origin is Origin.TIMER}

    @property
    def length_s(self) -> float:
        calls = self.recording.calls
        return max(self.recording.header.length_s, calls[-1].at_s if calls else 0.0)

    def replay(self, random: Random) -> Iterator[Arrival]:
        for call in self.recording.calls:
            yield Arrival(
                call.at_s,
                call.function,
                plan=_plan_of(call),
                origin=call.origin,
                is_async=call.is_async,
            )

    def copy_files(self, stem: str) -> tuple[dict[str, object], dict[str, bytes]]:
        path = f"{stem}{SUFFIX}"
        return {"trace": path}, {path: self.recording.encode()}


def as_trace(
    recording: Recording, entry: TraceEntry, functions: Mapping[str, FunctionEntry]
) -> RecordedTrace:
    """Apply the entry's window, and the workload's functions, to a recording."""
    if entry != TraceEntry(entry.trace, skip=entry.skip, duration=entry.duration):
        raise BadInputError("a recording takes only `from` and `duration` beside `trace`")
    if not recording.calls:
        raise BadInputError("the recording has no call to replay; record again under some load")
    if entry.skip or entry.duration is not None:
        recording = _slice(recording, entry)
    called = _called_functions(recording.calls)
    for name in sorted(called | {found.function for found in recording.header.containers}):
        if name not in functions:
            problem = did_you_mean("function", name[:MAX_SHOWN_CHARS], functions)
            raise BadInputError(f"{problem} (`functions` must list each one in the recording)")
    recording = _without_replaced_timers(recording, functions)
    notes = [*recording.header.notes, *_unmeasured_init_notes(called, functions)]
    return RecordedTrace(recording, called, list(_warm_containers(recording, functions)), notes)


def _slice(recording: Recording, entry: TraceEntry) -> Recording:
    begin_s, end_s = entry.window_s
    calls = [
        replace(call, at_s=round(call.at_s - begin_s, 6))
        for call in recording.calls
        if begin_s <= call.at_s < end_s
    ]
    if not calls:
        first_s, last_s = recording.calls[0].at_s, recording.calls[-1].at_s
        raise empty_slice_error(entry, f"its calls are from {first_s:.10g}s to {last_s:.10g}s")
    header = recording.header
    header = replace(header, length_s=max(0.0, min(header.length_s, end_s) - begin_s))
    if begin_s:
        note = "With `from`, a replay begins with no warm container; `warmup` would keep them."
        header = replace(header, containers=[], earlier_calls=[], notes=[*header.notes, note])
    return Recording(header, calls)


def _called_functions(calls: list[RecordedCall]) -> set[str]:
    called = set()
    for _ in range(MAX_DEPTH):
        called |= {call.function for call in calls}
        calls = [child for call in calls for child in call.calls]
    if calls:
        raise BadInputError(f"a chain in the recording is over the limit of {MAX_DEPTH} deep")
    return called


def _without_replaced_timers(
    recording: Recording, functions: Mapping[str, FunctionEntry]
) -> Recording:
    """A timer that the workload gives a function takes the place of its recorded one."""
    timed = {name for name, function in functions.items() if function.every or function.cron}
    if not timed:
        return recording
    calls = [
        call
        for call in recording.calls
        if call.origin is not Origin.TIMER or call.function not in timed
    ]
    return Recording(recording.header, calls)


def _warm_containers(
    recording: Recording, functions: Mapping[str, FunctionEntry]
) -> Iterator[WarmContainer]:
    """Leave out the recorded minimums' containers, and as many as the workload's minimums replace.

    Those that were idle longest are taken for the minimum's, since it outlasts any keep-alive.
    """
    header = recording.header
    seen = Counter[str]()
    for found in sorted(header.containers, key=attrgetter("idle_s"), reverse=True):
        name = found.function
        seen[name] += 1
        minimum = max(header.min_containers.get(name, 0), functions[name].min_containers or 0)
        if seen[name] > minimum:
            yield WarmContainer(name, found.invoker, found.idle_s)


def _unmeasured_init_notes(called: set[str], functions: Mapping[str, FunctionEntry]) -> list[str]:
    unmeasured = sorted(name for name in called if functions[name].init is None)
    if not unmeasured:
        return []
    return [
        f"No cold start of {format_list(unmeasured)} was seen, so there is no measured init, and "
        f"it counts as zero; give one, as in --set functions.{unmeasured[0]}.init=300ms."
    ]


def _plan_of(call: RecordedCall) -> CallPlan:
    failure = Failure(call.failure, REPLAYED_FAILURE) if call.failure else None
    if not call.calls:
        return CallPlan(call.run_s, failure=failure)
    children = [
        MeasuredChild(
            child.function,
            arrived_s=child.at_s,
            ended_s=child.at_s + child.latency_s,
            wait=not child.is_async,
            plan=_plan_of(child),
        )
        for child in call.calls
    ]
    return measured_plan(call.run_s, children, failure)
