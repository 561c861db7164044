"""Under every policy and in any order of events: no container is created against a hard constraint,
no invoker is overcommitted, and no gang starts in part.

The constraints are judged here by scanning containers, with none of the scheduler's code.
"""

from collections import Counter
from itertools import count, pairwise

import msgspec
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from testbed.scheduling.core import events
from testbed.scheduling.core.commands import Create, Run
from testbed.scheduling.core.records import ContainerRecord
from testbed.scheduling.core.specs import GangSpec, Limits
from testbed.scheduling.core.state_machine import Core
from testbed.scheduling.loading.catalog import make_policy
from testbed.scheduling.loading.guard import guarded
from testbed.scheduling.loading.sources import BUILT_IN_POLICIES
from testbed.scheduling.placement.config import PlacementConfig
from tests.scheduling.core import test_any_order_of_events as plain
from tests.scheduling.placement.pods import HOST, ZONE, apart, near, spread, taint
from tests.scheduling.rig import Rig

functions = plain.functions
invokers = plain.invokers
picks = plain.picks
keys = st.sampled_from([HOST, ZONE])
zones = st.sampled_from("ab")
RULES = {"namespaces": {"team": {"max_containers": 3, "reserved": {"owner": "team"}}}}
TOLERATION = {"key": "t", "operator": "Exists"}
BRIEFLY = TOLERATION | {"effect": "NoExecute", "tolerationSeconds": 2}


def merge(*parts):
    merged = {}
    for part in parts:
        merged |= part
    return merged


# An empty choice is repeated to make it more likely.
schedulings = st.builds(
    merge,
    st.just({}) | st.builds(apart, functions, keys) | st.builds(near, functions, keys),
    st.sampled_from([{}, {}, {}, {"nodeSelector": {ZONE: "a"}}]),
    st.just({}) | st.just({}) | st.builds(spread, functions, keys),
    st.sampled_from([{}, {"tolerations": [TOLERATION]}, {"tolerations": [BRIEFLY]}]),
    st.sampled_from(
        [{}, {}, {"priority": 5}, {"priority": -5}, {"priority": 9, "preemptionPolicy": "Never"}]
    ),
)
needs = st.fixed_dictionaries(
    {"mebibytes": st.sampled_from([64, 128, 128, 256]), "scheduling": schedulings},
    optional={
        "cpu": st.sampled_from([500, 1000]),
        "resources": st.sampled_from([{"gpu": 1}, {"gpu": 2}]),
        "namespace": st.just("team"),
        "max_containers": st.integers(1, 3),
        "concurrency": st.integers(2, 3),
        "timeout_s": st.just(3),
        "min_containers": plain.minimums,
        "keep_alive_s": plain.keep_alives,
    },
)
taints = st.sampled_from([[], [], [], [taint("t")], [taint("t", "NoExecute")]])
labels = st.fixed_dictionaries({ZONE: zones}) | st.sampled_from([{}, {ZONE: "a", "owner": "team"}])
traits = st.fixed_dictionaries(
    {
        "labels": labels,
        "taints": taints,
        "resources": st.sampled_from([{"gpu": 2}, {"gpu": 3}, {}]),
    },
    optional={"cpu": st.just(2000), "max_containers": st.integers(2, 3), "launch_rate": st.just(2)},
)


def domain(invoker, key):
    return invoker.spec.name if key == HOST else invoker.spec.traits.labels.get(key)


def picked(term, owner, other):
    """Whether the owner's term selects the other container."""
    mine = owner.function.spec.needs
    theirs = other.function.spec.needs
    return mine.namespace == theirs.namespace and term.label_selector.match_labels == theirs.labels


def in_same_domain(term, first, second):
    here = domain(first.invoker, term.topology_key)
    return here is not None and here == domain(second.invoker, term.topology_key)


def scheduling(container):
    return container.function.spec.needs.scheduling


def selects(container, invoker):
    return scheduling(container).node_selector.items() <= invoker.spec.traits.labels.items()


def check_invoker_suits(new):
    attributes = new.invoker.spec.traits
    assert selects(new, new.invoker)
    tolerated_effects = {toleration.effect for toleration in scheduling(new).tolerations}
    for invokers_taint in attributes.taints:
        assert tolerated_effects & {"", invokers_taint.effect}
    if "owner" in attributes.labels:
        assert new.function.spec.needs.namespace == "team"


def check_not_repelled(new, others):
    for other in others:
        for owner, subject in ((new, other), (other, new)):
            for term in scheduling(owner).affinity.pod_anti_affinity.required:
                if picked(term, owner, subject):
                    assert not in_same_domain(term, new, other)


