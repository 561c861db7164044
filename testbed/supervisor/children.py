"""Stops child processes without blocking the event loop."""

import asyncio
import signal
from collections.abc import Sequence

from testbed.system.child_process import ChildProcess

STOP_TIMEOUT_S = 12.0
STOP_POLL_S = 0.01


async def stop_children(children: Sequence[ChildProcess]) -> None:
    """Ask each child to exit, and kill those that have not within the timeout."""
    for child in children:
        child.process.terminate()
        child.process.send_signal(signal.SIGCONT)  # A frozen process cannot act on SIGTERM.
    for _ in range(round(STOP_TIMEOUT_S / STOP_POLL_S)):
        if all(child.exit_reason() for child in children):
            return
        await asyncio.sleep(STOP_POLL_S)
    for child in children:
        child.process.kill()
