"""The invoker's end of the link to the scheduler."""

import asyncio
from collections import defaultdict
from io import BytesIO

from msgspec.structs import replace

from testbed.api.link import messages
from testbed.api.link.channel import Channel
from testbed.functions.package import Package, StemCellPackage
from testbed.functions.recipe import Recipe
from testbed.invoker.container_proxy import ContainerProxy, Report
from testbed.invoker.emulated_container import EmulatedContainer
from testbed.invoker.emulated_machine import EmulatedMachine
from testbed.invoker.engines import SandboxProvider
from testbed.invoker.image_cache import ImageCache
from testbed.invoker.injected_delay import InjectedDelay
from testbed.scheduling.core import commands, events
from testbed.scheduling.core.specs import STEM_CELL_MEMORY


class SchedulerLink(Channel[messages.ToInvoker]):
    """Hands each of the scheduler's commands to the container that it is for.

    It holds the code and the containers of one connection, so each new connection starts empty.
    """

    def __init__(
        self,
        engine: SandboxProvider,
        image_cache: ImageCache,
        machine: EmulatedMachine | None = None,
    ) -> None:
        super().__init__(messages.ToInvoker)
        self.closed = asyncio.Event()
        self.rejection: str | None = None  # why the scheduler refused this invoker, if it did
        self._engine = engine
        self._image_cache = image_cache
        self._machine = machine  # None if launches are real
        self._injected_delay = InjectedDelay()
        self._packages: dict[str, Package] = {}  # by function name
        self._arriving_files = defaultdict[str, BytesIO](BytesIO)  # by path
        self._containers: dict[str, ContainerProxy | EmulatedContainer] = {}  # by name

    def message_received(self, message: messages.ToInvoker) -> None:
        match message:
            case messages.Invoke():
                self._containers[message.container].invoke(message)
            case messages.Tunnel(name, connection, data):
                if name in self._containers:  # The scheduler hears of a removal later.
                    self._containers[name].tunnel_to_function(connection, data)
            case messages.Build(build_id, recipe):
                self._build(build_id, recipe)
            case messages.CodePiece(files):
                for path, content in files.items():
                    self._arriving_files[path].write(content)
            case messages.Install(package):
                self._packages[package.name] = self._with_arrived_files(package)
            case messages.Uninstall(function):
                del self._packages[function]
            case messages.LaunchTrial(name, package, recipe_key):
                package = self._with_arrived_files(package)
                trial = self._make_proxy(name, package, self.send, self._injected_delay)
                self._containers[name] = trial
                trial.launch(recipe_key)
            case commands.Create():
                self._create(message)
            case commands.CreateStemCell(container=name, pool_key=(network, recipe_key)):
                recipe = self._image_cache.recipes[recipe_key]
                no_function = StemCellPackage(
                    name="", files={}, memory=STEM_CELL_MEMORY, network=network, stem_recipe=recipe
                )
                self._launch(name, no_function, recipe_key)
            case commands.Pause(container=name):
                self._containers[name].pause()
            case commands.Resume(container=name):
                self._containers[name].resume()
            case commands.Remove(container=name):
                self._remove(name)
            case messages.KillContainer(name):
                self._containers[name].kill()
            case messages.SlowEngine(delay_s):
                self._injected_delay.set(delay_s)
            case messages.Rejected(reason):
                self.rejection = reason

    def connection_lost(self, error: Exception | None) -> None:
        self.closed.set()

    async def remove_containers(self, timeout_s: float) -> None:
        """Remove every container. Removals that outlast the timeout go on in the background."""
        self._injected_delay.set(0)
        removals = [container.remove() for container in self._containers.values()]
        if removals:
            await asyncio.wait(removals, timeout=timeout_s)

    def _with_arrived_files(self, package: Package) -> Package:
        files = {path: file.getvalue() for path, file in self._arriving_files.items()}
        self._arriving_files.clear()
        return replace(package, files=files) if files else package

    def _build(self, build_id: int, recipe: Recipe) -> None:
        def send_result(build: asyncio.Task[str | None]) -> None:
            self.send(messages.BuildResult(build_id, build.result(), self._image_cache.sizes))

        build = self._image_cache.ensure(recipe)
        build.add_done_callback(send_result)

    def _create(self, command: commands.Create) -> None:
        package = self._packages[command.function]
        if command.stem_cell is None:
            self._launch(command.container, package, package.recipe.key)
        else:
            container = self._containers.pop(command.stem_cell)
            self._containers[command.container] = container
            container.specialise(command.container, package)

    def _launch(self, name: str, package: Package, recipe_key: str) -> None:
        if self._machine is None:
            self._containers[name] = self._make_proxy(
                name, package, self.send, self._injected_delay
            )
        else:
            self._containers[name] = EmulatedContainer(
                name, package, self._machine, self._make_proxy, self._injected_delay, self.send
            )
        self._containers[name].launch(recipe_key)

    def _make_proxy(
        self, name: str, package: Package, report: Report, delay: InjectedDelay
    ) -> ContainerProxy:
        return ContainerProxy(name, package, self._engine, self._image_cache, delay, report)

    def _remove(self, name: str) -> None:
        container = self._containers.get(name)
        if container is None:  # The scheduler repeated the command.
            self.send(events.ContainerGone(name))
            return
        removal = container.remove()
        removal.add_done_callback(lambda _: self._containers.pop(name, None))
