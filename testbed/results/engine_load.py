"""Tells whether a shared engine was the bottleneck, so that a run measured it, not the policy."""

from collections.abc import Iterable

from testbed.scheduling.core.lifecycle import BUSY, IDLE, Phase
from testbed.scheduling.core.records import ContainerRecord, Record, RestartRecord

# Launches have backed up once they spend this many times longer waiting than launching.
BACKLOG_RATIO = 2.0


class EngineLoad:
    """Holds the total time that launches spent waiting for the engine, and being served by it."""

    def __init__(self, launch_limit: int) -> None:
        self._launch_limit = launch_limit
        self._queued: set[str] = set()
        self._starting: set[str] = set()
        self._updated_at = 0.0
        self._launches = 0
        self._waiting_s = 0.0
        self._launching_s = 0.0

    def was_bottleneck(self, p95_wait_ms: float | None) -> bool:
        """Whether launches backed up, and for long enough to show in the p95 wait.

        A short backlog at the start of a run may not show. The p95 is None if no request succeeded.
        """
        if self._waiting_s <= BACKLOG_RATIO * self._launching_s or not self._launches:
            return False
        mean_launch_ms = 1e3 * self._launching_s / self._launches
        return p95_wait_ms is None or p95_wait_ms > mean_launch_ms

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if type(record) is ContainerRecord and record.phase not in (BUSY, IDLE):
                self._advance_to(record.at)
                self._set_phase(record.container, record.phase)
            elif type(record) is RestartRecord:
                # A launch that is adopted goes straight to `idle`, which is not looked at here.
                self._queued.clear()
                self._starting.clear()

    def _advance_to(self, now: float) -> None:
        elapsed_s = now - self._updated_at
        self._updated_at = now
        self._launching_s += len(self._starting) * elapsed_s
        # Below the limit, a queued launch is waiting for something else, such as `launch_rate`.
        if len(self._starting) >= self._launch_limit:
            self._waiting_s += len(self._queued) * elapsed_s

    def _set_phase(self, container: str, phase: Phase) -> None:
        self._queued.discard(container)
        self._starting.discard(container)
        if phase is Phase.QUEUED:
            self._queued.add(container)
        elif phase is Phase.STARTING:
            self._starting.add(container)
            self._launches += 1
