"""Whatever happens, and in whatever order, the invariants hold and each request has one outcome.

Reports come late, twice or never. `pytest --hypothesis-seed N` tries other cases, and repeats them.
"""

from dataclasses import replace
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from testbed.policy import KeepFor, Prewarm, Rescale
from testbed.scheduling.core import events
from testbed.scheduling.core.commands import Answer, Create, CreateStemCell, Remove, Run
from testbed.scheduling.core.outcomes import ErrorKind, Failure, Origin
from testbed.scheduling.core.requests import REJOIN_GRACE_S
from testbed.scheduling.core.specs import Limits
from testbed.scheduling.core.state_machine import Core
from testbed.scheduling.loading.catalog import make_policy
from testbed.scheduling.loading.guard import guarded
from testbed.scheduling.loading.sources import BUILT_IN_POLICIES
from tests.scheduling.rig import NO_RULES, Rig
from tests.scheduling.survivors import survivors_of

ADAPTIVE = "adaptive:memory_price=100"  # At this price no container outlasts the final wait.
POLICIES = [
    *(name for name in BUILT_IN_POLICIES if name != "adaptive"),
    ADAPTIVE,
    f"{ADAPTIVE},eviction_penalty=0s",
    *["cas:keep=greedy-dual", "fpc:keep=histogram", "adaptive:keep=histogram"],
    "ch-p2c:overtake=true",
    "cas:prefer_warm=false,spare_needed=false,take_released=false",
]
functions = st.sampled_from("fgh")
invokers = st.sampled_from(["i0", "i1", "i2"])
networks = st.sampled_from(["bridge", "none"])
concurrencies = st.sampled_from([1, 1, 2, 3])
reservations = st.sampled_from([None, None, None, 0, 4])
minimums = st.sampled_from([0, 0, 0, 1, 2, 5])
keep_alives = st.sampled_from([None, None, None, 0, 5, 100])
picks = st.integers(0, 50)


class RandomActions:
    """Acts on any function, invoker or container that it has seen, even one that has gone."""

    def __init__(self):
        self.functions = {}
        self.invokers = {None: None}
        self.containers = {}
        self.turns_left = 0

    def added_to(self, policy):
        return policy.replace(
            on_arrival=self.on_arrival,
            on_tick=self.act,
            tick_s=20,
            removal_reason=self.removal_reason,
        )

    def on_arrival(self, request, cluster):
        self.turns_left = 3  # The ticks then fall quiet, so that the cluster comes to rest.
        return self.act(cluster)

    def act(self, cluster):
        if not self.turns_left:
            return
        self.turns_left -= 1
        self.functions |= dict.fromkeys(cluster.functions.values())
        self.invokers |= dict.fromkeys(cluster.invokers.values())
        for invoker in cluster.invokers.values():
            self.containers |= dict.fromkeys(invoker.containers)
        choice = cluster.random.choice
        function = choice(list(self.functions))
        actions = [Rescale(function), Prewarm(function, choice(list(self.invokers)))]
        for container in list(self.containers)[-4:]:
            actions.append(KeepFor(container, choice([0, 1, 30])))
        yield from cluster.random.sample(actions, 2)

    def removal_reason(self, container, cluster):
        assert container in container.queue.containers
        return "no reason"


def check_timeouts(rig):
    """A container gets no call after one of its calls has timed out."""
    stuck = set()
    for command in rig.commands:
        if isinstance(command, Run):
            assert command.container not in stuck
        elif isinstance(command, Answer):
            failure = command.record.failure
            if failure and failure.kind is ErrorKind.TIMEOUT:
                stuck.add(command.record.container)


def check_minimums_are_kept(rig):
    """At rest, the memory that is set aside holds idle containers, and no minimum is exceeded."""
    for invoker in rig.cluster.invokers.values():
        provisioned = [other for other in invoker.containers if other.function.is_provisioned]
        assert all(container.phase == "idle" for container in provisioned)
        assert sum(container.reserved for container in provisioned) == invoker.provisioned_memory
    for function in rig.cluster.functions.values():
        kept = len(function.all_containers) - len(function.containers)
        assert kept <= function.spec.min_containers


