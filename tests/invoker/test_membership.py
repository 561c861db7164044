"""How an invoker joins, loses and rejoins its scheduler."""

import asyncio

import pytest

from testbed.api.link import messages
from testbed.api.link.liveness import (
    HEARTBEAT_S,
    KEEP_CONTAINERS_S,
    RECONNECT_S,
    SCHEDULER_TIMEOUT_S,
)
from testbed.api.status import EngineInfo
from testbed.functions.package import Package
from testbed.invoker import membership
from testbed.invoker.engines import EngineSetup
from testbed.invoker.membership import CLEANUP_TIMEOUT_S, Membership
from testbed.invoker.settings import InvokerSettings
from testbed.scheduling.core import commands
from testbed.scheduling.core.specs import NodeAttributes
from testbed.util.errors import UnavailableError
from tests.invoker.fakes import FakeEngine
from tests.support.fake_link import FakePeer
from tests.support.virtual_time import advance, in_virtual_time, settle

SETUP = EngineSetup(EngineInfo("fake", "engine", "nowhere", "1", cores=1, memory=2**30))
SETTINGS = InvokerSettings(
    "id", "token", ("localhost", 0), "invoker-0", 2**30, SETUP, NodeAttributes(), False
)
LAUNCH = (
    messages.Install(Package("f", {"main.py": b""})),
    commands.Create("invoker-0", "c1", "f"),
)


class InvokerUnderTest:
    """Holds an invoker's task, its fake engine, and the scheduler's end of each link it opened."""

    def __init__(self, monkeypatch):
        self.engine = FakeEngine()
        self.links = []
        self.connect_error = None
        self.stop = asyncio.Event()
        # The real function would kill the children of the test's own process.
        monkeypatch.setattr(membership, "kill_child_processes", lambda: None)

    async def start(self):
        asyncio.get_running_loop().create_connection = self._create_connection
        self.task = asyncio.create_task(Membership(SETTINGS, self.stop, self.engine).run())
        await settle()

    async def start_and_stay_joined(self):
        await self.start()
        await advance(HEARTBEAT_S)
        return self.links[0]

    async def _create_connection(self, make_channel, host, port):
        if self.connect_error:
            raise self.connect_error
        link = FakePeer(make_channel())
        self.links.append(link)
        return link, link.channel


@pytest.fixture
def invoker(monkeypatch):
    return InvokerUnderTest(monkeypatch)


@in_virtual_time
async def test_leftovers_are_removed_before_the_hello(invoker):
    invoker.engine.hold("remove_leftovers")
    await invoker.start()
    assert invoker.links == []

    invoker.engine.release("remove_leftovers")
    await settle()
    assert invoker.links[0].take_types() == [messages.Hello]


@in_virtual_time
async def test_after_an_epoch_ends_mid_launch_the_invoker_rejoins_empty(invoker):
    first_link = await invoker.start_and_stay_joined()
    invoker.engine.hold("start")
    first_link.send(*LAUNCH, messages.EndEpoch())
    first_link.close()
    await settle()
    assert invoker.links == [first_link]

    invoker.engine.release("start")
    await settle()
    assert invoker.engine.sandboxes["c1"].history == ["start", "remove"]
    [hello] = invoker.links[1].take()
    assert (hello.name, hello.is_resuming) == ("invoker-0", False)


@in_virtual_time
async def test_a_stuck_removal_delays_the_rejoin_only_so_long_and_is_not_reported(invoker):
    first_link = await invoker.start_and_stay_joined()
    invoker.engine.hold("remove")
    first_link.send(*LAUNCH, messages.EndEpoch())
    first_link.close()
    await advance(CLEANUP_TIMEOUT_S)
    second_link = invoker.links[1]

    invoker.engine.release("remove")
    await settle()
    assert invoker.engine.sandboxes["c1"].history == ["start", "remove"]
    assert second_link.take_types() == [messages.Hello]


