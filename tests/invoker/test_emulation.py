"""An invoker that emulates a machine reports each stage when the model says, and never sooner."""

import asyncio
from random import Random

import pytest
from msgspec.structs import replace

from testbed.api.link import messages
from testbed.functions.package import Package
from testbed.functions.synthetic import synthetic_code
from testbed.invoker import runtime_protocol as runtime
from testbed.invoker.containers import ContainerSet
from testbed.invoker.emulated_machine import EmulatedMachine
from testbed.invoker.engines import EngineError
from testbed.invoker.image_cache import ImageCache
from testbed.invoker.link import SchedulerLink
from testbed.platforms.costs import Costs, Operation
from testbed.platforms.cpu import Machine
from testbed.scheduling.core import commands
from testbed.scheduling.core.events import ContainerReady, ContainerStarted
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.scheduling.core.specs import PoolKey
from tests.invoker.fakes import FakeEngine
from tests.invoker.test_containers import (
    CREATE,
    CREATE_FROM_STEM_CELL,
    GONE,
    INVOKE,
    KILLED,
    PAUSE,
    PLAIN,
    REMOVE,
    RESUME,
    STARTED,
    failed,
)
from tests.support.fake_link import FakePeer
from tests.support.virtual_time import advance, in_virtual_time, settle

COSTS = Costs(
    cores=1,
    launch=Operation(2000, cores=1),
    removal=Operation(500, cores=1),
    pause=Operation(100, cores=1),
    resume=Operation(200, cores=1),
    init_ms=50,
    call_ms=0,
    client_ms=0,
)
COMPUTING = Package("f", synthetic_code(init_s=0.3, run_s=0, compute_s=1))
READY = ContainerReady("c1")


class TimedPeer(FakePeer):
    """Keeps each report with its time, and the lags apart."""

    def __init__(self, package):
        self.engine = FakeEngine()
        self.lags_s = []
        self.timeline = []
        machine = EmulatedMachine(COSTS, Machine("m", 1, 1.0, 2), Random(1))
        containers = ContainerSet(self.engine, ImageCache(self.engine, "image"), machine)
        super().__init__(SchedulerLink(containers))
        self.send(messages.Install(package))

    def write(self, data):
        super().write(data)
        for report in self.take():
            if isinstance(report, messages.Lag):
                self.lags_s.append(round(report.seconds, 2))
            else:
                self.timeline.append((round(asyncio.get_running_loop().time(), 2), report))

    async def launch(self, command=CREATE, boot_s=0.0, load_s=0.0):
        self.send(command)
        await advance(boot_s)
        sandbox = self.engine.sandboxes[command.container]
        sandbox.say(runtime.HELLO)
        await advance(load_s)
        sandbox.say(runtime.READY)
        return sandbox


@in_virtual_time
async def test_a_real_initialisation_counts_from_the_end_of_the_models_launch():
    scheduler = TimedPeer(PLAIN)
    await scheduler.launch(boot_s=0.01, load_s=0.7)
    await advance(3)
    assert scheduler.timeline == [(2, STARTED), (2.75, READY)]
    assert scheduler.lags_s == [0, 0]


@in_virtual_time
async def test_a_real_launch_that_is_slower_than_the_model_is_reported_as_lag():
    scheduler = TimedPeer(PLAIN)
    await scheduler.launch(boot_s=2.5)
    await advance(1)
    assert scheduler.timeline == [(2.5, STARTED), (2.55, READY)]
    assert scheduler.lags_s == [0.5, 0]


@in_virtual_time
async def test_launches_share_the_machines_cores():
    scheduler = TimedPeer(PLAIN)
    await scheduler.launch()
    await scheduler.launch(commands.Create("invoker", "c2", "f"))
    await advance(5)
    starts = [at for at, report in scheduler.timeline if isinstance(report, ContainerStarted)]
    assert starts == [4, 4]


