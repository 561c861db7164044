"""Cleans up after a command or a testbed that was killed. Every command begins with this."""

from collections.abc import Callable
from contextlib import suppress

from testbed.local.processes import is_testbed_running
from testbed.system.home import Home
from testbed.util.errors import UnavailableError

# This is short, because an engine that hangs must not hold up a command that does not need it.
ENGINE_TIMEOUT_S = 5.0


def clear_leftovers(warn: Callable[[str], None]) -> None:
    home = Home.default()
    # A command that needs the home will meet the same error, and report it.
    with suppress(OSError, UnavailableError):
        if any(home.scratch.glob("*")):
            _clear_killed_commands(home, warn)
        if _has_unhandled_crash(home):
            _clear_crashed_testbed(home, warn)


def _has_unhandled_crash(home: Home) -> bool:
    running = home.running()
    return running is not None and not running.has_died and not is_testbed_running(home)


def _clear_killed_commands(home: Home, warn: Callable[[str], None]) -> None:
    """Stops the private testbeds whose commands have died."""
    # These are slow to import, and seldom needed.
    from testbed.local.testbed import LocalTestbed
    from testbed.system.scratch import abandoned_folders

    for folder in abandoned_folders(home):
        try:
            LocalTestbed(Home(folder)).stop(ENGINE_TIMEOUT_S)
        except UnavailableError as error:
            warn(f"warning: a killed command left containers: {error}")


def _clear_crashed_testbed(home: Home, warn: Callable[[str], None]) -> None:
    """Stops what is left of the testbed, and records the crash for later commands to report."""
    from filelock import Timeout

    from testbed.local.testbed import LocalTestbed

    testbed = LocalTestbed(home)
    # If the lock is held, `up` or `down` is at work, and will do the cleaning.
    with suppress(Timeout), testbed.locked(wait=False):
        running = home.running()
        if running is None or not _has_unhandled_crash(home):
            return  # Another command got here first.
        try:
            testbed.stop(ENGINE_TIMEOUT_S, keeps_state=True)
        except UnavailableError as error:
            warn(f"warning: {error}")
        running.has_died = True
        home.mark_running(running)
