"""The record stream, indexed by container, and compact enough for millions of calls."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from math import inf

from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.outcomes import ColdReason
from testbed.scheduling.core.records import (
    FOUND,
    RESTARTED,
    TOOK_STEM_CELL,
    ContainerRecord,
    FaultRecord,
    Record,
    RequestRecord,
    RestartRecord,
    StemCellRecord,
)

# A container can be older than the records. Its first record then implies the phase before it.
IMPLIED_PREVIOUS_PHASE = {Phase.BUSY: Phase.IDLE, Phase.PAUSED: Phase.IDLE, Phase.IDLE: Phase.BUSY}

PhaseRecord = ContainerRecord | StemCellRecord


@dataclass(slots=True, eq=False)
class ContainerHistory:
    """The phases that one container or stem cell went through, and why it came and went.

    A step is an index into `phases`, `times` and `positions`, which run in parallel.
    """

    name: str
    function: str | None  # None for a stem cell
    invoker: str
    phases: list[Phase] = field(default_factory=list)
    times: "array[float]" = field(default_factory=lambda: array("d"))
    # Each record's position in the stream, which orders the events of a single instant.
    positions: "array[int]" = field(default_factory=lambda: array("q"))
    launch_reason: str = ""
    is_prewarm: bool = False
    took_stem_cell: bool = False
    removed_at: float = inf
    removal_reason: str = ""  # a `ColdReason`
    removal_rule: str = ""  # the policy's own words for why it was removed
    was_lost_in_restart: bool = False
    claimed_by: "ContainerHistory | None" = None  # the launch that claimed its memory

    @property
    def has_recorded_launch(self) -> bool:
        return self.phases[0] is Phase.QUEUED and self.launch_reason != FOUND

    def step_at(self, time: float) -> int:
        """The last step that began at or before `time`, or -1."""
        return bisect_right(self.times, time) - 1

    def step_before(self, time: float) -> int:
        """The last step that began strictly before `time`, or -1."""
        return bisect_left(self.times, time) - 1

    def phase_at(self, time: float, before_position: float = inf) -> Phase | None:
        """The phase at `time`, by the records that come before a position in the stream."""
        last_step_by_position = bisect_left(self.positions, before_position) - 1
        step = min(self.step_at(time), last_step_by_position)
        return self.phases[step] if step >= 0 else None

    def first_entered(self, phase: Phase) -> float:
        """When it first entered the phase, or infinity if it never did."""
        if phase not in self.phases:
            return inf
        return self.times[self.phases.index(phase)]


@dataclass(slots=True)
class FaultHistory:
    title: str
    began_at: float
    recovered_at: float = inf


class RunHistory:
    """Every container's history, the faults, and the cluster's reserved memory over time.

    A run can have millions of requests, so only those whose ids are in `wanted` are kept.
    """

    def __init__(self, records: Iterable[Record], wanted: Container[str]) -> None:
        self.containers: dict[str, ContainerHistory] = {}
        # Each function's containers are listed oldest first.
        self.containers_by_function = defaultdict[str | None, list[ContainerHistory]](list)
        # For each launch, the containers whose memory it took.
        self.victims = defaultdict[ContainerHistory, list[ContainerHistory]](list)
        self.requests: dict[str, RequestRecord] = {}
        self.faults: dict[int, FaultHistory] = {}
        self.restarts: list[RestartRecord] = []
        # The reserved memory changed to `reserved_bytes[n]` at `reserved_times[n]`.
        self.reserved_times = array("d")
        self.reserved_bytes = array("q")
        self._read(records, wanted)

    def _read(self, records: Iterable[Record], wanted: Container[str]) -> None:
        # This loop runs for every record, so its common case calls no method of this class.
        reserved_bytes = None
        for position, record in enumerate(records):
            if type(record) is ContainerRecord or type(record) is StemCellRecord:
                container = self.containers.get(record.container)
                if container is None:
                    container = self._add_container(record)
                container.phases.append(record.phase)
                container.times.append(record.at)
                container.positions.append(position)
                if record.reason or record.heir:
                    self._note_reason(container, record)
                    self._note_claim(container, record)
                if record.reserved != reserved_bytes:
                    reserved_bytes = record.reserved
                    self.reserved_times.append(record.at)
                    self.reserved_bytes.append(reserved_bytes)
            elif type(record) is RequestRecord and record.request in wanted:
                self.requests[record.request] = record
            elif type(record) is FaultRecord:
                self._note_fault(record)
            elif type(record) is RestartRecord:
                self.restarts.append(record)

    def _add_container(self, record: PhaseRecord) -> ContainerHistory:
        function = record.function if isinstance(record, ContainerRecord) else None
        container = ContainerHistory(record.container, function, record.invoker)
        container.is_prewarm = isinstance(record, ContainerRecord) and record.is_prewarm
        self.containers[container.name] = container
        self.containers_by_function[function].append(container)

        previous_phase = IMPLIED_PREVIOUS_PHASE.get(record.phase)
        if record.reason == "resumed":
            previous_phase = Phase.PAUSED
        if previous_phase is not None:
            container.phases.append(previous_phase)
            container.times.append(-inf)
            container.positions.append(-1)
        return container

    def _note_reason(self, container: ContainerHistory, record: PhaseRecord) -> None:
        if record.phase is Phase.QUEUED:
            container.launch_reason = record.reason
        elif record.reason == TOOK_STEM_CELL:
            container.took_stem_cell = True
        elif record.reason == RESTARTED and not container.removal_reason:
            container.removed_at = record.at
            container.removal_reason = ColdReason.CRASHED
            container.was_lost_in_restart = True
        elif record.phase is Phase.REMOVING:
            container.removed_at = record.at
            container.removal_reason = record.reason
            if isinstance(record, ContainerRecord):
                container.removal_rule = record.removal_reason

    def _note_claim(self, container: ContainerHistory, record: PhaseRecord) -> None:
        claimant = self.containers.get(record.heir or "")
        if claimant is None or claimant is container.claimed_by or not container.removal_reason:
            return
        self.victims[claimant].append(container)
        # A launch that takes over another launch's claim did not cause the eviction.
        if container.claimed_by is None:
            container.claimed_by = claimant

    def _note_fault(self, record: FaultRecord) -> None:
        if record.fault not in self.faults:
            self.faults[record.fault] = FaultHistory(record.title, began_at=record.at)
        self.faults[record.fault].recovered_at = record.at if record.stage == "recovered" else inf
