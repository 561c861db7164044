"""Serves the pool's clients until the supervisor stops it."""

import asyncio
import gc
import hmac
import signal
import socket
from contextlib import suppress

from testbed.api.link import pool_messages as messages
from testbed.api.link.channel import Channel
from testbed.api.link.frames import ProtocolError
from testbed.functions.package import ContainerSpec
from testbed.invoker.engines import EngineError
from testbed.invoker.engines.docker import DockerEngine
from testbed.invoker.image_cache import ImageCache
from testbed.pool.container import PooledRuntime
from testbed.pool.group import Group, SharedResources
from testbed.pool.settings import PoolSettings
from testbed.system.daemon import kill_child_processes, stop_with_parent
from testbed.util.constants import MAX_LOCAL_INVOKERS

OWNER_LABEL = "pool"  # It takes the place of an invoker's name in the containers' labels.
LAST_LAUNCH_TIMEOUT_S = 10
# Past this, what a function prints is dropped, since its invoker is frozen.
MAX_UNSENT_BYTES = 2**24


async def serve(settings: PoolSettings, stop: asyncio.Event) -> None:
    stop_with_parent(stop)
    pool = Pool(settings)
    server = await asyncio.get_running_loop().create_server(
        lambda: ClientLink(pool, settings.token),
        sock=socket.socket(fileno=settings.listening_fd),
        backlog=2 * MAX_LOCAL_INVOKERS,
    )
    gc.freeze()
    await stop.wait()
    server.close()
    kill_child_processes()
    await pool.remove_containers()


class Pool:
    """Holds every group, and the link to the scheduler."""

    def __init__(self, settings: PoolSettings) -> None:
        setup = settings.engine
        engine = DockerEngine(setup, settings.testbed_id, OWNER_LABEL)
        self.shared = SharedResources(
            engine=engine,
            images=ImageCache(engine, setup.image),
            launch_semaphore=asyncio.Semaphore(setup.info.cores),
            launch_timeout_s=setup.timeout_s,
            report_usage=self._report_usage,
        )
        self.scheduler: ClientLink | None = None
        self._groups: dict[object, Group] = {}

    def group(self, spec: ContainerSpec) -> Group:
        if spec.key not in self._groups:
            self._groups[spec.key] = Group(spec, self.shared)
        return self._groups[spec.key]

    async def remove_containers(self) -> None:
        self.shared.is_stopping = True
        if self.shared.tasks:  # A launch that is under way would otherwise leave its container.
            await asyncio.wait(self.shared.tasks, timeout=LAST_LAUNCH_TIMEOUT_S)
        with suppress(EngineError):  # `testbed down` tries again, and reports the error.
            self.shared.engine.remove_orphans()

    def _report_usage(self) -> None:
        if self.scheduler is not None:
            self.scheduler.send(self.shared.usage)


class ClientLink(Channel[messages.ToPool]):
    """Holds one client's connection, and the runtimes that the client has asked for."""

    def __init__(self, pool: Pool, token: str) -> None:
        super().__init__(messages.ToPool)
        self._pool = pool
        self._token = token
        self._is_trusted = False
        self._runtimes: dict[int, tuple[Group, PooledRuntime]] = {}  # by the client's number

    def message_received(self, message: messages.ToPool) -> None:
        if not self._is_trusted:
            self._check_hello(message)
            return
        match message:
            case messages.Input(number, data):
                runtime = self._find_runtime(number)
                if runtime and runtime.container:
                    runtime.container.write(runtime, data)
            case messages.Signal(number, signal_number):
                runtime = self._find_runtime(number)
                if runtime and runtime.container:
                    runtime.container.signal(runtime, signal_number)
            case messages.Start(number, spec):
                group = self._pool.group(spec)
                runtime = PooledRuntime(number, self._tell_invoker)
                self._runtimes[number] = (group, runtime)
                group.add(runtime)
            case messages.Reserve():
                self._pool.scheduler = self
                self._pool.shared.run_in_background(self._reserve(message))
            case messages.Release(spec):
                self._pool.group(spec).release()

    def connection_lost(self, error: Exception | None) -> None:
        for group, runtime in self._runtimes.values():
            if runtime.container:
                runtime.container.signal(runtime, signal.SIGKILL)
            else:
                group.withdraw(runtime)

    def _check_hello(self, hello: messages.ToPool) -> None:
        token = hello.token if isinstance(hello, messages.Hello) else ""
        if not hmac.compare_digest(token.encode(), self._token.encode()):
            raise ProtocolError("the peer does not have this testbed's token")
        self._is_trusted = True

    def _find_runtime(self, number: int) -> PooledRuntime | None:
        """Return None for a runtime that exited while the message was on its way."""
        return self._runtimes[number][1] if number in self._runtimes else None

    def _tell_invoker(self, message: messages.PoolToInvoker) -> None:
        if isinstance(message, messages.Exited | messages.StartFailed):
            del self._runtimes[message.runtime]
        is_log = isinstance(message, messages.Output) and message.is_log
        if not is_log or self.transport.get_write_buffer_size() < MAX_UNSENT_BYTES:
            self.send(message)

    async def _reserve(self, request: messages.Reserve) -> None:
        group = self._pool.group(request.spec)
        build_error = await group.reserve(request.runtimes, request.only_grows)
        self.send(messages.Reserved(request.reservation, build_error))
