"""Drives the core with a workload's arrivals, as the scheduler does with real requests."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import count, islice
from math import inf
from operator import attrgetter, itemgetter
from random import Random

from msgspec.structs import replace

from testbed.api.models import SETTLE_TIMEOUT_S
from testbed.faults.injector import Injector
from testbed.platforms.costs import Costs
from testbed.platforms.cpu import Machine
from testbed.scheduling.core import commands, events
from testbed.scheduling.core.outcomes import Origin
from testbed.scheduling.core.policy import Policy
from testbed.scheduling.core.policy_runner import PolicyFault
from testbed.scheduling.core.records import Record, RequestRecord
from testbed.scheduling.core.specs import InvokerSpec
from testbed.scheduling.core.state_machine import Core
from testbed.sim.chains import Chains
from testbed.sim.event_queue import EventQueue
from testbed.sim.faults import FallibleInvokers, check_can_simulate
from testbed.sim.invokers import SimulatedInvokers
from testbed.sim.timers import Timers
from testbed.workload.arrivals import Arrival, WarmContainer
from testbed.workload.call_plans import CallPlan
from testbed.workload.function_times import FunctionTimes
from testbed.workload.loader import Workload
from testbed.workload.machines import machines_of
from testbed.workload.recording import EarlierCall
from testbed.workload.schedule import end_of_load_s
from testbed.workload.schema import ClusterEntry, TimedChange, TimedFault
from testbed.workload.timetable import timetable_of

ARRIVALS_PER_BATCH = 1000
MAX_RECORDS_PER_BATCH = 50_000  # Timers and fan-outs make any number between two arrivals.

# The number is the request's position in order of arrival, among the requests of every origin.
Reply = tuple[int, Arrival, RequestRecord]
BatchSink = Callable[[list[Record], list[Reply]], None]


class Simulation:
    """One run. Holds the core, the virtual clock, the invokers and the unanswered requests.

    The load begins once the stem cells, the minimums and `warm_containers` are ready. `run` hands
    over the output in batches, so that a long run does not keep it all in memory.
    """

    def __init__(
        self,
        workload: Workload,
        policy: Policy,
        seed: int,
        costs: Costs,
        warm_containers: Iterable[WarmContainer] = (),
    ) -> None:
        cluster = workload.file.cluster
        self._workload = workload
        self._records: list[Record] = []
        self._replies: list[Reply] = []
        self._sink: BatchSink = lambda records, replies: None
        self._unanswered: dict[str, tuple[int, Arrival]] = {}  # by request, with its position
        self._request_ids = map("r{}".format, count(1))
        self._positions = count()
        self._timer_at = inf
        self._load_has_ended = False
        self._core = Core(
            policy, cluster.limits(), seed, self._records.append, workload.placement_config
        )
        self._times = FunctionTimes(workload)
        self._event_queue = EventQueue()

        machines = machines_of(cluster, costs)
        self._specs = _invoker_specs(cluster, machines)
        # Different costs stand for a different machine, so they get different noise.
        random = Random(f"{seed}/{costs.launch.ms}")
        arguments = (costs, machines, self._times, self._event_queue, random, self._handle)
        self._invokers: SimulatedInvokers
        self._injector: Injector | None = None
        if workload.file.faults:
            check_can_simulate(workload.file.faults)
            self._invokers = FallibleInvokers(
                *arguments, self._core.cluster, self._specs, self._records.append
            )
            self._injector = self._invokers.injector
        else:  # The bookkeeping for faults would only slow this run down.
            self._invokers = SimulatedInvokers(*arguments)
        self._chains = Chains(
            self._event_queue, self._invokers, self._request_ids, self._submit, self._handle
        )
        self._timers = Timers(workload.packages.values(), self._unanswered.__contains__)

        self._start_cluster()
        self._replay_history(warm_containers)
        self._load_began_at = self._event_queue.now
        for action in timetable_of(workload.file):
            self._event_queue.add(self._load_began_at + action.at, self._run_admin_action, action)

    @property
    def fault(self) -> PolicyFault | None:
        return self._core.fault

    def run(self, arrivals: Iterator[Arrival], sink: BatchSink) -> None:
        """Runs until every call has ended, and then waits for the faults and launches that remain.

        If the policy fails, some arrivals may be left in the iterator.
        """
        self._sink = sink
        last_arrival_s = 0.0
        while self.fault is None and (batch := list(islice(arrivals, ARRIVALS_PER_BATCH))):
            self._send(batch)
            self._hand_over_batch()
            last_arrival_s = batch[-1].at_s
        self._fire_timers_before(end_of_load_s(self._workload, last_arrival_s))
        while self._unanswered:  # Every request has a deadline, and every chain a depth limit.
            self._event_queue.advance_to_next()
        self._load_has_ended = True
        self._wait_for_recovery(SETTLE_TIMEOUT_S)
        self._wait_for_launches(SETTLE_TIMEOUT_S)
        self._hand_over_batch()

    def _hand_over_batch(self) -> None:
        records = self._records.copy()
        self._records.clear()  # The core appends to this very list.
        replies = self._replies
        self._replies = []
        self._sink(records, replies)

    # Requests

    def _send(self, arrivals: list[Arrival]) -> None:
        for arrival in arrivals:
            at_s = arrival.at_s
            if self._timers.next_due_s < at_s:
                self._fire_timers_before(at_s)
            self._event_queue.advance_to(self._load_began_at + at_s)
            request = next(self._request_ids)
            self._unanswered[request] = (next(self._positions), arrival)
            self._handle(
                events.RequestArrived(
                    request, arrival.function, arrival.gang, arrival.origin, None, arrival.is_async
                )
            )

    def _fire_timers_before(self, until_s: float) -> None:
        while self._timers.next_due_s < until_s and self.fault is None:
            self._event_queue.advance_to(self._load_began_at + self._timers.next_due_s)
            function = self._timers.take_turn()
            if function is not None:
                request = next(self._request_ids)
                self._timers.called(function, request)
                arrived = events.RequestArrived(
                    request, function, origin=Origin.TIMER, is_async=True
                )
                self._submit(arrived, plan=None)

    def _submit(self, arrived: events.RequestArrived, plan: CallPlan | None) -> None:
        """Gives the core a request that a timer or a function makes."""
        if len(self._records) >= MAX_RECORDS_PER_BATCH:
            self._hand_over_batch()
        at_s = self._event_queue.now - self._load_began_at
        arrival = Arrival(at_s, arrived.function, plan=plan)
        self._unanswered[arrived.request] = (next(self._positions), arrival)
        self._handle(arrived)

    def _run_call(self, command: commands.Run) -> None:
        _, arrival = self._unanswered[command.request]
        times = self._times
        compute_s = times.compute_s[arrival.function]
        if arrival.plan is not None:
            self._chains.run(command, arrival.plan, compute_s=0.0)
        elif arrival.function in times.calls:
            self._chains.run(command, times.stated_plan(arrival), compute_s)
        else:
            self._invokers.run_and_sleep(command, compute_s, times.run_s(arrival))

    # Before and after the load

    def _start_cluster(self) -> None:
        specs = [package.spec() for package in self._workload.packages.values()]
        for spec in specs:
            if not spec.min_containers:
                self._handle(events.FunctionDeployed(spec))
        for invoker_spec in self._specs.values():
            self._handle(events.InvokerJoined(invoker_spec))
        # This waits for the stem cells. A policy that prewarms might never leave them an engine.
        while self._is_launching() and not self._core.cluster.containers:
            self._event_queue.advance_to_next()
        # A minimum comes last, as it does live, or the first invoker would get all of it.
        with_minimum = [spec for spec in specs if spec.min_containers]
        for spec in with_minimum:
            self._handle(events.FunctionDeployed(spec))
        while self._core.is_provisioning and self.fault is None:
            self._event_queue.advance_to_next()
        self._wait_for_launches(SETTLE_TIMEOUT_S)  # of the stem cells that replace those taken

    def _replay_history(self, containers: Iterable[WarmContainer]) -> None:
        """Shows the policy the earlier calls, and adds each container when it was last used.

        So a container may expire before the load, if this policy has a shorter keep-alive.
        """
        steps = [(call.ago_s, partial(self._recall, call)) for call in self._workload.earlier_calls]
        steps += [(warm.idle_s, partial(self._add_warm_container, warm)) for warm in containers]
        if not steps:
            return
        steps.sort(key=itemgetter(0), reverse=True)
        longest_ago_s, _ = steps[0]
        load_begins_at = self._event_queue.now + longest_ago_s
        for ago_s, step in steps:
            self._event_queue.advance_to(max(self._event_queue.now, load_begins_at - ago_s))
            step()
        self._event_queue.advance_to(load_begins_at)

    def _recall(self, call: EarlierCall) -> None:
        self._handle(events.RequestRecalled(call.record(ended_at=self._event_queue.now)))

    def _add_warm_container(self, warm: WarmContainer) -> None:
        cluster = self._core.cluster
        function = cluster.functions[warm.function]
        with_room = [
            invoker
            for invoker in cluster.eligible(function)
            if invoker.free >= function.spec.memory
        ]
        if not with_room:
            return
        invoker = cluster.invokers.get(warm.invoker)
        if invoker is None or invoker not in with_room:
            invoker = max(with_room, key=attrgetter("free"))
        self._handle(events.ContainerFound(invoker.spec.name, warm.function, self._event_queue.now))
        self._invokers.adopt(invoker)

    def _wait_for_recovery(self, timeout_s: float) -> None:
        if self._injector is None:
            return
        deadline = self._event_queue.now + timeout_s
        while self._event_queue.next_at < deadline and self._injector.expects_recovery:
            self._event_queue.advance_to_next()

    def _wait_for_launches(self, timeout_s: float) -> None:
        deadline = self._event_queue.now + timeout_s
        while self._event_queue.next_at < deadline and self._is_launching():
            self._event_queue.advance_to_next()

    def _is_launching(self) -> bool:
        return any(invoker.unstarted for invoker in self._core.cluster.invokers.values())

    # The core

    def _handle(self, event: events.Event) -> None:
        """Gives the core an event, and carries out the commands that it returns."""
        for command in self._core.handle(event, self._event_queue.now):
            if type(command) is commands.Run:
                self._run_call(command)
            elif type(command) is commands.Answer:
                record = command.record
                position, arrival = self._unanswered.pop(record.request)
                self._replies.append((position, arrival, record))
                if self._chains.parents:
                    self._chains.answered(record)
            elif type(command) is commands.SetTimer:
                self._timer_at = max(command.at, self._event_queue.now)
                self._event_queue.add(self._timer_at, self._fire_core_timer, self._timer_at)
            elif isinstance(command, commands.ContainerCommand):
                self._invokers.operate(command)

    def _fire_core_timer(self, set_for: float) -> None:
        if set_for == self._timer_at:  # Otherwise a later `SetTimer` has replaced this timer.
            self._timer_at = inf
            self._handle(events.TimerFired())

    def _run_admin_action(self, action: TimedChange | TimedFault) -> None:
        if self._load_has_ended:
            return
        if isinstance(action, TimedChange):
            self._change_invoker(action)
        elif self._injector is not None:
            self._injector.inject(action.untimed())

    def _change_invoker(self, change: TimedChange) -> None:
        spec = self._specs[change.invoker]
        attributes = change.applied_to(spec.traits)
        # A lost invoker joins again with this spec.
        self._specs[spec.name] = replace(spec, traits=attributes)
        if spec.name in self._core.cluster.invokers:
            self._handle(events.InvokerChanged(spec.name, attributes, change.drain))


def _invoker_specs(
    cluster: ClusterEntry, machines: Mapping[str, Machine]
) -> dict[str, InvokerSpec]:
    specs = {}
    for entry in cluster.all_invokers():
        machine = machines[entry.name]
        specs[entry.name] = InvokerSpec(
            entry.name,
            int(entry.memory),
            machine.engine,
            machine.launch_limit,
            entry.attributes(),
            machine.speed,
        )
    return specs
