"""Live timers, on a virtual clock."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from testbed.functions.package import Package
from testbed.functions.protocols import CallProtocol
from testbed.functions.timers import MAX_UNFINISHED_CALLS, RUN_BEGINS_AT
from testbed.scheduler import timers
from testbed.scheduling.core.records import RequestRecord
from tests.scheduler.echo import join_echo_invoker
from tests.scheduler.fakes import SchedulerUnderTest
from tests.support.virtual_time import advance, in_virtual_time


@pytest.fixture(autouse=True)
def wall_clock(monkeypatch):
    """It begins half a minute past midnight."""
    clock = SimpleNamespace(offset_s=RUN_BEGINS_AT + 30)
    clock.time = lambda: clock.offset_s + asyncio.get_running_loop().time()
    monkeypatch.setattr(timers, "time", clock)
    return clock


def start(**settings):
    testbed = SchedulerUnderTest(**settings)
    return testbed.scheduler, join_echo_invoker(testbed)


def deploy(scheduler, **settings):
    scheduler.deploy(Package("f", {"main.py": b""}, memory=2**24, **settings))


def call_times(scheduler):
    records = [each for each in scheduler.records.read(0).entries if type(each) is RequestRecord]
    assert all(each.origin == "timer" and each.is_async for each in records)
    return [round(record.arrived_at) for record in records]


@in_virtual_time
async def test_a_redeploy_keeps_or_replaces_a_timer_and_a_delete_stops_it():
    scheduler, invoker = start()
    deploy(scheduler, every_s=10)
    await advance(15)
    deploy(scheduler, every_s=10, env={"A": "1"})
    await advance(10)
    deploy(scheduler, every_s=100)
    await advance(150)
    deploy(scheduler)
    await advance(100)
    deploy(scheduler, every_s=10)
    scheduler.delete("f")
    await advance(100)
    assert call_times(scheduler) == [10, 20, 125]
    assert invoker.calls[0].payload == b"{}"


@in_virtual_time
async def test_cron_follows_the_wall_clock_and_gives_a_lambda_function_its_event():
    scheduler, invoker = start()
    deploy(scheduler, cron="*/2 * * * *", protocol=CallProtocol.LAMBDA, handler="main.handler")
    await advance(220)
    assert call_times(scheduler) == [90, 210]
    event = json.loads(invoker.calls[0].payload)
    assert (event["detail-type"], event["time"]) == ("Scheduled Event", "2024-01-01T00:02:00Z")


@in_virtual_time
async def test_the_turns_that_a_sleeping_machine_missed_make_one_call(wall_clock):
    scheduler, _ = start()
    deploy(scheduler, every_s=60)
    await advance(1)
    wall_clock.offset_s += 3600
    await advance(70)
    assert call_times(scheduler) == [5, 60]


@in_virtual_time
async def test_a_slow_functions_calls_do_not_pile_up():
    scheduler, invoker = start()
    invoker.run_s = 30.25
    deploy(scheduler, every_s=1)
    await advance(30.5)
    assert len(invoker.calls) == MAX_UNFINISHED_CALLS
    assert scheduler.timers.by_function["f"].position.skipped == 30 - MAX_UNFINISHED_CALLS
    await advance(2)
    assert len(invoker.calls) == MAX_UNFINISHED_CALLS + 1


@pytest.mark.parametrize(
    ("holds_timers", "timer", "times"),
    [
        (True, {"every_s": 60}, [160, 220]),
        (True, {"cron": "1 0 * * MON"}, [160]),
        (False, {"every_s": 70}, [70, 170, 240, 350]),
    ],
)
@in_virtual_time
async def test_a_run_puts_timers_on_its_own_clock(holds_timers, timer, times):
    scheduler, _ = start(holds_timers=holds_timers)
    deploy(scheduler, **timer)
    await advance(100)
    scheduler.timers.start_run(180, functions=None)
    await advance(300)
    assert call_times(scheduler) == times