def check_affinity(new, live):
    for term in scheduling(new).affinity.pod_affinity.required:
        key = term.topology_key
        peers = [other for other in live if picked(term, new, other) and domain(other.invoker, key)]
        is_first = not peers and picked(term, new, new) and domain(new.invoker, key)
        assert is_first or any(in_same_domain(term, new, peer) for peer in peers)


def check_spread(new, live, invokers):
    for term in scheduling(new).topology_spread_constraints:
        key = term.topology_key
        counted = [
            invoker for invoker in invokers if domain(invoker, key) and selects(new, invoker)
        ]
        before = Counter({domain(invoker, key): 0 for invoker in counted})
        for other in live:
            if other.invoker in counted and picked(term, new, other):
                before[domain(other.invoker, key)] += 1
        count_after = before[domain(new.invoker, key)]
        if new.invoker in counted and picked(term, new, new):
            count_after += 1
        assert count_after - min(before.values()) <= 1


def check_not_overcommitted(invoker, created):
    held = [container.function.spec.needs for container in created if container.invoker is invoker]
    limits = invoker.spec.traits
    if limits.max_containers:
        assert len(held) <= limits.max_containers
    if limits.cpu:
        assert sum(amounts.cpu for amounts in held) <= limits.cpu
    gpus = sum(amounts.resources.get("gpu", 0) for amounts in held)
    assert gpus <= limits.resources.get("gpu", 0)


