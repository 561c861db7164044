"""How the supervisor treats local invokers that die, hang, or are slow to stop."""

import asyncio
from signal import SIGCONT, SIGKILL, SIGTERM

import pytest
from msgspec import Raw

from testbed.api.link.liveness import TICK_S
from testbed.supervisor import invokers as invokers_module
from testbed.supervisor.children import STOP_POLL_S, STOP_TIMEOUT_S
from testbed.supervisor.invokers import HUNG_AFTER_S, InvokerProcesses
from testbed.supervisor.settings import ServerProcess, SupervisorSettings
from testbed.util.errors import UnavailableError
from tests.support.virtual_time import advance, in_virtual_time, settle

NAME = "invoker-0"
NO_SETTINGS = Raw(b"{}")


class FakeChild:
    """Stands in for a `ChildProcess` and its `Popen`. It exits only when the test says so."""

    def __init__(self):
        self.process = self
        self.signals = []
        self._exit_reason = None

    def exit(self):
        self._exit_reason = "it exited"

    def exit_reason(self):
        return self._exit_reason

    def send_signal(self, number):
        self.signals.append(number)

    def terminate(self):
        self.send_signal(SIGTERM)

    def kill(self):
        self.send_signal(SIGKILL)


class FakeSpawner:
    """Holds every child that was started, oldest first."""

    def __init__(self):
        self.children = []
        self.error = None

    def __call__(self, *arguments, **options):
        if self.error:
            raise self.error
        self.children.append(FakeChild())
        return self.children[-1]


def supervisor_of(*names, pool=None):
    invokers = dict.fromkeys(names, NO_SETTINGS)
    return InvokerProcesses(
        SupervisorSettings("id", ServerProcess(NO_SETTINGS, []), invokers, pool)
    )


@pytest.fixture
def spawner(monkeypatch):
    spawner = FakeSpawner()
    monkeypatch.setattr(invokers_module, "ChildProcess", spawner)
    return spawner


@pytest.fixture
def children(spawner):
    return spawner.children


@pytest.fixture
def supervisor(spawner):
    """A supervisor of one invoker, which has joined once."""
    supervisor = supervisor_of(NAME)
    supervisor.note_joined(NAME)
    return supervisor


def tick_for(supervisor, seconds, absent=(NAME,)):
    """`absent` is whom the scheduler reports at each tick."""
    for _ in range(round(seconds / TICK_S)):
        supervisor.check_health()
        supervisor.recover(absent)


def seconds_until_restart(supervisor, children):
    """End the latest child, and time the restart from the tick that notices."""
    count_before = len(children)
    children[-1].exit()
    for ticks in range(1000):
        tick_for(supervisor, TICK_S)
        if len(children) > count_before:
            return ticks * TICK_S
    pytest.fail("the invoker was never restarted")


def test_an_invoker_that_dies_before_it_ever_joins_stops_the_testbed(children):
    supervisor = supervisor_of(NAME)
    children[0].exit()
    with pytest.raises(UnavailableError, match="it exited"):
        tick_for(supervisor, TICK_S)


def test_a_slow_first_start_is_not_a_hang(children):
    supervisor = supervisor_of(NAME)
    tick_for(supervisor, 2 * HUNG_AFTER_S)
    assert children[0].signals == []


def test_restarts_back_off_until_one_joins(supervisor, children):
    delays_s = [seconds_until_restart(supervisor, children) for _ in range(9)]
    assert delays_s == [0, 0.25, 0.75, 1.75, 3.75, 7.75, 15.75, 30, 30]

    supervisor.note_joined(NAME)
    assert seconds_until_restart(supervisor, children) == 0


def test_a_pool_that_dies_stops_the_testbed(children):
    supervisor = supervisor_of(pool=ServerProcess(NO_SETTINGS, []))
    supervisor.check_health()
    children[0].exit()
    with pytest.raises(UnavailableError, match="it exited"):
        supervisor.check_health()


def test_a_dead_invoker_is_restarted_only_once_the_scheduler_reports_it(supervisor, children):
    children[0].exit()
    tick_for(supervisor, 60, absent=[])
    assert len(children) == 1

    tick_for(supervisor, TICK_S)
    assert len(children) == 2


def test_an_invoker_that_stays_away_is_killed_counting_from_its_last_join(supervisor, children):
    tick_for(supervisor, HUNG_AFTER_S - TICK_S)
    supervisor.note_joined(NAME)
    tick_for(supervisor, HUNG_AFTER_S - TICK_S)
    assert children[0].signals == []

    tick_for(supervisor, TICK_S)
    assert children[0].signals == [SIGKILL]


def test_a_restart_that_the_system_refuses_is_tried_again(supervisor, spawner, children):
    children[0].exit()
    spawner.error = OSError("too many processes")
    tick_for(supervisor, TICK_S)
    supervisor.send_signal(NAME, SIGKILL)
    assert children[0].signals == []

    spawner.error = None
    tick_for(supervisor, TICK_S)
    assert len(children) == 2


@in_virtual_time
async def test_a_child_that_dies_during_shutdown_is_not_waited_for(children):
    supervisor = supervisor_of("a", "b")
    stop = asyncio.create_task(supervisor.stop())
    await settle()
    children[0].exit()
    await advance(STOP_POLL_S)
    assert not stop.done()

    children[1].exit()
    await advance(STOP_POLL_S)
    assert stop.result() is None
    assert [child.signals for child in children] == [[SIGTERM, SIGCONT]] * 2


@in_virtual_time
async def test_a_child_that_ignores_the_shutdown_is_killed(supervisor, children):
    await supervisor.stop()
    assert asyncio.get_running_loop().time() == pytest.approx(STOP_TIMEOUT_S)
    assert children[0].signals == [SIGTERM, SIGCONT, SIGKILL]


@in_virtual_time
async def test_a_shutdown_between_an_exit_and_the_restart_signals_nobody(
    supervisor, spawner, children
):
    children[0].exit()
    spawner.error = OSError("too many processes")
    tick_for(supervisor, TICK_S)
    await supervisor.stop()
    assert children[0].signals == []
