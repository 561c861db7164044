"""Starts the scheduler again whenever it is killed or crashes."""

import asyncio
import logging
import signal
import socket
import time

from testbed.api.link import supervisor_messages as messages
from testbed.api.link.channel import Channel
from testbed.supervisor.children import stop_children
from testbed.supervisor.invokers import InvokerProcesses
from testbed.supervisor.settings import SupervisorSettings
from testbed.system.child_process import SCHEDULER_MODULE, ChildProcess
from testbed.util.errors import UnavailableError

STABLE_AFTER_S = 10.0
# The wait after each of several crashes in a row. One more crash stops the testbed.
CRASH_BACKOFFS_S = (0, 0.5, 1, 2)

logger = logging.getLogger(__name__)


class SchedulerLink(Channel[messages.ToSupervisor]):
    """The supervisor's end of its link to one scheduler process."""

    def __init__(self, invokers: InvokerProcesses) -> None:
        super().__init__(messages.ToSupervisor)
        self.closed = asyncio.Event()
        self.has_served = False
        self.stay_down_s = 0.0
        self._invokers = invokers

    def message_received(self, message: messages.ToSupervisor) -> None:
        match message:
            case messages.Serving():
                self.has_served = True
            case messages.InvokerJoined(name):
                self._invokers.note_joined(name)
            case messages.InvokersAbsent(names):
                self._invokers.recover(names)
            case messages.SignalInvoker(name, number):
                self._invokers.send_signal(name, number)
            case messages.StayDown(seconds):
                self.stay_down_s = seconds

    def connection_lost(self, error: Exception | None) -> None:
        self.closed.set()


class SchedulerProcess:
    """Holds the scheduler's present process."""

    def __init__(self, settings: SupervisorSettings, invokers: InvokerProcesses) -> None:
        self._settings = settings
        self._invokers = invokers
        self._child: ChildProcess | None = None
        self._exit_reason = ""  # of the latest process that has ended

    async def keep_running(self) -> None:
        """Return once the scheduler has stopped in good order, or raise if it cannot run."""
        has_ever_served = False
        crashes_in_a_row = 0
        while True:
            started_at = time.monotonic()
            exit_code, link = await self._run_once()
            if exit_code == 0:
                return
            has_ever_served |= link.has_served
            if not has_ever_served:  # This stops the supervisor, so `testbed up` can say why.
                raise UnavailableError(self._exit_reason)

            # A kill comes from outside, and is no sign that the next process will fail.
            was_killed = exit_code == -signal.SIGKILL
            if was_killed or time.monotonic() - started_at > STABLE_AFTER_S:
                crashes_in_a_row = 0
            if crashes_in_a_row == len(CRASH_BACKOFFS_S):
                crashes = crashes_in_a_row + 1
                raise UnavailableError(f"{self._exit_reason} ({crashes} crashes in a row)")
            logger.warning("%s; starting it again", self._exit_reason)
            self._invokers.thaw()  # A fault ends with the scheduler that injected it.
            await asyncio.sleep(link.stay_down_s + CRASH_BACKOFFS_S[crashes_in_a_row])
            if not was_killed:
                crashes_in_a_row += 1

    async def stop(self) -> None:
        await stop_children([self._child] if self._child else [])

    async def _run_once(self) -> tuple[int, SchedulerLink]:
        """Start a scheduler, and wait for it to exit."""
        own_end, child_end = socket.socketpair()
        with child_end:
            child = self._child = self._spawn(child_end.fileno())
        link = SchedulerLink(self._invokers)
        await asyncio.get_running_loop().create_connection(lambda: link, sock=own_end)
        exit_code = await asyncio.to_thread(child.process.wait)
        await link.closed.wait()  # Its last messages may not have been read yet.
        self._exit_reason = child.exit_reason() or ""
        return exit_code, link

    def _spawn(self, link_fd: int) -> ChildProcess:
        settings = self._settings
        start = messages.SchedulerStart(settings.scheduler.settings, link_fd, self._exit_reason)
        return ChildProcess(
            SCHEDULER_MODULE,
            settings.testbed_id,
            start,
            settings.log_of("scheduler"),
            [*settings.scheduler.listening_fds, link_fd],
            shares_session=True,
        )
