"""An invoker's containers, and the scheduler's commands about them."""

import asyncio
from uuid import uuid4

from testbed.api.link import messages
from testbed.functions.package import Package, StemCellPackage
from testbed.invoker.container_proxy import ContainerProxy, Report
from testbed.invoker.emulated_container import EmulatedContainer
from testbed.invoker.emulated_machine import EmulatedMachine
from testbed.invoker.engines import SandboxProvider
from testbed.invoker.image_cache import ImageCache
from testbed.invoker.injected_delay import InjectedDelay
from testbed.invoker.ledger import Ledger
from testbed.invoker.reports import Reports
from testbed.scheduling.core import commands, events
from testbed.scheduling.core.specs import STEM_CELL_MEMORY


class ContainerSet:
    """Holds the containers of one epoch, which `testbed.api.link` describes."""

    def __init__(
        self,
        engine: SandboxProvider,
        image_cache: ImageCache,
        machine: EmulatedMachine | None = None,
    ) -> None:
        self.epoch = uuid4().hex
        self.has_had_link = False
        self.image_cache = image_cache
        self.injected_delay = InjectedDelay()
        self.ledger = Ledger(asyncio.get_running_loop().time)
        self.reports = Reports(self._close_tunnel)
        self._engine = engine
        self._machine = machine  # None if launches are real
        self._containers: dict[str, ContainerProxy | EmulatedContainer] = {}  # by name

    # Launching

    def create(self, command: commands.Create, code: messages.Install) -> None:
        package = code.package
        self.ledger.created(command, code.revision)
        if command.stem_cell is None:
            self._launch(command.container, package, package.recipe.key)
        else:
            container = self._containers.pop(command.stem_cell)
            self._containers[command.container] = container
            container.specialise(command.container, package)

    def create_stem_cell(self, command: commands.CreateStemCell) -> None:
        network, recipe_key = command.pool_key
        recipe = self.image_cache.recipes[recipe_key]
        no_function = StemCellPackage(
            name="", files={}, memory=STEM_CELL_MEMORY, network=network, stem_recipe=recipe
        )
        self._launch(command.container, no_function, recipe_key)

    def launch_trial(self, name: str, package: Package, recipe_key: str) -> None:
        self._containers[name] = self._make_proxy(name, package, self._report, self.injected_delay)
        self._containers[name].launch(recipe_key)

    def _launch(self, name: str, package: Package, recipe_key: str) -> None:
        delay = self.injected_delay
        if self._machine is None:
            self._containers[name] = self._make_proxy(name, package, self._report, delay)
        else:
            self._containers[name] = EmulatedContainer(
                name, package, self._machine, self._make_proxy, delay, self._report
            )
        self._containers[name].launch(recipe_key)

    def _make_proxy(
        self, name: str, package: Package, report: Report, delay: InjectedDelay
    ) -> ContainerProxy:
        return ContainerProxy(name, package, self._engine, self.image_cache, delay, report)

    def _report(self, report: messages.ToScheduler) -> None:
        self.reports.send(report)
        self.ledger.reported(report)

    # Serving

    def invoke(self, call: messages.Invoke) -> None:
        self.ledger.invoked(call)
        self._containers[call.container].invoke(call)

    def tunnel_to_function(self, message: messages.Tunnel) -> None:
        container = self._containers.get(message.container)
        if container is not None:  # The scheduler hears of a removal later.
            self.reports.note_tunnel(message)
            container.tunnel_to_function(message.connection, message.data)

    def _close_tunnel(self, container: str, connection: int) -> None:
        self.tunnel_to_function(messages.Tunnel(container, connection, b""))

    def pause(self, name: str) -> None:
        self.ledger.set_paused(name, True)
        self._containers[name].pause()

    def resume(self, name: str) -> None:
        self.ledger.set_paused(name, False)
        self._containers[name].resume()

    # Removing

    def kill(self, name: str) -> None:
        self._containers[name].kill()

    def remove(self, name: str) -> None:
        container = self._containers.get(name)
        if container is None:  # The scheduler repeated the command.
            self.reports.send(events.ContainerGone(name))
            return
        self.ledger.removed(name)
        removal = container.remove()
        removal.add_done_callback(lambda _: self._forget(name))

    def _forget(self, name: str) -> None:
        self._containers.pop(name, None)
        self.reports.container_gone(name)

    async def remove_all(self, timeout_s: float) -> None:
        """Removals that outlast the timeout go on in the background."""
        removals = [container.remove() for container in self._containers.values()]
        if removals:
            await asyncio.wait(removals, timeout=timeout_s)

    # Changing schedulers

    def take_inventory(self) -> messages.Inventory:
        """List the ready containers, and remove the rest, which no scheduler is waiting for."""
        inventory = self.ledger.inventory()
        listed = {container.id for container in inventory.containers}
        for name in self._containers.keys() - listed:
            self.remove(name)
        self.reports.drop_changes()
        return inventory
