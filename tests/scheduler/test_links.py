"""Races between the scheduler and invokers that join, fall silent and come back."""

import asyncio

import pytest

from testbed.api.link import messages
from testbed.api.link.liveness import LOST_AFTER_S, PING_S, TICK_S
from testbed.api.models import InvokerChange
from testbed.faults.spec import Action, Fault
from testbed.functions.recipe import Recipe
from testbed.scheduler.responses import RefusedError
from testbed.scheduling.core import commands, events
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.scheduling.core.specs import CORDON
from testbed.util.quantities import Duration
from tests.scheduler.fakes import NAME, SchedulerUnderTest, hello
from tests.support.virtual_time import advance, in_virtual_time, settle

CUT_OFF = Fault(action=Action.CUT_OFF, invoker=NAME)
RESTORE = Fault(action=Action.RESTORE)


def finish_launch(invoker):
    """Play an invoker through a cold start, and return the `Invoke` that it then receives."""
    install, create = invoker.take()
    assert isinstance(install, messages.Install)
    assert isinstance(create, commands.Create)
    invoker.send(events.ContainerStarted(create.container, "engine-id"))
    invoker.send(events.ContainerReady(create.container))
    [invoke] = invoker.take()
    return invoke


def reply_to(invoke):
    return messages.Reply(invoke.container, invoke.request, 0.0, b"42", None)


# Joining


@in_virtual_time
async def test_a_hello_behind_a_rejected_hello_is_not_read():
    testbed = SchedulerUnderTest()
    invoker = testbed.connect()
    invoker.send(hello(token="wrong"), hello())
    assert invoker.take_types() == [messages.Rejected]
    assert testbed.ready_invokers == []


@pytest.mark.parametrize("sent", [[messages.Heartbeat(None)], [hello(), hello()]])
@in_virtual_time
async def test_a_link_must_begin_with_exactly_one_hello(sent):
    testbed = SchedulerUnderTest()
    invoker = testbed.connect()
    invoker.send(*sent)
    await settle()
    assert invoker.is_closing()
    assert testbed.ready_invokers == []


@in_virtual_time
async def test_a_name_is_free_only_once_its_old_link_is_lost():
    testbed = SchedulerUnderTest()
    old = testbed.join()
    too_early = testbed.join()
    await settle()
    assert too_early.is_closing()
    assert too_early.take() == [], "a rejection would stop the invoker for good"
    assert testbed.ready_invokers == [NAME]

    old.close()
    await settle()
    assert not testbed.join().is_closing()
    assert testbed.ready_invokers == [NAME]


@in_virtual_time
async def test_the_late_close_of_an_old_link_does_not_lose_the_rejoined_invoker():
    testbed = SchedulerUnderTest()
    testbed.join()
    testbed.tick_for(LOST_AFTER_S)
    testbed.join()
    await settle()
    assert testbed.ready_invokers == [NAME]
    assert testbed.scheduler.meter.invokers_lost == 1


@in_virtual_time
async def test_a_cordon_outlasts_a_rejoin():
    testbed = SchedulerUnderTest()
    invoker = testbed.join()
    invokers = testbed.scheduler.invokers
    invokers.apply_users_change(NAME, InvokerChange(cordon=True))
    invoker.close()
    await settle()
    testbed.join()
    assert invokers.known[NAME].attributes.taints == [CORDON]


# Silence


@in_virtual_time
async def test_a_silent_invoker_is_lost_counting_from_its_last_message():
    testbed = SchedulerUnderTest()
    invoker = testbed.join()
    testbed.tick_for(LOST_AFTER_S - TICK_S)
    invoker.send(messages.Heartbeat(None))
    testbed.tick_for(LOST_AFTER_S - TICK_S)
    assert testbed.ready_invokers == [NAME]

    testbed.tick_for(TICK_S)
    assert testbed.ready_invokers == []
    assert invoker.is_closing()
    assert testbed.open_links == set()


@in_virtual_time
async def test_a_stalled_scheduler_does_not_blame_its_invokers():
    testbed = SchedulerUnderTest()
    testbed.join()
    await advance(100 * LOST_AFTER_S)
    testbed.tick_for(TICK_S)
    assert testbed.ready_invokers == [NAME]


