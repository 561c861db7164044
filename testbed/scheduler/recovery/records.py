"""Closes the history of the containers that did not survive a restart."""

from msgspec.structs import replace

from testbed.scheduler.service import Scheduler
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.records import RESTARTED, ContainerRecord, StemCellRecord


class OpenContainers:
    """Holds the last record of each container and stem cell that was not gone at the restart."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._last_records: dict[str, ContainerRecord | StemCellRecord] = {}
        for record in scheduler.records.read(0).entries:
            if isinstance(record, ContainerRecord | StemCellRecord):
                self._last_records[record.container] = record
                if record.phase is Phase.GONE:
                    del self._last_records[record.container]

    @property
    def invokers(self) -> set[str]:
        return {record.invoker for record in self._last_records.values()}

    def close_unadopted(self, invoker: str) -> None:
        scheduler = self._scheduler
        cluster = scheduler.core.cluster
        own = [record for record in self._last_records.values() if record.invoker == invoker]
        for last in own:
            del self._last_records[last.container]
            if last.container not in cluster.containers:
                gone = replace(last, at=scheduler.now, phase=Phase.GONE, reason=RESTARTED)
                gone.reserved = cluster.reserved
                scheduler.recorder.record(gone)
