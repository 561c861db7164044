"""Real schedulers and real invokers in one process, with pretended sockets and containers.

A killed scheduler's objects live on, but nothing that they write reaches a file or a peer.
"""

import asyncio
import sqlite3
from collections import deque
from contextlib import suppress
from math import inf
from random import Random
from types import SimpleNamespace

from msgspec.structs import replace

from testbed.api.link.liveness import TICK_S
from testbed.functions.package import Package
from testbed.invoker import runtime_protocol as runtime
from testbed.invoker.engines import EngineSetup
from testbed.invoker.membership import Membership
from testbed.invoker.settings import InvokerSettings
from testbed.scheduler.access import AccessControl
from testbed.scheduler.callers import OUTSIDE_CALLER
from testbed.scheduler.deployments import Deployments
from testbed.scheduler.faults import LiveFaults
from testbed.scheduler.links import InvokerLink
from testbed.scheduler.recovery.rejoining import Recovery
from testbed.scheduler.routes import Routes
from testbed.scheduler.service import Scheduler
from testbed.scheduler.state.database import CREATE, Database
from testbed.scheduler.tunnels import CallsFromFunctions
from testbed.scheduling.core.records import RequestRecord
from testbed.scheduling.core.specs import NodeAttributes
from testbed.util.errors import UnavailableError
from tests.invoker.fakes import FakeEngine, FakeSandbox
from tests.scheduler.fakes import TOKEN, FakeSupervisorLink, hello, scheduler_settings
from tests.support.virtual_time import advance

INVOKERS = ["invoker-0", "invoker-1"]


def function(name, version=0, **settings):
    return Package(name, {"main.py": b"#" * version}, memory=2**27, **settings)


class Pipe:
    """One direction of a connection. It keeps the order, and None stands for the close."""

    def __init__(self, world):
        self.in_flight = deque()
        self.reader = None  # None while the connection waits to be accepted
        self._world = world
        self._is_due = False

    def write(self, data):
        self.in_flight.append(data)
        self.flow()

    def flow(self):
        if self.reader and self.in_flight and not self._is_due:
            self._is_due = True
            delay_s = self._world.random.choice(self._world.link_delays_s)
            asyncio.get_running_loop().call_later(delay_s, self._deliver)

    def _deliver(self):
        self._is_due = False
        for _ in range(self._world.random.randint(1, 4)):
            if self.in_flight:
                self.reader.receive(self.in_flight.popleft())
        self.flow()


class Socket:
    """The transport of one end of a link. The scheduler's may die at each read and write."""

    def __init__(self, channel, incoming, outgoing, process=None):
        self.outgoing = outgoing
        self._channel = channel
        self._process = process
        self._is_closing = False
        channel.connection_made(self)
        incoming.reader = self
        incoming.flow()

    def receive(self, data):
        if data is None:
            self.close()
        elif self._survives() and not self._is_closing:
            self._channel.data_received(data)

    def write(self, data):
        if self._survives():
            self.outgoing.write(data)

    def is_closing(self):
        return self._is_closing

    def close(self):
        if not self._is_closing:
            self._is_closing = True
            self.outgoing.write(None)
            asyncio.get_running_loop().call_soon(self._channel.connection_lost, None)

    abort = close

    def _survives(self):
        return self._process is None or self._process.survives_step()


class MortalDatabase(Database):
    def __init__(self, path, process):
        super().__init__(path, may_be_damaged=True)  # Waiting for the disk would only be slow.
        self._process = process

    def commit(self):
        if self._staged:
            self._process.survives_step()
            self.after_commit(self._process.survives_step)
        self._connection.execute(f"PRAGMA query_only = {self._process.world.is_disk_full}")
        super().commit()

    def lose_file(self):
        self._connection.close()
        self._connection = sqlite3.connect(":memory:")
        self._connection.execute(CREATE)


class SchedulerProcess:
    """One scheduler's life, wired as `testbed.scheduler.server` wires it."""

    def __init__(self, world, steps_left):
        self.world = world
        self.steps_left = steps_left  # the commits and messages until it is killed
        self.is_serving = False
        self.has_died = asyncio.Event()
        self.databases = []
        self.sockets = []
        self.open_links = set()
        self.scheduler = None

    def start(self):
        self.scheduler = scheduler = Scheduler(self.world.settings)
        for package in self.world.packages.values():
            scheduler.deploy(package)
        self.faults = LiveFaults(scheduler, FakeSupervisorLink())
        self.deployments = Deployments(scheduler, SimpleNamespace())
        access = AccessControl(TOKEN, True)
        self.routes = Routes(scheduler, self.deployments, self.faults, access, scheduler.bodies)
        self.recovery = Recovery(scheduler, self.faults, self.routes.hook_factories())
        self._task = asyncio.create_task(self._serve())

    async def _serve(self):
        await self.recovery.gather_invokers()
        self.is_serving = not self.has_died.is_set()
        while self.is_serving:
            await asyncio.sleep(TICK_S)
            for link in sorted(self.open_links, key=lambda link: link.number):
                link.tick()
            self.scheduler.save()

    def new_link(self):
        calls = CallsFromFunctions(self.scheduler.core.cluster, api=None, gateway=None)
        link = InvokerLink(self.scheduler, self.faults, self.recovery, calls, self.open_links)
        link.number = len(self.sockets)  # A set's order would differ from run to run.
        return link

    def survives_step(self):
        self.steps_left -= 1
        if self.steps_left < 0:
            self.kill()
        return not self.has_died.is_set()

    def kill(self):
        if self.has_died.is_set():
            return
        self.has_died.set()
        self.is_serving = False
        for database in self.databases:
            database.lose_file()
        for socket in self.sockets:
            in_flight = socket.outgoing.in_flight
            for _ in range(self.world.random.randint(0, len(in_flight))):
                in_flight.pop()
            in_flight.append(None)
            socket.outgoing.flow()
        asyncio.get_running_loop().call_soon(self._stop_timers)

    def _stop_timers(self):
        if self.scheduler is not None:
            self.scheduler.timers.shut_down()


