"""Races between the scheduler's commands, a slow engine and a container's runtime."""

from testbed.api.link import messages
from testbed.functions.package import Package
from testbed.invoker import runtime_protocol as runtime
from testbed.invoker.container_proxy import REMOVAL_RETRY_S
from testbed.invoker.containers import ContainerSet
from testbed.invoker.engines import EngineError
from testbed.invoker.image_cache import ImageCache
from testbed.invoker.link import SchedulerLink
from testbed.scheduling.core import commands
from testbed.scheduling.core.events import (
    ContainerFailed,
    ContainerGone,
    ContainerReady,
    ContainerStarted,
)
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.scheduling.core.specs import PoolKey
from testbed.util.errors import BadInputError
from tests.invoker.fakes import FakeEngine
from tests.support.fake_link import FakePeer
from tests.support.virtual_time import advance, in_virtual_time, settle

PLAIN = Package("f", {"main.py": b""})
WITH_OWN_IMAGE = Package("f", {"main.py": b""}, image="some-base")

BUILD = messages.Build(1, WITH_OWN_IMAGE.recipe)
CREATE = commands.Create("invoker", "c1", "f")
CREATE_FROM_STEM_CELL = commands.Create("invoker", "c1", "f", stem_cell="s1")
INVOKE = messages.Invoke("c1", "r1", b"{}")
PAUSE = commands.Pause("invoker", "c1")
RESUME = commands.Resume("invoker", "c1")
REMOVE = commands.Remove("invoker", "c1")

STARTED = ContainerStarted("c1", "id-of-c1")
GONE = ContainerGone("c1")
KILLED = "f exited with status 137 (signal 9: Killed)"
OUT_OF_MEMORY = (
    "f ran out of memory; its limit is 256Mi, which includes its files in /tmp, "
    "and --memory raises it"
)


def failed(kind, message, running=(), container="c1"):
    return ContainerFailed(container, Failure(kind, message), list(running))


def connect(package=PLAIN):
    """Return the scheduler's end of a link to an invoker, and that invoker's engine."""
    engine = FakeEngine()
    scheduler = FakePeer(SchedulerLink(ContainerSet(engine, ImageCache(engine, "default-image"))))
    scheduler.send(messages.Install(package))
    return scheduler, engine


async def launch(scheduler, engine, command=CREATE):
    """Start a container, up to its runtime's hello."""
    scheduler.send(command)
    await settle()
    sandbox = engine.sandboxes[command.container]
    sandbox.say(runtime.HELLO)
    scheduler.take()
    return sandbox


async def warm_up(scheduler, engine):
    sandbox = await launch(scheduler, engine)
    sandbox.say(runtime.READY)
    sandbox.history.clear()
    scheduler.take()
    return sandbox


async def launch_stem_cell(scheduler, engine, package=PLAIN):
    command = commands.CreateStemCell("invoker", "s1", PoolKey("none", package.recipe.key))
    return await launch(scheduler, engine, command)


# Launching


@in_virtual_time
async def test_a_cold_start_reports_each_stage():
    scheduler, engine = connect()
    scheduler.send(CREATE)
    await settle()
    sandbox = engine.sandboxes["c1"]
    assert scheduler.take() == []

    sandbox.say(runtime.HELLO)
    assert scheduler.take() == [STARTED]
    sandbox.say(runtime.READY)
    assert scheduler.take() == [ContainerReady("c1")]
    scheduler.send(INVOKE)
    assert sandbox.history == ["start", "load", "call"]
    sandbox.say(runtime.RESULT, b"42")
    assert scheduler.take() == [messages.Reply("c1", "r1", 0.0, b"42", None)]


@in_virtual_time
async def test_a_remove_during_the_start_waits_for_it_and_ignores_the_runtime():
    scheduler, engine = connect()
    engine.hold("start")
    scheduler.send(CREATE, REMOVE)
    await settle()
    sandbox = engine.sandboxes["c1"]
    sandbox.say(runtime.HELLO)
    assert scheduler.take() == []

    engine.release("start")
    await settle()
    assert sandbox.history == ["start", "remove"]
    assert scheduler.take() == [STARTED, GONE]


