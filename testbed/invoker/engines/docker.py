"""The engine that runs each sandbox as a Docker container."""

import asyncio
import socket
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from struct import Struct
from typing import Any, TypeVar

from docker import APIClient
from docker.errors import APIError, NotFound
from docker.types import HostConfig, LogConfig
from docker.utils import convert_port_bindings
from msgspec.structs import replace

from testbed.api.link.frames import FrameReader
from testbed.functions.package import MAX_MEMORY, NO_NETWORK, ContainerSpec, Package
from testbed.functions.recipe import Recipe
from testbed.invoker.dockerd.attachment import attach
from testbed.invoker.dockerd.client import DOCKER_ERRORS, connect, describe_error
from testbed.invoker.dockerd.networking import extra_hosts, network_mode
from testbed.invoker.dockerd.traits import DOCKER_DESKTOP, shortcomings
from testbed.invoker.engines import (
    PIDS_LIMIT,
    EngineError,
    EngineSetup,
    ExitStatus,
    SandboxListener,
)
from testbed.invoker.engines.docker_daemon import find_daemon
from testbed.invoker.heap import heap_variables
from testbed.invoker.images.build import BuiltImage, ImageBuilder
from testbed.util.constants import LOOPBACK
from testbed.util.errors import UnavailableError

TESTBED_LABEL = "testbed.id"
INVOKER_LABEL = "testbed.invoker"
FUNCTION_LABEL = "testbed.function"
DEBUG_PORT_LABEL = "testbed.debug-port"
THREADS = 16

# Docker sends a container's two output streams over one socket, in frames with this header.
STREAM_HEADER = Struct(">BxxxI")
STDOUT_STREAM = 1
MAX_STREAM_FRAME_BYTES = 2**24

SIGKILL_EXIT_CODE = 137
EXIT_TIMEOUT_S = 5
# The daemon can learn of an exit a moment before it learns that memory was the cause.
OUT_OF_MEMORY_CHECK_DELAYS_S = (0, 0.1)
# A create whose caller gave up, or was killed, can still make its container minutes later.
STRAY_CHECK_DELAYS_S = (1, 2, 4, 8, 16, 32, 64, 128, 256)
STALE_PAUSE_STATES = ("is not paused", "is already paused")
# Podman gives up on removing a container that exits by itself just then.
EXITED_DURING_REMOVAL = "container state improper"
PAUSE_ATTEMPTS = 20
PAUSE_RETRY_DELAY_S = 0.25

T = TypeVar("T")


