"""Reserved memory over time, and the part of that memory which ran calls."""

from array import array
from collections.abc import Iterable
from math import inf

from testbed.scheduling.core.lifecycle import BUSY
from testbed.scheduling.core.records import ContainerRecord, Record, StemCellRecord
from testbed.util.constants import GIB

Reservation = tuple[int, float, float]  # bytes, start time, end time


class MemoryUse:
    """Integrates memory over the window from the first arrival to the last reply.

    All times are on the scheduler's clock. The window is not known until the run ends, but it only
    ever widens. So a call that lies inside the window is added up at once, and any other is kept.
    Calls that overlap in one container count as one.
    """

    def __init__(self, initial_reserved_bytes: int) -> None:
        self.window_start = inf
        self.window_end = -inf
        # These two form a step function: the cluster's reserved bytes from each time onwards.
        self._reserved_bytes = array("q", [initial_reserved_bytes])
        self._reserved_from = array("d", [-inf])
        self._busy_records: dict[str, ContainerRecord] = {}  # of the containers running a call
        self._busy_byte_s = 0.0  # of the calls that are known to lie within the window
        self._calls_outside_window: list[Reservation] = []

    def widen_window(self, start: float, end: float) -> None:
        self.window_start = min(self.window_start, start)
        self.window_end = max(self.window_end, end)

    def add(self, records: Iterable[Record]) -> None:
        reserved_bytes = self._reserved_bytes[-1]
        busy_records = self._busy_records
        for record in records:
            if type(record) is not ContainerRecord and type(record) is not StemCellRecord:
                continue
            if record.reserved != reserved_bytes:
                reserved_bytes = record.reserved
                self._reserved_bytes.append(reserved_bytes)
                self._reserved_from.append(record.at)
            if record.phase is BUSY and type(record) is ContainerRecord:
                busy_records[record.container] = record
            elif (began := busy_records.pop(record.container, None)) is not None:
                if self.window_start <= began.at and record.at <= self.window_end:
                    self._busy_byte_s += began.memory * (record.at - began.at)
                else:
                    self._calls_outside_window.append((began.memory, began.at, record.at))

    def reserved_gib_s(self) -> float:
        reserved_until = [*self._reserved_from[1:], inf]
        steps = zip(self._reserved_bytes, self._reserved_from, reserved_until, strict=True)
        return self._gib_s_within_window(steps)

    def busy_gib_s(self) -> float:
        unfinished = [(record.memory, record.at, inf) for record in self._busy_records.values()]
        uncounted = self._calls_outside_window + unfinished
        return self._busy_byte_s / GIB + self._gib_s_within_window(uncounted)

    def _gib_s_within_window(self, reservations: Iterable[Reservation]) -> float:
        byte_s = sum(
            memory_bytes * max(0.0, min(end, self.window_end) - max(start, self.window_start))
            for memory_bytes, start, end in reservations
        )
        return byte_s / GIB