@in_virtual_time
async def test_a_start_that_fails_in_any_way_is_still_followed_by_the_removal():
    scheduler, engine = connect()
    engine.fail_once("start", KeyError("surprise"))
    scheduler.send(CREATE, REMOVE)
    await settle()
    assert scheduler.take() == [
        failed(ErrorKind.INIT_FAILED, "the engine failed: 'surprise'"),
        GONE,
    ]


@in_virtual_time
async def test_a_kill_during_init_is_a_failed_init():
    scheduler, engine = connect()
    await launch(scheduler, engine)
    scheduler.send(messages.KillContainer("c1"))
    await settle()
    assert scheduler.take() == [failed(ErrorKind.INIT_FAILED, KILLED)]


@in_virtual_time
async def test_a_launch_waits_for_its_image():
    scheduler, engine = connect(WITH_OWN_IMAGE)
    engine.hold("build")
    scheduler.send(BUILD, CREATE)
    await settle()
    assert engine.sandboxes["c1"].history == []

    engine.release("build")
    await settle()
    assert engine.sandboxes["c1"].image == "built-image"
    assert scheduler.take() == [messages.BuildResult(1, None, {BUILD.recipe.key: 1})]


@in_virtual_time
async def test_a_launch_fails_with_the_error_of_its_build():
    scheduler, engine = connect(WITH_OWN_IMAGE)
    engine.build_error = BadInputError("no such base")
    scheduler.send(BUILD, CREATE)
    await settle()
    assert scheduler.take() == [
        messages.BuildResult(1, "no such base"),
        failed(ErrorKind.INIT_FAILED, "the engine failed: no such base"),
    ]


# Calls


@in_virtual_time
async def test_a_call_that_crosses_a_pause_waits_for_the_resume():
    scheduler, engine = connect()
    sandbox = await warm_up(scheduler, engine)
    engine.hold("pause")
    scheduler.send(PAUSE, RESUME, INVOKE)
    await settle()
    assert sandbox.history == []

    engine.release("pause")
    await settle()
    assert sandbox.history == ["pause", "resume", "call"]


@in_virtual_time
async def test_a_call_behind_a_failed_resume_is_reported_as_never_run():
    scheduler, engine = connect()
    sandbox = await warm_up(scheduler, engine)
    engine.fail_once("resume", EngineError("stuck"))
    scheduler.send(PAUSE, RESUME, INVOKE)
    await settle()
    assert sandbox.history == ["pause"]
    assert scheduler.take() == [failed(ErrorKind.CRASHED, "the engine failed: stuck")]


@in_virtual_time
async def test_a_result_just_before_the_exit_still_answers_the_call():
    scheduler, engine = connect()
    sandbox = await warm_up(scheduler, engine)
    scheduler.send(INVOKE)
    sandbox.say(runtime.RESULT, b"42")
    sandbox.exit(3)
    await settle()
    assert scheduler.take() == [
        messages.Reply("c1", "r1", 0.0, b"42", None),
        failed(ErrorKind.CRASHED, "f exited with status 3", running=[]),
    ]


@in_virtual_time
async def test_an_exit_during_a_call_is_reported_after_its_last_output():
    scheduler, engine = connect()
    sandbox = await warm_up(scheduler, engine)
    scheduler.send(INVOKE)
    sandbox.print(b"last words")
    sandbox.exit(137, out_of_memory=True)
    await settle()
    assert scheduler.take() == [
        messages.LogLines("f", "c1", ["last words"], "r1"),
        failed(ErrorKind.OUT_OF_MEMORY, OUT_OF_MEMORY, running=["r1"]),
    ]


@in_virtual_time
async def test_a_call_that_crosses_the_exit_is_reported_as_never_run():
    scheduler, engine = connect()
    sandbox = await warm_up(scheduler, engine)
    engine.hold("wait")
    sandbox.exit(3)
    scheduler.send(INVOKE)
    await settle()
    engine.release("wait")
    await settle()
    assert sandbox.history == []
    assert scheduler.take() == [failed(ErrorKind.CRASHED, "f exited with status 3", running=[])]


