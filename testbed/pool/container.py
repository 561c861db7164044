"""One pooled Docker container, and the protocol of the launcher that runs in it."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from struct import Struct

from testbed.api.link import pool_messages as messages
from testbed.api.link.frames import FrameReader, ProtocolError, frame
from testbed.functions.package import ContainerSpec
from testbed.functions.runtimes import runtimes
from testbed.invoker.engines import EngineError, ExitStatus
from testbed.invoker.engines.docker import SIGKILL_EXIT_CODE, DockerEngine, DockerSandbox
from testbed.invoker.images import relay_layer

# To the launcher. Every payload begins with RUNTIME_NUMBER.
START = ord("N")
INPUT = ord("I")  # bytes for the runtime's standard input
SIGNAL = ord("S")  # a signal's number, in one byte

# From the launcher
HELLO = ord("H")
OUTPUT = ord("O")  # bytes from the runtime's standard output
EXITED = ord("X")  # the exit status, in one byte

RUNTIME_NUMBER = Struct(">Q")
MAX_DATA_BYTES = 2**16  # in one frame
LAUNCHER_FOLDER = "/opt/testbed"

# A platform's hosts can begin a hundred launches at once, and two cores cannot fork that many in
# time. So a shared container has runtimes on standby: they have started, but have no function yet.
STANDBY_RUNTIMES = 16
# Those that are used are replaced slowly, once the launches pause, so that a burst has the CPU.
REFILL_AFTER_S = 1.0
REFILL_EVERY_S = 0.25

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class PooledRuntime:
    """A runtime that an invoker has asked for. It has no container until one is free."""

    client_number: int
    tell_client: Callable[[messages.PoolToInvoker], None]
    container: "PooledContainer | None" = None
    number: int = 0  # within its container


class PooledContainer:
    """Holds a container's sandbox, the runtimes that are in use, and those on standby."""

    def __init__(
        self,
        name: str,
        spec: ContainerSpec,
        engine: DockerEngine,
        on_change: Callable[[], None],
    ) -> None:
        self.image = ""
        self.runtimes: dict[int, PooledRuntime] = {}  # by number
        self.is_ready = False
        self.has_ended = False
        self._is_shared = spec.is_shared
        self._capacity = spec.runtimes_per_container
        self._standby: dict[int, bytes] = {}  # what each has written so far, by number
        self._refill_timer: asyncio.TimerHandle | None = None
        self._on_change = on_change
        self._numbers = count(1)
        self._frames = FrameReader(RUNTIME_NUMBER.size + MAX_DATA_BYTES)
        self._hello_or_exit = asyncio.Event()
        options = engine.container_options(name, spec)
        options["entrypoint"] = _launcher_command(spec)
        self.docker_name: str = options["name"]
        self._sandbox = DockerSandbox(engine, options, self)

    @property
    def free_slots(self) -> int:
        """A slot whose runtime is on standby counts as free."""
        return self._capacity - len(self.runtimes)

    @property
    def has_standby(self) -> bool:
        return bool(self._standby)

    async def start(self, image: str, timeout_s: float) -> None:
        self.image = image
        await self._sandbox.start(image)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._hello_or_exit.wait(), timeout_s)
        if self.has_ended or not self._hello_or_exit.is_set():
            raise EngineError("a pooled container's launcher did not start; see the pool's log")
        self.is_ready = True
        while self._lacks_standby():
            self._add_standby()

    async def remove(self) -> None:
        """Remove the container, and tell any runtime's invoker how the container ended."""
        if self._refill_timer is not None:
            self._refill_timer.cancel()
        status = ExitStatus(SIGKILL_EXIT_CODE, out_of_memory=False)
        if self.runtimes:
            with suppress(EngineError):
                status = await self._sandbox.wait()
        while self.runtimes:
            self._report_exit(next(iter(self.runtimes)), status)
        await self._sandbox.remove()

    def start_runtime(self, runtime: PooledRuntime) -> None:
        if not self._standby:
            self._add_standby()
        runtime.container = self
        runtime.number = min(self._standby)  # The oldest is the likeliest to have said hello.
        early_output = self._standby.pop(runtime.number)
        self.runtimes[runtime.number] = runtime
        runtime.tell_client(messages.Started(runtime.client_number, self._sandbox.id))
        if early_output:
            runtime.tell_client(messages.Output(runtime.client_number, early_output))
        self._schedule_refill(REFILL_AFTER_S)

    def write(self, runtime: PooledRuntime, data: bytes) -> None:
        for start in range(0, len(data), MAX_DATA_BYTES):
            self._send(INPUT, runtime.number, data[start : start + MAX_DATA_BYTES])

    def signal(self, runtime: PooledRuntime, signal_number: int) -> None:
        self._send(SIGNAL, runtime.number, bytes([signal_number]))

    # Runtimes on standby

    def _lacks_standby(self) -> bool:
        if not self._is_shared:
            return False
        return len(self._standby) < min(STANDBY_RUNTIMES, self.free_slots)

    def _add_standby(self) -> None:
        number = next(self._numbers)
        self._standby[number] = b""
        self._send(START, number, b"")

    def _schedule_refill(self, delay_s: float) -> None:
        if self._refill_timer is not None:
            self._refill_timer.cancel()
        self._refill_timer = asyncio.get_running_loop().call_later(delay_s, self._refill)

    def _refill(self) -> None:
        if self._lacks_standby():
            self._add_standby()
            self._schedule_refill(REFILL_EVERY_S)

    # Callbacks from the sandbox

    def stdout_received(self, data: bytes) -> None:
        try:
            for kind, payload in self._frames.feed(data):
                self._frame_received(kind, payload)
        except ProtocolError as error:  # A function can write to its launcher's output.
            logger.warning("%s broke the protocol: %s", self._sandbox.id, error)
            self.closed()

    def stderr_received(self, data: bytes) -> None:
        if self.runtimes and not self._is_shared:
            [runtime] = self.runtimes.values()
            runtime.tell_client(messages.Output(runtime.client_number, data, is_log=True))
        elif self._is_shared or not self.is_ready:
            logger.warning("%s: %s", self._sandbox.id, data.decode(errors="replace"))

    def closed(self) -> None:
        if not self.has_ended:
            self.has_ended = True
            self._hello_or_exit.set()
            self._on_change()

    def _frame_received(self, kind: int, payload: bytes) -> None:
        number = int.from_bytes(payload[: RUNTIME_NUMBER.size])
        body = payload[RUNTIME_NUMBER.size :]
        runtime = self.runtimes.get(number)
        if kind == HELLO:
            self._hello_or_exit.set()
        elif kind == OUTPUT and runtime:
            runtime.tell_client(messages.Output(runtime.client_number, body))
        elif kind == EXITED and runtime and body:
            self._report_exit(number, ExitStatus(body[0], out_of_memory=False))
            self._schedule_refill(REFILL_AFTER_S)
            self._on_change()
        elif kind == OUTPUT and number in self._standby:
            self._standby[number] += body
        elif kind == EXITED and number in self._standby:
            del self._standby[number]
        else:
            raise ProtocolError(f"a frame of kind {kind} came for runtime {number}")

    def _report_exit(self, number: int, status: ExitStatus) -> None:
        runtime = self.runtimes.pop(number)
        exited = messages.Exited(runtime.client_number, status.code, status.out_of_memory)
        runtime.tell_client(exited)

    def _send(self, kind: int, number: int, body: bytes) -> None:
        if not self.has_ended:
            self._sandbox.write(frame(kind, RUNTIME_NUMBER.pack(number) + body))


def _launcher_command(spec: ContainerSpec) -> list[str]:
    mode = "shared" if spec.is_shared else "exclusive"
    if spec.recipe.has_relay:
        return [*relay_layer.LAUNCHER_COMMAND, mode]
    runtime = runtimes()[spec.recipe.runtime]
    return [runtime.program, *runtime.arguments, f"{LAUNCHER_FOLDER}/{runtime.launcher}", mode]
