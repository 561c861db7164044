"""Passes each record to the history and the meter, and corrects those that a restart distorts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from testbed.scheduler.journal import Journal
from testbed.scheduler.meter import Meter
from testbed.scheduling.core.records import FOUND, ContainerRecord, Record, RequestRecord

# Changes a record in place, and returns whether to keep it.
Amendment = Callable[[RequestRecord], bool]


class Recorder:
    """Holds an amendment for each request that began before a restart, until the request ends."""

    def __init__(self, records: Journal[Record], meter: Meter) -> None:
        self.amendments: dict[str, Amendment] = {}  # by request
        self._records = records
        self._meter = meter
        self._is_adopting = False

    def record(self, record: Record) -> None:
        if self.amendments and type(record) is RequestRecord and record.request in self.amendments:
            amend = self.amendments.pop(record.request)
            if not amend(record):
                return
        if self._is_adopting and type(record) is ContainerRecord and record.reason == FOUND:
            return
        self._records.append(record)
        self._meter.observe(record)

    @contextmanager
    def adopting(self) -> Iterator[None]:
        """The core pretends to launch what it adopts, but the history has the real launches."""
        self._is_adopting = True
        yield
        self._is_adopting = False
