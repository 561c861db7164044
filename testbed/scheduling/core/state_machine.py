"""The core's entry point, and a handler for each event."""

from collections.abc import Callable, Iterator
from itertools import chain, count, islice
from math import inf
from typing import Any

from msgspec.structs import replace

from testbed.scheduling.core import events
from testbed.scheduling.core.adoption import Adopter
from testbed.scheduling.core.chains.manager import ChainManager
from testbed.scheduling.core.commands import Command, ReportMoves, SetTimer
from testbed.scheduling.core.containers import ContainerManager
from testbed.scheduling.core.effects import Effects
from testbed.scheduling.core.frozen import deep_freeze
from testbed.scheduling.core.functions import FunctionManager
from testbed.scheduling.core.gang_members import GangMemberManager
from testbed.scheduling.core.lifecycle import LIVE, NOT_READY, Phase
from testbed.scheduling.core.minimums import MinimumManager
from testbed.scheduling.core.model import (
    Cluster,
    Container,
    Invoker,
    Queue,
    Request,
    StemCell,
)
from testbed.scheduling.core.outcomes import ColdReason, ErrorKind, Failure
from testbed.scheduling.core.placement import PlacementFactory
from testbed.scheduling.core.placement_actions import PlacementActions
from testbed.scheduling.core.placement_switch import PlacementSwitch
from testbed.scheduling.core.planner import Planner
from testbed.scheduling.core.policy import Binding, Policy
from testbed.scheduling.core.policy_actions import PolicyActions
from testbed.scheduling.core.policy_runner import PolicyFault, PolicyRunner
from testbed.scheduling.core.records import RecordSink, tee
from testbed.scheduling.core.requests import RequestManager
from testbed.scheduling.core.specs import GangSpec, InvokerSpec, Limits
from testbed.scheduling.core.stem_cells import StemCellManager
from testbed.scheduling.core.warm_path import WarmPath

# How long a request's queue timeout is put off, each time, while its container is starting.
QUEUE_TIMEOUT_EXTENSION_S = 1