@in_virtual_time
async def test_a_call_waits_for_its_resume_and_then_computes_on_the_models_core():
    scheduler = TimedPeer(COMPUTING)
    sandbox = await scheduler.launch(load_s=0.3)
    await advance(2.7)
    assert scheduler.timeline == [(2, STARTED), (2.35, READY)]
    scheduler.send(PAUSE, RESUME, INVOKE)
    await advance(1.29)
    assert sandbox.history == ["start", "load", "pause", "resume"]
    await advance(0.02)
    assert sandbox.history[-1] == "call"
    sandbox.say(runtime.RESULT, b"{}")
    assert scheduler.timeline[-1][1].run_s == pytest.approx(1)


@in_virtual_time
async def test_a_removal_during_the_launch_follows_it_and_nothing_becomes_ready():
    scheduler = TimedPeer(PLAIN)
    await scheduler.launch()
    scheduler.send(REMOVE)
    await advance(5)
    assert scheduler.timeline == [(2, STARTED), (2.5, GONE)]


@in_virtual_time
async def test_a_stem_cell_gets_its_real_container_with_its_function():
    scheduler = TimedPeer(PLAIN)
    scheduler.send(commands.CreateStemCell("invoker", "s1", PoolKey()))
    await advance(3)
    assert scheduler.engine.sandboxes == {}
    await scheduler.launch(CREATE_FROM_STEM_CELL)
    await advance(1)
    assert scheduler.timeline == [(2, ContainerStarted("s1", "")), (3.2, STARTED), (3.25, READY)]


@in_virtual_time
async def test_a_launch_that_fails_is_reported_when_it_would_have_ended():
    scheduler = TimedPeer(PLAIN)
    scheduler.engine.fail_once("start", EngineError("no network"))
    scheduler.send(CREATE)
    await advance(3)
    scheduler.send(REMOVE)
    await advance(1)
    failure = failed(ErrorKind.INIT_FAILED, "the engine failed: no network")
    assert scheduler.timeline == [(2, failure), (3.5, GONE)]


@in_virtual_time
async def test_a_container_that_is_killed_while_it_initialises_never_becomes_ready():
    scheduler = TimedPeer(COMPUTING)
    await scheduler.launch()
    await advance(2.1)
    scheduler.send(messages.KillContainer("c1"))
    await advance(1)
    assert scheduler.timeline == [(2, STARTED), (2.1, failed(ErrorKind.INIT_FAILED, KILLED))]


@in_virtual_time
async def test_a_call_that_is_killed_while_it_computes_counts_as_having_run():
    scheduler = TimedPeer(COMPUTING)
    sandbox = await scheduler.launch()
    await advance(3)
    scheduler.send(INVOKE, messages.KillContainer("c1"))
    await settle()
    assert scheduler.timeline[-1] == (3, failed(ErrorKind.CRASHED, KILLED, running=["r1"]))
    await advance(2)
    assert "call" not in sandbox.history


@in_virtual_time
async def test_a_slow_engine_delays_each_operation_once_and_is_no_lag():
    scheduler = TimedPeer(PLAIN)
    scheduler.send(messages.SlowEngine(1))
    await scheduler.launch(boot_s=1.01)
    await advance(3)
    assert scheduler.timeline == [(3, STARTED), (3.05, READY)]
    assert scheduler.lags_s == [0, 0]


@in_virtual_time
async def test_every_operation_that_a_stalled_invoker_misses_is_reported_as_lag():
    scheduler = TimedPeer(PLAIN)
    await scheduler.launch()
    await scheduler.launch(commands.Create("invoker", "c2", "f"))
    asyncio.get_running_loop()._clock.now += 7
    await settle()
    assert scheduler.lags_s[0] == 3
    assert scheduler.lags_s[1] >= 1.5


@in_virtual_time
async def test_a_crash_counts_every_call_that_is_computing_as_running():
    scheduler = TimedPeer(replace(COMPUTING, concurrency=2))
    sandbox = await scheduler.launch(load_s=0.3)
    await advance(3)
    scheduler.send(INVOKE, replace(INVOKE, request="r2"))
    await advance(1.9)  # The two share one core, so neither is done.
    scheduler.send(messages.KillContainer("c1"))
    await advance(1)
    assert scheduler.timeline[-1][1].running == ["r1", "r2"]
    assert "call" not in sandbox.history
