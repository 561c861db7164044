"""Makes one recording, from its first record to its summary."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from pathlib import Path

from testbed.api.client import Client
from testbed.api.models import SETTLE_TIMEOUT_S
from testbed.api.status import Status
from testbed.api.variables import variables_for_tools
from testbed.experiments.progress import Progress
from testbed.experiments.recording.command import LoadCommand
from testbed.experiments.recording.recorder import Recorder
from testbed.experiments.recording.save import save_recording
from testbed.results.folder import RECORDS_FILE, RUN_FILE, as_json, save_files, saving_in
from testbed.results.summary import Expectation, Summary
from testbed.util.errors import UnavailableError
from testbed.util.text import format_duration, format_list, plural
from testbed.workload.schema import MAX_REQUESTS

POLL_S = 0.2
STATUS_EVERY_S = 2.0
EXIT_CODE_METRIC = "command.exit_code"
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# The calls that are under way when the recording stops itself must still fit in a replay.
MAX_CALLS = MAX_REQUESTS - 100_000


@dataclass(frozen=True)
class RecordingPlan:
    """What ends a recording, besides Ctrl-C: whichever of these two comes first."""

    duration_s: float = inf
    command: Sequence[str] = ()
    command_prints_to_stderr: bool = False


def check_can_record(status: Status) -> None:
    if not status.scheduler.now:
        raise UnavailableError("this testbed is of an older release; upgrade it and restart it")
    if not status.ready_invokers:
        raise UnavailableError("the testbed has no invoker just now; see `testbed status`")


def record(client: Client, plan: RecordingPlan, folder: Path, progress: Progress) -> Summary:
    """Record until the plan or Ctrl-C says to stop, and save the run in `folder`."""
    variables = variables_for_tools(client)
    with _counting_interruptions() as interruptions:
        with saving_in(folder), (folder / RECORDS_FILE).open("wb") as file:
            session = _Session(Recorder(client, file), interruptions, progress)
            command = None
            if plan.command:
                command = LoadCommand(plan.command, variables, plan.command_prints_to_stderr)
            try:
                session.follow(plan.duration_s, command)
            finally:
                if command is not None:
                    session.end_command(command)
        progress.announce(f"Saving {plural(session.recorder.calls, 'call')}")
        summary = save_recording(folder, session.recorder, list(session.problems()))
        summary.notes += session.notes()
        if session.exit_code is not None:
            code = session.exit_code
            summary.expect.append(Expectation(EXIT_CODE_METRIC, "== 0", code, met=code == 0))
        # The summary is written last, so a folder that has one is complete.
        save_files(folder, {RUN_FILE: as_json(summary)})
    return summary


@contextmanager
def _counting_interruptions() -> Iterator[Callable[[], int]]:
    """Count stop signals. If they raised, records could be read and then never written."""
    received: list[int] = []
    handled = [number for number in STOP_SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in handled
    }
    try:
        yield lambda: len(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _Session:
    """Drives a recorder, and holds how the recording ended."""

    def __init__(
        self, recorder: Recorder, interruptions: Callable[[], int], progress: Progress
    ) -> None:
        self.recorder = recorder
        self.exit_code: int | None = None  # of a command that ended by itself
        self._interruptions = interruptions
        self._progress = progress
        self._outage: str | None = None
        self._cut_command_short = False

    def follow(self, duration_s: float, command: LoadCommand | None) -> None:
        try:
            self._read_until_end(duration_s, command)
            self.recorder.end()
            self._wait_for_answers()
        except UnavailableError as error:
            self._outage = str(error)
        self.recorder.close()

    def end_command(self, command: LoadCommand) -> None:
        """A command that is stopped, by us or by Ctrl-C, has not failed."""
        was_interrupted = self._interruptions() > 0
        self.exit_code = None if was_interrupted else command.exit_code
        self._cut_command_short = self.exit_code is None
        command.stop(was_interrupted)

    def _read_until_end(self, duration_s: float, command: LoadCommand | None) -> None:
        ends_at = time.monotonic() + duration_s
        status_due_at = time.monotonic() + STATUS_EVERY_S
        self._progress.begin("Recording; Ctrl-C ends it, and keeps it", None, "calls")
        while not self._interruptions():
            if command is not None and command.exit_code is not None:
                return
            time_left_s = ends_at - time.monotonic()
            if time_left_s <= 0 or self.recorder.calls >= MAX_CALLS:
                return
            time.sleep(min(POLL_S, time_left_s))
            self.recorder.read()
            self._progress.reached(self.recorder.calls)
            if time.monotonic() > status_due_at:
                self.recorder.read_status()
                status_due_at = time.monotonic() + STATUS_EVERY_S

    def _wait_for_answers(self) -> None:
        if self.recorder.unanswered <= 0:
            return
        calls = plural(self.recorder.unanswered, "call")
        self._progress.announce(f"Waiting for {calls} under way; Ctrl-C stops waiting")
        deadline = time.monotonic() + SETTLE_TIMEOUT_S
        earlier_interruptions = self._interruptions()
        while self.recorder.unanswered > 0 and time.monotonic() < deadline:
            if self._interruptions() > earlier_interruptions:
                return
            time.sleep(POLL_S)
            self.recorder.read()

    def problems(self) -> Iterator[str]:
        recorder = self.recorder
        if self._outage is not None:
            yield f"the testbed was lost after {format_duration(recorder.length_s)}: {self._outage}"
        if recorder.last_status.scheduler.policy_fault:
            yield recorder.last_status.scheduler.policy_fault
        if recorder.missed_records:
            yield (
                f"it missed {plural(recorder.missed_records, 'record')}, which the scheduler "
                "dropped before they were read, so it lacks some calls"
            )
        if not recorder.calls:
            yield (
                f"the testbed served no call in {format_duration(recorder.length_s)}; "
                "`testbed env` prints the addresses to send them to"
            )

    def notes(self) -> Iterator[str]:
        recorder = self.recorder
        yield (
            f"This is a recording of {format_duration(recorder.length_s)}. If the load tool waits "
            "for each reply, it sends less when the testbed is slow, and percentiles understate a "
            "stall."
        )
        before = recorder.first_status.scheduler
        if under_way := before.queued + before.running:
            yield f"It leaves out {plural(under_way, 'call')} under way when it began."
        if recorder.unanswered > 0:
            yield (
                f"It leaves out {plural(recorder.unanswered, 'call')} still unanswered when it "
                "stopped waiting, which may have been the slowest."
            )
        if recorder.calls >= MAX_CALLS:
            yield f"It stopped at the limit of {MAX_CALLS:,} calls."
        if self._cut_command_short:
            yield "The command had not finished, so it was stopped, and its exit is not judged."
        if changes := recorder.changes():
            counts = (plural(count, noun) for noun, count in changes.items())
            yield f"Meanwhile the testbed saw {format_list(counts, most=10)}."
        if recorder.first_status.faults:
            faults = format_list(fault.title for fault in recorder.first_status.faults)
            yield f"It began under a fault: {faults}."