def waits_for_a_larger_cluster(cluster):
    """Whether a call waits for a minimum that the other minimums have left no place for."""
    return any(
        function.provisioned
        and not function.all_containers
        and not cluster.statically_feasible(function)
        and any(queue.waiting for queue in function.queues.values())
        for function in cluster.functions.values()
    )


class AnyOrder(RuleBasedStateMachine):
    """Plays the callers and the invokers. `Rig` checks the invariants after every event."""

    rig = None
    first_id = 1

    def __init__(self, label):
        super().__init__()
        self.label = label

    @initialize(
        cluster_wide=st.booleans(),
        is_guarded=st.booleans(),
        acts=st.booleans(),
        stem_cells=st.sampled_from([0, 0, 1, 5]),
        slots=st.tuples(concurrencies, concurrencies, concurrencies),
    )
    def start(self, cluster_wide, is_guarded, acts, stem_cells, slots):
        label = self.label

        def make_core():
            policy = make_policy(label)
            if cluster_wide:
                policy = replace(policy, route=None)
            if acts:
                policy = RandomActions().added_to(policy)
            if is_guarded:
                policy = guarded(policy)
            limits = Limits(queue_length=12, stem_cells=stem_cells)
            first_id = self.first_id
            return Core(policy, limits, 1, lambda record: None, NO_RULES, lambda: count(first_id))

        self.make_core = make_core
        self.launches_in_batches = label == "flow"
        self.evicts_only_paused = label.startswith("fpc")
        self.containers_expire = "keep=" not in label and label != "cidre"
        self.rig = Rig(invokers=2, slots=3, core=make_core())
        for function, concurrency in zip("fgh", slots, strict=True):
            self.rig.deploy(function, concurrency=concurrency)
        self.due_reports = []  # reports that the invokers have yet to make
        self.sent_reports = []
        self.after_child = {}  # the report that each child's parent makes once it has its reply
        self.has_lost_a_report = False
        self.expect_reports(self.rig.commands)

    def make_empty_rig(self):
        return Rig(invokers=0, slots=3, core=self.make_core())

    def send(self, event):
        self.expect_reports(self.rig.send(event))

    def expect_reports(self, commands):
        for command in commands:
            if isinstance(command, Create | CreateStemCell):
                self.due_reports.append(events.ContainerStarted(command.container, "id"))
            elif isinstance(command, Run):
                self.due_reports.append(
                    events.RequestFinished(command.container, command.request, 0)
                )
            elif isinstance(command, Remove):
                self.due_reports.append(events.ContainerGone(command.container))
        for child in [child for child in self.after_child if child in self.rig.answers]:
            self.due_reports.append(self.after_child.pop(child))

    @rule(function=functions, calls=st.integers(1, 5))
    def burst(self, function, calls):
        for _ in range(calls):
            self.expect_reports(self.rig.arrive(function))

    @rule(function=functions, origin=st.sampled_from([Origin.LOAD, Origin.TIMER, Origin.RETRY]))
    def call_without_waiting(self, function, origin):
        earlier_attempt = f"r{self.rig.arrivals}" if origin is Origin.RETRY else None
        links = {"origin": origin, "parent": earlier_attempt, "is_async": True}
        self.expect_reports(self.rig.arrive(function, **links))

    @rule(function=functions, pick=picks, is_async=st.sampled_from([False, False, True]))
    def make_calls(self, function, pick, is_async):
        """Most running requests call the function. One that waits ends only after its children."""
        running = [event for event in self.due_reports if isinstance(event, events.RequestFinished)]
        for finished in running[pick % 2 :]:
            links = {"origin": Origin.FUNCTION, "parent": finished.request, "is_async": is_async}
            self.expect_reports(self.rig.arrive(function, **links))
            if not is_async:
                self.due_reports.remove(finished)
                self.after_child[f"r{self.rig.arrivals}"] = finished
                self.expect_reports([])

    @rule(several=st.lists(picks, min_size=1, max_size=8))
    def report(self, several):
        for pick in several:
            if self.due_reports:
                event = self.due_reports.pop(pick % len(self.due_reports))
                self.send(event)
                self.sent_reports.append(event)
                if isinstance(event, events.ContainerStarted):
                    self.due_reports.append(events.ContainerReady(event.container))

    @precondition(lambda self: self.sent_reports)
    @rule(pick=picks)
    def repeat_a_report(self, pick):
        self.send(self.sent_reports[-1 - pick % len(self.sent_reports)])

    @precondition(lambda self: self.due_reports)
    @rule(pick=picks)
    def lose_a_report(self, pick):
        del self.due_reports[pick % len(self.due_reports)]
        self.has_lost_a_report = True

    @precondition(lambda self: self.rig.cluster.containers or self.rig.cluster.stem_cells)
    @rule(pick=picks)
    def crash(self, pick):
        containers = [*self.rig.cluster.containers.values(), *self.rig.cluster.stem_cells.values()]
        container = containers[pick % len(containers)]
        if container.phase != "queued":
            failure = Failure(ErrorKind.CRASHED, "")
            event = events.ContainerFailed(container.id, failure, list(self.rig.cluster.requests))
            self.sent_reports.append(event)
            self.send(event)

    @rule(pick=picks)
    def raise_an_error(self, pick):
        """A running call will end with an exception, which its container survives."""
        running = [event for event in self.due_reports if isinstance(event, events.RequestFinished)]
        if running:
            running[pick % len(running)].failure = Failure(ErrorKind.FUNCTION_ERROR, "")

    @rule(pick=picks)
    def hang_up(self, pick):
        self.send(events.RequestAbandoned(f"r{self.rig.arrivals - pick % 5}"))

    @rule(seconds=st.sampled_from([0.1, 3, 11, 61, 601]))
    def wait(self, seconds):
        self.expect_reports(self.rig.wait(seconds))

    @rule(
        function=functions,
        mebibytes=st.sampled_from([None, 16, 64, 128, 256, 384, 512]),
        network=networks,
        concurrency=concurrencies,
        min_containers=minimums,
        keep_alive_s=keep_alives,
    )
    def redeploy(self, function, mebibytes, **settings):
        if mebibytes is None:
            self.send(events.FunctionDeleted(function))
        else:
            self.expect_reports(self.rig.deploy(function, mebibytes, **settings))

    @rule(function=functions, reserved=reservations, timeout_s=st.sampled_from([2, 10, 60]))
    def reconfigure(self, function, reserved, timeout_s):
        if function in self.rig.cluster.functions:
            self.expect_reports(
                self.rig.reconfigure(function, reserved_concurrency=reserved, timeout_s=timeout_s)
            )

    @rule(function=functions, minimum=minimums)
    def provision(self, function, minimum):
        if function in self.rig.cluster.functions:
            self.expect_reports(self.rig.reconfigure(function, min_containers=minimum))

    @rule(name=invokers, slots=st.integers(1, 4))
    def join_or_lose_invoker(self, name, slots):
        if name in self.rig.cluster.invokers:
            self.send(events.InvokerLost(name))
        else:
            self.expect_reports(self.rig.join(name, slots))

    @rule(prompt_invokers=st.integers(0, 3), function=functions)
    def restart(self, prompt_invokers, function):
        """A new core adopts the ready containers. Some invokers come back only after a call."""
        old = self.rig
        invokers = survivors_of(old.cluster)
        self.first_id += 100_000
        self.rig = rig = self.make_empty_rig()
        rig.now, rig.arrivals = old.now, old.arrivals
        self.due_reports, self.sent_reports, self.after_child = [], [], {}
        self.has_lost_a_report = False
        for name in "fgh":
            self.send(events.FunctionDeleted(name))
        for deployed in old.cluster.functions.values():
            self.send(events.FunctionDeployed(deployed.spec))
        for record in old.answers.values():
            if record and record.function in old.cluster.functions:
                self.send(events.RequestRecalled(record))
        self.send(events.SchedulerRestarted())

        adopted = self.rejoin(invokers[:prompt_invokers])
        self.burst(function, 1)
        adopted |= self.rejoin(invokers[prompt_invokers:])
        for number in range(1, old.arrivals + 1):
            if f"r{number}" not in adopted:
                rig.answers[f"r{number}"] = None  # It is no concern of the new core.

    def rejoin(self, invokers):
        """Return the requests that the core has adopted."""
        self.send(events.InvokersRejoined(invokers))
        finishes = [
            events.RequestFinished(container.id, request, 0)
            for _, containers in invokers
            for container in containers
            for request in container.running
            if request in self.rig.cluster.requests or request in self.rig.answers
        ]
        self.due_reports += finishes
        return {finished.request for finished in finishes}

    def report_all(self):
        for _ in range(3000):
            self.report([0])
            if not self.due_reports:
                return
        raise AssertionError("the core goes on launching and removing without end")

    def let_chains_end(self):
        """Unless a report was lost, no parent waits for more than a few deadlocks to be broken."""
        for _ in range(45):
            if not self.after_child:
                return
            self.wait(1)
            self.report_all()
        assert self.has_lost_a_report, "a parent still waits for its child"

    def teardown(self):
        rig = self.rig
        if rig is None:
            return
        self.wait(0)  # a plan for the minimums may be due
        self.report_all()
        self.let_chains_end()
        if self.launches_in_batches:
            self.wait(0.1)
            self.report_all()
        if self.evicts_only_paused:
            for _ in "fgh":  # Each function may wait for another's containers to be paused.
                self.wait(Limits().pause_after_s)
                self.report_all()
        if rig.cluster.parked:  # they wait for a lost invoker to return
            self.wait(REJOIN_GRACE_S)
        if self.has_lost_a_report or waits_for_a_larger_cluster(rig.cluster):
            # Only then may a request need a deadline to rescue it.
            for _ in range(4):
                self.wait(61)
                self.report_all()
        assert len(rig.answers) == rig.arrivals
        check_timeouts(rig)
        assert rig.core.fault is None
        runs = [command.request for command in rig.commands if isinstance(command, Run)]
        assert len(runs) == len(set(runs))
        for _ in range(2):  # a policy may launch a spare in the first wait, but not in the second
            self.wait(601)
            self.report_all()
        assert rig.core.fault is None
        if self.containers_expire:
            containers = rig.cluster.containers.values()
            assert all(container.function.is_provisioned for container in containers)
        if not self.has_lost_a_report:
            for _ in range(3):  # A minimum's launch timed out in the long wait, and is backing off.
                self.wait(30)
                self.report_all()
            check_minimums_are_kept(rig)
        for function in "fgh":
            self.send(events.FunctionDeleted(function))
        self.send(events.ShutdownBegan())
        self.report_all()
        assert rig.phases() == {}
        assert rig.cluster.stem_cells == {}
        assert rig.cluster.reserved == 0

        replay = self.make_core()
        for event, now, commands in rig.history:
            assert replay.handle(event, now) == commands, "the same seed gives the same decisions"


# Hypothesis draws unevenly, and would leave some policies untried if it chose among them.
@pytest.mark.parametrize("label", POLICIES)
def test_any_order_of_events(label):
    examples = 50 if label == ADAPTIVE else 20
    limits = settings(max_examples=examples, stateful_step_count=40)
    run_state_machine_as_test(lambda: AnyOrder(label), settings=limits)
