"""Keeps a testbed's clock going, and its ids from repeating, across restarts of its scheduler."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from itertools import count
from uuid import uuid4

import psutil
from msgspec import Struct

from testbed.scheduler.responses import RefusedError
from testbed.scheduler.state.database import Database
from testbed.util.errors import UnavailableError

ID_BLOCK = 10_000  # Ids are reserved this many at a time, so that few calls have to write.
# The next block is reserved while this many ids are left, in case the disk is full just then.
SPARE_IDS = ID_BLOCK // 2
# A power cut may undo the last reservations. Linux writes them out within about half a minute, in
# which no scheduler uses this many ids.
IDS_SKIPPED_AFTER_BOOT = 10**7
UUID_NUMBER_DIGITS = 12
KEY = "testbed"
ID_NUMBER = re.compile(r"[1-9][0-9]{0,18}")


class StoredTestbed(Struct):
    began_at: float  # when its first scheduler started, in seconds since 1970
    scheduler_began_at: float  # the same for the latest that finished its recovery
    uuid_prefix: str
    restarts: int = 0
    reserved_ids: int = 0  # No id has had a higher number.
    changes: dict[str, int] = {}  # how many of each `api.status.Change` clients have made


class Continuity:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._table = database.table("testbed", StoredTestbed)
        now = time.time()
        self._began_at = now
        stored = self._table.load().get(KEY)
        # If the machine lost power, the last commits of the scheduler before may be missing.
        self.has_machine_restarted = False
        if stored is None:
            stored = StoredTestbed(now, now, str(uuid4())[:-UUID_NUMBER_DIGITS])
        else:
            self.has_machine_restarted = psutil.boot_time() > stored.scheduler_began_at
            stored.restarts += 1
        if self.has_machine_restarted:
            stored.reserved_ids += IDS_SKIPPED_AFTER_BOOT
        self.changes = Counter(stored.changes)
        self._stored = stored
        self._first_id = stored.reserved_ids + 1
        self._reserve_ids()
        try:
            database.commit()
        except RefusedError as error:  # The next scheduler would use this one's ids again.
            raise UnavailableError(error.failure.message) from None

    @property
    def restarts(self) -> int:
        return self._stored.restarts

    @property
    def age_s(self) -> float:
        """How old the testbed is now, by the wall clock."""
        return time.time() - self._stored.began_at

    def mark_recovered(self) -> None:
        """Until this is committed, the next scheduler too sees that the machine has restarted."""
        self._stored.scheduler_began_at = self._began_at
        self._table.put(KEY, self._stored)

    def count_change(self, change: str) -> None:
        self.changes[change] += 1
        self._stored.changes = dict(self.changes)
        self._table.put(KEY, self._stored)

    def new_id_counter(self) -> Iterator[int]:
        """Count on from above every number that an earlier scheduler may have used."""
        for number in count(self._first_id):
            if number + SPARE_IDS > self._stored.reserved_ids:
                self._reserve_ids()
                self._database.try_to_commit()
            yield number

    def is_earlier_id(self, text: str, prefix: str) -> bool:
        """Whether an earlier scheduler may have made this id, so that this one never will."""
        number = text[len(prefix) :]
        is_id = text.startswith(prefix) and ID_NUMBER.fullmatch(number) is not None
        return is_id and int(number) < self._first_id

    def uuid_of(self, request_id: str) -> str:
        """Return the id that Lambda's callers and handlers see. It ends as `request_id` does."""
        return self._stored.uuid_prefix + request_id[1:].zfill(UUID_NUMBER_DIGITS)

    def _reserve_ids(self) -> None:
        self._stored.reserved_ids += ID_BLOCK
        self._table.put(KEY, self._stored)