@in_virtual_time
async def test_a_slow_engine_fault_ends_with_its_link(invoker):
    link = await invoker.start_and_stay_joined()
    link.send(messages.SlowEngine(3600), *LAUNCH)
    link.close()
    await settle()
    assert invoker.engine.sandboxes["c1"].history == ["start"]


@in_virtual_time
async def test_a_silent_scheduler_is_given_up_counting_from_its_last_message(invoker):
    link = await invoker.start_and_stay_joined()
    link.send(messages.Ping())
    await advance(SCHEDULER_TIMEOUT_S - HEARTBEAT_S)
    assert not link.is_closing()

    await advance(HEARTBEAT_S)
    assert link.is_closing()
    assert len(invoker.links) == 2


@in_virtual_time
async def test_a_link_that_is_closed_at_once_is_retried_only_after_a_delay(invoker):
    first_link = await invoker.start_and_stay_joined()
    first_link.close()
    await settle()
    invoker.links[1].close()
    await settle()
    assert len(invoker.links) == 2

    await advance(RECONNECT_S)
    assert len(invoker.links) == 3


@in_virtual_time
async def test_an_unreachable_scheduler_is_tried_again(invoker):
    link = await invoker.start_and_stay_joined()
    invoker.connect_error = OSError("no route")
    link.close()
    await settle()
    invoker.connect_error = None
    await advance(RECONNECT_S)
    assert len(invoker.links) == 2


@in_virtual_time
async def test_the_invoker_exits_when_the_schedulers_port_has_closed(invoker):
    link = await invoker.start_and_stay_joined()
    invoker.connect_error = ConnectionRefusedError()
    link.send(messages.EndEpoch())
    link.close()
    await settle()
    assert invoker.task.result() is None


@pytest.mark.parametrize("connect_error", [ConnectionRefusedError(), OSError("no route"), None])
@in_virtual_time
async def test_containers_are_kept_only_so_long_for_a_scheduler_that_is_away(
    invoker, connect_error
):
    """With no error, the supervisor's socket takes each connection, and nobody answers."""
    link = await invoker.start_and_stay_joined()
    link.send(*LAUNCH)
    invoker.connect_error = connect_error
    link.close()
    await advance(KEEP_CONTAINERS_S - 1)
    assert invoker.engine.sandboxes["c1"].history == ["start"]

    await advance(1 + RECONNECT_S)
    assert invoker.engine.sandboxes["c1"].history == ["start", "remove"]
    assert invoker.task.done() == isinstance(connect_error, ConnectionRefusedError)


@in_virtual_time
async def test_an_invoker_that_was_adopted_keeps_its_link_past_the_limit(invoker):
    link = await invoker.start_and_stay_joined()
    link.close()
    await settle()
    invoker.links[1].send(messages.SendInventory(), messages.Adopted())
    for _ in range(round(2 * KEEP_CONTAINERS_S)):
        invoker.links[1].send(messages.Ping())
        await advance(1)
    assert not invoker.links[1].is_closing()


@in_virtual_time
async def test_a_rejected_invoker_exits_with_the_reason(invoker):
    await invoker.start()
    invoker.links[0].send(messages.Rejected("wrong token"))
    invoker.links[0].close()
    await settle()
    with pytest.raises(UnavailableError, match="refused this invoker: wrong token"):
        invoker.task.result()


@in_virtual_time
async def test_a_stop_during_a_launch_removes_the_container_before_the_exit(invoker):
    link = await invoker.start_and_stay_joined()
    invoker.engine.hold("start")
    link.send(*LAUNCH)
    invoker.stop.set()
    await settle()
    assert link.is_closing()
    assert not invoker.task.done()

    invoker.engine.release("start")
    await settle()
    assert invoker.task.result() is None
    assert invoker.engine.sandboxes["c1"].history == ["start", "remove"]
    assert invoker.links == [link]
