"""Progress on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

from rich.live import Live
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn
from rich.table import Column
from rich.text import Text

from testbed.report.terminal.console import make_console, print_text
from testbed.util.threads import repeating

PLAIN_LINE_INTERVAL_S = 15  # where there is no terminal, as in a CI log
ACTIVITY_REFRESH_S = 1


class TerminalProgress:
    """Shows each task as a bar in a terminal. Anywhere else, it prints a line now and then.

    Without `has_bars`, a task gets only its first line, since another program is printing.
    """

    def __init__(self, has_bars: bool = True) -> None:
        self._console = make_console(stderr=True)
        self._prints_lines = has_bars and not self._console.is_terminal
        self._last_line_at = time.monotonic()
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            _StateColumn(Column(no_wrap=True)),  # In a narrow terminal, the bar shrinks instead.
            console=self._console,
            refresh_per_second=2,  # Drawing takes CPU from what is being measured.
            redirect_stdout=False,
            disable=not (has_bars and self._console.is_terminal),
        )

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._end_task()
        self._bars.stop()

    def announce(self, message: str) -> None:
        print_text(self._console, message)
        self._last_line_at = time.monotonic()

    def begin(self, title: str, total: int | None, unit: str, is_steady: bool = True) -> None:
        self._end_task()
        self._bars.add_task(title, total=total, unit=unit, is_steady=is_steady)
        if self._bars.disable:
            self.announce(title if total is None else f"{title}: {total:,} {unit}")

    def reached(self, done: int) -> None:
        task = self._bars.tasks[-1]
        self._bars.update(task.id, completed=done)
        is_line_due = time.monotonic() - self._last_line_at >= PLAIN_LINE_INTERVAL_S
        if self._prints_lines and is_line_due:
            self.announce(f"{task.description}: {_describe_state(task)}")

    def _end_task(self) -> None:
        """A task may end short of its total, and must then show no time left."""
        if self._bars.tasks:
            self._bars.stop_task(self._bars.tasks[-1].id)


class _StateColumn(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_describe_state(task))


def _describe_state(task: Task) -> str:
    """Gives "1,200/5,000 requests, 0:01:10 left", or the time taken in place of the time left."""
    out_of = "" if task.total is None else f"/{task.total:,.0f}"
    state = f"{task.completed:,.0f}{out_of} {task.fields['unit']}"
    if task.fields["is_steady"] and task.time_remaining and task.stop_time is None:
        return f"{state}, {timedelta(seconds=task.time_remaining)} left"
    return f"{state} in {timedelta(seconds=round(task.elapsed or 0))}"


@contextmanager
def showing_activity(title: str) -> Iterator[None]:
    """Show how long some work of unknown size has taken so far. Quick work shows nothing."""
    console = make_console(stderr=True)
    line = Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False)
    began_at = time.monotonic()

    def show() -> None:
        text = f"{title}: {timedelta(seconds=round(time.monotonic() - began_at))} so far"
        if console.is_terminal:
            line.start()
            line.update(Text(text), refresh=True)
        else:
            print_text(console, text)

    try:
        with repeating(show, ACTIVITY_REFRESH_S if console.is_terminal else PLAIN_LINE_INTERVAL_S):
            yield
    finally:
        line.stop()
