"""Simulated invokers that can be killed, frozen, cut off and slowed.

During an outage, the commands for an invoker and its reports are buffered. If the outage ends
before the scheduler notices, they are delivered late. Otherwise the invoker is lost, and like a
real invoker it removes its containers before it joins again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any

from testbed.api.link.liveness import HEARTBEAT_S, LOST_AFTER_S
from testbed.faults.injector import Injector
from testbed.faults.spec import Action, Fault
from testbed.platforms.costs import Costs, Operation
from testbed.platforms.cpu import Machine
from testbed.scheduling.core import commands, events
from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.model import Cluster, Container, Invoker
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.scheduling.core.records import Record
from testbed.scheduling.core.specs import InvokerSpec
from testbed.sim.event_queue import EventQueue
from testbed.sim.invokers import OnComputed, SimulatedInvokers, Step
from testbed.util.errors import BadInputError
from testbed.workload.function_times import FunctionTimes

# On average, a silence begins halfway between two heartbeats.
NOTICE_SILENCE_S = LOST_AFTER_S - HEARTBEAT_S / 2
NOTICE_KILLED_CONTAINER_S = 0.15
RESTART_S = 0.6  # A new invoker process takes this long to reach its engine.


def check_can_simulate(faults: Iterable[Fault]) -> None:
    if any(fault.action is Action.KILL_SCHEDULER for fault in faults):
        raise BadInputError(
            "the simulator has no scheduler process to kill; "
            "run this workload live, or take kill-scheduler out of its faults"
        )


@dataclass
class _InvokerCondition:
    """What faults have done to one invoker. Its dicts serve as ordered sets."""

    containers: dict[str, None] = field(default_factory=dict)
    buffered: list[Step] | None = None  # It is None while the invoker is reachable.
    delayed: dict[Step, None] = field(default_factory=dict)  # operations that a slow engine holds
    is_lost: bool = False
    generation: int = 0  # It rises when an outage begins or ends, which cancels scheduled steps.


class FallibleInvokers(SimulatedInvokers):
    """The simulator's `FaultTarget`. It intercepts the core's commands and the reports on them."""

    _may_be_held_up = True

    def __init__(
        self,
        costs: Costs,
        machines: Mapping[str, Machine],
        times: FunctionTimes,
        event_queue: EventQueue,
        random: Random,
        report: Callable[[events.Event], None],
        cluster: Cluster,
        specs: Mapping[str, InvokerSpec],
        record: Callable[[Record], None],
    ) -> None:
        super().__init__(costs, machines, times, event_queue, random, self._send_report)
        self.injector = Injector(cluster, self, event_queue, record)
        self._tell_core = report
        self._specs = specs
        self._conditions: dict[str, _InvokerCondition] = defaultdict(_InvokerCondition)
        self._invoker_of: dict[str, str] = {}  # by container
        self._killed_containers: set[str] = set()

    # Commands from the core

    def run(self, command: commands.Run, compute_s: float, on_computed: OnComputed) -> None:
        self._when_reachable(command.invoker, partial(super().run, command, compute_s, on_computed))

    def operate(self, command: commands.ContainerCommand) -> None:
        if isinstance(command, commands.Create) and command.stem_cell:
            self._forget_container(command.stem_cell)
        if isinstance(command, commands.Create | commands.CreateStemCell):
            self._add_container(command.container, command.invoker)
        self._when_reachable(command.invoker, partial(super().operate, command))

    def adopt(self, invoker: Invoker) -> None:
        for container in invoker.containers:
            self._add_container(container.id, invoker.spec.name)

    def _add_container(self, container: str, invoker: str) -> None:
        self._invoker_of[container] = invoker
        self._conditions[invoker].containers[container] = None

    def _when_reachable(self, invoker: str, step: Step) -> None:
        buffered = self._conditions[invoker].buffered
        if buffered is None:
            step()
        else:
            buffered.append(step)

    # Reports to the core

    def relay(self, caller: commands.Run, deliver: Step) -> None:
        if caller.container not in self._killed_containers:
            self._when_reachable(caller.invoker, deliver)

    def _send_report(self, report: Any) -> None:
        invoker = self._invoker_of.get(report.container)
        if invoker is not None:
            self._when_reachable(invoker, partial(self._deliver_report, invoker, report))

    def _deliver_report(self, invoker: str, report: Any) -> None:
        if isinstance(report, events.ContainerGone):
            self._forget_container(report.container)
        if self._conditions[invoker].is_lost:
            self._rejoin_if_empty(invoker)
            return
        # A killed container never becomes ready or finishes its call.
        reports_the_end = isinstance(report, events.ContainerFailed | events.ContainerGone)
        if reports_the_end or report.container not in self._killed_containers:
            self._tell_core(report)

    def _forget_container(self, container: str) -> None:
        self._killed_containers.discard(container)
        invoker = self._invoker_of.pop(container, None)
        if invoker is not None:
            del self._conditions[invoker].containers[container]

    # Outages

    def begin_outage(self, invoker: str, how: Action) -> None:
        condition = self._conditions[invoker]
        condition.generation += 1
        condition.buffered = []
        if how is Action.KILL:
            self._mark_lost(invoker)
        else:
            self._schedule(invoker, NOTICE_SILENCE_S, self._mark_lost)

    def end_outage(self, invoker: str, how: Action) -> None:
        condition = self._conditions[invoker]
        condition.generation += 1
        delay_s = RESTART_S if how is Action.KILL else 0.0
        self._schedule(invoker, delay_s, self._reconnect)
        if not condition.is_lost:
            buffered = condition.buffered or []
            condition.buffered = None
            for step in buffered:
                step()

    def _schedule(self, invoker: str, delay_s: float, action: Callable[[str], None]) -> None:
        """Runs the action later, unless an outage of the invoker begins or ends first."""
        condition = self._conditions[invoker]
        generation = condition.generation

        def run_unless_cancelled() -> None:
            if condition.generation == generation:
                action(invoker)

        self._event_queue.call_later(delay_s, run_unless_cancelled)

    def _mark_lost(self, invoker: str) -> None:
        condition = self._conditions[invoker]
        if not condition.is_lost:
            condition.is_lost = True
            self.injector.invoker_lost(invoker)
            self._tell_core(events.InvokerLost(invoker))

    def _reconnect(self, invoker: str) -> None:
        condition = self._conditions[invoker]
        if not condition.is_lost:
            self.injector.heard_from(invoker)
            return
        condition.buffered = None
        for container in list(condition.containers):
            self.operate(commands.Remove(invoker, container))
        self._rejoin_if_empty(invoker)

    def _rejoin_if_empty(self, invoker: str) -> None:
        condition = self._conditions[invoker]
        if not condition.containers:
            condition.is_lost = False
            self._tell_core(events.InvokerJoined(self._specs[invoker]))
            self.injector.invoker_back(invoker)

    # Killed containers

    def kill_container(self, container: Container) -> None:
        kind = ErrorKind.INIT_FAILED if container.phase is Phase.INITIALISING else ErrorKind.CRASHED
        failure = Failure(kind, f"{container.function.spec.name} exited with status 137")
        self._killed_containers.add(container.id)
        running = [request.id for request in container.requests if request.start is not None]
        report = events.ContainerFailed(container.id, failure, running)
        self._event_queue.call_later(NOTICE_KILLED_CONTAINER_S, partial(self._send_report, report))

    # Slow engines

    def slowness_changed(self, invoker: str | None) -> None:
        """Operations that are being delayed go ahead at once."""
        names = [invoker] if invoker else list(self._conditions)
        for name in names:
            condition = self._conditions[name]
            for step in list(condition.delayed):
                self._end_delay(condition, step)

    def _start_operation(self, command: commands.ContainerCommand, operation: Operation) -> None:
        condition = self._conditions[command.invoker]
        start = partial(super()._start_operation, command, operation)
        delay_s = self.injector.slowness_s(command.invoker)
        if delay_s:
            condition.delayed[start] = None
            self._event_queue.call_later(delay_s, partial(self._end_delay, condition, start))
        else:
            start()

    def _end_delay(self, condition: _InvokerCondition, step: Step) -> None:
        if step in condition.delayed:
            del condition.delayed[step]
            step()
