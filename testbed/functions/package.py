"""A function's code and settings, and what makes them valid."""

import re
from functools import cached_property
from hashlib import sha256
from math import ceil

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from testbed.functions.code import Code, Layout
from testbed.functions.entry import (
    PYTHON_ENTRY,
    check_has_entry,
    check_python_entry,
    detect_runtime,
    runtime_of_command,
)
from testbed.functions.handlers import check_handler, missing_module_error, runtime_of_handler
from testbed.functions.protocols import (
    BOOTSTRAP,
    MAX_CONCURRENCY,
    MAX_PORT,
    CallProtocol,
    check_command,
    check_routes,
)
from testbed.functions.recipe import (
    DEBUGGER,
    NO_RUNTIME,
    Recipe,
    allows_additions,
    find_requirement_files,
    lists_any,
    with_aws_sdk,
    with_debugger,
)
from testbed.functions.runtimes import PYTHON
from testbed.functions.timers import check_timer
from testbed.functions.triggers import TIMER, check_trigger
from testbed.functions.variables import check_variables
from testbed.scheduling.core.specs import (
    DEFAULT_NETWORK,
    FunctionSpec,
    Requirements,
    init_timeout_for,
)
from testbed.util.errors import BadInputError
from testbed.util.quantities import Duration, Size

NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
IMAGE_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/@-]{0,511}")
PORT_PATTERN = re.compile(r"[1-9][0-9]{0,4}")
PYTHON_VERSION_PATTERN = re.compile(r"3\.([89]|[1-9][0-9])(\.[0-9]{1,3})?")

DEFAULT_MEMORY = Size.parse("256Mi")
DEFAULT_TIMEOUT = Duration.parse("60s")
NO_NETWORK = "none"