class Core:
    """Turns events into commands. It holds the model, the managers that change it, and the planner.

    An invoker's report about a container can cross a command about that container on the wire, so
    the handlers ignore reports that are out of date.
    """

    def __init__(
        self,
        policy: Policy,
        limits: Limits,
        seed: int,
        record: RecordSink,
        placement_factory: PlacementFactory,
        new_id_counter: Callable[[], Iterator[int]] = lambda: count(1),
    ) -> None:
        cluster = Cluster(seed)
        runner = PolicyRunner(policy, cluster)
        effects = Effects(tee(record, runner.observe) if policy.observers else record)
        containers = ContainerManager(cluster, effects, runner, limits, new_id_counter())
        requests = RequestManager(cluster, effects, containers, runner, limits)
        stem_cells = StemCellManager(cluster, effects, containers, limits, new_id_counter())
        gang_members = GangMemberManager(cluster, effects, containers, requests, runner)
        actions = PlacementActions(effects, containers, requests, gang_members, runner)
        needs_placement = placement_factory.is_needed_from_start or policy.profile is not None
        placement = PlacementSwitch(cluster, effects, actions, placement_factory, needs_placement)
        minimums = MinimumManager(cluster, effects, containers, requests, placement)
        functions = FunctionManager(cluster, requests, stem_cells, minimums, placement)
        cluster.eviction_order = runner.eviction_order
        cluster.enable_placement = placement.enable

        self.cluster = cluster
        self._limits = limits
        self._policy_runner = runner
        self._effects = effects
        self._containers = containers
        self._requests = requests
        self._warm_path = WarmPath(cluster, effects, containers, requests, runner, limits)
        self._stem_cells = stem_cells
        self._gang_members = gang_members
        self._planner = Planner(
            cluster, effects, containers, stem_cells, requests, runner, placement, minimums
        )
        self._policy_actions = PolicyActions(
            cluster, effects, containers, runner, placement, self._planner
        )
        self._observes_arrivals = policy.on_arrival is not None
        self._has_throttle = policy.throttle is not None
        self._placement = placement
        self._minimums = minimums
        self._adopter = Adopter(cluster, effects, containers, requests, runner)
        self._chains = ChainManager(cluster, effects, containers, requests, runner, placement)
        # Whether a container that comes free takes its queue's next request at once. If not, the
        # planner decides, because an older request or `scale` may want the container gone.
        self._serves_at_once = policy.bind is not Binding.EARLY and not policy.shrinks
        self._timer_at = inf  # when the shell's timer is due
        self._refusal: Failure | None = None  # once set, this is the answer to every request
        # A handler returns True if it has left the planner nothing to do.
        self._handlers: dict[type[events.Event], Callable[[Any], bool | None]] = {
            events.RequestArrived: self._request_arrived,
            events.RequestFinished: self._request_finished,
            events.RequestAbandoned: self._request_abandoned,
            events.ContainerStarted: self._container_started,
            events.ContainerReady: self._container_ready,
            events.ContainerFailed: self._container_failed,
            events.ContainerGone: self._container_gone,
            events.RequestRecalled: self._request_recalled,
            events.ContainerFound: self._container_found,
            events.FunctionDeployed: functions.deployed,
            events.FunctionReconfigured: functions.reconfigured,
            events.FunctionDeleted: functions.deleted,
            events.InvokerJoined: self._invoker_joined,
            events.SchedulerRestarted: lambda _: requests.start_rejoin_grace(),
            events.InvokersRejoined: self._invokers_rejoined,
            events.InvokerChanged: self._invoker_changed,
            events.InvokerLost: self._invoker_lost,
            events.RebalanceAsked: self._rebalance_asked,
            events.ShutdownBegan: self._shutdown_began,
            events.TimerFired: self._timer_fired,
        }

    @property
    def fault(self) -> PolicyFault | None:
        """What the policy did wrong. From then on, every request is refused."""
        return self._policy_runner.fault

    @property
    def is_provisioning(self) -> bool:
        """Whether some function's `min_containers` are on their way, and not failing."""
        return self._minimums.is_starting

    def handle(self, event: events.Event, now: float) -> list[Command]:
        self.cluster.now = now
        if not self._handlers[type(event)](event):
            self._settle()

        fault = self._policy_runner.fault
        if fault is not None and self._refusal is None:
            self._stop_serving(Failure(ErrorKind.POLICY_FAILED, fault.message))
            self._planner.settle()

        self._requests.arriving = None
        commands = self._effects.commands
        self._effects.commands = []
        next_deadline = self._effects.deadlines.next_at
        if next_deadline < self._timer_at:
            self._timer_at = next_deadline
            commands.append(SetTimer(next_deadline))
        return commands

    def _settle(self) -> None:
        self._planner.settle()
        while self._effects.have_chains_changed:
            self._chains.step()
            self._planner.settle()

        if self.cluster.has_constraints:
            while self._placement.forget_retired_functions():
                self._planner.settle()
            self._placement.disable_if_unneeded()

    # Requests

    def _request_arrived(self, event: events.RequestArrived) -> bool:
        request = self._requests.arrive(event)
        if self._refusal is not None:
            self._requests.answer(request, 0.0, self._refusal)
            return False
        if event.parent is not None and not self._chains.add_child(request):
            return False
        if event.gang is not None:
            self._member_arrived(request, event.gang)
            return False
        may_be_throttled = self._has_throttle or self.cluster.reservations
        if may_be_throttled and self._requests.refuse_if_throttled(request):
            return False

        actions = self._policy_runner.on_arrival(request) if self._observes_arrivals else None
        if self._chains.gate.functions:
            self._chains.gate.admit(request)
        elif self._warm_path.admit(request) and not actions:
            return True
        if actions:
            self._policy_actions.carry_out(actions)
        return False

    def _member_arrived(self, member: Request, gang: GangSpec) -> None:
        self._placement.enable().join_gang(member, gang)
        is_refused = member.id not in self.cluster.requests
        if not is_refused:
            self._policy_actions.carry_out(self._policy_runner.on_arrival(member))

    def _request_finished(self, event: events.RequestFinished) -> bool:
        request = self.cluster.requests.get(event.request)
        container = request.container if request else None
        if request is None or container is None or container.id != event.container:
            return False
        is_settled = self._warm_path.finish(request, container, event.run_s, event.failure)
        if is_settled is not None:
            return is_settled
        self._requests.answer(request, event.run_s, event.failure)
        is_kept = self._containers.vacate(container)
        if is_kept and container.queue.waiting and self._may_serve_at_once(container):
            self._requests.fill(container)
        return False

    def _request_abandoned(self, event: events.RequestAbandoned) -> None:
        request = self.cluster.requests.get(event.request)
        if request is None:
            return
        if request.awaits_gang:
            self._gang_members.unassign(request)
        if request.start is None:
            self._requests.fail(request, ErrorKind.ABANDONED, "the caller hung up while queued")

    def _may_serve_at_once(self, container: Container) -> bool:
        if not self.cluster.has_priorities:
            return self._serves_at_once
        if container.calls == 0:
            # Otherwise two functions could evict each other's new containers before any call ran.
            return True
        return self._serves_at_once and not self._placement.current.is_outranked(container.function)

    # Containers and stem cells

    def _container_started(self, event: events.ContainerStarted) -> None:
        container = self.cluster.containers.get(event.container)
        cell = self.cluster.stem_cells.get(event.container)
        if container is not None and container.engine_id is None:
            self._containers.started(container, event.engine_id)
            self._stem_cells.retry_pool_of(container)
        elif cell is not None:
            self._stem_cells.started(cell, event.engine_id)

    def _container_ready(self, event: events.ContainerReady) -> None:
        container = self.cluster.containers.get(event.container)
        if container is None or container.phase is not Phase.INITIALISING:
            return
        function = container.function
        if function.failing:
            function.failing = False
            function.launch_failure = None
            if function.is_provisioned:
                self._minimums.launch_succeeded(function)
            self._effects.changed_queues.update(dict.fromkeys(function.queues.values()))
        self._containers.ready(container)
        for request in container.requests:
            self._requests.run(request)
        if container.requests or (container.queue.waiting and self._may_serve_at_once(container)):
            self._requests.fill(container)

    def _container_failed(self, event: events.ContainerFailed) -> None:
        cell = self.cluster.stem_cells.get(event.container)
        if cell is not None:
            self._stem_cells.failed(cell)
        container = self.cluster.containers.get(event.container)
        if container is None or container.phase not in LIVE:
            return
        if container.phase is Phase.STARTING and container.was_stem_cell:
            # The stem cell died before any of the function's code ran, so no request fails.
            self._requests.remove_and_reroute([container], [], ColdReason.CRASHED)
            self._containers.leave_engine(container)
            return
        self._minimums.container_failed(container)
        if container.phase in NOT_READY:
            self._launch_failed(container, event.failure)
        else:
            running = set(event.running)
            for request in list(container.requests):
                if request.id in running:
                    self._requests.fail(request, event.failure.kind, event.failure.message)
            self._requests.remove_and_reroute([container], [], ColdReason.CRASHED)

    def _launch_failed(self, container: Container, failure: Failure) -> None:
        """Fail the launch's requests, or all the function's if it has no other container begun."""
        function = container.function
        function.failing = True
        function.launch_failure = failure
        self._requests.bind_oldest(container)
        for request in list(container.requests):
            self._requests.fail(request, failure.kind, failure.message)
        self._containers.remove(container, ColdReason.CRASHED)
        # The slot is freed at once, because the removal may hang as the launch did.
        self._containers.leave_engine(container)

        not_begun = [other for other in function.starting if other.phase is Phase.QUEUED]
        for other in not_begun:
            for request in list(other.requests):
                self._requests.move(request, other.queue)
            self._containers.cancel(other)

        if function.is_provisioned:  # Its calls wait in the on-demand queues.
            function = self.cluster.functions[function.spec.name]
        if not function.all_containers:
            for queue in function.queues.values():
                while queue.waiting:
                    self._requests.fail(queue.waiting[0], failure.kind, failure.message)

    def _container_gone(self, event: events.ContainerGone) -> None:
        container = self.cluster.containers.get(event.container)
        cell = self.cluster.stem_cells.get(event.container)
        if container is not None and container.phase is Phase.REMOVING:
            self._containers.gone(container)
        elif cell is not None:
            self._stem_cells.gone(cell)

    def _request_recalled(self, event: events.RequestRecalled) -> None:
        self._policy_runner.observe(event.record)

    def _container_found(self, event: events.ContainerFound) -> None:
        invoker = self.cluster.invokers[event.invoker]
        function = self.cluster.functions[event.function]
        queue = self._policy_runner.queue_for(function, invoker)
        container = self._containers.adopt(queue, invoker, event.started_at)
        if event.request is not None:
            request = self._requests.arrive(events.RequestArrived(event.request, event.function))
            self._requests.attach(request, container)
            self._requests.run(request)

    # Invokers

    def _invoker_joined(self, event: events.InvokerJoined) -> None:
        self._add_invoker(event.spec)
        self._requests.admit_parked()
        self._policy_actions.start_ticks()

    def _invokers_rejoined(self, event: events.InvokersRejoined) -> None:
        survivors = []
        for spec, containers in event.invokers:
            invoker = self._add_invoker(spec)
            survivors += [(invoker, container) for container in containers]
        self._adopter.adopt_all(survivors)
        self._requests.admit_parked()
        self._policy_actions.start_ticks()

    def _add_invoker(self, spec: InvokerSpec) -> Invoker:
        invoker = self.cluster.add_invoker(deep_freeze(spec))
        self._effects.changed_engines[invoker.engine] = None  # the launch limit may have risen
        self._apply_attributes(invoker)
        return invoker

    def _invoker_changed(self, event: events.InvokerChanged) -> None:
        invoker = self.cluster.invokers.get(event.invoker)
        if invoker is None:
            return
        invoker.spec = replace(invoker.spec, traits=deep_freeze(event.traits))
        self._apply_attributes(invoker)
        if event.drain:
            self._placement.enable()
        self._placement.current.evict_unwelcome(invoker, event.drain)
        self._requests.admit_parked()

    def _apply_attributes(self, invoker: Invoker) -> None:
        """Act on an invoker's new labels, taints and limits."""
        self._placement.invoker_changed(invoker)
        self._minimums.discard_plan()
        self._chains.gate.lift()  # There may be more room now.
        self._effects.invokers_with_freed_memory[invoker] = None
        self._effects.invokers_to_reconcile[invoker] = None

    def _invoker_lost(self, event: events.InvokerLost) -> None:
        invoker = self.cluster.invokers.get(event.invoker)
        if invoker is None:
            return
        self.cluster.drop_invoker(invoker)
        self._placement.invoker_lost()
        self._minimums.discard_plan()
        self._requests.start_rejoin_grace()
        self._stem_cells.invoker_lost(invoker)
        live = [container for container in invoker.containers if container.phase in LIVE]
        message = f"{event.invoker} was lost while it ran the call"
        for container in live:
            if container.phase is Phase.BUSY:
                for request in list(container.requests):
                    self._requests.fail(request, ErrorKind.INVOKER_LOST, message)
        stranded = self._queues_stranded_by(invoker)
        self._requests.remove_and_reroute(live, stranded, ColdReason.CRASHED)
        for container in list(invoker.containers):
            self._containers.gone(container, "invoker lost")

    def _queues_stranded_by(self, lost: Invoker) -> list[Queue]:
        """The lost invoker's queues, and all those of a function that can run nowhere else."""
        stranded: list[Queue] = []
        for function in self.cluster.functions.values():
            containers = function.all_containers
            runs_elsewhere = any(container.invoker is not lost for container in containers)
            if not runs_elsewhere and not self.cluster.statically_feasible(function):
                stranded += function.queues.values()
            elif lost in function.queues:
                stranded.append(function.queues[lost])
        return stranded

    # The whole cluster

    def _rebalance_asked(self, event: events.RebalanceAsked) -> None:
        moves = self._placement.enable().rebalance(event.dry_run)
        self._effects.commands.append(ReportMoves(moves))

    def _shutdown_began(self, _: events.ShutdownBegan) -> None:
        self._stop_serving(Failure(ErrorKind.SHUTTING_DOWN, "the testbed is shutting down"))

    def _stop_serving(self, refusal: Failure) -> None:
        self._refusal = refusal
        self._policy_actions.stop_ticks()
        self._stem_cells.close()
        self._minimums.close()
        for request in list(self.cluster.requests.values()):
            container = request.container
            self._requests.fail(request, refusal.kind, refusal.message)
            if container is not None and not container.requests:
                self._containers.remove(container, ColdReason.CRASHED)

    # Deadlines

    def _timer_fired(self, _: events.TimerFired) -> None:
        self._timer_at = inf
        for overdue in self._effects.deadlines.due(self.cluster.now):
            match overdue:
                case Container(phase=Phase.REMOVING) | StemCell(phase=Phase.REMOVING):
                    self._containers.order_removal(overdue)
                case Container():
                    self._container_overdue(overdue)
                case StemCell():  # it did not start in time
                    self._stem_cells.failed(overdue)
                case Request() if overdue in self.cluster.parked:
                    self._requests.admit_again(overdue)
                case Request():
                    self._request_overdue(overdue)
                case Queue():  # the policy's `rescale_at` has come
                    self._effects.changed_queues[overdue] = None
                case Invoker():  # its `launch_rate` allows the next creation
                    self._effects.changed_engines[overdue.engine] = None
                case callback:
                    callback()

    def _container_overdue(self, container: Container) -> None:
        if container.phase is Phase.BUSY:
            self._requests.fail_overdue_calls(container)
        elif container.phase in NOT_READY:
            failure = self._launch_timeout_of(container)
            self._container_failed(events.ContainerFailed(container.id, failure))
        elif container.function.is_provisioned:
            self._containers.remove(container, container.eviction_reason)
        elif container.expires_at <= self.cluster.now:
            self._containers.expire(container)
        else:
            self._containers.pause(container)

    def _launch_timeout_of(self, container: Container) -> Failure:
        spec = container.function.spec
        if container.phase is Phase.INITIALISING:
            message = f"{spec.name} was still initialising after {spec.init_timeout_s:g}s"
        else:
            message = f"the engine started no container in {self._limits.launch_timeout_s:g}s"
        return Failure(ErrorKind.INIT_FAILED, message)

    def _request_overdue(self, request: Request) -> None:
        if _waits_for_a_begun_launch(request):
            # The launch has its own deadline, and its failure says more than a queue timeout would.
            self._effects.deadlines.set(request, self.cluster.now + QUEUE_TIMEOUT_EXTENSION_S)
            return
        self._planner.check_policy_after_timeout(request)
        message = f"no container came free in {self._limits.queue_timeout_s:g}s"
        reasons = self._placement.current.why_nowhere(self.cluster.functions[request.function])
        if reasons:
            message += f"; {reasons}"
        self._requests.fail(request, ErrorKind.QUEUE_TIMEOUT, message)


def _waits_for_a_begun_launch(request: Request) -> bool:
    """Whether the request is bound to, or first in line for, a container that is starting."""
    if request.container is not None:
        return request.container.phase is not Phase.QUEUED
    queue = request.queue
    assert queue is not None
    if request not in islice(queue.waiting, queue.function.spec.concurrency):
        return False
    provisioned = queue.function.provisioned
    starting = chain(queue.starting, provisioned.starting if provisioned else ())
    with_room = (container for container in starting if container.free_slots)
    return any(container.phase is not Phase.QUEUED for container in with_room)