class Runtime(FakeSandbox):
    """A container that boots and loads at once. `World` ends its calls."""

    async def start(self, image):
        await super().start(image)
        self.say(runtime.HELLO)

    def write(self, data):
        super().write(data)
        if data and self.history[-1] == "load" and self.history.count("load") == 1:
            self.history.append("loaded")
            asyncio.get_running_loop().call_soon(self.say, runtime.READY)

    async def resume(self):
        await asyncio.sleep(0.05)  # Meanwhile the call has been sent, and has not begun.
        await super().resume()


class Engine(FakeEngine):
    def __init__(self, world):
        super().__init__()
        self._world = world

    @property
    def containers(self):
        """By the names that they have now, since a stem cell takes a container's."""
        return {each._listener._name: each for each in self._live}

    @property
    def _live(self):
        return [each for each in self.sandboxes.values() if "remove" not in each.history]

    def sandbox(self, name, package, listener):
        self._world.launched.append(name)
        self.sandboxes[name] = Runtime(self, name, listener)
        return self.sandboxes[name]


class World:
    """Holds what outlasts a scheduler: its folder, functions, invokers and listening socket."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.settings = replace(scheduler_settings(), state_folder=str(folder), retry_delay_s=0.5)
        self.random = Random(0)
        self.link_delays_s = [0.001]
        self.is_disk_full = False
        self.booted_at = 0.0
        self.unreachable = set()  # the invokers that cannot connect
        self.packages = {}
        self.process = None
        self.engines = {}
        self.memberships = {}
        self.sockets = {}  # each invoker's latest
        self.launched = []  # every container's name
        self.runs = []  # each `Invoke` that reached a function
        self.choose_ending = lambda call: (0.01, runtime.RESULT)  # None as a kind is a crash.
        self._backlog = []
        self._tasks = []
        self._play_functions(monkeypatch)

    @property
    def scheduler(self):
        return self.process.scheduler

    @property
    def containers(self):
        return {name: each for e in self.engines.values() for name, each in e.containers.items()}

    @property
    def request_records(self):
        records = self.scheduler.records.read(0).entries
        return [record for record in records if type(record) is RequestRecord]

    # Schedulers

    async def start(self, *packages):
        self.packages = {package.name: package for package in packages}
        self.start_scheduler()
        asyncio.get_running_loop().create_connection = self._connect
        for name in INVOKERS:
            self._start_invoker(name)
        await advance(1)

    def start_scheduler(self, steps_left=inf):
        self.process = SchedulerProcess(self, steps_left)
        try:
            self.process.start()
        except UnavailableError:
            self.process.kill()
            raise
        self._accept()

    async def restart(self, down_s=0.1):
        self.process.kill()
        await advance(down_s)
        self.start_scheduler()
        while not self.process.is_serving:
            await advance(0.01)

    async def supervise(self, choose_steps):
        while True:
            await self.process.has_died.wait()
            await asyncio.sleep(self.random.choice([0.01, 0.3, 2]))
            with suppress(UnavailableError):
                self.start_scheduler(choose_steps())

    def open_database(self, path, may_be_damaged=False):
        database = MortalDatabase(path, self.process)
        self.process.databases.append(database)
        if self.process.has_died.is_set():
            database.lose_file()
        return database

    def deploy(self, package):
        self.packages[package.name] = package
        self.scheduler.deploy(package)

    def submit(self, name="f", payload=b"{}"):
        calls = self.scheduler.async_calls
        return calls.submit(name, payload, OUTSIDE_CALLER, needs_token=False).id

    # Invokers

    def _start_invoker(self, name):
        setup = EngineSetup(replace(hello().engine, id=name, cores=4))
        settings = InvokerSettings("id", TOKEN, (name, 0), name, 2**30, setup, NodeAttributes(), 0)
        self.engines[name] = Engine(self)
        self.memberships[name] = Membership(settings, asyncio.Event(), self.engines[name])
        self._tasks.append(asyncio.create_task(self.memberships[name].run()))

    async def _connect(self, make_channel, invoker, port):
        if invoker in self.unreachable:
            raise OSError("no route")
        to_invoker, to_scheduler = Pipe(self), Pipe(self)
        channel = make_channel()
        self.sockets[invoker] = Socket(channel, to_invoker, to_scheduler)
        self._backlog.append((to_scheduler, to_invoker))
        self._accept()
        return self.sockets[invoker], channel

    def _accept(self):
        process = self.process
        while self._backlog and not process.has_died.is_set():
            incoming, outgoing = self._backlog.pop(0)
            process.sockets.append(Socket(process.new_link(), incoming, outgoing, process))

    def _play_functions(self, monkeypatch):
        send_call = runtime.RuntimeSession.call

        def call(session, invoke):
            send_call(session, invoke)
            self.runs.append(invoke)
            sandbox = self.containers[invoke.container]
            run_s, kind = self.choose_ending(invoke)
            loop = asyncio.get_running_loop()
            if kind is None:
                loop.call_later(run_s, sandbox.exit, 1)
            else:
                loop.call_later(run_s, sandbox.say, kind, invoke.payload, sandbox._call_number)

        monkeypatch.setattr(runtime.RuntimeSession, "call", call)
