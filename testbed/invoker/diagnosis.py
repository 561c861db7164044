"""Explains a function's failure, and names the limit of its container that may have caused it.

A function meets most limits as an ordinary error of the operating system, such as "Read-only file
system". Each hint states a fact about the container, so it is true even if the cause was another.
"""

import re
import signal

from testbed.functions.package import NO_NETWORK, Package
from testbed.functions.protocols import CallProtocol
from testbed.functions.variables import mask_values
from testbed.invoker.engines import PIDS_LIMIT, ExitStatus
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.util.quantities import Size

MAX_MESSAGE_CHARS = 2000
SIGNAL_EXIT_OFFSET = 128  # A container whose process dies of signal N exits with 128 + N.

HEAP_EXHAUSTED = "JavaScript heap out of memory"
NETWORK_ERRORS = (
    r"Network is unreachable|name resolution|Name or service not known"
    r"|ENETUNREACH|EAI_AGAIN|ENOTFOUND|Connection refused|ECONNREFUSED"
)
OFFLINE_HINT = (
    "The function has no network, and can look up no name, not even localhost; use 127.0.0.1, or "
    "deploy it with --network bridge."
)
# These patterns are in order of precedence.
CONTAINER_HINTS = {
    r"Read-only file system|EROFS": (
        "A container can write only in /tmp, which holds the function's folder."
    ),
    r"can't start new thread|BlockingIOError: \[Errno 11\]|(?:spawn|Sync).* EAGAIN|pthread_create"
    r"|ERR_WORKER_INIT_FAILED|Cannot fork|fork: (?:retry|Resource)|uv_thread_create": (
        f"A container can have {PIDS_LIMIT} processes and threads at once."
    ),
    r"SIGKILL|BrokenProcessPool|(?:exit status|code)\W+(?:137|-9)\b|(?m:^Killed$)"
    r"|ERR_WORKER_OUT_OF_MEMORY|Cannot allocate memory|ENOMEM": (
        "The function's processes and its files in /tmp share {memory}, past which one process is "
        "killed; --memory raises that."
    ),
    r"[Ee]xec format error": (
        "A program must be built for the engine's architecture, which `testbed doctor` shows; a "
        "script must begin with #!."
    ),
    r"Operation not permitted|Permission denied|EPERM|EACCES": (
        "A function runs as an unprivileged user with no capabilities, and its files keep their "
        "modes."
    ),
}
BRIDGE_HINTS = {
    r"Connection refused|ECONNREFUSED|Cannot assign requested address": (
        "In a container, localhost is the container; this machine is host.docker.internal."
    ),
}
LAMBDA_HINTS = {
    r"Cannot find (?:module|package) '@?aws-sdk": (
        "Unlike Lambda's, this Node.js has no AWS SDK; run npm install for it in the function's "
        "folder."
    ),
    r"No module named 'boto(?:3|core)'": "List boto3 in the function's requirements.txt.",
    r"No module named": (
        "There are no layers: a function has only its own folder, and the packages in that "
        "folder's requirements.txt."
    ),
    r"(?:No such file|ENOENT|Cannot find).*['\" ]/var/task": (
        "The function's folder is not /var/task, but the one that LAMBDA_TASK_ROOT names."
    ),
    r"(?:No such file|ENOENT|Cannot find).*['\" ]/opt/(?!testbed)": (
        "There are no layers in /opt; put their files in the function's folder."
    ),
    r"Unable to locate credentials|Could not load credentials": (
        "A function has no role; give it AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY with --env."
    ),
    r"awslambda is not defined": "A handler cannot stream its response; return it whole.",
    r"takes [01] positional arguments? but 2 were given|main\(\) (?:missing|takes) \d": (
        "A Lambda handler is called with an event and a context; for a function of one argument, "
        "add --protocol testbed."
    ),
}
PROGRAM_HINTS = {
    r"cannot start (?:npm|npx|yarn|pnpm)\b": "Give the command that it would run: node server.js.",
    r"exited with status 0$": "The program must stay in the foreground, and serve call after call.",
}
CODE_HINTS = {
    r"(?:No such file|ENOENT).*\.env\b": "A .env file is not uploaded; give it as --env-file.",
    r"No module named": (
        "A function has only its own folder, and the packages in that folder's requirements.txt."
    ),
    r"Cannot find (?:module|package)": (
        "A function has only its own folder, so its node_modules must be inside that folder."
    ),
    r"No such file or directory|ENOENT|: not found|command not found": (
        "A function has only its own folder, or its one file, and what its image holds (--image)."
    ),
    r"main\(\) (?:missing|takes) \d": "main is called with one argument: `def main(params):`.",
    r"missing 1 required positional argument: '_?context'": (
        "Only a function with --protocol lambda is called with a context."
    ),
}


def exit_failure(status: ExitStatus, package: Package, output: str) -> Failure:
    """Say why a runtime exited. `output` is the last of what it printed."""
    if status.out_of_memory or HEAP_EXHAUSTED in output:
        return Failure(ErrorKind.OUT_OF_MEMORY, "")
    message = f"{package.name} exited with status {status.code}"
    signal_number = -status.code if status.code < 0 else status.code - SIGNAL_EXIT_OFFSET
    if signal_number in signal.valid_signals():
        message += f" (signal {signal_number}: {signal.strsignal(signal_number)})"
    return Failure(ErrorKind.CRASHED, message)


def explain(failure: Failure, package: Package, output: str, is_isolated: bool) -> Failure:
    """Return the failure as its caller sees it."""
    if failure.kind is ErrorKind.OUT_OF_MEMORY:
        message = (
            f"{package.name} ran out of memory; its limit is {Size(package.memory)}, which "
            "includes its files in /tmp, and --memory raises it"
        )
        return Failure(failure.kind, message)
    # Run folders and callers with no token see failures, so the function's secrets are hidden.
    message = mask_values(failure.message, package.env)[:MAX_MESSAGE_CHARS]
    hint = _find_hint(message, output, package, is_isolated)
    return Failure(failure.kind, f"{message}\n{hint}" if hint else message)


def _find_hint(message: str, output: str, package: Package, is_isolated: bool) -> str | None:
    limit_hints: dict[str, str] = {}
    if is_isolated:
        limit_hints |= CONTAINER_HINTS
        if package.network == NO_NETWORK:
            limit_hints[NETWORK_ERRORS] = OFFLINE_HINT
        elif package.network != "host":
            limit_hints |= BRIDGE_HINTS
    # The error of a child process or of a C library is only in the output.
    searches = [(message, limit_hints), (message, CODE_HINTS), (output, limit_hints)]
    if package.uses_relay:
        searches.insert(1, (message, PROGRAM_HINTS))
    elif package.protocol is CallProtocol.LAMBDA:
        searches.insert(1, (message, LAMBDA_HINTS))
    for text, hints in searches:
        for pattern, hint in hints.items():
            if re.search(pattern, text):
                return hint.format(memory=Size(package.memory))
    return None
