"""The ways in which a function can take its calls, and the settings that go with each."""

import re
import shlex
from collections.abc import Mapping, Sequence
from enum import StrEnum

from testbed.functions.variables import NUL_OR_SURROGATE
from testbed.util.errors import BadInputError, did_you_mean

MAX_CONCURRENCY = 1000
MAX_ROUTES = 100
BOOTSTRAP = "bootstrap"  # the program that starts a Lambda custom runtime
FUNCTION_PREFIX = "/fn"  # The gateway serves every function below this path.

# OpenWhisk's API writes these annotations, and the invoker reads them.
OPENWHISK_ACTION = "openwhisk.action"  # the action's path and other metadata
OPENWHISK_PARAMETERS = "openwhisk.parameters"  # defaults, which are merged into each call's

ROUTE_PATTERN = re.compile(r"/|(/[^/?#%\s\x00-\x1f\x7f]+)+/?")
VARIABLE_REFERENCE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::?-([^}]*))?\})")
SHELL_OPERATORS = {"&&", "||", "|", ";", "&", ">", ">>", "<", "2>&1"}


class CallProtocol(StrEnum):
    TESTBED = "testbed"  # main(params)
    LAMBDA = "lambda"  # handler(event, context), or a client of Lambda's Runtime API
    HTTP = "http"  # a web server on $PORT
    OPENWHISK = "openwhisk"  # an action that was deployed through OpenWhisk's API


PROTOCOLS_TO_CHOOSE = (CallProtocol.TESTBED, CallProtocol.LAMBDA, CallProtocol.HTTP)


def choose_protocol(protocol: str | None, handler: str | None, command: str | None) -> CallProtocol:
    """Return the protocol that the user named, or else the one that the other settings imply."""
    if protocol:
        if protocol not in PROTOCOLS_TO_CHOOSE:
            raise BadInputError(did_you_mean("protocol", protocol, PROTOCOLS_TO_CHOOSE))
        return CallProtocol(protocol)
    if handler:
        return CallProtocol.LAMBDA
    return CallProtocol.HTTP if command else CallProtocol.TESTBED


def split_command(command: str, variables: Mapping[str, str]) -> list[str]:
    """Split a command as a shell would, and expand the variables that are given."""

    def value_of(reference: re.Match[str]) -> str:
        bare_name, braced_name, default = reference.groups()
        return variables.get(bare_name or braced_name, reference[0] if default is None else default)

    return [VARIABLE_REFERENCE.sub(value_of, word) for word in shlex.split(command)]


def check_command(command: str) -> None:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise BadInputError(f"the command cannot be split into words: {error}") from None
    if not words or NUL_OR_SURROGATE.search(command):
        raise BadInputError("the command must be a program and its arguments")
    operators = [word for word in words if word in SHELL_OPERATORS]
    if operators or re.match(r"\w+=", words[0]):
        raise BadInputError(
            f"no shell runs the command, so it cannot have {(operators or words)[0]!r}; "
            "write sh -c '...' for a shell, and set variables with --env"
        )


def check_routes(routes: Sequence[str]) -> None:
    if len(routes) > MAX_ROUTES:
        raise BadInputError(f"a function can have at most {MAX_ROUTES} routes")
    for route in routes:
        if not ROUTE_PATTERN.fullmatch(route) or "*" in route or "{" in route:
            raise BadInputError(
                f"{route!r} is not a route; give the start of a path, such as /items, "
                "with no pattern, query or %"
            )
        if f"{route}/".startswith(f"{FUNCTION_PREFIX}/"):
            raise BadInputError(f"{route} cannot be a route, as {FUNCTION_PREFIX}/NAME is taken")


def route_prefix(route: str) -> str:
    """Return the form in which routes are compared. The route `/` gives an empty prefix."""
    return route.rstrip("/")
