"""Adds up the progress of tasks that run in other processes.

The tasks share a temporary file, in which each overwrites a count of its own.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from testbed.experiments.progress import NoProgress, Progress
from testbed.util.threads import repeating

COUNT = struct.Struct("Q")
POLL_S = 0.5


@dataclass(frozen=True)
class _TaskProgress(NoProgress):
    path: Path
    position: int

    def reached(self, done: int) -> None:
        # A run must not fail because its progress cannot be shown.
        with suppress(OSError), self.path.open("r+b") as file:
            file.seek(self.position * COUNT.size)
            file.write(COUNT.pack(done))


@contextmanager
def split_progress(progress: Progress, tasks: int) -> Iterator[Sequence[Progress]]:
    """Give each task a `Progress` that can be pickled, and report their sum to `progress`."""
    with NamedTemporaryFile(prefix="testbed-progress-") as file:
        file.truncate(tasks * COUNT.size)
        path = Path(file.name)

        def report_sum() -> None:
            with suppress(OSError):
                progress.reached(sum(done for (done,) in COUNT.iter_unpack(path.read_bytes())))

        with repeating(report_sum, POLL_S):
            yield [_TaskProgress(path, position) for position in range(tasks)]
        report_sum()
