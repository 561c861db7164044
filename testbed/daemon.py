"""How the scheduler and the invokers start and stop as processes."""

import asyncio
import logging
import resource
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import msgspec
import uvloop

from testbed.errors import UserFacingError
from testbed.quantities import decode_quantity

Settings = TypeVar("Settings")
Serve = Callable[[Settings, asyncio.Event], Coroutine[Any, Any, None]]

OPEN_FILES = 65_536  # every queued request holds a socket


def run_as_child(kind: type[Settings], serve: Serve[Settings]) -> None:
    """Settings arrive as one line of JSON on standard input, which keeps the token out of `ps`."""
    try:
        line = sys.stdin.buffer.readline()
        run_daemon(msgspec.json.decode(line, type=kind, dec_hook=decode_quantity), serve)
    except UserFacingError as error:
        sys.exit(str(error))


def run_daemon(settings: Settings, serve: Serve[Settings]) -> None:
    """Run `serve` with its settings and an event that says when to stop."""

    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await serve(settings, stop)

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("httpx").setLevel(logging.WARNING)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(OPEN_FILES, hard)), hard))
    uvloop.run(main())
