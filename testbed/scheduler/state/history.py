"""The journals of a testbed's recent past, and their copy on disk."""

import logging
from collections import deque
from pathlib import Path
from typing import Any, Generic, TypeVar

from testbed.api.models import LogLine
from testbed.scheduler.journal import Journal
from testbed.scheduler.state.database import Database
from testbed.scheduling.core.records import Record
from testbed.util.errors import UnavailableError

RECORDS_KEPT = 50_000
LOG_LINES_KEPT = 10_000

T = TypeVar("T")

logger = logging.getLogger(__name__)


class StoredJournal(Journal[T], Generic[T]):
    """A journal that is stored in batches. Each batch's key is the index after its last entry."""

    def __init__(self, capacity: int, database: Database, kind: str, batch_type: Any) -> None:
        super().__init__(capacity)
        self._capacity = capacity
        self._batches = database.table(kind, batch_type)
        self._batch_ends = deque[int]()
        for end, batch in self._batches.load().items():
            self._entries.extend(batch)
            self._batch_ends.append(int(end))
            self.next_index = int(end)

    def stage_new_entries(self) -> None:
        stored_until = self._batch_ends[-1] if self._batch_ends else 0
        if stored_until == self.next_index:
            return
        self._batches.put(str(self.next_index), self.read(stored_until).entries)
        self._batch_ends.append(self.next_index)
        while self._batch_ends[0] <= self.next_index - self._capacity:
            self._batches.delete(str(self._batch_ends.popleft()))


class History:
    """Holds the journals. Their indexes go on across a restart, so a reader keeps its place."""

    def __init__(self, path: Path | None) -> None:
        try:
            self._load(path)
        except UnavailableError as error:
            assert path is not None
            logger.warning("the records and logs are dropped: %s", str(error).partition(";")[0])
            for file in path.parent.glob(f"{path.name}*"):
                file.unlink()
            self._load(path)

    def _load(self, path: Path | None) -> None:
        database = Database(path, may_be_damaged=True)
        self._database = database
        self.records = StoredJournal[Record](RECORDS_KEPT, database, "records", list[Record])
        self.logs = StoredJournal[LogLine](LOG_LINES_KEPT, database, "logs", list[LogLine])
        # These say how late each emulated operation ended.
        self.lags_s = StoredJournal[float](RECORDS_KEPT, database, "lags", list[float])

    def save(self) -> None:
        for journal in (self.records, self.logs, self.lags_s):
            journal.stage_new_entries()
        self._database.try_to_commit()

    def close(self) -> None:
        self._database.close()
