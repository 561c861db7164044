"""Dials the scheduler, and hands each of its commands to the container it is for."""

import asyncio
import logging
import os
from contextlib import suppress
from pathlib import Path

import psutil

from testbed.core import commands
from testbed.core.specs import STEM_CELL_MEMORY
from testbed.errors import UnavailableError
from testbed.invoker.conditions import read_conditions
from testbed.invoker.engines import Engine, engine_class
from testbed.invoker.images.shelf import Shelf
from testbed.invoker.instance import Instance
from testbed.invoker.settings import InvokerSettings
from testbed.link import messages
from testbed.link.channel import Channel
from testbed.package import Package

HEARTBEAT_S = 1.0
CLEAN_UP_S = 10.0

logger = logging.getLogger(__name__)


class Agent(Channel[messages.ToInvoker]):
    def __init__(self, engine: Engine, shelf: Shelf, stop: asyncio.Event) -> None:
        super().__init__(messages.ToInvoker)
        self._engine = engine
        self._shelf = shelf
        self._stop = stop
        self._packages: dict[str, Package] = {}
        self._instances: dict[str, Instance] = {}

    def message_received(self, message: messages.ToInvoker) -> None:
        match message:
            case messages.Call():
                self._instances[message.container].call(message)
            case messages.Build(ticket, recipe):
                self._shelf.stock(recipe).add_done_callback(
                    lambda it: self.send(messages.Built(ticket, it.result(), self._shelf.sizes))
                )
            case messages.Install(package):
                self._packages[package.name] = package
            case messages.Uninstall(function):
                del self._packages[function]
            case commands.Create(container=name, function=function, stem_cell=str(stem_cell)):
                self._instances[name] = self._instances.pop(stem_cell)
                self._instances[name].become(name, self._packages[function])
            case commands.Create(container=name, function=function):
                self._launch(name, self._packages[function], self._packages[function].recipe.key)
            case commands.CreateStemCell(container=name, mould=(network, recipe_key)):
                self._launch(name, Package("", {}, STEM_CELL_MEMORY, network=network), recipe_key)
            case commands.Pause():
                self._instances[message.container].pause()
            case commands.Resume():
                self._instances[message.container].resume()
            case commands.Remove(container=name):
                removal = self._instances[name].remove()
                removal.add_done_callback(lambda _: self._instances.pop(name))

    def _launch(self, name: str, package: Package, recipe_key: str) -> None:
        self._instances[name] = Instance(name, package, self._engine, self._shelf, self.send)
        self._instances[name].launch(recipe_key)

    def connection_lost(self, error: Exception | None) -> None:
        self._stop.set()

    async def remove_containers(self) -> None:
        if removals := [instance.remove() for instance in self._instances.values()]:
            await asyncio.wait(removals, timeout=CLEAN_UP_S)


async def serve(settings: InvokerSettings, stop: asyncio.Event) -> None:
    info = settings.engine.info
    engine = engine_class(info.kind)(settings.engine, settings.testbed_id, settings.name)
    agent = Agent(engine, Shelf(engine, settings.engine.image), stop)
    try:
        await asyncio.get_running_loop().create_connection(lambda: agent, *settings.scheduler)
    except OSError as error:
        raise UnavailableError(f"cannot reach the scheduler: {error.strerror}") from None
    name, memory = settings.name, settings.memory
    agent.send(
        messages.Hello(
            settings.token, name, os.getpid(), memory, info, read_conditions(), settings.traits
        )
    )
    logger.info("%s is up, on %s", name, info.endpoint)
    while not stop.is_set():
        if settings.heartbeat_file:
            Path(settings.heartbeat_file).touch()
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), HEARTBEAT_S)
        agent.send(messages.Heartbeat(read_conditions()))
    agent.transport.close()
    for child in psutil.Process().children(recursive=True):  # a pip would hold up the exit
        with suppress(psutil.NoSuchProcess):
            child.kill()
    await agent.remove_containers()
    logger.info("%s has stopped", name)
