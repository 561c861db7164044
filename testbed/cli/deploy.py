"""The `deploy` command."""

import os
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.deploy_flags import (
    check_debug_flags,
    check_port_in_command,
    parse_env_flags,
    parse_requirements,
    warn_if_dotenv_is_ignored,
)
from testbed.cli.functions import FunctionArgument
from testbed.cli.options import (
    PLACEMENT_PANEL,
    CpuOption,
    LabelsOption,
    MaxContainersOption,
    ResourcesOption,
)
from testbed.cli.output import notify, warn
from testbed.util.constants import LOOPBACK
from testbed.util.errors import BadInputError
from testbed.util.text import plural

if TYPE_CHECKING:
    from testbed.api.client import Client
    from testbed.functions.package import Package


PROTOCOL_PANEL = "Lambda handlers, web servers and images"
PROVISIONING_PANEL = "Provisioning and timers"
EDIT_LOOP_PANEL = "The edit loop"
SLOW_DEPLOY_S = 1.0
SLOW_DEPLOY_NOTICE = "Making its image. Later deploys that need the same one will not wait."


def deploy(
    name: FunctionArgument,
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="[PATH]",
            help="The code: a Python or JavaScript file with main(params), a folder with a main.py "
            "or main.js, or whatever --handler or --command needs. A folder's requirements.txt is "
            "installed.",
            show_default=False,
        ),
    ] = None,
    memory: Annotated[
        str, typer.Option(metavar="SIZE", help="The memory of each container.")
    ] = "256Mi",
    timeout: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="How long a call may run.", show_default="60s"),
    ] = None,
    network: Annotated[
        str, typer.Option(metavar="NAME|none", help="A Docker network; `none` starts faster.")
    ] = "bridge",
    env: Annotated[
        list[str] | None,
        typer.Option(
            "-e", "--env", metavar="KEY=VALUE", help="A variable. A bare KEY takes your own value."
        ),
    ] = None,
    env_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Lines of KEY=VALUE, as in a .env file.")
    ] = None,
    python: Annotated[
        str,
        typer.Option(
            metavar="VERSION",
            help="A Python version, such as 3.12.",
            show_default="the testbed's own",
        ),
    ] = "",
    image: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="A base image for the code. With no PATH, the whole function: see --protocol.",
        ),
    ] = "",
    concurrency: Annotated[
        int, typer.Option(metavar="N", help="How many calls one container runs at once.")
    ] = 1,
    reserved_concurrency: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The most calls at once in the cluster. More are throttled.",
            show_default="no limit",
        ),
    ] = None,
    routes: Annotated[
        list[str] | None,
        typer.Option(
            "--route", metavar="PREFIX", help="Paths on the gateway that lead to it: /items."
        ),
    ] = None,
    watch: Annotated[
        bool,
        typer.Option(
            "--watch",
            help="Keep running: deploy each save that loads, and print the function's logs.",
            rich_help_panel=EDIT_LOOP_PANEL,
        ),
    ] = False,
    debug_port: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Let debugpy or Node's inspector attach at 127.0.0.1:N, to one container with no "
            "timeout.",
            rich_help_panel=EDIT_LOOP_PANEL,
        ),
    ] = None,
    min_containers: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="How many containers are kept initialised, whether or not calls come.",
            show_default="0",
            rich_help_panel=PROVISIONING_PANEL,
        ),
    ] = None,
    keep_alive: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="How long its other containers may stay idle.",
            show_default="the policy's choice",
            rich_help_panel=PROVISIONING_PANEL,
        ),
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="Call it at this interval.", rich_help_panel=PROVISIONING_PANEL
        ),
    ] = None,
    cron: Annotated[
        str | None,
        typer.Option(
            metavar="'EXPRESSION'",
            help="Call it at these times, in UTC: '0 3 * * *'.",
            rich_help_panel=PROVISIONING_PANEL,
        ),
    ] = None,
    handler: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE.NAME",
            help="A Lambda handler in Python or Node.js, such as app.handler.",
            rich_help_panel=PROTOCOL_PANEL,
        ),
    ] = None,
    command: Annotated[
        str | None,
        typer.Option(
            "--command",
            metavar="'COMMAND'",
            help="Starts a web server on $PORT. Single quotes keep your shell from expanding that.",
            rich_help_panel=PROTOCOL_PANEL,
        ),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="testbed|lambda|http",
            help="How it takes calls: as main(params), as on Lambda, or as a web server.",
            show_default="lambda with --handler, http with --command, or testbed",
            rich_help_panel=PROTOCOL_PANEL,
        ),
    ] = None,
    container_port: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The port of a web server that ignores $PORT.",
            rich_help_panel=PROTOCOL_PANEL,
        ),
    ] = None,
    cpu: CpuOption = None,
    resources: ResourcesOption = None,
    max_containers: MaxContainersOption = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The function's namespace.",
            show_default="default",
            rich_help_panel=PLACEMENT_PANEL,
        ),
    ] = None,
    labels: LabelsOption = None,
    scheduling: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="YAML with a pod spec's affinity, tolerations, priority and so on.",
            rich_help_panel=PLACEMENT_PANEL,
        ),
    ] = None,
) -> None:
    """Deploy a function, replacing any of that name.

    Examples:
      testbed deploy hello hello.py
      testbed deploy resize ./resize --memory 512Mi -e REDIS_HOST=host.docker.internal
      testbed deploy resize ./resize --watch --debug-port 5678
      testbed deploy orders ./orders --handler app.handler
      testbed deploy shop ./shop --command 'uvicorn app:app --port $PORT' --route /items
      testbed deploy site --image my-site --protocol http --concurrency 20
    """
    from testbed.api.client import Client
    from testbed.cli.minimums import wait_for_minimum
    from testbed.functions.builder import build_package
    from testbed.functions.changes import FileWatcher
    from testbed.functions.package import DEFAULT_TIMEOUT
    from testbed.functions.protocols import CallProtocol
    from testbed.functions.variables import gather_variables
    from testbed.util.quantities import Duration, Size

    if path is None and not image and Path(name).exists():
        raise BadInputError(f"give a name and then the code: deploy NAME {name}")
    if path and not path.exists() and Path(name).exists():
        raise BadInputError(f"cannot find {path}; the name comes first: deploy {path} {name}")
    if watch and path is None:
        raise BadInputError("--watch needs the code's PATH; an image has no files to watch")
    if debug_port is not None:
        check_debug_flags(timeout, keep_alive, min_containers, max_containers)

    def read_package() -> "Package":
        return build_package(
            name,
            path,
            memory=Size.parse(memory),
            timeout=DEFAULT_TIMEOUT if timeout is None else Duration.parse(timeout),
            network=network,
            variables=gather_variables(parse_env_flags(env or []), env_file),
            image=image,
            python=python,
            protocol=protocol,
            handler=handler,
            command=command,
            container_port=container_port,
            concurrency=concurrency,
            reserved_concurrency=reserved_concurrency,
            routes=routes,
            min_containers=min_containers,
            keep_alive=None if keep_alive is None else Duration.parse(keep_alive),
            every=None if every is None else Duration.parse(every),
            cron=cron,
            debug_port=debug_port,
            needs=parse_requirements(
                name, cpu, resources, max_containers, namespace, labels, scheduling
            ),
            secret_files=[env_file] if env_file else [],
        )

    # The watcher starts before the code is read, so that it misses no save in between.
    watched = [file for file in (path, env_file, scheduling) if file]
    files = FileWatcher(watched) if watch else None
    package = read_package()
    if package.protocol is CallProtocol.HTTP:
        check_port_in_command(package.command, container_port)
    if path:
        warn_if_dotenv_is_ignored(path, env_file)
    if files is not None:
        from testbed.cli.edit_loop import EditLoop

        with suppress(KeyboardInterrupt):
            EditLoop(package, read_package, files, _announce).run()
        return
    with Client.from_environment() as client:
        with _notify_after(SLOW_DEPLOY_S, SLOW_DEPLOY_NOTICE):
            client.deploy(package)
        if package.min_containers:
            with _notify_after(SLOW_DEPLOY_S, "Waiting for its containers to be ready."):
                wait_for_minimum(client, name)
        _announce(client, package)


