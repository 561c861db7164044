"""The kernel's limits on open files and on waiting connections, both of which a burst can reach."""

import resource
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# macOS may refuse more than its OPEN_MAX of 10,240, even where the hard limit is "unlimited".
WANTED_OPEN_FILES = (65_536, 10_240)
AMPLE_OPEN_FILES = 10_000  # Below this, Locust warns too.
LISTEN_BACKLOG = 4096  # A burst opens a connection for each request.
AMPLE_BACKLOG = 1024
LINUX_BACKLOG_FILE = Path("/proc/sys/net/core/somaxconn")


def raise_open_file_limit() -> None:
    """Every queued request holds a socket open, both in its sender and in the scheduler."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in WANTED_OPEN_FILES:
        allowed = min(wanted, hard_limit)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, allowed), hard_limit))
            return


def low_limit_warnings() -> Iterator[str]:
    """Describes each limit that a testbed cannot raise for itself, and how its user can."""
    raise_open_file_limit()
    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if open_files < AMPLE_OPEN_FILES:
        yield (
            f"a process may open only {open_files:,} files, and each waiting request takes one; "
            f"raise the hard limit, which `ulimit -Hn` shows, to {WANTED_OPEN_FILES[0]}"
        )
    with suppress(OSError, subprocess.CalledProcessError):  # A sandbox may hide the setting.
        setting, backlog = _backlog_limit()
        if backlog < AMPLE_BACKLOG:
            yield (
                f"only {backlog:,} connections can wait to be accepted, so a larger burst may be "
                f"reset or delayed; run `sudo sysctl -w {setting}={LISTEN_BACKLOG}`"
            )


def _backlog_limit() -> tuple[str, int]:
    """The name and value of the setting to which the kernel silently cuts a listener's backlog."""
    if sys.platform == "linux":
        setting = "net.core.somaxconn"
        value = LINUX_BACKLOG_FILE.read_text()
    else:
        setting = "kern.ipc.somaxconn"
        value = subprocess.check_output(["sysctl", "-n", setting], text=True)
    return setting, int(value)