@in_virtual_time
async def test_a_result_that_crosses_the_remove_is_dropped():
    scheduler, engine = connect()
    sandbox = await warm_up(scheduler, engine)
    scheduler.send(INVOKE, REMOVE)
    sandbox.say(runtime.RESULT, b"42")
    await settle()
    assert scheduler.take() == [GONE]


@in_virtual_time
async def test_a_result_with_no_call_fails_the_container():
    scheduler, engine = connect()
    sandbox = await warm_up(scheduler, engine)
    sandbox.say(runtime.RESULT, b"42")
    message = "f broke the protocol: a frame O came while it was idle"
    assert scheduler.take() == [failed(ErrorKind.CRASHED, message)]


# Removal


@in_virtual_time
async def test_a_repeated_remove_removes_once_and_is_always_answered():
    scheduler, engine = connect()
    sandbox = await warm_up(scheduler, engine)
    scheduler.send(REMOVE, REMOVE)
    await settle()
    assert scheduler.take() == [GONE]

    scheduler.send(REMOVE)
    assert scheduler.take() == [GONE]
    assert sandbox.history == ["remove"]


@in_virtual_time
async def test_a_container_is_gone_only_once_a_removal_succeeds():
    scheduler, engine = connect()
    await warm_up(scheduler, engine)
    engine.fail_once("remove", EngineError("busy"))
    scheduler.send(REMOVE)
    await settle()
    assert scheduler.take() == []

    await advance(REMOVAL_RETRY_S)
    assert scheduler.take() == [GONE]


# Stem cells


@in_virtual_time
async def test_a_stem_cell_gets_its_memory_before_its_code():
    scheduler, engine = connect()
    sandbox = await launch_stem_cell(scheduler, engine)
    scheduler.send(CREATE_FROM_STEM_CELL)
    await settle()
    assert sandbox.history == ["start", "limit_memory", "load"]
    assert scheduler.take() == [ContainerStarted("c1", "id-of-s1")]


@in_virtual_time
async def test_a_stem_cell_that_died_as_it_was_claimed_fails_under_both_names():
    scheduler, engine = connect()
    sandbox = await launch_stem_cell(scheduler, engine)
    sandbox.exit(1)
    await settle()
    scheduler.send(CREATE_FROM_STEM_CELL)
    await settle()
    stem_cell_failed, container_failed = scheduler.take()
    assert stem_cell_failed.container == "s1"
    message = "the engine failed: its stem cell had ended"
    assert container_failed == failed(ErrorKind.INIT_FAILED, message)
    assert "load" not in sandbox.history


@in_virtual_time
async def test_a_stem_cell_is_not_used_once_its_image_is_rebuilt():
    scheduler, engine = connect(WITH_OWN_IMAGE)
    scheduler.send(BUILD)
    await launch_stem_cell(scheduler, engine, WITH_OWN_IMAGE)
    engine.next_image = "rebuilt-image"
    scheduler.send(BUILD)
    await settle()
    scheduler.take()

    scheduler.send(CREATE_FROM_STEM_CELL)
    await settle()
    message = "the engine failed: its stem cell is of a base image that has been replaced"
    assert scheduler.take() == [failed(ErrorKind.INIT_FAILED, message)]


# A slow engine


@in_virtual_time
async def test_ending_a_slow_engine_fault_releases_what_it_delays():
    scheduler, engine = connect()
    scheduler.send(messages.SlowEngine(60), CREATE)
    await advance(59)
    assert engine.sandboxes["c1"].history == []

    scheduler.send(messages.SlowEngine(0))
    await settle()
    assert engine.sandboxes["c1"].history == ["start"]


@in_virtual_time
async def test_a_slow_engine_delays_neither_a_kill_nor_its_report():
    scheduler, engine = connect()
    await warm_up(scheduler, engine)
    scheduler.send(messages.SlowEngine(60), messages.KillContainer("c1"))
    await settle()
    assert scheduler.take() == [failed(ErrorKind.CRASHED, KILLED)]
