"""Kills schedulers before or after any commit or message, and checks what became of each call.

TESTBED_KILL_SEEDS=3000 tries more cases.
"""

import asyncio
import json
import os
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import count
from math import inf

import msgspec
import pytest

from testbed.api.link.calls import PLAIN_CALL
from testbed.functions.aws import LATEST, function_arn
from testbed.functions.protocols import CallProtocol
from testbed.invoker.ledger import Ledger
from testbed.invoker.runtime_protocol import RAISED, RESULT
from testbed.scheduler.async_results import EndedCall
from testbed.scheduler.callers import OUTSIDE_CALLER
from testbed.scheduler.cloud_apis.annotations import with_annotation
from testbed.scheduler.cloud_apis.aws_lambda.event_settings import EVENT_SETTINGS, StoredSettings
from testbed.scheduler.cloud_apis.aws_lambda.events import Event
from testbed.scheduler.cloud_apis.aws_lambda.requests import EventInvokeConfig
from testbed.scheduler.cloud_apis.openwhisk.invocations import _Invocation
from testbed.scheduler.responses import RefusedError
from testbed.scheduling.core.invariants import check_invariants
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.scheduling.core.specs import Limits
from tests.scheduler.restarts.world import function
from tests.support.virtual_time import advance, in_virtual_time

SEEDS = int(os.environ.get("TESTBED_KILL_SEEDS", 20))
ACTIONS = 30
RETRIED_FUNCTIONS = ("event", "destination")
UNRELIABLE = "invoker-1"


def event_function(version=0):
    destination = {"Destination": function_arn("destination")}
    config = {"DestinationConfig": {"OnSuccess": destination, "OnFailure": destination}}
    stored = StoredSettings(msgspec.convert(config, EventInvokeConfig), LATEST, 0)
    package = function("event", version, reserved_concurrency=2, timeout_s=2)
    return with_annotation(package, EVENT_SETTINGS, stored)


def plain_function(version=0):
    return function("f", version, concurrency=2, timeout_s=2)


class Scenario:
    """Plays the callers and the bad luck, and remembers what the callers were told."""

    def __init__(self, world, seed, monkeypatch):
        self.world = world
        self.random = world.random
        self.random.seed(seed)
        self.numbers = count(1)
        self.accepted = []  # the ids that came with a 202
        self.activations = []
        self.taken_over = set()  # They began as blocking calls, so no invoker kept their replies.
        self.outcomes = {}  # the first that a caller saw, by id
        self.inventories = []  # when each was taken, and its unanswered calls
        self.is_calm = False
        self.tasks = []
        self._watch_inventories(monkeypatch)

    async def play(self):
        world, random = self.world, self.random
        world.link_delays_s = random.choice([[0.001], [0.001, 0.01, 0.1]])
        policy = random.choice(["cas", "openwhisk", "adaptive"])
        limits = Limits(stem_cells=random.choice([0, 0, 1]), pause_after_s=random.choice([0.1, 10]))
        world.settings = msgspec.structs.replace(world.settings, policy=policy, limits=limits)
        world.choose_ending = self._choose_ending
        timer = function("timer", every_s=2, protocol=CallProtocol.LAMBDA)
        await world.start(plain_function(), event_function(), function("destination"), timer)
        world.process.steps_left = self._choose_steps()
        self.tasks.append(asyncio.create_task(world.supervise(self._choose_steps)))

        calls = [self.call_async, self.send_event, self.start_action, self.block, self.call]
        mishaps = [self.crash_container, self.redeploy, self.fill_disk, self.isolate, self.cut_link]
        actions = 2 * calls + random.sample(mishaps, random.randint(0, len(mishaps)))
        for _ in range(ACTIONS):
            await asyncio.sleep(random.choice([0, 0, 0.002, 0.02, 0.2, 1]))
            while not world.process.is_serving:
                await asyncio.sleep(0.05)
            with suppress(RefusedError):
                random.choice(actions)()
            self.read_outcomes()
        await self._calm_down()

    async def _calm_down(self):
        world = self.world
        self.is_calm = True
        world.process.steps_left = inf
        while not world.process.is_serving:
            await advance(0.5)
        world.deploy(function("timer"))
        await advance(30)
        self.read_outcomes()

    def _choose_steps(self):
        return inf if self.is_calm else self.random.randrange(self.random.choice([15, 60, 200]))

    def _choose_ending(self, call):
        run_s = self.random.choice([0.001, 0.001, 0.05, 0.05, 0.4, 1.5, 2.5])
        return run_s, self.random.choice([RESULT] * 6 + [RAISED, RAISED, None])

    def _watch_inventories(self, monkeypatch):
        take_inventory = Ledger.inventory

        def inventory(ledger):
            taken = take_inventory(ledger)
            self.inventories.append((asyncio.get_running_loop().time(), ledger, taken.unanswered))
            return taken

        monkeypatch.setattr(Ledger, "inventory", inventory)

    # Callers. One whose scheduler dies before it answers has been told nothing.

    def _payload(self):
        return b'{"n": %d}' % next(self.numbers)

    def _note_accepted(self, process, call_id):
        if process.is_serving:
            self.accepted.append(call_id)

    def call_async(self):
        self._note_accepted(self.world.process, self.world.submit("f", self._payload()))

    def send_event(self):
        process = self.world.process
        event = Event.new(process.scheduler, process.deployments, event_function(), LATEST)
        call = event.submit(self._payload(), OUTSIDE_CALLER, PLAIN_CALL, needs_token=False)
        self._note_accepted(process, call.id)

    def _invocation(self):
        return _Invocation(self.world.scheduler, self._activation_store(), plain_function(), 0)

    def _activation_store(self):
        return self.world.process.routes._openwhisk_api._invocations._activations

    def _note_activation(self, process, response):
        if process.is_serving and response.status == 202:
            self.accepted.append(response.headers["Testbed-Request-Id"])
            self.activations.append(json.loads(response.body)["activationId"])

    def start_action(self):
        self._note_activation(self.world.process, self._invocation().submit(self._payload()))

    def block(self):
        """OpenWhisk turns a blocking call that takes too long into an async one."""
        process, invocation, payload = self.world.process, self._invocation(), self._payload()
        self.taken_over.add(payload)

        async def call():
            with suppress(RefusedError):
                self._note_activation(process, await invocation.call(payload, 0.03, False))

        self.tasks.append(asyncio.create_task(call()))

    def call(self):
        self.world.scheduler.submit("f", self._payload(), OUTSIDE_CALLER)

    def read_outcomes(self):
        if not self.world.process.is_serving:
            return
        for call_id in self.accepted:
            call = self.world.scheduler.async_calls.get(call_id)
            if isinstance(call, EndedCall) or call_id in self.outcomes:
                assert self.outcomes.setdefault(call_id, call) == call, "an outcome changed"

    # Mishaps

    def crash_container(self):
        containers = list(self.world.containers.values())
        if containers:
            self.random.choice(containers).exit(137)

    def redeploy(self):
        make = self.random.choice([plain_function, event_function])
        self.world.deploy(make(version=self.random.randrange(3)))

    def fill_disk(self):
        self.world.is_disk_full = True
        seconds = self.random.choice([0.01, 0.3, 2])
        asyncio.get_running_loop().call_later(seconds, setattr, self.world, "is_disk_full", False)

    def isolate(self):
        """The invoker will be late for a restart, or too late."""
        self.world.unreachable.add(UNRELIABLE)
        seconds = self.random.choice([1, 4, 14])
        asyncio.get_running_loop().call_later(seconds, self.world.unreachable.clear)

    def cut_link(self):
        self.world.sockets[UNRELIABLE].abort()


