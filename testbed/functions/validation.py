"""The checks that a function must pass before it is deployed."""

import re
from math import ceil

from msgspec import UNSET

from testbed.functions.entry import PYTHON_ENTRY, check_has_entry, check_python_entry
from testbed.functions.handlers import check_handler, missing_module_error, runtime_of_handler
from testbed.functions.package import (
    MAX_MEMORY,
    MAX_TIMEOUT,
    MIN_MEMORY,
    NO_NETWORK,
    Package,
    check_name,
)
from testbed.functions.protocols import (
    BOOTSTRAP,
    MAX_CONCURRENCY,
    CallProtocol,
    check_command,
    check_routes,
)
from testbed.functions.recipe import DEBUGGER, allows_additions, find_requirement_files, lists_any
from testbed.functions.runtimes import PYTHON
from testbed.functions.timers import check_timer
from testbed.functions.triggers import check_trigger
from testbed.functions.variables import check_variables
from testbed.util.constants import MAX_PORT
from testbed.util.errors import BadInputError
from testbed.util.quantities import Duration

IMAGE_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/@-]{0,511}")
PYTHON_VERSION_PATTERN = re.compile(r"3\.([89]|[1-9][0-9])(\.[0-9]{1,3})?")
MAX_RESERVED_CONCURRENCY = 10**6
MAX_MIN_CONTAINERS = 10_000
MAX_KEEP_ALIVE = Duration.parse("8760h")


def check_package(package: Package) -> None:
    """Raises `BadInputError` for any problem that shows without running the function."""
    check_name("function", package.name)
    _check_limits(package)
    _check_provisioning(package)
    check_timer(package.name, package.every_s, package.cron)
    if package.stated_trigger is not UNSET:
        check_trigger(package.stated_trigger)
    package.code.check(package.name)
    check_routes(package.routes)
    _check_settings_suit_protocol(package)
    if package.uses_relay:
        _check_program(package)
    else:
        _check_entry(package)
    check_variables(package.env)
    _check_base_image(package)
    if package.debug_port is not None:
        _check_debugging(package, package.debug_port)


def _check_settings_suit_protocol(package: Package) -> None:
    name = package.name
    is_server = package.protocol is CallProtocol.HTTP
    if package.handler:
        check_handler(name, package.handler, package.uses_relay)
    if package.handler and is_server:
        raise BadInputError(f"{name} is a web server, which has a command and no handler")
    if package.command and not package.uses_relay:
        raise BadInputError(f"{name} has a command, so its protocol is http or lambda")
    if package.container_port is not None and not is_server:
        raise BadInputError(f"{name} has a container port, so its protocol is http")
    if package.concurrency > 1 and package.uses_relay and not is_server:
        raise BadInputError(
            f"{name} is a Lambda custom runtime, which asks for one call at a time; "
            "its concurrency must be 1"
        )


def _check_port(package: Package) -> None:
    name = package.name
    variable = package.env.get("PORT")
    port = package.fixed_port
    is_the_port = port is not None and port <= MAX_PORT and variable == str(port)
    if variable is not None and not is_the_port:
        raise BadInputError(
            f"{name}'s variable PORT is no port, or not its container port; leave it out"
        )
    if package.fixed_port and package.shares_network:
        raise BadInputError(
            f"{name}'s containers cannot all have port {package.fixed_port} on the network "
            f"{package.network}; let it listen on $PORT, or use the network bridge"
        )


def _check_program(package: Package) -> None:
    name = package.name
    if package.protocol is CallProtocol.HTTP:
        _check_port(package)
    if package.command:
        check_command(package.command)
    elif package.is_whole_image:
        return
    elif package.protocol is CallProtocol.HTTP:
        raise BadInputError(
            f"{name} needs the command that starts its server, such as "
            "--command 'uvicorn app:app --port $PORT'"
        )
    elif not package.has_bootstrap:
        raise BadInputError(
            f"{name} needs a handler, such as --handler app.handler, or a file named {BOOTSTRAP}"
        )


