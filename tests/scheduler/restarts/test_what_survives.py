"""What the next scheduler takes over, one example at a time."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from testbed.api.link import messages
from testbed.api.link.liveness import REJOIN_TIMEOUT_S
from testbed.api.models import InvokerChange
from testbed.faults.spec import Action, Fault
from testbed.invoker.reports import Reports
from testbed.invoker.runtime_protocol import RESULT
from testbed.scheduler import service
from testbed.scheduler.async_model import AsyncCall
from testbed.scheduler.callers import OUTSIDE_CALLER
from testbed.scheduler.state.continuity import ID_BLOCK
from testbed.scheduler.state.database import FORMAT
from testbed.scheduler.state.history import History
from testbed.scheduling.core.outcomes import ErrorKind, Start
from testbed.scheduling.core.pod_spec import Taint
from testbed.scheduling.core.records import FaultRecord, RestartRecord
from testbed.scheduling.core.specs import SurvivingContainer
from testbed.util.errors import UnavailableError
from testbed.util.quantities import Duration
from tests.scheduler.fakes import hello
from tests.scheduler.restarts.world import INVOKERS, function
from tests.support.fake_link import FakePeer
from tests.support.virtual_time import advance, block_for, in_virtual_time


async def call(world):
    return (await world.scheduler.invoke("f", b"{}")).record


def failure_of(world, call_id):
    failure = world.scheduler.async_calls.get(call_id).outcome.record.failure
    return failure and failure.kind


async def start_long_call(world):
    await world.start(function("f"))
    world.choose_ending = lambda call: (5, RESULT)
    call_id = world.submit()
    await advance(1)
    return call_id


# Containers


@pytest.mark.parametrize(("idle_s", "phase"), [(1, "idle"), (20, "paused")])
@in_virtual_time
async def test_the_next_call_runs_in_the_same_container(world, idle_s, phase):
    await world.start(function("f"))
    first = await call(world)
    await advance(idle_s)
    await world.restart()
    assert world.scheduler.core.cluster.containers[first.container].phase == phase
    second = await call(world)
    assert (second.container, second.cold_reason) == (first.container, None)
    assert second.request != first.request
    assert world.containers[first.container].history.count("resume") == (phase == "paused")


@in_virtual_time
async def test_a_container_of_an_outdated_revision_is_removed(world):
    await world.start(function("f"))
    await call(world)
    world.packages["f"] = function("f", version=1)
    await world.restart()
    await advance(1)
    assert world.containers == {}
    assert (await call(world)).cold_reason is not None


@in_virtual_time
async def test_a_reconfigured_minimum_keeps_its_containers(world):
    await world.start(function("f", min_containers=1))
    world.packages["f"] = function("f", min_containers=3)
    world.scheduler.reconfigure(world.packages["f"])
    for _ in range(2):
        await advance(5)
        await world.restart()
    await advance(5)
    assert len(world.launched) == len(world.containers) == 3
    assert (await call(world)).start is Start.WARM


def test_a_restart_cuts_open_tunnels_and_holds_new_ones():
    closed, sent = [], []
    reports = Reports(lambda container, connection: closed.append((container, connection)))
    reports.attach(lambda report: None)
    for connection, data in [(1, b"GET"), (2, b"GET"), (2, b"")]:
        reports.send(messages.Tunnel("c1", connection, data))
    reports.detach()
    reports.send(messages.Tunnel("c1", 3, b"GET"))
    reports.drop_changes()
    reports.attach(sent.append)
    assert closed == [("c1", 1)]
    assert sent == [messages.Tunnel("c1", 3, b"GET")]


# Calls


@pytest.mark.parametrize("down_s", [0.1, 8])
@in_virtual_time
async def test_an_async_call_gets_its_reply_whether_it_comes_early_or_late(world, down_s):
    call_id = await start_long_call(world)
    await world.restart(down_s)
    await advance(5)
    assert failure_of(world, call_id) is None
    assert len(world.runs) == 1


@in_virtual_time
async def test_a_call_is_lost_with_an_invoker_that_does_not_come_back(world):
    call_id = await start_long_call(world)
    world.unreachable.update(INVOKERS)
    await world.restart()
    await advance(REJOIN_TIMEOUT_S)
    assert failure_of(world, call_id) is ErrorKind.SCHEDULER_LOST


@in_virtual_time
async def test_a_call_ends_if_the_scheduler_died_just_after_losing_its_invoker(world):
    call_id = await start_long_call(world)
    world.scheduler.invokers.mark_lost(world.scheduler.record_so_far(call_id).invoker)
    await world.restart()
    assert failure_of(world, call_id) is ErrorKind.SCHEDULER_LOST


@in_virtual_time
async def test_a_call_that_lost_its_caller_never_runs_without_its_parameters(world):
    await world.start(function("f"))
    first = await call(world)
    container = world.containers[first.container]
    await advance(20)
    container._engine.hold("resume")
    world.scheduler.submit("f", b"[1]", OUTSIDE_CALLER)
    await advance(0.1)
    await world.restart()
    container.exit(137)
    container._engine.release("resume")
    await advance(1)
    assert [run.payload for run in world.runs] == [b"{}"]
    assert world.request_records[-1].failure.kind is ErrorKind.SCHEDULER_LOST


@in_virtual_time
async def test_an_outcome_is_not_shown_until_it_is_on_disk(world):
    call_id = await start_long_call(world)
    world.is_disk_full = True
    await advance(5)
    assert isinstance(world.scheduler.async_calls.get(call_id), AsyncCall)
    world.is_disk_full = False
    await advance(1)
    assert failure_of(world, call_id) is None


@in_virtual_time
async def test_after_a_power_cut_a_call_that_seems_unsent_is_not_run(world):
    await world.start(function("f"))
    for engine in world.engines.values():
        engine.hold("start")
    call_id = world.submit()
    world.booted_at = world.scheduler.continuity._began_at + 0.5
    world.process.kill()
    world.start_scheduler()  # This one dies before it has decided anything.
    await world.restart()
    assert failure_of(world, call_id) is ErrorKind.SCHEDULER_LOST


# Settings, timers and faults


@in_virtual_time
async def test_cordons_labels_and_taints_survive(world):
    await world.start(function("f"))
    change = InvokerChange(
        labels={"zone": "a"}, taint=[Taint(key="gpu", effect="NoSchedule")], cordon=True
    )
    world.scheduler.invokers.apply_users_change("invoker-0", change)
    await world.restart()
    traits = world.scheduler.core.cluster.invokers["invoker-0"].spec.traits
    assert (dict(traits.labels), len(traits.taints)) == ({"zone": "a"}, 2)
    assert (await call(world)).invoker == "invoker-1"


def turns(world):
    return [round(record.arrived_at) for record in world.request_records]


@pytest.mark.parametrize(("down_s", "expected"), [(2, [10, 20, 30, 40]), (8, [10, 23, 30, 40])])
@in_virtual_time
async def test_a_timer_keeps_its_phase_and_makes_up_a_missed_turn(world, down_s, expected):
    await world.start(function("f", every_s=10))
    await advance(14)
    await world.restart(down_s)
    await advance(30 - down_s)
    assert turns(world) == expected


@in_virtual_time
async def test_the_clock_counts_the_time_that_a_scheduler_takes_to_start(world, monkeypatch):
    def load_history_slowly(path):
        block_for(0.3)
        return History(path)

    loop = asyncio.get_running_loop()
    await world.start(function("f"))
    offset_s = world.scheduler.now - loop.time()
    monkeypatch.setattr(service, "History", load_history_slowly)
    await world.restart()
    assert world.scheduler.now - loop.time() == pytest.approx(offset_s, abs=0.001)


@in_virtual_time
async def test_a_runs_clock_goes_on_and_ends_on_time(world):
    world.settings = replace(world.settings, holds_timers=True)
    await world.start(function("f", every_s=4))
    world.scheduler.timers.start_run(10, None)
    await advance(5)
    await world.restart(1)
    await advance(20)
    assert turns(world) == [5, 9]


@pytest.mark.parametrize("action", [Action.KILL_SCHEDULER, Action.SLOW_ENGINE])
@in_virtual_time
async def test_a_fault_ends_with_its_scheduler_and_the_next_records_the_recovery(world, action):
    await world.start(function("f"))
    by = Duration.parse("1s") if action is Action.SLOW_ENGINE else None
    world.process.faults.injector.inject(Fault(action=action, by=by))
    world.scheduler.save()
    for _ in range(2):
        await world.restart()
        await advance(1)
    records = world.scheduler.records.read(0).entries
    stages = [record.stage for record in records if type(record) is FaultRecord]
    assert stages == ["began", "ended", "recovered"]
    injected = [record.injected for record in records if type(record) is RestartRecord]
    assert injected == [action is Action.KILL_SCHEDULER, False]


# Files


@in_virtual_time
async def test_a_damaged_history_is_dropped_and_the_state_is_kept(world):
    call_id = await start_long_call(world)
    world.process.kill()
    (world.folder / "history.sqlite").write_bytes(b"nonsense" * 1000)
    await world.restart(8)
    assert failure_of(world, call_id) is None
    assert [record.request for record in world.request_records] == [call_id]


@in_virtual_time
async def test_a_newer_format_is_refused_and_left_as_it_is(world):
    await world.start(function("f"))
    world.process.kill()
    path = world.folder / "state.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = path.read_bytes()
    with pytest.raises(UnavailableError, match=f"has format {FORMAT + 1}"):
        world.start_scheduler()
    assert path.read_bytes() == before


@in_virtual_time
async def test_no_id_repeats_although_the_disk_fills_up(world):
    await world.start(function("f"))
    numbers = world.scheduler.continuity.new_id_counter()
    for _ in range(ID_BLOCK - 1):
        next(numbers)
    world.is_disk_full = True
    highest = max(next(numbers) for _ in range(100))
    world.process.kill()
    with pytest.raises(UnavailableError, match="cannot write"):
        world.start_scheduler()
    world.is_disk_full = False
    await world.restart()
    assert next(world.scheduler.continuity.new_id_counter()) > highest


@in_virtual_time
async def test_no_id_repeats_although_a_power_cut_undoes_a_reservation(world):
    await world.start(function("f"))
    world.is_disk_full = True  # So the reservations are missing, as after a power cut.
    numbers = world.scheduler.continuity.new_id_counter()
    highest = max(next(numbers) for _ in range(3 * ID_BLOCK))
    world.booted_at = world.scheduler.continuity._began_at + 0.5
    world.process.kill()
    world.is_disk_full = False
    await world.restart()
    assert next(world.scheduler.continuity.new_id_counter()) > highest


# Bad peers


@pytest.mark.parametrize(
    "listed",
    [
        [("c7", []), ("c7", [])],
        [("c7", ["r7"]), ("c8", ["r7"])],
        [("c1", [])],  # the other invoker's
        [("c7", ["r1"])],  # the other invoker's call
        [(f"c{ID_BLOCK + 1}", [])],  # The new scheduler has yet to use these two.
        [("c7", [f"r{ID_BLOCK + 1}"])],
        [("", [])],
    ],
)
@in_virtual_time
async def test_an_invoker_that_lists_impossible_ids_must_begin_again(world, listed):
    call_id = await start_long_call(world)
    [name] = set(INVOKERS) - {world.scheduler.record_so_far(call_id).invoker}
    world.unreachable.add(name)
    await world.restart()

    revision = world.scheduler.revisions.of("f")
    containers = [
        SurvivingContainer(each, "id", "f", revision, 1, running=dict.fromkeys(running, 1))
        for each, running in listed
    ]
    epoch = world.scheduler.invokers.known[name].hello.epoch
    peer = FakePeer(world.process.new_link())
    peer.send(replace(hello(), name=name, epoch=epoch, is_resuming=True))
    peer.send(messages.Inventory(containers, {}))
    assert peer.take_types() == [messages.SendInventory, messages.EndEpoch]
    assert (await call(world)).failure is None
    assert failure_of(world, call_id) is None