@in_virtual_time
async def test_only_a_joined_peer_is_pinged_and_one_that_never_joins_is_dropped():
    testbed = SchedulerUnderTest()
    invoker = testbed.join()
    stranger = testbed.connect()
    testbed.tick_for(PING_S)
    assert invoker.take() == [messages.Ping()]
    assert stranger.take() == []

    testbed.tick_for(LOST_AFTER_S - PING_S)
    assert stranger.is_closing()


# Work that is under way


@in_virtual_time
async def test_a_call_whose_link_is_lost_mid_launch_runs_after_the_rejoin():
    testbed = SchedulerUnderTest()
    first_link = testbed.join()
    call = await testbed.start_call()
    assert first_link.take_types() == [messages.Install, commands.Create]
    first_link.close()
    await settle()

    second_link = testbed.join()
    invoke = finish_launch(second_link)
    second_link.send(reply_to(invoke))
    record, result, _ = await call
    assert record.failure is None
    assert result == b"42"


@in_virtual_time
async def test_a_call_whose_link_is_lost_while_it_runs_fails():
    testbed = SchedulerUnderTest()
    invoker = testbed.join()
    call = await testbed.start_call()
    finish_launch(invoker)
    invoker.close()
    record, _, _ = await call
    assert record.failure.kind is ErrorKind.INVOKER_LOST


@in_virtual_time
async def test_a_reply_that_crosses_its_callers_hang_up_frees_the_container():
    testbed = SchedulerUnderTest()
    invoker = testbed.join()
    call = await testbed.start_call()
    invoke = finish_launch(invoker)
    call.cancel()
    invoker.send(reply_to(invoke))
    await settle()

    await testbed.start_call()
    uuid = testbed.scheduler.continuity.uuid_of("r2")
    assert invoker.take() == [messages.Invoke(invoke.container, "r2", b"{}", uuid)]


@in_virtual_time
async def test_a_reply_that_crosses_its_timeout_is_ignored():
    testbed = SchedulerUnderTest()
    invoker = testbed.join()
    call = await testbed.start_call()
    invoke = finish_launch(invoker)
    record, _, _ = await call
    assert record.failure.kind is ErrorKind.TIMEOUT

    invoker.send(reply_to(invoke))
    assert invoker.take_types() == [commands.Remove]
    assert testbed.ready_invokers == [NAME]


@in_virtual_time
async def test_a_deploy_fails_when_its_builder_is_lost():
    testbed = SchedulerUnderTest()
    invoker = testbed.join()
    builds = testbed.scheduler.invokers.builds
    build = asyncio.create_task(builds.build_everywhere(Recipe(base="some-base")))
    await settle()
    invoker.close()
    with pytest.raises(RefusedError, match="was lost while it made the image"):
        await build


# Injected faults


@in_virtual_time
async def test_a_short_partition_delays_messages_and_loses_none():
    testbed = SchedulerUnderTest()
    invoker = testbed.join()
    testbed.faults.inject(CUT_OFF)
    await testbed.start_call()
    invoker.send(messages.LogLines("f", "c0", ["printed meanwhile"]))
    assert invoker.take() == []
    assert testbed.scheduler.logs.read(0).entries == []

    testbed.faults.inject(RESTORE)
    await settle()
    assert invoker.take_types() == [messages.Install, commands.Create]
    [line] = testbed.scheduler.logs.read(0).entries
    assert line.text == "printed meanwhile"


@in_virtual_time
async def test_a_long_partition_keeps_the_invoker_out_and_unaware_until_it_heals():
    testbed = SchedulerUnderTest()
    invoker = testbed.join()
    testbed.faults.inject(CUT_OFF)
    testbed.tick_for(LOST_AFTER_S)
    assert testbed.ready_invokers == []
    assert not invoker.is_closing()
    assert testbed.join().is_closing()

    testbed.faults.inject(RESTORE)
    assert invoker.is_closing()
    assert invoker.take() == []
    testbed.join()
    assert testbed.ready_invokers == [NAME]


@in_virtual_time
async def test_an_invoker_that_joins_during_a_slow_engine_fault_is_slowed_too():
    testbed = SchedulerUnderTest()
    testbed.faults.inject(Fault(action=Action.SLOW_ENGINE, by=Duration(2)))
    invoker = testbed.join()
    assert invoker.take() == [messages.SlowEngine(2)]