class DockerEngine:
    """Holds the threads that talk to the daemon, and the names of this invoker's containers.

    A stray is a container that has this invoker's labels, but belongs to no sandbox.
    """

    def __init__(self, setup: EngineSetup, testbed_id: str, invoker: str = "") -> None:
        self.names_in_use: set[str] = set()
        self.setup = setup
        self._testbed_id = testbed_id
        self._invoker = invoker
        self._labels = {TESTBED_LABEL: testbed_id, INVOKER_LABEL: invoker}
        self._threads = ThreadPoolExecutor(THREADS)
        self._has_built = False
        self._stray_watch: asyncio.Task[None] | None = None

    @staticmethod
    def prepare(announce: Callable[[str], None]) -> EngineSetup:
        api, setup = find_daemon()
        for shortcoming in shortcomings(setup.traits):
            announce(f"warning: {shortcoming}")
        with api:
            built = _build_image(ImageBuilder(api, setup.traits, Recipe(), {}, announce))
            if setup.traits.product == DOCKER_DESKTOP:
                _wake(api, built.image)
        return replace(setup, image=built.image, base=built.base)

    def build(self, recipe: Recipe, announce: Callable[[str], None]) -> str:
        self._has_built = True
        with connect(self.setup.endpoint, self.setup.api_version) as api:
            builder = ImageBuilder(api, self.setup.traits, recipe, self._labels, announce)
            return _build_image(builder).image

    async def image_size(self, image: str) -> int:
        """Add up the unpacked layers. An image's own `Size` means something else in each store."""
        layers = await self.request(lambda api: api.history(image))  # type: ignore[no-untyped-call]
        return sum(layer["Size"] for layer in layers)

    def sandbox(self, name: str, package: Package, listener: SandboxListener) -> "DockerSandbox":
        options = self.container_options(name, package.container_spec)
        if package.debug_port is not None:
            options["labels"][DEBUG_PORT_LABEL] = str(package.debug_port)
            if not package.shares_network:
                options["ports"] = [package.debug_port]
                binding = {f"{package.debug_port}/tcp": (LOOPBACK, package.debug_port)}
                options["host_config"]["PortBindings"] = convert_port_bindings(binding)
        return DockerSandbox(self, options, listener)

    def container_options(self, name: str, spec: ContainerSpec) -> dict[str, Any]:
        """Return the arguments for docker-py's `create_container`."""
        mode = network_mode(spec.network, self.setup.traits)
        # A whole image may expect what `docker run` gives it, as nginx does to change its user.
        is_confined = not spec.recipe.is_whole_image
        return {
            "name": f"testbed-{self._testbed_id}-{self._invoker}-{name}",
            "labels": {**self._labels, FUNCTION_LABEL: spec.function},
            "stdin_open": True,
            "environment": heap_variables(spec),
            "network_disabled": mode is None,
            "host_config": HostConfig(
                self.setup.api_version,
                network_mode=mode,
                mem_limit=spec.memory,
                memswap_limit=spec.memory,
                shm_size=int(MAX_MEMORY),  # Shared memory counts against the memory limit.
                init=True,  # It reaps orphans, which would otherwise use up PIDS_LIMIT.
                pids_limit=PIDS_LIMIT,
                cap_drop=["ALL"] if is_confined else ["NET_RAW"],
                security_opt=["no-new-privileges"],
                read_only=is_confined,
                tmpfs={"/tmp": "rw,exec,nosuid,nodev,mode=1777"},
                log_config=LogConfig(type="none"),  # A log would write every result to disk.
            ),
        }

    def containers(self) -> list[dict[str, Any]]:
        """List this testbed's containers, of every invoker and in every state."""
        filters = {"label": f"{TESTBED_LABEL}={self._testbed_id}"}
        return list(self._request_blocking(lambda api: api.containers(all=True, filters=filters)))

    def remove_orphans(self, list_live_invokers: Callable[[], Collection[str]] = tuple) -> None:
        containers = self.containers()
        live_invokers = list_live_invokers()
        orphans = [
            container["Id"]
            for container in containers
            if container["Labels"].get(INVOKER_LABEL) not in live_invokers
        ]
        removals = self._threads.map(self._remove_orphan, orphans)
        list(removals)  # This waits for them, and raises the first error.

    async def remove_leftovers(self) -> None:
        self.watch_for_strays()
        await self._remove_strays()

    def abandon(self, docker_name: str) -> None:
        """Give up on a container that could not be removed, and leave it to the stray watch."""
        self.names_in_use.discard(docker_name)
        self.watch_for_strays()

    def watch_for_strays(self) -> None:
        """Remove strays at growing intervals, for the next several minutes."""

        async def watch() -> None:
            for delay_s in STRAY_CHECK_DELAYS_S:
                await asyncio.sleep(delay_s)
                await self._remove_strays()

        if self._stray_watch is not None:
            self._stray_watch.cancel()
        self._stray_watch = asyncio.create_task(watch())

    async def request(self, operation: Callable[[APIClient], T]) -> T:
        """Run an operation on a thread, because docker-py blocks."""
        return await asyncio.wrap_future(self._threads.submit(self._request_blocking, operation))

    def _request_blocking(self, operation: Callable[[APIClient], T]) -> T:
        # Each operation gets a new client, so that an idle invoker holds no socket.
        setup = self.setup
        try:
            with connect(setup.endpoint, setup.api_version, setup.timeout_s) as api:
                return operation(api)
        except DOCKER_ERRORS as error:
            raise EngineError(describe_error(error)) from None

    async def _remove_strays(self) -> None:
        filters = {"label": [f"{key}={value}" for key, value in self._labels.items()]}
        loop = asyncio.get_running_loop()
        with suppress(EngineError):  # The watch tries again.
            containers = await self.request(lambda api: api.containers(all=True, filters=filters))
            removals = [
                loop.run_in_executor(self._threads, self._remove_orphan, container["Id"])
                for container in containers
                if self._is_stray(container)
            ]
            await asyncio.gather(*removals)

    def _is_stray(self, container: dict[str, Any]) -> bool:
        names = [name.lstrip("/") for name in container["Names"] or []]
        if not self.names_in_use.isdisjoint(names):
            return False
        may_be_running_pip = self._has_built and FUNCTION_LABEL not in container["Labels"]
        return not may_be_running_pip

    def _remove_orphan(self, container_id: str) -> None:
        self._request_blocking(lambda api: _remove_or_await_removal(api, container_id))


