"""Engines are what runs an invoker's containers: Docker, or plain processes.

An `Engine` builds images and makes sandboxes, and a `Sandbox` is one container. Both protocols are
below. To add an engine, implement them in a new module and list it in `ENGINES`. `process` is the
shorter example.

`pooled` is no engine of its own. It takes Docker's place in an invoker that emulates a platform.
"""

from collections.abc import Callable, Collection
from pkgutil import resolve_name
from typing import Protocol, cast

from msgspec import Struct

from testbed.api.status import EngineInfo
from testbed.functions.package import Package
from testbed.functions.recipe import Recipe
from testbed.invoker.dockerd.endpoint import Endpoint, TlsFiles
from testbed.invoker.dockerd.traits import Traits

# The classes are given by name, so that an invoker imports only the engine that it uses.
ENGINES = {
    "docker": "testbed.invoker.engines.docker:DockerEngine",
    "process": "testbed.invoker.engines.process:ProcessEngine",
}
PIDS_LIMIT = 256  # processes and threads in an isolated sandbox


class EngineError(Exception):
    """An operation of the engine failed."""


class EngineSetup(Struct, frozen=True):
    """The result of `Engine.prepare`, which lets other processes use the engine at once."""

    info: EngineInfo
    image: str = ""  # the image of the default recipe
    api_version: str = ""
    base: str = ""  # the image that `image` is built on
    timeout_s: float = 60.0  # for one operation
    tls: TlsFiles | None = None
    traits: Traits = Traits()

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.info.endpoint, self.tls)


class ExitStatus(Struct):
    code: int
    out_of_memory: bool


class SandboxListener(Protocol):
    """Receives a sandbox's output."""

    def stdout_received(self, data: bytes) -> None: ...
    def stderr_received(self, data: bytes) -> None: ...

    def closed(self) -> None:
        """The output has closed, so the runtime has exited."""


class Sandbox(Protocol):
    """One container with a runtime in it. Each coroutine can raise `EngineError`."""

    id: str  # the engine's id for the container, set by `start`
    is_isolated: bool  # It has its own files and network, and limits on memory and processes.

    async def start(self, image: str) -> None: ...

    def write(self, data: bytes) -> None:
        """Write to the runtime's standard input."""

    async def limit_memory(self, memory: int) -> None: ...
    async def pause(self) -> None: ...
    async def resume(self) -> None: ...
    async def kill(self) -> None: ...

    async def wait(self) -> ExitStatus:
        """Find out how the runtime exited. This is called after its output has closed."""

    async def remove(self) -> None:
        """Leave nothing behind, however far `start` got."""


class SandboxProvider(Protocol):
    """Builds images and makes sandboxes for one invoker of one testbed."""

    def build(self, recipe: Recipe, announce: Callable[[str], None]) -> str:
        """Return an image for `Sandbox.start`. This blocks, and can raise `UserFacingError`."""

    async def image_size(self, image: str) -> int:
        """Return the size in bytes."""

    def sandbox(self, name: str, package: Package, listener: SandboxListener) -> Sandbox:
        """Return a sandbox that has not started yet."""

    async def remove_leftovers(self) -> None:
        """Remove what a killed invoker of the same name left. This runs before any `sandbox`."""


class Engine(SandboxProvider, Protocol):
    """A provider that a user can choose, and that `up` and `down` prepare and clear."""

    def __init__(self, setup: EngineSetup, testbed_id: str, invoker: str = "") -> None: ...

    @staticmethod
    def prepare(announce: Callable[[str], None]) -> EngineSetup:
        """Find the engine and build the default image. `announce` is told of each slow step."""

    def remove_orphans(self, list_live_invokers: Callable[[], Collection[str]] = tuple) -> None:
        """Remove this testbed's containers, except those of live invokers.

        The containers must be listed before the invokers are. Otherwise an invoker that joined in
        between would lose its containers.
        """


def engine_class(kind: str) -> type[Engine]:
    return cast(type[Engine], resolve_name(ENGINES[kind]))
