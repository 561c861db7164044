"""Drives one container from its creation to its removal, and reports what happens to it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from testbed.api.link.calls import ResponseHead
from testbed.api.link.frames import ProtocolError
from testbed.api.link.messages import Invoke, LogLines, Reply, ToScheduler, Tunnel
from testbed.functions.package import Package
from testbed.invoker.diagnosis import exit_failure, explain
from testbed.invoker.engines import EngineError, SandboxProvider
from testbed.invoker.environment import variables_for
from testbed.invoker.image_cache import ImageCache
from testbed.invoker.injected_delay import InjectedDelay
from testbed.invoker.output import OutputLog
from testbed.invoker.relay.session import RelaySession
from testbed.invoker.relay.web_server import WebServer
from testbed.invoker.runtime_protocol import RuntimeSession
from testbed.invoker.session import Session
from testbed.invoker.steps import Steps
from testbed.invoker.translation import needs_translation, to_caller, to_function
from testbed.scheduling.core import events
from testbed.scheduling.core.outcomes import ErrorKind, Failure

REMOVAL_RETRY_S = 1.0
SHUTDOWN_GRACE_S = 2.0

Report = Callable[[ToScheduler], None]

logger = logging.getLogger(__name__)


class ContainerProxy:
    """Holds one container's sandbox, its session with the runtime, and its queue of steps.

    It is to a container what a kubelet's pod worker is to a pod. A container whose package
    has no name is a stem cell.
    """

    def __init__(
        self,
        name: str,
        package: Package,
        engine: SandboxProvider,
        image_cache: ImageCache,
        injected_delay: InjectedDelay,
        report: Report,
    ) -> None:
        self._name = name
        self._package = package
        self._image_cache = image_cache
        self._injected_delay = injected_delay
        self._report = report
        self._image = ""
        self._sandbox = engine.sandbox(name, package, self)
        self._session: Session = self._open_session()
        self._log = OutputLog(self._report_log_lines)
        self._steps = Steps()
        self._running: dict[str, Invoke] = {}  # by request, as their callers made them
        self._latest_request = ""
        self._removal: asyncio.Task[None] | None = None
        self._output_closed = asyncio.Event()
        self._has_started = False
        self._is_paused = False
        self._has_replied = False
        self._has_reported_start = False
        self._is_ready = False  # The function has loaded.
        self._has_ended = False  # It has failed or is being removed, and takes no more calls.

    def _open_session(self) -> Session:
        if self._package.recipe.has_relay:
            return RelaySession(self._write, self, self._sandbox.is_isolated)
        return RuntimeSession(self._sandbox.write, self)

    # Commands from the scheduler

    def launch(self, recipe_key: str) -> None:
        self._enqueue(partial(self._start, recipe_key))

    def specialise(self, name: str, package: Package) -> None:
        """Turn a stem cell into a function's container, which then reports as `name`."""
        self._name = name
        self._package = package
        self._has_reported_start = False
        self._enqueue(self._load_into_stem_cell)

    def invoke(self, call: Invoke) -> None:
        self._steps.when_done(partial(self._send_call, call))

    def tunnel_to_function(self, connection: int, data: bytes) -> None:
        if not self._has_ended:
            self._session.tunnel_to_function(connection, data)

    def pause(self) -> None:
        self._is_paused = True
        self._enqueue(self._sandbox.pause)

    def resume(self) -> None:
        self._is_paused = False
        self._enqueue(self._sandbox.resume)

    def terminate(self) -> asyncio.Task[None] | None:
        """Take no more calls, and return the task that lets a healthy web server shut down."""
        is_idle = self._is_ready and not self._has_ended and not self._running
        self._has_ended = True
        session = self._session
        if is_idle and isinstance(session, RelaySession) and session.web_server:
            shut_down = partial(self._shut_down, session.web_server)
            return self._enqueue(shut_down, skip_delay=True)
        return None

    def remove(self) -> asyncio.Task[None]:
        """Return the task that removes the container. Asking again returns the same task."""
        self.terminate()
        if self._removal is None:
            self._removal = self._enqueue(self._remove)
        return self._removal

    def kill(self) -> None:
        """Kill the container as `docker kill` would. Nothing is reported until its output ends."""
        self._enqueue(self._sandbox.kill, skip_delay=True)

    # Callbacks from the sandbox

    def stdout_received(self, data: bytes) -> None:
        if self._has_ended:
            return
        try:
            self._session.data_received(data)
        except ProtocolError as error:
            message = f"{self._package.name} broke the protocol: {error}"
            self.failed(Failure(ErrorKind.CRASHED, message))

    def stderr_received(self, data: bytes) -> None:
        self._log.write(data)

    def closed(self) -> None:
        self._output_closed.set()
        if not self._has_ended:
            self._has_ended = True
            self._enqueue(self._report_exit, skip_delay=True)

    # Callbacks from the session. What a container says after it has ended is ignored.

    def booted(self) -> None:
        if not self._has_ended:
            self._report_start()
            self._send_code()

    def loaded(self) -> None:
        if not self._has_ended:
            self._is_ready = True
            self._report(events.ContainerReady(self._name))

    def replied(
        self,
        request: str,
        run_s: float,
        result: bytes,
        failure: Failure | None,
        http: ResponseHead | None = None,
    ) -> None:
        if self._has_ended:
            return
        self._has_replied = True
        reply = Reply(self._name, request, run_s, result, failure, http)
        call = self._running.pop(request)
        if needs_translation(call, self._package):
            reply = to_caller(reply, call, self._package)
        if reply.failure is not None:
            reply.failure = self._explain(reply.failure)
        self._report(reply)

    def tunnel_from_function(self, connection: int, data: bytes) -> None:
        if not self._has_ended:
            self._report(Tunnel(self._name, connection, data))

    def failed(self, failure: Failure) -> None:
        if not self._has_ended:
            self._fail(failure)

    # Messages to the container

    def _write(self, data: bytes) -> None:
        if not self._output_closed.is_set():  # A session's timer can outlive the container.
            self._sandbox.write(data)

    def _send_code(self) -> None:
        package = self._package
        if not package.is_stem_cell:
            variables = variables_for(package, self._name, self._sandbox.is_isolated)
            self._session.load(package, variables)

    def _send_call(self, call: Invoke) -> None:
        if self._has_ended:
            return  # The report of the failure tells the scheduler that this call never ran.
        self._log.begin_call()
        self._latest_request = call.request
        self._running[call.request] = call
        if needs_translation(call, self._package):
            call = to_function(call, self._package)
        self._session.call(call)

    # Steps

    def _enqueue(
        self, step: Callable[[], Awaitable[None]], skip_delay: bool = False
    ) -> asyncio.Task[None]:
        """Run `step` after all earlier steps, and after any delay that a fault injects."""

        async def run() -> None:
            if not skip_delay:
                await self._injected_delay.wait()
            try:
                await step()
            except Exception as error:  # No error may stop the removal that follows.
                is_expected = isinstance(error, EngineError)
                logger.warning("%s: %s", self._name, error, exc_info=not is_expected)
                self._fail(Failure(ErrorKind.CRASHED, f"the engine failed: {error}"))

        return self._steps.add(run)

    async def _start(self, recipe_key: str) -> None:
        self._image = await self._image_cache.get(recipe_key)
        await self._sandbox.start(self._image)
        self._has_started = True

    async def _load_into_stem_cell(self) -> None:
        current_image = await self._image_cache.get(self._package.recipe.key)
        if self._image != current_image:
            raise EngineError("its stem cell is of a base image that has been replaced")
        await self._sandbox.limit_memory(self._package.memory)
        if self._has_ended:  # The scheduler claimed the stem cell before it heard of the failure.
            raise EngineError("its stem cell had ended")
        self._report_start()
        self._send_code()

    async def _report_exit(self) -> None:
        status = await self._sandbox.wait()
        self._fail(exit_failure(status, self._package, self._log.tail()))

    async def _shut_down(self, server: WebServer) -> None:
        with suppress(EngineError, TimeoutError):  # The removal that follows kills it.
            if self._is_paused:
                await self._sandbox.resume()
            server.terminate()
            await asyncio.wait_for(self._output_closed.wait(), SHUTDOWN_GRACE_S)

    async def _remove(self) -> None:
        if self._has_started:  # It counts as a launch, even if its runtime never sent HELLO.
            self._report_start()
        while True:
            try:
                await self._sandbox.remove()
                break
            except EngineError as error:
                logger.warning("%s is not removed yet: %s", self._name, error)
                await asyncio.sleep(REMOVAL_RETRY_S)
        self._report(events.ContainerGone(self._name))

    # Reports to the scheduler

    def _report_start(self) -> None:
        if not self._has_reported_start:
            self._has_reported_start = True
            self._report(events.ContainerStarted(self._name, self._sandbox.id))

    def _report_log_lines(self, lines: list[str]) -> None:
        self._report(LogLines(self._package.name, self._name, lines, self._latest_request))

    def _fail(self, failure: Failure) -> None:
        self._has_ended = True
        self._log.flush()
        if failure.kind is ErrorKind.CRASHED and not self._is_ready:
            failure = Failure(ErrorKind.INIT_FAILED, failure.message)
        # A program that never takes any call would otherwise be launched again and again.
        undelivered = self._session.undelivered_requests() if self._has_replied else []
        running = [request for request in self._running if request not in undelivered]
        self._report(events.ContainerFailed(self._name, self._explain(failure), running))

    def _explain(self, failure: Failure) -> Failure:
        return explain(failure, self._package, self._log.tail(), self._sandbox.is_isolated)