def _announce(client: "Client", package: "Package") -> None:
    from testbed.util.quantities import Size

    status = client.status()
    invokers = status.ready_invokers.values()
    if not invokers:
        warn("no invoker is connected yet, and calls will fail until one is")
    elif all(invoker.memory < package.memory for invoker in invokers):
        memory = Size(package.memory)
        warn(f"no invoker has {memory}, so calls will fail; see up --invoker-memory")
    ready = ""
    if package.min_containers and invokers:
        ready = f", with {plural(package.min_containers, 'container')} ready"
    example = _example_command(package, status.gateway_url)
    print(f"Deployed {package.name}{ready}; try `{example}`.", flush=True)
    if package.debug_port is not None:
        print(
            f"A debugger can attach at {LOOPBACK}:{package.debug_port}. "
            "The remote root of its code is /tmp/function.",
            flush=True,
        )


def _example_command(package: "Package", gateway_url: str) -> str:
    """The command with which to try a function that has just been deployed."""
    from testbed.api.models import TOKEN_HEADER
    from testbed.functions.protocols import FUNCTION_PREFIX, CallProtocol

    if package.routes:
        path = package.routes[0]
    elif package.protocol is CallProtocol.HTTP:
        path = f"{FUNCTION_PREFIX}/{package.name}/"
    else:
        return f"testbed invoke {package.name}"
    # A testbed that other machines can reach wants its token, which its users have exported.
    header = f'-H "{TOKEN_HEADER}: $TESTBED_TOKEN" '
    if gateway_url.startswith("https:"):  # curl must also be told of the certificate
        return f'eval "$(testbed env)"; curl {header}{shlex.quote(gateway_url + path)}'
    if not os.environ.get("TESTBED_TOKEN"):
        header = ""
    return f"curl {header}{shlex.quote(gateway_url + path)}"


@contextmanager
def _notify_after(delay_s: float, message: str) -> Iterator[None]:
    """Prints the message only if the block is still running after the delay."""
    timer = threading.Timer(delay_s, notify, [message])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
