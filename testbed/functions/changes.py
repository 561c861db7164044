"""Notices when a function's files change, by polling. That works on every file system."""

import os
import re
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from testbed.functions.code import NEVER_UPLOADED, VENV_MARKER

# The swap files, backups and locks of vim, Emacs, JetBrains, gedit and Kate
EDITOR_TEMP_FILE = re.compile(
    r"\..*\.sw[a-px]|4913|.*~|\.#.*|#.*#|.*___jb_\w+___|\.goutputstream-.*|.*\.kate-swp"
)
# A save can take several steps, such as renaming the old file and writing the new one.
QUIET_S = 0.03
MAX_SETTLING_S = 1.0  # A file that never stops changing must not hold the others back.

Snapshot = dict[str, tuple[int, ...]]  # what changes with a file, by its path


class FileWatcher:
    """Holds how the files under some paths looked when they were last reported."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._reported = self._scan()

    def has_changed(self) -> bool:
        """Whether anything has changed since the last time. It lets a save finish first."""
        snapshot = self._scan()
        if snapshot == self._reported:
            return False
        deadline = time.monotonic() + MAX_SETTLING_S
        while snapshot != self._reported and time.monotonic() < deadline:
            self._reported = snapshot
            time.sleep(QUIET_S)
            snapshot = self._scan()
        return True

    def _scan(self) -> Snapshot:
        snapshot: Snapshot = {}
        folders_seen: set[tuple[int, int]] = set()  # Links may lead in a circle.
        unread = [str(path) for path in self._paths]
        while unread:
            path = unread.pop()
            with suppress(OSError):  # It is missing or unreadable, which the deploy will say.
                status = os.stat(path)  # noqa: PTH116 - pathlib is several times slower
                if not stat.S_ISDIR(status.st_mode):
                    snapshot[path] = (
                        status.st_ino,
                        status.st_mode,
                        status.st_size,
                        status.st_ctime_ns,
                    )
                elif (status.st_dev, status.st_ino) not in folders_seen:
                    folders_seen.add((status.st_dev, status.st_ino))
                    snapshot[path] = ()
                    unread += _watched_entries(path)
        return snapshot


def _watched_entries(folder: str) -> list[str]:
    names = os.listdir(folder)  # noqa: PTH208 - pathlib is several times slower
    if VENV_MARKER in names:
        return []
    return [
        f"{folder}/{name}"
        for name in sorted(names)
        if name not in NEVER_UPLOADED and not EDITOR_TEMP_FILE.fullmatch(name)
    ]
