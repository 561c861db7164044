"""Runs the load generator against a live testbed, and collects the scheduler's records and logs."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from testbed.api.client import Client, WaitTimeoutError
from testbed.api.models import LogLine
from testbed.api.status import Status
from testbed.experiments.capacity import MAX_LIVE_REQUESTS
from testbed.experiments.progress import Progress
from testbed.experiments.waiting import RunTimers, wait_for_async_calls
from testbed.functions.variables import mask_values
from testbed.loadgen.generator import LoadGenerator
from testbed.results.folder import LOG_FILE
from testbed.results.summary import INTERRUPTED
from testbed.scheduling.core.outcomes import ErrorKind, Failure, Origin
from testbed.scheduling.core.records import InvokerRecord, Record, RequestRecord, RestartRecord
from testbed.util.errors import UnavailableError
from testbed.util.text import plural

POLL_S = 0.5


@dataclass
class Observation:
    """What the testbed reported during a run. Any problem makes the run invalid."""

    records: list[Record] = field(default_factory=list)
    logs: list[LogLine] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lags_s: list[float] = field(default_factory=list)  # of emulated operations
    final_status: Status | None = None  # None if the run was cut short

    def wait(self, waiting: Callable[[], object], when: str) -> None:
        """The requests' results hold even if the wait runs out, so that is only noted."""
        try:
            waiting()
        except WaitTimeoutError as error:
            self.notes.append(f"The run stopped waiting {when}: {error}.")

    def mask(self, variables: Mapping[str, str]) -> None:
        """Hide these variables' values in what functions have printed or raised."""
        if not variables:
            return
        for line in self.logs:
            line.text = mask_values(line.text, variables)
        for record in self.records:
            if isinstance(record, RequestRecord) and record.failure:
                message = mask_values(record.failure.message, variables)
                record.failure = Failure(record.failure.kind, message)


def observe(
    client: Client,
    generator: LoadGenerator,
    timers: RunTimers | None,
    first_record: int,
    first_lag: int | None,
    exit_reason: Callable[[], str | None],
    progress: Progress,
) -> Observation:
    """Send the load. If the run is cut short, return what was collected, with the problem.

    `exit_reason` says why the testbed has stopped, or returns None while it is running.
    `first_lag` is None unless launches are emulated.
    """
    reader = _RecordReader(client, generator, first_record, first_lag, progress)
    observation = Observation(reader.records, lags_s=reader.lags_s)
    observation.wait(client.wait_for_launches, "before the load")  # Stem cells may be starting.
    first_log_line = client.logs(start=sys.maxsize).next
    try:
        with _stopping_timers(timers, client):
            _send_load(generator, reader)
            if timers is not None and generator.exit_code == 0:
                _read_for(timers.tail_s, reader)
        if not reader.policy_has_failed:
            observation.wait(lambda: wait_for_async_calls(client, reader.read), "after the load")
        observation.wait(client.wait_for_recovery, "after the load")
        # A launch may outlast the last reply, and still counts as a container created.
        observation.wait(client.wait_for_launches, "after the load")
        status = client.status()
        observation.final_status = status
        if status.scheduler.policy_fault:
            observation.problems.append(status.scheduler.policy_fault)
        elif generator.exit_code != 0:
            observation.problems.append(f"Locust failed: {generator.failure_reason()}")
        reader.read()
        observation.problems += [f"{name} was lost" for name in _lost_invokers(reader.records)]
    except KeyboardInterrupt:
        observation.problems.append(INTERRUPTED)
        with suppress(UnavailableError):
            reader.read()
    except UnavailableError as error:
        observation.problems.append(exit_reason() or str(error))
    with suppress(UnavailableError):
        page = client.logs(start=first_log_line, masked=True)
        observation.logs = page.entries
        if page.missed:
            lines = plural(page.missed, "line")
            observation.notes.append(f"{LOG_FILE} lacks the first {lines} that functions printed.")
    return observation


class _RecordReader:
    """Holds the records read so far. The scheduler keeps only its latest, so they are polled."""

    def __init__(
        self,
        client: Client,
        generator: LoadGenerator,
        first_record: int,
        first_lag: int | None,
        progress: Progress,
    ) -> None:
        self.records: list[Record] = []
        self.lags_s: list[float] = []
        self.requests_answered = 0  # of any origin
        self._load_answered = 0
        self.policy_has_failed = False
        self._client = client
        self._is_scheduled = generator.request_count is not None
        self._next_record = first_record
        self._next_lag = first_lag
        self._progress = progress

    def read(self) -> None:
        page = self._client.records(self._next_record)
        if page.missed:
            raise UnavailableError("the scheduler made records faster than they could be read")
        self.records.extend(page.entries)
        self._next_record = page.next
        for record in page.entries:
            if isinstance(record, RequestRecord):
                self.requests_answered += 1
                self._load_answered += self._is_of_load(record)
                if record.failure and record.failure.kind is ErrorKind.POLICY_FAILED:
                    self.policy_has_failed = True
            elif isinstance(record, RestartRecord) and not record.injected:
                # Records may be missing, so the rest of the load would be sent in vain.
                raise UnavailableError(f"the scheduler restarted: {record.reason}")
        self._progress.reached(self._load_answered)
        if self._next_lag is not None:
            lags = self._client.lags_s(self._next_lag)
            self.lags_s.extend(lags.entries)
            self._next_lag = lags.next

    def _is_of_load(self, record: RequestRecord) -> bool:
        """A schedule makes no async calls, so under one they must be another client's."""
        return record.origin is Origin.LOAD and not (record.is_async and self._is_scheduled)


def _send_load(generator: LoadGenerator, reader: _RecordReader) -> None:
    # The load gets twice its length, since a load shape may wait for its users to start.
    timeout_s = generator.start_timeout_s + 2 * generator.length_s + generator.target.timeout_s
    deadline = time.monotonic() + timeout_s
    with generator:
        while generator.exit_code is None and not reader.policy_has_failed:
            if time.monotonic() > deadline:
                raise UnavailableError(f"Locust was still running after {timeout_s:,.0f} s")
            # The size of a user's locustfile cannot be checked before the run.
            if generator.request_count is None and reader.requests_answered > MAX_LIVE_REQUESTS:
                raise UnavailableError(f"it passed the limit of {MAX_LIVE_REQUESTS:,} requests")
            time.sleep(POLL_S)
            reader.read()


@contextmanager
def _stopping_timers(timers: RunTimers | None, client: Client) -> Iterator[None]:
    """A load may end before its stated time: a locustfile may stop, or the run be cut short."""
    try:
        yield
    finally:
        if timers is not None:
            timers.stop(client)


def _read_for(duration_s: float, reader: _RecordReader) -> None:
    deadline = time.monotonic() + duration_s
    while (left_s := deadline - time.monotonic()) > 0 and not reader.policy_has_failed:
        time.sleep(min(POLL_S, left_s))
        reader.read()


def _lost_invokers(records: list[Record]) -> list[str]:
    """The invokers that were lost other than through an injected fault."""
    lost = {
        record.invoker
        for record in records
        if isinstance(record, InvokerRecord) and record.state == "lost" and not record.injected
    }
    return sorted(lost)