MIN_MEMORY = Size.parse("16Mi")  # the runtime itself takes about half of this
MAX_MEMORY = Size.parse("1Ti")
MAX_TIMEOUT = Duration.parse("24h")
MAX_RESERVED_CONCURRENCY = 10**6
MAX_MIN_CONTAINERS = 10_000
MAX_KEEP_ALIVE = Duration.parse("8760h")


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
            return not self.handler or self.is_whole_image or self._has_bootstrap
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
    def _has_bootstrap(self) -> bool:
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

    def check(self) -> None:
        """Raises `BadInputError` for any problem that shows without running the function."""
        check_name("function", self.name)
        self._check_limits()
        self._check_provisioning()
        check_timer(self.name, self.every_s, self.cron)
        if self.stated_trigger is not UNSET:
            check_trigger(self.stated_trigger)
        self.code.check(self.name)
        check_routes(self.routes)
        self._check_settings_suit_protocol()
        if self.uses_relay:
            self._check_program()
        else:
            self._check_entry()
        check_variables(self.env)
        self._check_base_image()
        if self.debug_port is not None:
            self._check_debugging(self.debug_port)

    def _check_settings_suit_protocol(self) -> None:
        is_server = self.protocol is CallProtocol.HTTP
        if self.handler:
            check_handler(self.name, self.handler, self.uses_relay)
        if self.handler and is_server:
            raise BadInputError(f"{self.name} is a web server, which has a command and no handler")
        if self.command and not self.uses_relay:
            raise BadInputError(f"{self.name} has a command, so its protocol is http or lambda")
        if self.container_port is not None and not is_server:
            raise BadInputError(f"{self.name} has a container port, so its protocol is http")
        if self.concurrency > 1 and self.uses_relay and not is_server:
            raise BadInputError(
                f"{self.name} is a Lambda custom runtime, which asks for one call at a time; "
                "its concurrency must be 1"
            )

    def _check_port(self) -> None:
        variable = self.env.get("PORT")
        if variable is not None and (variable != str(self.fixed_port) or int(variable) > MAX_PORT):
            raise BadInputError(
                f"{self.name}'s variable PORT is no port, or not its container port; leave it out"
            )
        if self.fixed_port and self.shares_network:
            raise BadInputError(
                f"{self.name}'s containers cannot all have port {self.fixed_port} on the network "
                f"{self.network}; let it listen on $PORT, or use the network bridge"
            )

    def _check_program(self) -> None:
        if self.protocol is CallProtocol.HTTP:
            self._check_port()
        if self.command:
            check_command(self.command)
        elif self.is_whole_image:
            return
        elif self.protocol is CallProtocol.HTTP:
            raise BadInputError(
                f"{self.name} needs the command that starts its server, such as "
                "--command 'uvicorn app:app --port $PORT'"
            )
        elif not self._has_bootstrap:
            raise BadInputError(
                f"{self.name} needs a handler, such as --handler app.handler, or a file named "
                f"{BOOTSTRAP}"
            )

    def _check_entry(self) -> None:
        files = self.code.reachable_files
        if self.is_whole_image:
            raise BadInputError(
                f"{self.name} has an image and no code; give its code, or --protocol http for an "
                "image that serves on $PORT, or --protocol lambda for a Lambda image"
            )
        if self.handler:
            if runtime_of_handler(self.handler, files) is None:
                raise missing_module_error(self.name, self.handler, files)
            return
        check_has_entry(self.name, files)
        if PYTHON_ENTRY in files:
            uses_our_python = not self.image and not self.python
            check_python_entry(self.name, files[PYTHON_ENTRY], uses_our_python)

    def _check_limits(self) -> None:
        if not MIN_MEMORY <= self.memory <= MAX_MEMORY:
            raise BadInputError(f"{self.name} needs memory between {MIN_MEMORY} and {MAX_MEMORY}")
        if not 0 < self.timeout_s <= MAX_TIMEOUT:
            raise BadInputError(f"{self.name} needs a timeout above zero, and at most 24h")
        if not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise BadInputError(f"{self.name} needs a concurrency from 1 to {MAX_CONCURRENCY:,}")
        if not 0 <= (self.reserved_concurrency or 0) <= MAX_RESERVED_CONCURRENCY:
            raise BadInputError(
                f"{self.name} needs a reserved concurrency from 0 to {MAX_RESERVED_CONCURRENCY:,}"
            )
        if self.container_port is not None and not 1 <= self.container_port <= MAX_PORT:
            raise BadInputError(f"{self.name} needs a container port from 1 to {MAX_PORT}")

    def _check_provisioning(self) -> None:
        name = self.name
        if not 0 <= self.min_containers <= MAX_MIN_CONTAINERS:
            raise BadInputError(f"{name} needs min_containers from 0 to {MAX_MIN_CONTAINERS:,}")
        if self.min_containers > (self.needs.max_containers or MAX_MIN_CONTAINERS):
            raise BadInputError(f"{name}'s min_containers is over its max_containers")
        reserved = self.reserved_concurrency
        if reserved is not None and self.min_containers > ceil(reserved / self.concurrency):
            raise BadInputError(
                f"{name}'s min_containers is more than a reserved concurrency of {reserved} uses"
            )
        if not 0 <= (self.keep_alive_s or 0) <= MAX_KEEP_ALIVE:
            raise BadInputError(f"{name} needs a keep-alive from 0s to {MAX_KEEP_ALIVE}")

    def _check_debugging(self, port: int) -> None:
        name = self.name
        if not 1 <= port <= MAX_PORT:
            raise BadInputError(f"{name} needs a debug port from 1 to {MAX_PORT}")
        if self.uses_relay:
            raise BadInputError(
                f"{name} is a program of its own, in which testbed cannot start a debugger; deploy "
                "it with --network host, and start the debugger in its command"
            )
        if self.network == NO_NETWORK or self.network.startswith("container:"):
            raise BadInputError(
                f"no debugger could reach {name} on the network {self.network}; use bridge or host"
            )
        if self.min_containers != 1 or self.needs.max_containers != 1:
            raise BadInputError(
                f"{name} has a debug port, so min_containers and max_containers are 1"
            )
        requirements = find_requirement_files(self.code.reachable_files)
        can_install = allows_additions(requirements) or lists_any(requirements, [DEBUGGER])
        if self.recipe.runtime == PYTHON and not can_install:
            raise BadInputError(
                f"{name}'s requirements have hashes or --no-index, so list {DEBUGGER} among them"
            )

    def _check_base_image(self) -> None:
        if self.image and not IMAGE_PATTERN.fullmatch(self.image):
            raise BadInputError(f"{self.image!r} is not an image's name, like python:3.12-slim")
        if self.python and not PYTHON_VERSION_PATTERN.fullmatch(self.python):
            raise BadInputError(f"{self.python!r} is not a Python version from 3.8 on, like 3.12")
        if self.python and self.image:
            raise BadInputError("an image has its own Python; choose the image or the version")
        if self.python and self.recipe.runtime != PYTHON:
            raise BadInputError(f"{self.name} is not in Python; an image chooses its version")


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