def check_each_call_ended(scenario, results):
    assert len(scenario.accepted) == len(set(scenario.accepted))
    assert scenario.outcomes.keys() == set(scenario.accepted)
    assert all(results[call_id] == ended for call_id, ended in scenario.outcomes.items())
    assert all(map(scenario._activation_store().find, scenario.activations))


def check_nothing_ran_twice(world, results):
    assert max(Counter(run.request for run in world.runs).values()) == 1
    calls_by_payload = defaultdict(set)
    for run in world.runs:
        document = json.loads(run.payload)
        # These are a timer's turn, the event that a destination hears of, and a caller's number.
        key = document.get("time") or document.get("requestPayload") or document["n"]
        calls_by_payload[str(key)].add(run.uuid)
    assert all(len(calls) == 1 for calls in calls_by_payload.values())

    runs_by_call = Counter(run.uuid for run in world.runs)
    for call_id, ended in results.items():
        runs = runs_by_call.pop(world.scheduler.continuity.uuid_of(call_id), 0)
        record = ended.outcome.record
        assert runs <= ended.attempts
        assert runs or record.failure
        assert ended.attempts == 1 or record.function in RETRIED_FUNCTIONS
    assert set(runs_by_call.values()) <= {1}


def check_losses_were_needed(scenario, results):
    """An invoker that kept its containers throughout must have had the call, and no reply."""
    world = scenario.world
    payloads = {run.request: run.payload for run in world.runs}
    for ended in results.values():
        record = ended.outcome.record
        if not record.failure or record.failure.kind is not ErrorKind.SCHEDULER_LOST:
            continue
        assert record.invoker is not None
        payload = payloads.get(record.request)
        was_blocking = payload in scenario.taken_over or (not payload and record.function == "f")
        ledger = world.memberships[record.invoker]._containers.ledger
        reported = [
            unanswered
            for at, source, unanswered in scenario.inventories
            if source is ledger and at <= record.at
        ]
        if record.invoker != UNRELIABLE and not was_blocking:
            assert record.request in reported[-1]


def check_nothing_is_left(world):
    scheduler = world.scheduler
    assert scheduler.calls == scheduler.recorder.amendments == {}
    assert scheduler.async_calls.unfinished == {}
    assert scheduler.database.read("calls", msgspec.Raw) == {}
    assert scheduler.database.read("progress", msgspec.Raw) == {}
    for membership in world.memberships.values():
        ledger = membership._containers.ledger
        inventory = ledger.inventory()
        assert not ledger.kept_replies() and not inventory.unanswered
        assert not any(container.running for container in inventory.containers)
    cluster = scheduler.core.cluster
    assert {*cluster.containers, *cluster.stem_cells} == world.containers.keys()
    check_invariants(cluster)


@pytest.mark.parametrize("seed", range(SEEDS))
@in_virtual_time
async def test_every_accepted_call_has_one_outcome(world, seed, monkeypatch):
    scenario = Scenario(world, seed, monkeypatch)
    await scenario.play()
    results = world.scheduler.database.read("results", EndedCall)

    check_nothing_is_left(world)
    check_each_call_ended(scenario, results)
    check_nothing_ran_twice(world, results)
    check_losses_were_needed(scenario, results)
    calls = Counter(ended.outcome.record.function for ended in results.values())
    assert calls["destination"] == calls["event"]
    assert len(world.launched) == len(set(world.launched))
    assert max(Counter(record.request for record in world.request_records).values()) == 1