class Constrained(RuleBasedStateMachine):
    rig = None
    first_id = 1

    @initialize(
        label=st.sampled_from([*BUILT_IN_POLICIES, "adaptive", "cas", "ch-p2c:overtake=true"]),
        is_guarded=st.booleans(),
        acts=st.booleans(),
        stem_cells=st.sampled_from([0, 0, 0, 1]),
        cluster=st.tuples(traits, traits, traits),
        deployed=st.tuples(needs, needs, needs),
    )
    def start(self, label, is_guarded, acts, stem_cells, cluster, deployed):
        self.label = label
        self.is_guarded = is_guarded
        self.acts = acts
        self.stem_cells = stem_cells
        self.rig = self.make_empty_rig()
        self.due_reports = []
        self.created_at = {}  # the times of creations, on each invoker that has a launch rate
        self.relabelled = set()  # the containers that were decided on before some invoker changed
        self.sent_reports = []
        self.after_child = {}
        for number, attributes in enumerate(cluster):
            self.expect_reports(self.rig.join(f"i{number}", **attributes))
        for function, requirements in zip("fgh", deployed, strict=True):
            self.redeploy(function, requirements)

    def make_empty_rig(self):
        policy = make_policy(self.label)
        if self.acts:
            policy = plain.RandomActions().added_to(policy)
        if self.is_guarded:
            policy = guarded(policy)
        limits = Limits(stem_cells=self.stem_cells)
        rules = msgspec.convert(RULES, PlacementConfig)
        core = Core(policy, limits, 1, self.check_decision, rules, lambda: count(self.first_id))
        rig = Rig(invokers=0, slots=3, core=core)
        rig.check = self.check_commands
        self.gangs = {}  # each waiting gang's requests, with how many must start together
        return rig

    def check_decision(self, record):
        """Check each launch at the moment when it is decided."""
        if not isinstance(record, ContainerRecord) or record.phase != "queued":
            return
        cluster = self.rig.cluster
        new = cluster.containers[record.container]
        others = [
            other
            for other in cluster.containers.values()
            if other is not new and other not in new.victims
        ]
        live = [other for other in others if other.phase != "removing"]
        check_invoker_suits(new)
        check_not_repelled(new, others)
        check_affinity(new, live)
        check_spread(new, live, cluster.invokers.values())

    def check_commands(self, commands):
        """Check the containers that really exist, after each event."""
        cluster = self.rig.cluster
        created = [
            container for container in cluster.containers.values() if container.phase != "queued"
        ]
        for command in commands:
            if isinstance(command, Create):
                self.check_creation(command, created)
        for invoker in cluster.invokers.values():
            check_not_overcommitted(invoker, created)
        assert sum(container.function.spec.needs.namespace == "team" for container in created) <= 3

        runs = {command.request for command in commands if isinstance(command, Run)}
        started_gangs = [members for members in self.gangs if members & runs]
        for members in started_gangs:
            at_least = self.gangs.pop(members)
            assert len(members & runs) >= at_least

    def check_creation(self, command, created):
        new = self.rig.cluster.containers[command.container]
        check_invoker_suits(new)
        if new not in self.relabelled:
            check_not_repelled(new, [other for other in created if other is not new])
        limit = new.function.spec.needs.max_containers
        if limit is not None:
            assert (
                sum(container.function.spec is new.function.spec for container in created) <= limit
            )
        if new.invoker.spec.traits.launch_rate and not command.stem_cell:
            self.created_at.setdefault(new.invoker, []).append(self.rig.now)

    # These steps are the same as on a cluster with no constraints.
    send = plain.AnyOrder.send
    expect_reports = plain.AnyOrder.expect_reports
    report_all = plain.AnyOrder.report_all
    burst = plain.AnyOrder.burst
    report = plain.AnyOrder.report
    crash = plain.AnyOrder.crash
    provision = plain.AnyOrder.provision
    make_calls = plain.AnyOrder.make_calls
    hang_up = plain.AnyOrder.hang_up
    repeat_a_report = plain.AnyOrder.repeat_a_report
    call_without_waiting = plain.AnyOrder.call_without_waiting
    raise_an_error = plain.AnyOrder.raise_an_error
    restart = plain.AnyOrder.restart
    rejoin = plain.AnyOrder.rejoin

    @rule(seconds=st.sampled_from([0.1, 0.1, 1, 3, 61]))
    def wait(self, seconds):
        self.expect_reports(self.rig.wait(seconds))

    @rule(function=functions, calls=st.integers(1, 5))
    def burst_and_settle(self, function, calls):
        self.burst(function, calls)
        self.wait(0.1)
        except_finishes = [
            event for event in self.due_reports if not isinstance(event, events.RequestFinished)
        ]
        for event in except_finishes * 2:
            if event in self.due_reports:
                self.report([self.due_reports.index(event)])

    @rule(members=st.lists(functions, min_size=1, max_size=4), spared=st.integers(0, 1))
    def gang(self, members, spared):
        first = self.rig.arrivals + 1
        at_least = max(1, len(members) - spared)
        self.gangs[frozenset(f"r{first + n}" for n in range(len(members)))] = at_least
        for function in members:
            self.expect_reports(
                self.rig.arrive(function, GangSpec("g", len(members), at_least, 20))
            )

    @rule(function=functions, needs=needs)
    def redeploy(self, function, needs):
        self.expect_reports(self.rig.deploy(function, labels={"app": function}, **needs))

    @rule(function=functions)
    def delete(self, function):
        self.send(events.FunctionDeleted(function))

    @rule(function=functions, reserved=plain.reservations)
    def reserve_concurrency(self, function, reserved):
        if function in self.rig.cluster.functions:
            self.expect_reports(self.rig.reconfigure(function, reserved_concurrency=reserved))

    @rule(name=invokers, labels=labels, taints=taints, drain=st.booleans())
    def change(self, name, labels, taints, drain):
        if name in self.rig.cluster.invokers:
            self.relabelled.update(self.rig.cluster.containers.values())
            self.expect_reports(self.rig.change(name, drain, labels=labels, taints=taints))

    @rule(name=invokers, traits=traits)
    def join_or_lose_invoker(self, name, traits):
        if name in self.rig.cluster.invokers:
            self.send(events.InvokerLost(name))
        else:
            self.expect_reports(self.rig.join(name, **traits))

    @rule()
    def rebalance(self):
        self.send(events.RebalanceAsked(dry_run=False))

    @rule()
    def plan_to_rebalance(self):
        self.wait(0)
        before = self.rig.phases()
        self.send(events.RebalanceAsked(dry_run=True))
        assert self.rig.phases() == before

    def teardown(self):
        rig = self.rig
        if rig is None:
            return
        for _ in range(70):  # A child that can be placed nowhere waits for its queue timeout.
            self.report_all()
            self.wait(1 if self.after_child else 0)
        # This is time enough for every launch, and far less than any deadline.
        for _ in range(3 + 2 * rig.cluster.queued):
            self.report_all()
            self.wait(0.6 if rig.cluster.requests else 0)
        for request in rig.cluster.requests.values():
            function = rig.cluster.functions[request.function]
            is_excused = request.awaits_gang or rig.cluster.placement.why_nowhere(function)
            assert is_excused, "a request waits, though it has a place"
        self.wait(61)
        self.report_all()
        assert len(rig.answers) == rig.arrivals
        plain.check_timeouts(rig)
        assert rig.core.fault is None
        runs = [command.request for command in rig.commands if isinstance(command, Run)]
        assert len(runs) == len(set(runs))
        for times in self.created_at.values():
            assert all(later - earlier > 0.499 for earlier, later in pairwise(times))
        for function in "fgh":
            self.send(events.FunctionDeleted(function))
        self.send(events.ShutdownBegan())
        self.report_all()
        assert rig.phases() == {}
        assert rig.cluster.reserved == 0


TestConstrained = pytest.mark.flow(Constrained.TestCase)
TestConstrained.settings = settings(max_examples=200, stateful_step_count=30)
