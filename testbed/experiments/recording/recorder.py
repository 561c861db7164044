"""Follows a testbed's records, and writes those of a recording to a file as they come.

A recording holds the calls that arrive between its beginning and its end, and the calls that those
make. So a call that is under way at the beginning is left out, and one at the end is waited for.
"""

from array import array
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from operator import attrgetter
from typing import BinaryIO

from testbed.api.client import Client
from testbed.api.status import ContainerStatus, FunctionStatus, InvokerStatus, Status
from testbed.experiments.recording.past import read_past
from testbed.results.folder import as_json_lines
from testbed.scheduling.core.lifecycle import AVAILABLE, Phase
from testbed.scheduling.core.outcomes import FUNCTION_ERROR_KINDS, ErrorKind, Failure
from testbed.scheduling.core.records import (
    ContainerRecord,
    Record,
    RequestRecord,
    StartRecord,
    StemCellRecord,
)
from testbed.util.errors import UnavailableError

# These failures' messages can quote a call's payload, or a function's variables.
PRIVATE_FAILURES = (FUNCTION_ERROR_KINDS - {ErrorKind.TIMEOUT}) | {ErrorKind.BAD_REQUEST}
WITHHELD_MESSAGE = "a recording leaves out the message, which may hold a payload"


class Recorder:
    """Holds what is known of the testbed, and counts of what was written to `file`.

    Call `read` often, since the scheduler keeps only its latest records. Then call `end`, go on
    reading while calls are `unanswered`, and `close`. All times are on the scheduler's clock.
    """

    def __init__(self, client: Client, file: BinaryIO) -> None:
        self.first_status = client.status()
        self.last_status = self.first_status
        self.began = datetime.now(UTC)
        self.began_at = self.first_status.scheduler.now
        self.ended_at = self.began_at  # It advances until `end` is called.
        # These keep whatever was deleted or lost meanwhile, as it was last seen.
        self.functions: dict[str, FunctionStatus] = {}
        self.invokers: dict[str, InvokerStatus] = {}
        self.calls = 0
        self.longest_call_s = 0.0
        self.missed_records = 0
        self.unanswered = 0  # of the calls that were under way at the end
        self.lags_s = array("d")  # of emulated operations

        self._client = client
        self._file = file
        self._has_ended = False
        self._after_end: list[Record] = []
        self._seen_functions: set[str] = set()
        self._next_record = self.first_status.scheduler.next_record
        emulation = self.first_status.emulation
        self._next_lag = emulation.next_lag if emulation else None
        self._take_status(self.first_status)
        self._write(sorted(_found_containers(self.first_status), key=attrgetter("at")))
        self.past = read_past(client.records().entries, self.began_at)

    @property
    def length_s(self) -> float:
        return self.ended_at - self.began_at

    def changes(self) -> Counter[str]:
        """How many deploys, faults and other changes the testbed has seen since the beginning."""
        before = self.first_status
        changes = Counter(self.last_status.scheduler.changes) - Counter(before.scheduler.changes)
        new_invokers = self.invokers.keys() - before.ready_invokers.keys()
        return changes + Counter({"new invoker": len(new_invokers)})

    def read(self) -> None:
        page = self._client.records(self._next_record)
        if page.next < self._next_record:
            raise UnavailableError("the scheduler was restarted")
        self._next_record = page.next
        self.missed_records += page.missed
        if self._has_ended:
            self._write([record for record in page.entries if record.at <= self.ended_at])
            self._hold([record for record in page.entries if record.at > self.ended_at])
        elif page.entries:
            self._write(page.entries)
            self.ended_at = page.entries[-1].at
        self._look_up_new_functions(page.entries)
        if self._next_lag is not None:
            lags = self._client.lags_s(self._next_lag)
            self.lags_s.extend(lags.entries)
            self._next_lag = lags.next

    def read_status(self) -> None:
        status = self._client.status()
        previous = self.last_status
        if status.id != previous.id or status.scheduler.now < previous.scheduler.now:
            raise UnavailableError("the scheduler was restarted")
        self._take_status(status)

    def end(self) -> None:
        self.read_status()
        self._has_ended = True
        self.unanswered = self.last_status.scheduler.queued + self.last_status.scheduler.running
        self.read()

    def close(self) -> None:
        """Write the records since the end, without the calls and launches of later traffic."""
        requests = [record for record in self._after_end if isinstance(record, RequestRecord)]
        own_requests = set()
        own_containers = set()
        for request in sorted(requests, key=attrgetter("arrived_at")):
            if request.arrived_at <= self.ended_at or request.parent in own_requests:
                own_requests.add(request.request)
                own_containers.add(request.container)
        launched = {
            record.container
            for record in self._after_end
            if isinstance(record, ContainerRecord) and record.phase is Phase.QUEUED
        }
        later_launches = launched - own_containers

        def is_own(record: Record) -> bool:
            if isinstance(record, RequestRecord):
                return record.request in own_requests
            return not (isinstance(record, StartRecord) and record.container in later_launches)

        self._write(list(filter(is_own, self._after_end)))
        self._after_end.clear()

    def _take_status(self, status: Status) -> None:
        self.last_status = status
        self.functions |= {function.name: function for function in status.functions}
        self.invokers |= status.ready_invokers
        if not self._has_ended:
            self.ended_at = status.scheduler.now

    def _look_up_new_functions(self, records: list[Record]) -> None:
        """A test suite may delete a function soon after it has deployed it."""
        names = {record.function for record in records if isinstance(record, ContainerRecord)}
        if names - self._seen_functions - self.functions.keys():
            self.read_status()
        self._seen_functions |= names

    def _hold(self, records: list[Record]) -> None:
        """Whether a call belongs to the recording is not known until its parent is answered."""
        self._after_end += records
        for record in records:
            if isinstance(record, RequestRecord) and record.arrived_at <= self.ended_at:
                self.unanswered -= 1

    def _write(self, records: list[Record]) -> None:
        kept = []
        for record in records:
            if isinstance(record, RequestRecord):
                if record.arrived_at < self.began_at:
                    continue
                self.calls += 1
                self.longest_call_s = max(self.longest_call_s, record.at - record.arrived_at)
                if record.failure and record.failure.kind in PRIVATE_FAILURES:
                    record.failure = Failure(record.failure.kind, WITHHELD_MESSAGE)
            kept.append(record)
        self._file.write(as_json_lines(kept))
        self._file.flush()


def _found_containers(status: Status) -> Iterator[ContainerRecord | StemCellRecord]:
    """Records that put the containers which are there already into their present phases."""
    reserved = sum(invoker.reserved for invoker in status.invokers)
    memory = {function.name: function.memory for function in status.functions}
    for invoker in status.invokers:
        for container in invoker.containers:
            name = container.name
            function = container.function
            for at, phase in _latest_phases(container, status):
                if function is None:
                    yield StemCellRecord(at, name, "", invoker.name, phase, reserved)
                    continue
                record = ContainerRecord(at, name, function, invoker.name, phase, reserved)
                if phase is Phase.BUSY:
                    record.memory = memory.get(function, 0)
                yield record


def _latest_phases(container: ContainerStatus, status: Status) -> Iterator[tuple[float, Phase]]:
    now = status.scheduler.now
    if container.state not in AVAILABLE:
        yield now, container.state
        return
    idle_at = now - container.idle_s
    yield idle_at, Phase.IDLE
    if container.state is Phase.PAUSED:
        yield min(now, idle_at + status.scheduler.limits.pause_after_s), Phase.PAUSED
