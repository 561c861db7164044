"""Parses the flags of `deploy`, and catches the usual mistakes in them."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from testbed.cli.output import warn
from testbed.util.errors import BadInputError

if TYPE_CHECKING:
    from testbed.scheduling.core.specs import Requirements

# In double quotes, the shell expands $PORT before we see it. These match what that leaves behind.
PORT_OPTION = r"(?<!\S)--(?:[\w.-]+[.-])?port"
HOST = r"(?:0\.0\.0\.0|127\.0\.0\.1|localhost|\[::\]|(?<![^\s=]))"
MISSING_PORT = re.compile(rf"{PORT_OPTION}(?:=(?!\S)|\s*$|\s+(?=-))|{HOST}:(?!\S)")
MISSING_WORD = re.compile(r"\S  \S|\S $")
FIXED_PORT = re.compile(rf"(?:(?<!\S)--port[ =]|{HOST}:)([0-9]+)(?!\S)")
QUOTING_ADVICE = "put the command in single quotes, as in --command 'uvicorn app:app --port $PORT'"


def check_port_in_command(command: str, container_port: int | None) -> None:
    """Refuse a server's command that has clearly lost its $PORT, and warn of one that may have."""
    if "$PORT" in command or "${PORT" in command:
        return
    if missing := MISSING_PORT.search(command):
        raise BadInputError(
            f"--command has no port after {missing[0].strip()!r}, as your shell has probably "
            f"replaced $PORT with nothing; {QUOTING_ADVICE}"
        )
    if container_port is not None:
        return
    if fixed := FIXED_PORT.search(command):
        warn(
            f"--command names port {fixed[1]}, and calls go to $PORT; add --container-port "
            f"{fixed[1]}, or write $PORT and {QUOTING_ADVICE}"
        )
    elif MISSING_WORD.search(command):
        warn(f"--command has a gap, where your shell may have removed $PORT; {QUOTING_ADVICE}")


def check_debug_flags(
    timeout: str | None,
    keep_alive: str | None,
    min_containers: int | None,
    max_containers: int | None,
) -> None:
    """Refuse the flags that --debug-port would override."""
    conflicts = {
        "--timeout": timeout is not None,
        "--keep-alive": keep_alive is not None,
        "--min-containers": min_containers not in (None, 1),
        "--max-containers": max_containers not in (None, 1),
    }
    for flag, conflicts_with_debugging in conflicts.items():
        if conflicts_with_debugging:
            raise BadInputError(
                f"--debug-port keeps exactly one container, with no timeout; leave out {flag}"
            )


def warn_if_dotenv_is_ignored(path: Path, env_file: Path | None) -> None:
    if env_file is None and (path / ".env").is_file():
        warn(f"{path / '.env'} is not uploaded; --env-file sets its variables")


def parse_env_flags(flags: Iterable[str]) -> dict[str, str | None]:
    variables = {}
    for flag in flags:
        key, equals_sign, value = flag.partition("=")
        variables[key] = value if equals_sign else None
    return variables


def parse_requirements(
    name: str,
    cpu: str | None,
    resources: list[str] | None,
    max_containers: int | None,
    namespace: str | None,
    labels: list[str] | None,
    scheduling: Path | None,
) -> "Requirements":
    """Checks the placement flags as if they were a function's keys in a workload file."""
    from testbed.scheduling.core.specs import Requirements

    if not (cpu or resources or namespace or labels or scheduling) and max_containers is None:
        return Requirements()  # a plain deploy skips the slow imports below

    from testbed.workload.flags import parse_pairs, read_scheduling, struct_from_flags
    from testbed.workload.schema import FunctionEntry

    entry = struct_from_flags(
        FunctionEntry,
        name=name,
        cpu=cpu,
        resources=parse_pairs(resources),
        max_containers=max_containers,
        namespace=namespace,
        labels=parse_pairs(labels),
        scheduling=read_scheduling(scheduling) if scheduling else None,
    )
    return entry.requirements()
