"""Stands in for the invokers: carries out the core's commands, and reports when each is done."""

from collections.abc import Callable, Mapping
from functools import partial
from random import Random

from testbed.core import commands, events
from testbed.sim.agenda import Agenda
from testbed.sim.costs import Costs, Operation
from testbed.sim.processors import Processors


class Invokers:
    def __init__(
        self,
        costs: Costs,
        init_s: Mapping[str, float],
        agenda: Agenda,
        random: Random,
        report: Callable[[events.Event], None],
    ) -> None:
        self._costs = costs
        self._init_s = init_s
        self._agenda = agenda
        self._report = report
        self._processors = Processors(costs.cores, agenda, random)
        self._operations = {
            commands.Create: costs.launch,
            commands.CreateStemCell: costs.launch,
            commands.Pause: costs.pause,
            commands.Resume: costs.resume,
            commands.Remove: costs.removal,
        }
        # For each container that the engine is working on, the steps that wait their turn.
        self._held_up: dict[str, list[Callable[[], None]]] = {}

    def run(self, command: commands.Run, run_s: float) -> None:
        if (container := command.container) in self._held_up:
            self._held_up[container].append(partial(self.run, command, run_s))
            return
        done_at = self._agenda.now + run_s + self._costs.call_ms / 1e3 * self._processors.stretch
        self._agenda.add(
            done_at, self._report, events.RequestFinished(container, command.request, run_s)
        )

    def operate(self, command: commands.ContainerCommand) -> None:
        if command.container in self._held_up:
            self._held_up[command.container].append(partial(self.operate, command))
            return
        self._held_up[command.container] = []
        operation = self._operations[type(command)]
        if isinstance(command, commands.Create) and command.stem_cell:
            operation = self._costs.resume  # a new memory limit, too, is one write to a cgroup
        self._begin(command, operation)

    def _begin(self, command: commands.ContainerCommand, operation: Operation) -> None:
        self._processors.start(operation, partial(self._operated, command))

    def _operated(self, command: commands.ContainerCommand) -> None:
        container = command.container
        for step in self._held_up.pop(container):
            step()
        if isinstance(command, commands.Create):
            loading_s = self._costs.init_ms / 1e3 * self._processors.stretch
            ready_at = self._agenda.now + loading_s + self._init_s[command.function]
            self._agenda.add(ready_at, self._report, events.ContainerReady(container))
        if isinstance(command, commands.Create | commands.CreateStemCell):
            self._report(events.ContainerStarted(container, engine_id=container))
        elif isinstance(command, commands.Remove):
            self._report(events.ContainerGone(container))
