"""Stands in for the invokers: carries out the core's commands, and reports when each is done."""

from collections.abc import Callable, Mapping
from functools import partial
from random import Random

from testbed.platforms.costs import Costs, Operation
from testbed.platforms.cpu import CpuJob, Machine, SharedCpu
from testbed.scheduling.core import commands, events
from testbed.scheduling.core.model import Invoker
from testbed.scheduling.core.outcomes import Failure
from testbed.sim.event_queue import EventQueue
from testbed.workload.function_times import FunctionTimes

Step = Callable[[], None]
OnComputed = Callable[[float], None]  # It is told how long the computing took.


class SimulatedInvokers:
    """Holds every machine's CPU, and the work in progress for each container."""

    _may_be_held_up = False  # whether a fault can keep a command from its invoker

    def __init__(
        self,
        costs: Costs,
        machines: Mapping[str, Machine],
        times: FunctionTimes,
        event_queue: EventQueue,
        random: Random,
        report: Callable[[events.Event], None],
    ) -> None:
        self._costs = costs
        self._call_s = costs.call_ms / 1e3
        self._times = times
        self._event_queue = event_queue
        self._report = report
        cpu_by_machine = {
            machine: SharedCpu(machine, event_queue, random) for machine in set(machines.values())
        }
        self._cpus = {invoker: cpu_by_machine[machine] for invoker, machine in machines.items()}
        self._computing: dict[str, dict[str, CpuJob]] = {}  # by container, and then by request
        self._operations = {
            commands.Create: costs.launch,
            commands.CreateStemCell: costs.launch,
            commands.Pause: costs.pause,
            commands.Resume: costs.resume,
            commands.Remove: costs.removal,
        }
        # A container's commands run in order. While the engine works on a container, it has an
        # entry here, which holds the commands that came since.
        self._deferred: dict[str, list[Step]] = {}

    def run_and_sleep(self, command: commands.Run, compute_s: float, run_s: float) -> None:
        """Runs a call that makes no calls. Most have nothing to wait for before they sleep."""
        if compute_s or self._may_be_held_up or command.container in self._deferred:
            self.run(command, compute_s, partial(self._sleep, command, run_s))
        else:
            self._sleep(command, run_s, 0.0)

    def run(self, command: commands.Run, compute_s: float, on_computed: OnComputed) -> None:
        """A call first computes on one core, which may be contended. Then it sleeps, or calls."""
        container = command.container
        if container in self._deferred:
            self._deferred[container].append(partial(self.run, command, compute_s, on_computed))
        elif compute_s:
            cpu = self._cpus[command.invoker]
            on_done = partial(self._finish_computing, command, self._event_queue.now, on_computed)
            jobs = self._computing.setdefault(container, {})
            jobs[command.request] = cpu.start(compute_s, cores=1, on_done=on_done)
        else:
            on_computed(0.0)

    def _finish_computing(
        self, command: commands.Run, began_at: float, on_computed: OnComputed
    ) -> None:
        del self._computing[command.container][command.request]
        on_computed(self._event_queue.now - began_at)

    def _sleep(self, command: commands.Run, run_s: float, computed_s: float) -> None:
        """Ends a call after `run_s`."""
        transport_s = self._call_s * self._cpus[command.invoker].stretch
        finished = events.RequestFinished(command.container, command.request, computed_s + run_s)
        self._event_queue.add(self._event_queue.now + run_s + transport_s, self._report, finished)

    def reply(self, command: commands.Run, run_s: float, failure: Failure | None) -> None:
        """Ends a call that has run for `run_s` by now."""
        transport_s = self._call_s * self._cpus[command.invoker].stretch
        finished = events.RequestFinished(command.container, command.request, run_s, failure)
        self._event_queue.add(self._event_queue.now + transport_s, self._report, finished)

    def calling_overhead_s(self, invoker: str) -> float:
        """A function's call crosses its invoker's link, and is then served like any client's."""
        return self._cpus[invoker].stretched_s(self._costs.call_ms) + self._costs.client_ms / 1e3

    def relay(self, caller: commands.Run, deliver: Step) -> None:
        """Carries a function's call to the scheduler. Only a fault can hold it up."""
        deliver()

    def adopt(self, invoker: Invoker) -> None:
        """Takes note of containers that no command created. Only a fault needs to know of them."""

    def operate(self, command: commands.ContainerCommand) -> None:
        """Creates, pauses, resumes or removes a container."""
        container = command.container
        if container in self._deferred:
            self._deferred[container].append(partial(self.operate, command))
            return
        self._deferred[container] = []
        for job in self._computing.pop(container, {}).values():  # Only a removal finds any.
            self._cpus[command.invoker].cancel(job)
        self._start_operation(command, self._operation_for(command))

    def _operation_for(self, command: commands.ContainerCommand) -> Operation:
        if isinstance(command, commands.Create) and command.stem_cell:
            return self._costs.specialisation
        return self._operations[type(command)]

    def _start_operation(self, command: commands.ContainerCommand, operation: Operation) -> None:
        on_done = partial(self._finish_operation, command)
        self._cpus[command.invoker].start_operation(operation, on_done)

    def _finish_operation(self, command: commands.ContainerCommand) -> None:
        container = command.container
        for step in self._deferred.pop(container):
            step()
        if isinstance(command, commands.Create):
            loading_s = self._cpus[command.invoker].stretched_s(self._costs.init_ms)
            ready_at = self._event_queue.now + loading_s + self._times.init_s[command.function]
            self._event_queue.add(ready_at, self._report, events.ContainerReady(container))
        if isinstance(command, commands.Create | commands.CreateStemCell):
            self._report(events.ContainerStarted(container, engine_id=container))
        elif isinstance(command, commands.Remove):
            self._report(events.ContainerGone(container))
