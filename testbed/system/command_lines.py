"""Reads the command lines of this machine's processes, by which a testbed finds its own."""

from collections.abc import Callable

import psutil


def command_line_of(pid: int) -> list[str]:
    """It is empty for a process that has gone, or that may not be read."""
    try:
        return psutil.Process(pid).cmdline()
    # On macOS, psutil up to 7.2 raises the last two now and then, in place of `AccessDenied`.
    except (psutil.Error, OSError, SystemError):
        return []


def processes_matching(matches: Callable[[list[str]], bool]) -> list[psutil.Process]:
    return [process for process in psutil.process_iter() if matches(command_line_of(process.pid))]
