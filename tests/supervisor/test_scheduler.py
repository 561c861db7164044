"""When the supervisor starts the scheduler again, how long it waits, and when it gives up."""

import asyncio
import os
import socket
from dataclasses import dataclass
from signal import SIGKILL
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from msgspec import Raw

from testbed.api.link import supervisor_messages as messages
from testbed.scheduler.supervisor_link import SupervisorLink
from testbed.supervisor import scheduler as scheduler_module
from testbed.supervisor.invokers import InvokerProcesses
from testbed.supervisor.scheduler import STABLE_AFTER_S, SchedulerProcess
from testbed.supervisor.settings import ServerProcess, SupervisorSettings
from testbed.util.errors import UnavailableError

LISTENING_FDS = [101, 102]
SERVING = messages.Serving()


@dataclass
class Life:
    """What one scheduler process sends to its supervisor, and how it ends."""

    exit_code: int
    sends: tuple = (SERVING,)
    lasts_s: float = 1.0


STOPS = Life(0)
IS_KILLED = Life(-SIGKILL)
CRASHES = Life(1)
FAILS_TO_START = Life(1, sends=())


class Script:
    """Plays each life in place of a child process, over a real link and on a clock of its own."""

    def __init__(self):
        self.invokers = Mock(InvokerProcesses)
        self.starts = []  # what each scheduler was told
        self.inherited_fds = []
        self.waits_s = []
        self.now = 0.0
        self._lives = []
        self._senders = []

    def play(self, *lives):
        self._lives = list(lives)
        settings = SupervisorSettings("id", ServerProcess(Raw(b"{}"), LISTENING_FDS))
        asyncio.run(SchedulerProcess(settings, self.invokers).keep_running())

    async def sleep(self, seconds):
        self.waits_s.append(seconds)
        self.now += seconds

    def spawn(self, module, testbed_id, start, log, socket_fds, shares_session):
        life = self._lives.pop(0)
        self.starts.append(start)
        self.inherited_fds.append(socket_fds)
        self.now += life.lasts_s
        own_end = socket.socket(fileno=os.dup(start.supervisor_fd))
        self._senders.append(asyncio.create_task(send_and_close(own_end, life.sends)))
        reason = f"scheduler {len(self.starts)} ended"
        process = SimpleNamespace(wait=lambda: life.exit_code)
        return SimpleNamespace(process=process, exit_reason=lambda: reason)


async def send_and_close(own_end, sends):
    loop = asyncio.get_running_loop()
    transport, link = await loop.create_connection(SupervisorLink, sock=own_end)
    link.is_closing = True
    for message in sends:
        link.send(message)
    loop.call_soon(transport.close)


@pytest.fixture
def script(monkeypatch):
    script = Script()
    monkeypatch.setattr(scheduler_module, "ChildProcess", script.spawn)
    monkeypatch.setattr(scheduler_module, "time", SimpleNamespace(monotonic=lambda: script.now))
    monkeypatch.setattr(asyncio, "sleep", script.sleep)
    return script


def test_a_scheduler_that_stops_in_good_order_is_not_restarted(script):
    script.play(STOPS, CRASHES)
    assert len(script.starts) == 1


def test_a_first_scheduler_that_never_serves_stops_the_testbed(script):
    with pytest.raises(UnavailableError, match=r"^scheduler 1 ended$"):
        script.play(FAILS_TO_START, STOPS)


def test_the_next_scheduler_gets_the_same_sockets_and_hears_how_the_last_ended(script):
    script.play(IS_KILLED, STOPS)
    assert [start.last_exit_reason for start in script.starts] == ["", "scheduler 1 ended"]
    assert [fds[:-1] for fds in script.inherited_fds] == [LISTENING_FDS] * 2


def test_a_killed_scheduler_is_always_restarted_at_once(script):
    script.play(*[IS_KILLED] * 10, STOPS)
    assert script.waits_s == [0] * 10


def test_crashes_back_off_and_the_fifth_in_a_row_stops_the_testbed(script):
    with pytest.raises(UnavailableError, match=r"scheduler 6 ended \(5 crashes in a row\)"):
        script.play(IS_KILLED, *[FAILS_TO_START] * 5, STOPS)
    assert script.waits_s == [0, 0, 0.5, 1, 2]


@pytest.mark.parametrize(
    ("interruption", "next_wait_s"),
    [(IS_KILLED, 0), (Life(1, lasts_s=STABLE_AFTER_S + 1), 0.5)],
    ids=["a kill", "a crash after a stable spell"],
)
def test_the_count_of_crashes_begins_again(script, interruption, next_wait_s):
    script.play(*[CRASHES] * 4, interruption, CRASHES, STOPS)
    assert script.waits_s == [0, 0.5, 1, 2, 0, next_wait_s]


def test_an_injected_kill_keeps_only_that_restart_waiting_and_thaws_the_invokers(script):
    injected = Life(-SIGKILL, sends=(SERVING, messages.StayDown(7)))
    script.play(injected, IS_KILLED, STOPS)
    assert script.waits_s == [7, 0]
    assert script.invokers.thaw.call_count == 2
