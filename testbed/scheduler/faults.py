"""Applies injected faults to real invokers, and to the scheduler itself."""

import logging
import signal

from testbed.api.link import supervisor_messages
from testbed.api.link.messages import KillContainer, SlowEngine
from testbed.faults.injector import Injector, SavedFault
from testbed.faults.spec import Action, Fault
from testbed.scheduler.known_invoker import Link
from testbed.scheduler.service import Scheduler
from testbed.scheduler.supervisor_link import SupervisorLink
from testbed.scheduling.core.model import Container
from testbed.scheduling.core.records import Record

UNRECOVERED = "unrecovered"
KILL_DELAY_S = 0.02  # The request that asked for the kill is answered first.

logger = logging.getLogger(__name__)


class LiveFaults:
    """Holds the injector, which times each fault and calls back here to apply and undo it."""

    def __init__(self, scheduler: Scheduler, supervisor: SupervisorLink) -> None:
        numbers = scheduler.continuity.new_id_counter()
        self.injector = Injector(scheduler.core.cluster, self, scheduler, self._record, numbers)
        self._scheduler = scheduler
        self._invokers = scheduler.invokers
        self._supervisor = supervisor
        self._cut_links: dict[str, Link] = {}
        self._table = scheduler.database.table("faults", list[SavedFault])
        self._from_before_restart = self._table.load().get(UNRECOVERED, [])

    @property
    def has_killed_scheduler(self) -> bool:
        """Whether an injected fault explains the restart."""
        faults = [saved.fault for saved in self._from_before_restart]
        return any(fault.action is Action.KILL_SCHEDULER for fault in faults)

    def resume(self) -> None:
        self.injector.resume(self._from_before_restart)

    def inject(self, fault: Fault) -> None:
        local_invokers = self._scheduler.settings.local_invokers
        fault.check(self._invokers.known, self._scheduler.packages, local_invokers)
        logger.info("injecting a fault: %s", fault)
        self.injector.inject(fault)
        if fault.action is Action.KILL_SCHEDULER:
            self._supervisor.send(supervisor_messages.StayDown(float(fault.lasts or 0)))
            self._scheduler.call_later(KILL_DELAY_S, self._kill_scheduler)

    def _kill_scheduler(self) -> None:
        """Save the latest records first, because a run must account for every reply."""
        self._scheduler.save()
        signal.raise_signal(signal.SIGKILL)

    def _record(self, record: Record) -> None:
        self._scheduler.recorder.record(record)
        self._table.put(UNRECOVERED, self.injector.saved_faults())

    def invoker_joining(self, invoker: str, link: Link) -> None:
        """Tell the supervisor, and pass on any slow-engine fault that is in force."""
        if invoker in self._scheduler.settings.local_invokers:
            self._supervisor.send(supervisor_messages.InvokerJoined(invoker))
        delay_s = self.injector.slowness_s(invoker)
        if delay_s:
            link.send(SlowEngine(delay_s))

    def report_absent_invokers(self) -> None:
        """Called at each tick. An invoker that an injected fault keeps away is left alone."""
        absent = [
            name
            for name in self._scheduler.settings.local_invokers
            if not self._invokers.is_joined(name) and not self.injector.is_keeping_down(name)
        ]
        if absent:
            self._supervisor.send(supervisor_messages.InvokersAbsent(absent))

    def _send_signal(self, invoker: str, number: int) -> None:
        self._supervisor.send(supervisor_messages.SignalInvoker(invoker, number))

    # The injector's `FaultTarget`

    def begin_outage(self, invoker: str, how: Action) -> None:
        if how is Action.KILL:
            self._send_signal(invoker, signal.SIGKILL)
        elif how is Action.FREEZE:
            self._send_signal(invoker, signal.SIGSTOP)
        else:
            link = self._invokers.link_to(invoker)
            if link is not None:
                self._cut_links[invoker] = link
                link.cut()

    def end_outage(self, invoker: str, how: Action) -> None:
        """A killed invoker needs nothing here: the supervisor restarts it once the fault ends."""
        if how is Action.FREEZE:
            self._send_signal(invoker, signal.SIGCONT)
        elif invoker in self._cut_links:
            link = self._cut_links.pop(invoker)
            link.heal()

    def kill_container(self, container: Container) -> None:
        self._invokers.send(container.invoker.spec.name, KillContainer(container.id))

    def slowness_changed(self, invoker: str | None) -> None:
        for name in self._invokers.known:
            if not invoker or name == invoker:
                self._invokers.send(name, SlowEngine(self.injector.slowness_s(name)))
