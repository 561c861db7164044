"""The results of async calls that have ended, kept within bounds."""

import re
from collections import OrderedDict

from msgspec import Struct

from testbed.scheduler.calls import Outcome
from testbed.scheduler.state.database import Database
from testbed.util.constants import MIB

REQUEST_ID = re.compile(r"r[1-9][0-9]{0,18}")
LAST_DROPPED = "last dropped"
MAX_RESULTS = 10_000
MAX_KEPT_BYTES = 64 * MIB
MAX_AGE_S = 3600
BOUNDS = (
    f"testbed keeps results for {MAX_AGE_S // 60} minutes, and at most the last "
    f"{MAX_RESULTS:,} or {MAX_KEPT_BYTES // MIB} MiB"
)


class EndedCall(Struct):
    outcome: Outcome  # its last attempt's
    attempts: int
    arrived_at: float
    needs_token: bool

    @property
    def size(self) -> int:
        failure = self.outcome.record.failure
        return len(self.outcome.result) + (len(failure.message) if failure else 0)


class ResultStore:
    """Holds the latest results by request id, in memory and on disk. Times are the core's."""

    def __init__(self, database: Database) -> None:
        self._stored = database.table("results", EndedCall)
        self._marks = database.table("result marks", int)
        self._by_id = OrderedDict(self._stored.load())  # in the order that they ended
        self._kept_bytes = sum(call.size for call in self._by_id.values())
        # Only the highest dropped request number is kept, since a set would grow without end.
        self._last_dropped = self._marks.load().get(LAST_DROPPED, 0)

    def add(self, request_id: str, call: EndedCall, now: float) -> None:
        self._by_id[request_id] = call
        self._stored.put(request_id, call)
        self._kept_bytes += call.size
        self._trim(now)

    def find(self, request_id: str, now: float) -> EndedCall | None:
        self._trim(now)
        return self._by_id.get(request_id)

    def may_have_dropped(self, request_id: str) -> bool:
        return bool(REQUEST_ID.fullmatch(request_id)) and int(request_id[1:]) <= self._last_dropped

    def _trim(self, now: float) -> None:
        while self._by_id:
            request_id, oldest = next(iter(self._by_id.items()))
            is_over_limit = len(self._by_id) > MAX_RESULTS or self._kept_bytes > MAX_KEPT_BYTES
            if not is_over_limit and now - oldest.outcome.record.at <= MAX_AGE_S:
                return
            del self._by_id[request_id]
            self._kept_bytes -= oldest.size
            self._last_dropped = max(self._last_dropped, int(request_id[1:]))
            self._stored.delete(request_id)
            self._marks.put(LAST_DROPPED, self._last_dropped)
