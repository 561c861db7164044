"""How long-running work reports its progress."""

from typing import Protocol


class Progress(Protocol):
    """Receives progress reports, one task at a time."""

    def announce(self, message: str) -> None:
        """Say what is happening between tasks."""

    def begin(self, title: str, total: int | None, unit: str, is_steady: bool = True) -> None:
        """Start a task. `total` is None if the amount of work is not known.

        The time left is estimated only for a task that proceeds at a steady rate.
        """

    def reached(self, done: int) -> None:
        """Report how many units of the current task are done so far."""


class NoProgress:
    """Ignores every report."""

    def announce(self, message: str) -> None:
        pass

    def begin(self, title: str, total: int | None, unit: str, is_steady: bool = True) -> None:
        pass

    def reached(self, done: int) -> None:
        pass
