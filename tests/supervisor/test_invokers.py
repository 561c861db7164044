"""How the supervisor treats local invokers that die, hang, or are slow to stop."""

import asyncio
from signal import SIGCONT, SIGKILL, SIGTERM

import pytest
from testbed.scheduler.supervisor import HUNG_AFTER_S, STOP_POLL_S, STOP_TIMEOUT_S, Supervisor

from testbed.api.link.liveness import TICK_S
from testbed.scheduler import supervisor as supervisor_module
from testbed.util.errors import UnavailableError
from tests.scheduler.fakes import scheduler_settings
from tests.support.virtual_time import advance, in_virtual_time, settle

NAME = "invoker-0"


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


@pytest.fixture
def spawner(monkeypatch):
    spawner = FakeSpawner()
    monkeypatch.setattr(supervisor_module, "ChildProcess", spawner)
    return spawner


@pytest.fixture
def children(spawner):
    return spawner.children


@pytest.fixture
def supervisor(spawner):
    """A supervisor of one invoker, which has joined once."""
    supervisor = Supervisor(scheduler_settings([NAME]))
    supervisor.note_joined(NAME)
    return supervisor


def tick_for(supervisor, seconds, is_joined=False, is_held=False):
    for _ in range(round(seconds / TICK_S)):
        supervisor.reconcile(lambda name: is_joined, lambda name: is_held)


def seconds_until_restart(supervisor, children):
    """End the latest child, and time the restart from the tick that notices."""
    count_before = len(children)
    children[-1].exit()
    for ticks in range(1000):
        tick_for(supervisor, TICK_S)
        if len(children) > count_before:
            return ticks * TICK_S
    pytest.fail("the invoker was never restarted")


def test_an_invoker_that_dies_before_it_ever_joins_stops_the_scheduler(children):
    supervisor = Supervisor(scheduler_settings([NAME]))
    children[0].exit()
    with pytest.raises(UnavailableError, match="it exited"):
        tick_for(supervisor, TICK_S)


def test_a_slow_first_start_is_not_a_hang(children):
    supervisor = Supervisor(scheduler_settings([NAME]))
    tick_for(supervisor, 2 * HUNG_AFTER_S)
    assert children[0].signals == []


def test_restarts_back_off_until_one_joins(supervisor, children):
    delays_s = [seconds_until_restart(supervisor, children) for _ in range(9)]
    assert delays_s == [0, 0.25, 0.75, 1.75, 3.75, 7.75, 15.75, 30, 30]

    supervisor.note_joined(NAME)
    assert seconds_until_restart(supervisor, children) == 0


def test_a_dead_invoker_is_not_replaced_while_its_link_is_still_joined(supervisor, children):
    children[0].exit()
    tick_for(supervisor, 1, is_joined=True)
    assert len(children) == 1


def test_an_invoker_that_a_fault_killed_is_restarted_when_the_fault_ends(supervisor, children):
    children[0].exit()
    tick_for(supervisor, 60, is_held=True)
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
    supervisor = Supervisor(scheduler_settings(["a", "b"]))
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
