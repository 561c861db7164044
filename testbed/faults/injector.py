"""Begins and ends faults, and records how long the testbed takes to recover from each.

A fault's stages are `began`, `noticed` (only if its invoker is lost), `ended` and `recovered`. The
testbed has recovered once the invoker is heard from again, the killed containers are gone, and no
more requests are queued than before the fault began. After `kill-scheduler`, the next scheduler's
injector takes over the faults, and waits for the invokers to rejoin too.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from math import inf
from random import Random
from typing import Protocol

from msgspec import Struct

from testbed.faults.spec import OUTAGES, Action, Fault
from testbed.scheduling.core.lifecycle import LIVE
from testbed.scheduling.core.model import Cluster, Container, Invoker
from testbed.scheduling.core.records import FaultRecord, FaultStage, InvokerRecord, Record

RECOVERY_POLL_S = 0.02
# A recovery that takes days is polled less often, and is still timed to within this share.
RECOVERY_PRECISION = 1e-4


class Clock(Protocol):
    @property
    def now(self) -> float: ...

    def call_later(self, delay_s: float, action: Callable[[], None]) -> None: ...


class FaultTarget(Protocol):
    """What faults are done to: real invokers, or simulated ones."""

    def begin_outage(self, invoker: str, how: Action) -> None: ...
    def end_outage(self, invoker: str, how: Action) -> None: ...
    def kill_container(self, container: Container) -> None: ...

    def slowness_changed(self, invoker: str | None) -> None:
        """None means every invoker. `Injector.slowness_s` gives the new delay."""


@dataclass(eq=False)
class InjectedFault:
    """A fault that has begun, with what is needed to tell when the testbed has recovered."""

    number: int
    fault: Fault
    ends_at: float  # It is infinite for a fault that lasts until it is restored.
    queued_before: int
    # The core makes a new `Invoker` when one joins again, so this identifies the old process.
    invoker: Invoker | None
    awaits_invoker: bool  # This is an outage whose invoker has not been heard from since it ended.
    killed: list[str] = field(default_factory=list)  # containers that the core still holds
    has_ended: bool = False
    awaits_scheduler: bool = False  # It killed the scheduler, and the next is not in charge yet.


class SavedFault(Struct):
    """What the next scheduler needs of an `InjectedFault`."""

    fault: Fault
    number: int
    ends_at: float
    queued_before: int
    has_ended: bool


class Injector:
    """Holds the faults that the testbed has not yet recovered from."""

    def __init__(
        self,
        cluster: Cluster,
        target: FaultTarget,
        clock: Clock,
        record: Callable[[Record], None],
        numbers: Iterator[int] | None = None,
    ) -> None:
        self.unrecovered: list[InjectedFault] = []
        self._cluster = cluster
        self._target = target
        self._clock = clock
        self._record = record
        # A generator of its own leaves the policy's random draws as they would be without faults.
        self._random = Random(f"{cluster.seed}/faults")
        self._numbers = numbers or count(1)

    def inject(self, fault: Fault) -> None:
        for earlier in list(self.unrecovered):
            if fault.supersedes(earlier.fault):
                self._end(earlier)
        if fault.action is Action.RESTORE:
            return

        duration_s = _duration_s(fault)
        injected = InjectedFault(
            number=next(self._numbers),
            fault=fault,
            ends_at=self._clock.now + duration_s,
            queued_before=self._cluster.queued,
            invoker=self._cluster.invokers.get(fault.invoker or ""),
            awaits_invoker=fault.action in OUTAGES,
            awaits_scheduler=fault.action is Action.KILL_SCHEDULER,
        )
        self._begin(injected)
        if duration_s == 0:
            self._end(injected)
        elif duration_s < inf:
            self._clock.call_later(duration_s, partial(self._end, injected))

    def saved_faults(self) -> list[SavedFault]:
        return [
            SavedFault(each.fault, each.number, each.ends_at, each.queued_before, each.has_ended)
            for each in self.unrecovered
        ]

    def resume(self, saved_faults: Iterable[SavedFault]) -> None:
        """Take over the faults of the scheduler before this one, whose death has ended them."""
        for saved in saved_faults:
            injected = InjectedFault(
                number=saved.number,
                fault=saved.fault,
                ends_at=min(saved.ends_at, self._clock.now),
                queued_before=saved.queued_before,
                invoker=None,
                awaits_invoker=saved.fault.action in OUTAGES,
                has_ended=True,
                awaits_scheduler=True,
            )
            self.unrecovered.append(injected)
            if not saved.has_ended:
                self._record(FaultRecord(injected.ends_at, saved.number, str(saved.fault), "ended"))

    def scheduler_back(self) -> None:
        """The restarted scheduler serves callers, and awaits no invoker."""
        for injected in list(self.unrecovered):
            if injected.awaits_scheduler:
                injected.awaits_scheduler = False
                if not injected.awaits_invoker:
                    self._poll_recovery(injected)

    @property
    def expects_recovery(self) -> bool:
        """Whether any fault has ended, or will end by itself, and is not yet recovered from."""
        return any(injected.ends_at < inf for injected in self.unrecovered)

    def is_keeping_down(self, invoker: str) -> bool:
        """Whether an outage that has not ended is keeping this invoker down."""
        return any(not outage.has_ended for outage in self._outages_of(invoker))

    def slowness_s(self, invoker: str) -> float:
        """The delay that slow-engine faults add to each of this invoker's operations."""
        active = [injected.fault for injected in self.unrecovered if not injected.has_ended]
        return sum(fault.by or 0.0 for fault in active if fault.invoker in (None, invoker))

    def invoker_lost(self, invoker: str) -> None:
        outages = self._outages_of(invoker)
        self._record(InvokerRecord(self._clock.now, invoker, "lost", injected=bool(outages)))
        if outages:
            self._record_stage(outages[-1], "noticed")

    def invoker_back(self, invoker: str) -> None:
        self._record(InvokerRecord(self._clock.now, invoker, "back"))
        self.heard_from(invoker)

    def heard_from(self, invoker: str) -> None:
        for outage in self._outages_of(invoker):
            is_same_process = self._cluster.invokers.get(invoker) is outage.invoker
            if outage.fault.action is Action.KILL and is_same_process:
                continue  # A last message from a dying process is no sign of recovery.
            if outage.has_ended:
                outage.awaits_invoker = False
                self._poll_recovery(outage)

    def _outages_of(self, invoker: str) -> list[InjectedFault]:
        return [
            injected
            for injected in self.unrecovered
            if injected.awaits_invoker and injected.fault.invoker == invoker
        ]

    def _begin(self, injected: InjectedFault) -> None:
        fault = injected.fault
        self.unrecovered.append(injected)
        self._record_stage(injected, "began")
        if fault.action in OUTAGES:
            assert fault.invoker is not None
            self._target.begin_outage(fault.invoker, fault.action)
        elif fault.action is Action.SLOW_ENGINE:
            self._target.slowness_changed(fault.invoker)
        elif fault.action is Action.KILL_CONTAINERS:
            for container in self._choose_victims(fault):
                injected.killed.append(container.id)
                self._target.kill_container(container)

    def _choose_victims(self, fault: Fault) -> list[Container]:
        candidates = [
            container
            for container in self._cluster.containers.values()
            if container.engine_id is not None
            and container.phase in LIVE
            and fault.invoker in (None, container.invoker.spec.name)
            and fault.function in (None, container.function.spec.name)
        ]
        wanted = fault.count or len(candidates)
        return self._random.sample(candidates, min(wanted, len(candidates)))

    def _end(self, injected: InjectedFault) -> None:
        if injected.has_ended:
            return
        injected.has_ended = True
        injected.ends_at = self._clock.now
        self._record_stage(injected, "ended")

        fault = injected.fault
        if fault.action in OUTAGES:
            assert fault.invoker is not None
            self._target.end_outage(fault.invoker, fault.action)
            return  # `heard_from` starts the polling.
        if fault.action is Action.SLOW_ENGINE:
            self._target.slowness_changed(fault.invoker)
        self._poll_recovery(injected)

    def _poll_recovery(self, injected: InjectedFault) -> None:
        if injected.awaits_scheduler:  # `scheduler_back` starts the polling.
            return
        cluster = self._cluster
        injected.killed = [name for name in injected.killed if name in cluster.containers]
        if injected.killed or cluster.queued > injected.queued_before:
            waited_s = self._clock.now - injected.ends_at
            delay_s = max(RECOVERY_POLL_S, RECOVERY_PRECISION * waited_s)
            self._clock.call_later(delay_s, partial(self._poll_recovery, injected))
        else:
            self.unrecovered.remove(injected)
            self._record_stage(injected, "recovered")

    def _record_stage(self, injected: InjectedFault, stage: FaultStage) -> None:
        self._record(FaultRecord(self._clock.now, injected.number, str(injected.fault), stage))


def _duration_s(fault: Fault) -> float:
    """Without `for`, a kill is over at once, and any other fault lasts until it is restored."""
    if fault.lasts is not None:
        return fault.lasts
    if fault.action in (Action.KILL, Action.KILL_CONTAINERS, Action.KILL_SCHEDULER):
        return 0.0
    return inf