class DockerSandbox(asyncio.Protocol):
    """Holds one container's id, and the socket that is attached to its standard streams."""

    is_isolated = True

    def __init__(
        self, engine: DockerEngine, options: dict[str, Any], listener: SandboxListener
    ) -> None:
        self.id = ""
        self._engine = engine
        self._options = options
        self._name: str = options["name"]
        self._listener = listener
        self._frames = FrameReader(MAX_STREAM_FRAME_BYTES, STREAM_HEADER)
        self._transport: asyncio.Transport | None = None

    async def start(self, image: str) -> None:
        self._engine.names_in_use.add(self._name)
        try:
            stdio = await self._engine.request(lambda api: self._create_and_connect(api, image))
        except EngineError:
            self._engine.watch_for_strays()
            raise
        # Attach before starting, so that none of the runtime's output is missed.
        await self._attach(stdio)
        await self._engine.request(lambda api: api.start(self.id))

    def write(self, data: bytes) -> None:
        assert self._transport is not None
        self._transport.write(data)

    async def limit_memory(self, memory: int) -> None:
        if not self._engine.setup.traits.can_limit_memory:
            return
        await self._engine.request(
            lambda api: api.update_container(self.id, mem_limit=memory, memswap_limit=memory)
        )

    async def pause(self) -> None:
        await self._change_pause_state(lambda api: api.pause(self.id))

    async def resume(self) -> None:
        await self._change_pause_state(lambda api: api.unpause(self.id))

    async def kill(self) -> None:
        await self._engine.request(lambda api: api.kill(self.id))

    async def wait(self) -> ExitStatus:
        reply = await self._engine.request(lambda api: api.wait(self.id, timeout=EXIT_TIMEOUT_S))
        code = reply["StatusCode"]
        out_of_memory = code == SIGKILL_EXIT_CODE and await self._was_killed_for_memory()
        return ExitStatus(code, out_of_memory)

    async def remove(self) -> None:
        # Remove by name, since a create that timed out may have made a container of unknown id.
        await self._engine.request(lambda api: remove_container(api, self._name))
        self._engine.names_in_use.discard(self._name)
        if self._transport is not None:
            self._transport.abort()

    def data_received(self, data: bytes) -> None:
        for stream, payload in self._frames.feed(data):
            if stream == STDOUT_STREAM:
                self._listener.stdout_received(payload)
            else:
                self._listener.stderr_received(payload)

    def connection_lost(self, error: Exception | None) -> None:
        self._listener.closed()

    async def _change_pause_state(self, operation: Callable[[APIClient], object]) -> None:
        """A busy daemon notes a pause or a resume late, and until then refuses the next one."""
        if not self._engine.setup.traits.can_pause:
            return
        for attempts_left in reversed(range(PAUSE_ATTEMPTS)):
            try:
                await self._engine.request(operation)
                return
            except EngineError as error:
                has_exited = self._transport is not None and self._transport.is_closing()
                if has_exited or not attempts_left or not str(error).endswith(STALE_PAUSE_STATES):
                    raise
            await asyncio.sleep(PAUSE_RETRY_DELAY_S)

    def _create_and_connect(self, api: APIClient, image: str) -> socket.socket:
        setup = self._engine.setup
        host_config = self._options["host_config"]
        mode = None if self._options["network_disabled"] else host_config["NetworkMode"]
        if mode == NO_NETWORK and "ports" in self._options:
            raise EngineError("it has no bridge for a debug port; deploy with --network host")
        host_config["ExtraHosts"] = extra_hosts(api, mode, setup.traits)
        if DEBUG_PORT_LABEL in self._options["labels"]:
            _free_debug_port(api, self._options["labels"])
        self.id = api.create_container(image, **self._options)["Id"]
        return setup.endpoint.open_socket(setup.timeout_s)

    async def _attach(self, stdio: socket.socket) -> None:
        setup = self._engine.setup
        attaching = attach(stdio, setup.endpoint, setup.api_version, self.id, self)
        try:
            self._transport = await asyncio.wait_for(attaching, setup.timeout_s)
        except OSError as error:
            cause = str(error) or "timed out"
            raise EngineError(f"cannot attach to the container: {cause}") from None

    async def _was_killed_for_memory(self) -> bool:
        for delay_s in OUT_OF_MEMORY_CHECK_DELAYS_S:
            await asyncio.sleep(delay_s)
            details = await self._engine.request(lambda api: api.inspect_container(self.id))
            if details["State"]["OOMKilled"]:
                return True
        return False


def remove_container(api: APIClient, container: str) -> None:
    with suppress(NotFound):
        try:
            api.remove_container(container, force=True, v=True)
        except APIError as error:
            if not describe_error(error).endswith(EXITED_DURING_REMOVAL):
                raise
            api.remove_container(container, force=True, v=True)


def _free_debug_port(api: APIClient, labels: dict[str, str]) -> None:
    """The old code's container may still have the port, while another invoker removes it."""
    same_port = [f"{key}={labels[key]}" for key in (TESTBED_LABEL, DEBUG_PORT_LABEL)]
    for container in api.containers(all=True, filters={"label": same_port}):
        _remove_or_await_removal(api, container["Id"])


def _remove_or_await_removal(api: APIClient, container: str) -> None:
    try:
        remove_container(api, container)
    except APIError as error:
        if error.status_code != HTTPStatus.CONFLICT:
            raise
        # Another invoker is removing the container already.
        with suppress(NotFound):
            api.wait(container, timeout=api.timeout, condition="removed")


def _build_image(builder: ImageBuilder) -> BuiltImage:
    try:
        return builder.build()
    except DOCKER_ERRORS as error:
        raise UnavailableError(
            f"cannot make the runtime's image: {describe_error(error)}\n{builder.failure_advice()}"
        ) from None


def _wake(api: APIClient, image: str) -> None:
    """An idle Docker Desktop stops its VM. Starting it again must not count as a cold start."""
    with suppress(*DOCKER_ERRORS):  # The first real launch reports any fault.
        container = api.create_container(image, network_disabled=True)["Id"]
        try:
            api.start(container)
        finally:
            remove_container(api, container)