def _check_entry(package: Package) -> None:
    files = package.code.reachable_files
    if package.is_whole_image:
        raise BadInputError(
            f"{package.name} has an image and no code; give its code, or --protocol http for an "
            "image that serves on $PORT, or --protocol lambda for a Lambda image"
        )
    if package.handler:
        if runtime_of_handler(package.handler, files) is None:
            raise missing_module_error(package.name, package.handler, files)
        return
    check_has_entry(package.name, files)
    if PYTHON_ENTRY in files:
        uses_our_python = not package.image and not package.python
        check_python_entry(package.name, files[PYTHON_ENTRY], uses_our_python)


def _check_limits(package: Package) -> None:
    name = package.name
    if not MIN_MEMORY <= package.memory <= MAX_MEMORY:
        raise BadInputError(f"{name} needs memory between {MIN_MEMORY} and {MAX_MEMORY}")
    if not 0 < package.timeout_s <= MAX_TIMEOUT:
        raise BadInputError(f"{name} needs a timeout above zero, and at most 24h")
    if not 1 <= package.concurrency <= MAX_CONCURRENCY:
        raise BadInputError(f"{name} needs a concurrency from 1 to {MAX_CONCURRENCY:,}")
    if not 0 <= (package.reserved_concurrency or 0) <= MAX_RESERVED_CONCURRENCY:
        raise BadInputError(
            f"{name} needs a reserved concurrency from 0 to {MAX_RESERVED_CONCURRENCY:,}"
        )
    if package.container_port is not None and not 1 <= package.container_port <= MAX_PORT:
        raise BadInputError(f"{name} needs a container port from 1 to {MAX_PORT}")


def _check_provisioning(package: Package) -> None:
    name = package.name
    if not 0 <= package.min_containers <= MAX_MIN_CONTAINERS:
        raise BadInputError(f"{name} needs min_containers from 0 to {MAX_MIN_CONTAINERS:,}")
    if package.min_containers > (package.needs.max_containers or MAX_MIN_CONTAINERS):
        raise BadInputError(f"{name}'s min_containers is over its max_containers")
    reserved = package.reserved_concurrency
    if reserved is not None and package.min_containers > ceil(reserved / package.concurrency):
        raise BadInputError(
            f"{name}'s min_containers is more than a reserved concurrency of {reserved} uses"
        )
    if not 0 <= (package.keep_alive_s or 0) <= MAX_KEEP_ALIVE:
        raise BadInputError(f"{name} needs a keep-alive from 0s to {MAX_KEEP_ALIVE}")


def _check_debugging(package: Package, port: int) -> None:
    name = package.name
    if not 1 <= port <= MAX_PORT:
        raise BadInputError(f"{name} needs a debug port from 1 to {MAX_PORT}")
    if package.uses_relay:
        raise BadInputError(
            f"{name} is a program of its own, in which testbed cannot start a debugger; deploy "
            "it with --network host, and start the debugger in its command"
        )
    if package.network == NO_NETWORK or package.network.startswith("container:"):
        raise BadInputError(
            f"no debugger could reach {name} on the network {package.network}; use bridge or host"
        )
    if package.min_containers != 1 or package.needs.max_containers != 1:
        raise BadInputError(f"{name} has a debug port, so min_containers and max_containers are 1")
    requirements = find_requirement_files(package.code.reachable_files)
    can_install = allows_additions(requirements) or lists_any(requirements, [DEBUGGER])
    if package.recipe.runtime == PYTHON and not can_install:
        raise BadInputError(
            f"{name}'s requirements have hashes or --no-index, so list {DEBUGGER} among them"
        )


def _check_base_image(package: Package) -> None:
    if package.image and not IMAGE_PATTERN.fullmatch(package.image):
        raise BadInputError(f"{package.image!r} is not an image's name, like python:3.12-slim")
    if package.python and not PYTHON_VERSION_PATTERN.fullmatch(package.python):
        raise BadInputError(f"{package.python!r} is not a Python version from 3.8 on, like 3.12")
    if package.python and package.image:
        raise BadInputError("an image has its own Python; choose the image or the version")
    if package.python and package.recipe.runtime != PYTHON:
        raise BadInputError(f"{package.name} is not in Python; an image chooses its version")
