"""Runs one of a testbed's daemons as a process: its settings, event loop, logging and signals."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
import psutil
import uvloop

from testbed.system.limits import raise_open_file_limit
from testbed.util.errors import UserFacingError
from testbed.util.quantities import decode_quantity

SWITCH_INTERVAL_S = 0.001  # how long a busy thread can keep the GIL from the event loop

SettingsT = TypeVar("SettingsT")
# A daemon's main coroutine. It takes its settings, and an event that is set when it should stop.
Serve = Callable[[SettingsT, asyncio.Event], Coroutine[Any, Any, None]]


def run_as_child(settings_type: type[SettingsT], serve: Serve[SettingsT]) -> None:
    """The entry point of a `ChildProcess`.

    The settings arrive as one line of JSON on standard input, which keeps the token out of `ps`.
    """
    signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        line = sys.stdin.buffer.readline()
        settings = msgspec.json.decode(line, type=settings_type, dec_hook=decode_quantity)
        run_daemon(settings, serve)
    except UserFacingError as error:
        sys.exit(str(error))


def run_daemon(settings: SettingsT, serve: Serve[SettingsT]) -> None:
    """Runs `serve` until it returns. SIGTERM and SIGINT ask it to stop."""

    async def main() -> None:
        stop = asyncio.Event()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
        await serve(settings, stop)

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("httpx").setLevel(logging.WARNING)
    raise_open_file_limit()
    uvloop.run(main())


def shorten_pauses() -> None:
    """Keeps the interpreter from stalling calls. Call it once the daemon has loaded its modules."""
    gc.freeze()  # Otherwise each full collection would walk those modules.
    sys.setswitchinterval(SWITCH_INTERVAL_S)


def stop_with_parent(stop: asyncio.Event) -> None:
    """Sets `stop` when the parent dies, even if it is killed with SIGKILL.

    The parent writes nothing after the settings, and the kernel closes its end of the pipe when it
    dies. So standard input becomes readable only then.
    """
    loop = asyncio.get_running_loop()

    def on_parent_exit() -> None:
        loop.remove_reader(sys.stdin)
        stop.set()

    loop.add_reader(sys.stdin, on_parent_exit)


def kill_child_processes() -> None:
    """A build that is still running pip would delay this process's exit."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()


async def is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
