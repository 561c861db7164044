"""The invoker's end of the link to the scheduler."""

import asyncio
from collections import defaultdict
from io import BytesIO

from msgspec.structs import replace

from testbed.api.link import messages
from testbed.api.link.channel import Channel
from testbed.functions.package import Package
from testbed.functions.recipe import Recipe
from testbed.invoker.containers import ContainerSet
from testbed.scheduling.core import commands


class SchedulerLink(Channel[messages.ToInvoker]):
    """Hands each of the scheduler's commands to the containers.

    It holds the code that came over one connection. The containers may outlast the connection.
    """

    def __init__(self, containers: ContainerSet) -> None:
        super().__init__(messages.ToInvoker)
        self.closed = asyncio.Event()
        self.rejection: str | None = None  # why the scheduler refused this invoker, if it did
        self.has_epoch_ended = False
        self.was_answered = False
        self.is_resuming = containers.has_had_link
        self.is_attached = False  # The containers' reports have been routed to this link.
        self._containers = containers
        self._code: dict[str, messages.Install] = {}  # by function name
        self._arriving_files = defaultdict[str, BytesIO](BytesIO)  # by path

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._containers.has_had_link = True
        if not self.is_resuming:
            self._attach_containers()

    def message_received(self, message: messages.ToInvoker) -> None:
        self.was_answered = True
        containers = self._containers
        match message:
            case messages.Invoke():
                containers.invoke(message)
            case messages.ForgetCall(container, request):
                containers.ledger.forget_call(container, request)
            case messages.Tunnel():
                containers.tunnel_to_function(message)
            case messages.Build(build_id, recipe):
                self._build(build_id, recipe)
            case messages.CodePiece(files):
                for path, content in files.items():
                    self._arriving_files[path].write(content)
            case messages.Install(package):
                message.package = self._with_arrived_files(package)
                self._code[package.name] = message
            case messages.Uninstall(function):
                del self._code[function]
            case messages.LaunchTrial(name, package, recipe_key):
                containers.launch_trial(name, self._with_arrived_files(package), recipe_key)
            case commands.Create():
                containers.create(message, self._code[message.function])
            case commands.CreateStemCell():
                containers.create_stem_cell(message)
            case commands.Pause(container=name):
                containers.pause(name)
            case commands.Resume(container=name):
                containers.resume(name)
            case commands.Remove(container=name):
                containers.remove(name)
            case messages.KillContainer(name):
                containers.kill(name)
            case messages.SlowEngine(delay_s):
                containers.injected_delay.set(delay_s)
            case messages.SendInventory():
                self._send_inventory()
            case messages.Adopted():
                self._attach_containers()
            case messages.EndEpoch():
                self.has_epoch_ended = True
            case messages.Rejected(reason):
                self.rejection = reason

    def connection_lost(self, error: Exception | None) -> None:
        if self.is_attached:
            self._containers.injected_delay.set(0)
            self._containers.reports.detach()
        self.closed.set()

    def _attach_containers(self) -> None:
        self.is_attached = True
        self._containers.reports.attach(self.send)

    def _send_inventory(self) -> None:
        for reply in self._containers.ledger.kept_replies():
            self.send(reply)
        self.send(self._containers.take_inventory())

    def _with_arrived_files(self, package: Package) -> Package:
        files = {path: file.getvalue() for path, file in self._arriving_files.items()}
        self._arriving_files.clear()
        return replace(package, files=files) if files else package

    def _build(self, build_id: int, recipe: Recipe) -> None:
        image_cache = self._containers.image_cache

        def send_result(build: asyncio.Task[str | None]) -> None:
            self.send(messages.BuildResult(build_id, build.result(), image_cache.sizes))

        build = image_cache.ensure(recipe)
        build.add_done_callback(send_result)
