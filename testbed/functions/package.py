"""A function's code and settings. `validation` says whether they are valid."""

import re
from functools import cached_property
from hashlib import sha256

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from testbed.functions.code import Code, Layout
from testbed.functions.entry import detect_runtime, runtime_of_command
from testbed.functions.handlers import runtime_of_handler
from testbed.functions.protocols import BOOTSTRAP, CallProtocol
from testbed.functions.recipe import (
    NO_RUNTIME,
    Recipe,
    find_requirement_files,
    with_aws_sdk,
    with_debugger,
)
from testbed.functions.runtimes import PYTHON
from testbed.functions.triggers import TIMER
from testbed.scheduling.core.specs import (
    DEFAULT_NETWORK,
    FunctionSpec,
    Requirements,
    init_timeout_for,
)
from testbed.util.errors import BadInputError
from testbed.util.quantities import Duration, Size

NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
PORT_PATTERN = re.compile(r"[1-9][0-9]{0,4}")

DEFAULT_MEMORY = Size.parse("256Mi")
DEFAULT_TIMEOUT = Duration.parse("60s")
NO_NETWORK = "none"

MIN_MEMORY = Size.parse("16Mi")  # The runtime itself takes about half of this.
MAX_MEMORY = Size.parse("1Ti")
MAX_TIMEOUT = Duration.parse("24h")


class ContainerSpec(msgspec.Struct, frozen=True):
    """What a Docker container is created with, and keeps."""

    function: str  # empty for a stem cell, and for a pooled container that functions share
    recipe: Recipe
    network: str
    memory: int
    runtimes_per_container: int = 1

    @property
    def is_shared(self) -> bool:
        return self.runtimes_per_container > 1

    @property
    def key(self) -> tuple[str, str, str, int]:
        return self.function, self.recipe.key, self.network, self.memory


class Package(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """Everything that `deploy` uploads. The core never sees the code, only the `spec()`."""

    name: str
    files: dict[str, bytes]  # by path, relative to the function's folder
    memory: int = int(DEFAULT_MEMORY)  # bytes, for each container
    timeout_s: float = float(DEFAULT_TIMEOUT)
    network: str = DEFAULT_NETWORK
    env: dict[str, str] = {}
    image: str = ""  # the base image, or "" for the runtime's default
    python: str = ""  # a version such as "3.12", or "" for the testbed's own
    needs: Requirements = Requirements()
    layout: Layout = Layout()
    protocol: CallProtocol = CallProtocol.TESTBED
    handler: str = ""  # MODULE.NAME, or "" for `main` in the entry file
    command: str = ""  # starts a web server or a custom runtime
    container_port: int | None = None  # for a server that ignores $PORT
    concurrency: int = 1  # how many calls one container runs at once
    reserved_concurrency: int | None = None  # calls at once in the cluster; more are throttled
    routes: list[str] = []  # the paths on the gateway that lead to it, as prefixes
    annotations: dict[str, str] = {}  # what another platform's API must give back as it got it
    min_containers: int = 0  # how many are kept ready, whether or not calls come
    keep_alive_s: float | None = None  # for its idle containers, in place of the policy's choice
    every_s: float | None = None  # A timer calls it at this interval.
    cron: str = ""  # A timer calls it at these times.
    debug_port: int | None = None  # where a debugger can attach, on the engine's loopback
    stated_trigger: str | UnsetType = UNSET  # msgspec leaves an unset field out of its encoding.

    @property
    def is_stem_cell(self) -> bool:
        return not self.name

    @property
    def is_whole_image(self) -> bool:
        """Whether the function is its image, with no code added."""
        return bool(self.image) and not self.files

    @property
    def uses_relay(self) -> bool:
        """Whether the function is a program of its own, and not code for one of our runtimes."""
        if self.protocol is CallProtocol.LAMBDA:
            return not self.handler or self.is_whole_image or self.has_bootstrap
        return self.protocol is CallProtocol.HTTP

    @property
    def shares_network(self) -> bool:
        """Whether its containers all have the same ports, as the machine's or a container's."""
        return self.network == "host" or self.network.startswith("container:")

    @property
    def fixed_port(self) -> int | None:
        """The port that the user chose for a web server, by its setting or by its variable."""
        variable = self.env.get("PORT", "")
        return self.container_port or (int(variable) if PORT_PATTERN.fullmatch(variable) else None)

    @property
    def trigger(self) -> str:
        """What calls the function, or "" if that is not known."""
        has_timer = self.every_s is not None or bool(self.cron)
        return self.stated_trigger or (TIMER if has_timer else "")

    @property
    def code_bytes(self) -> int:
        return sum(map(len, self.files.values()))

    @property
    def init_timeout_s(self) -> float:
        return init_timeout_for(self.timeout_s)

    @property
    def has_bootstrap(self) -> bool:
        return bool(self.command) or BOOTSTRAP in self.code.reachable_files

    @cached_property
    def code(self) -> Code:
        return Code(self.files, self.layout)

    @cached_property
    def recipe(self) -> Recipe:
        files = self.code.reachable_files
        runtime = self._choose_runtime()
        requirements = find_requirement_files(files) if runtime == PYTHON else {}
        if runtime == PYTHON and self.protocol is CallProtocol.LAMBDA and not self.uses_relay:
            requirements = with_aws_sdk(requirements, files)
        if runtime == PYTHON and self.debug_port is not None:
            requirements = with_debugger(requirements)
        if self.uses_relay and self.image and not requirements:
            runtime = NO_RUNTIME
        return Recipe(
            runtime, self.image, self.python, requirements, self.uses_relay, self.is_whole_image
        )

    def _choose_runtime(self) -> str:
        files = self.code.reachable_files
        of_handler = runtime_of_handler(self.handler, files) if self.handler else None
        if of_handler:
            return of_handler
        if self.uses_relay:
            return runtime_of_command(self.command, files)
        return detect_runtime(files)

    @property
    def container_spec(self) -> ContainerSpec:
        return ContainerSpec(self.name, self.recipe, self.network, self.memory)

    def spec(self) -> FunctionSpec:
        # Only a policy reads the trigger, so it is no part of the revision.
        content = replace(self, stated_trigger=UNSET)
        revision = sha256(msgspec.msgpack.encode(content, order="sorted")).hexdigest()
        return FunctionSpec(
            self.name,
            revision,
            self.memory,
            self.timeout_s,
            self.network,
            self.recipe.key,
            self.needs,
            self.image,
            self.concurrency,
            self.reserved_concurrency,
            self.min_containers,
            self.keep_alive_s,
            self.debug_port is not None,
            trigger=self.trigger,
        )


class StemCellPackage(Package, frozen=True, dict=True):
    """What a stem cell is made from: a recipe, and no function."""

    stem_recipe: Recipe = Recipe()

    @cached_property
    def recipe(self) -> Recipe:
        return self.stem_recipe


def check_name(kind: str, name: str) -> None:
    if not NAME_PATTERN.fullmatch(name):
        raise BadInputError(
            f"{name!r} is not a valid {kind} name: use up to 63 letters, digits, '-', '_' and '.',"
            " starting with a letter or digit"
        )
