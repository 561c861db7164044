"""Takes requests from their arrival to their one outcome."""

from bisect import insort
from math import inf
from operator import attrgetter

from testbed.scheduling.core.commands import Answer, Run
from testbed.scheduling.core.containers import ContainerManager
from testbed.scheduling.core.effects import Effects
from testbed.scheduling.core.events import RequestArrived
from testbed.scheduling.core.model import Cluster, Container, Function, Launch, Queue, Request
from testbed.scheduling.core.outcomes import ColdReason, ErrorKind, Failure, Start
from testbed.scheduling.core.policy import Binding
from testbed.scheduling.core.policy_runner import PolicyRunner
from testbed.scheduling.core.routing import Router
from testbed.scheduling.core.specs import Limits
from testbed.scheduling.core.starts import cold_start_reason, kind_of_start, record_of

# After an invoker is lost, a call that no other can take waits this long for one to join.
REJOIN_GRACE_S = 10.0

by_arrival = attrgetter("arrived_at")


class RequestManager:
    """Moves requests about. A request is in a queue, attached to a container, or parked."""

    def __init__(
        self,
        cluster: Cluster,
        effects: Effects,
        containers: ContainerManager,
        policy_runner: PolicyRunner,
        limits: Limits,
    ) -> None:
        self._cluster = cluster
        self._effects = effects
        self._containers = containers
        self._policy_runner = policy_runner
        self._limits = limits
        self._router = Router(cluster, policy_runner)
        self._rejoin_grace_ends_at = -inf
        self.arriving: Request | None = None  # the request whose arrival is being handled

    # Admitting

    def arrive(self, event: RequestArrived) -> Request:
        function = event.function
        request = Request(
            event.request, function, self._cluster.now, event.origin, event.parent, event.is_async
        )
        self._cluster.requests[request.id] = request
        self._cluster.queued += 1
        in_flight = self._cluster.in_flight
        in_flight[function] = in_flight[function] + 1 if function in in_flight else 1
        self.arriving = request
        return request

    def admit(self, request: Request) -> None:
        """Route a new or detached request, and then run it, queue it or refuse it."""
        if request.awaits_gang:
            return
        function = self._cluster.functions.get(request.function)
        if function is None:
            self.refuse_as_unplaceable(request)
            return
        provisioned = function.provisioned
        if provisioned is not None and (provisioned.available or provisioned.shareable):
            self.run_on_minimum(request, provisioned)
            return
        if not function.containers and not self._cluster.can_run(function):
            self._park_or_refuse(request)
            return
        self.join(request, self._router.choose_queue(request, function))

    def join(self, request: Request, queue: Queue) -> None:
        """Run a request that has been routed to this queue, or have it wait there, or refuse it."""
        may_share = queue.shareable and self._may_share_at_once(queue)
        ready = queue.shareable if may_share else queue.available
        if ready and not queue.waiting:
            self.attach(request, next(reversed(ready)))
            self.run(request)
            return
        if self.refuse_if_queue_is_full(request):
            return
        request.cold_reason = cold_start_reason(queue.function)
        if queue.waiting or not self._join_launch(request, queue):
            self._enqueue(request, queue)
        self._effects.deadlines.set(request, request.arrived_at + self._limits.queue_timeout_s)

    def admit_again(self, request: Request) -> None:
        self.detach(request)
        self.admit(request)

    def _may_share_at_once(self, queue: Queue) -> bool:
        """Under early binding, a call takes its turn behind those that wait on its invoker.

        Otherwise overlapping calls would keep a container busy, and the others would get no room.
        """
        is_in_order = self._policy_runner.policy.bind is Binding.EARLY
        return not (is_in_order and queue.invoker and queue.invoker.pending_queues)

    def _join_launch(self, request: Request, queue: Queue) -> bool:
        """Bind the request to a launch that others are bound to. False if none has a free slot."""
        if self._policy_runner.policy.bind is Binding.LATE or not queue.can_share:
            return False
        for container in reversed(queue.starting):
            if container.requests and container.free_slots:
                self.attach(request, container)
                self._effects.changed_queues[queue] = None
                return True
        return False

    # Parking, outside any queue

    @property
    def awaits_lost_invoker(self) -> bool:
        return self._cluster.now < self._rejoin_grace_ends_at

    def park(self, request: Request, until: float = inf) -> None:
        """Set a request aside. It is admitted again at that time, or else at its queue timeout."""
        self.detach(request)
        self._cluster.parked[request] = None
        times_out_at = request.arrived_at + self._limits.queue_timeout_s
        self._effects.deadlines.set(request, min(until, times_out_at))

    def start_rejoin_grace(self) -> None:
        self._rejoin_grace_ends_at = self._cluster.now + REJOIN_GRACE_S

    def admit_parked(self, function: str | None = None) -> None:
        """Try parked requests again: all if an invoker has changed, or a changed function's own."""
        for request in sorted(self._cluster.parked, key=by_arrival):
            if function is None or request.function == function:
                self.admit_again(request)

    def _park_or_refuse(self, request: Request) -> None:
        times_out_at = request.arrived_at + self._limits.queue_timeout_s
        parked_until = min(self._rejoin_grace_ends_at, times_out_at)
        if parked_until <= self._cluster.now:
            self.refuse_as_unplaceable(request)
        elif not self.refuse_if_queue_is_full(request):
            self.park(request, parked_until)

    # Running

    def launch_for(self, launch: Launch) -> None:
        """Queue a launch. If the policy binds early, the oldest requests wait for that launch."""
        container = self._containers.queue_launch(launch)
        if self._policy_runner.policy.bind is not Binding.LATE:
            self.bind_oldest(container)

    def bind_oldest(self, container: Container) -> None:
        """Fill a launch's free slots with the requests that have waited longest in its queue."""
        while container.queue.waiting and container.free_slots:
            self._attach_oldest(container)

    def _attach_oldest(self, container: Container) -> Request:
        request = container.queue.waiting[0]
        self.detach(request)
        self.attach(request, container)
        return request

    def serve_oldest(self, queue: Queue) -> None:
        """Fill one ready container. A busy one comes first, so that idle ones can expire."""
        self.fill(next(reversed(queue.shareable or queue.available)))

    def fill(self, container: Container) -> None:
        """Run waiting requests in a ready container's free slots."""
        while container.queue.waiting and container.free_slots:
            self.run(self._attach_oldest(container))

    def run_on_minimum(self, request: Request, provisioned: Function) -> None:
        """An idle container comes first, since none of these is waiting to expire."""
        request.route_reason = "has one of its min_containers free"
        self.attach(request, next(reversed(provisioned.available or provisioned.shareable)))
        self.run(request)

    def run(self, request: Request) -> None:
        """Run a request on its container. A gang's member only holds its slot for now."""
        container = request.container
        assert container is not None
        now = self._cluster.now
        spec = container.function.spec
        request.start = kind_of_start(request, container)
        request.ran_at = now
        request.times_out_at = inf if request.awaits_gang else now + spec.timeout_s
        request.delayed = request is not self.arriving
        if spec.concurrency > 1:
            # A launch's requests are all attached before the first of them runs.
            request.neighbours = min(len(container.requests) - 1, container.calls)
        self._cluster.queued -= 1
        self._effects.deadlines.clear(request)
        self._containers.occupy(container, request.times_out_at)
        if not request.awaits_gang:
            command = Run(container.invoker.spec.name, container.id, request.id)
            self._effects.commands.append(command)

    def adopt(self, request_id: str, container: Container, ran_for_s: float) -> None:
        """Add a request that the container is running already."""
        spec = container.function.spec
        request = self.arrive(RequestArrived(request_id, spec.name))
        request.start = Start.WARM
        request.delayed = False
        request.arrived_at = self._cluster.now - ran_for_s
        request.ran_at = request.arrived_at
        request.times_out_at = request.ran_at + spec.timeout_s
        self.attach(request, container)
        self._cluster.queued -= 1
        self._containers.occupy(container, request.times_out_at)

    # Moving

    def attach(self, request: Request, container: Container) -> None:
        queue = container.queue
        request.queue = queue
        request.container = container
        if not container.requests:
            queue.in_use += 1
        container.requests[request] = None
        container.invoker.load += 1
        queue.slots_in_use += 1

    def detach(self, request: Request) -> None:
        """Take a request out of wherever it is, so that it can be answered or admitted again."""
        queue = request.queue
        container = request.container
        if queue is None:
            self._cluster.parked.pop(request, None)
            return
        if container is None:
            queue.waiting.remove(request)
            if queue.invoker:
                queue.invoker.load -= 1
        else:
            del container.requests[request]
            container.invoker.load -= 1
            if not container.is_draining:
                queue.slots_in_use -= 1
                if not container.requests:
                    queue.in_use -= 1
        if request.start is not None:
            self._cluster.queued += 1
        request.queue = None
        request.container = None
        request.start = None
        request.neighbours = 0
        self._effects.changed_queues[queue] = None

    def move(self, request: Request, queue: Queue) -> None:
        self.detach(request)
        if not request.awaits_gang:
            self._enqueue(request, queue)

    def remove_and_reroute(
        self, containers: list[Container], queues: list[Queue], reason: ColdReason
    ) -> None:
        """Remove containers and close queues, and then admit their requests again."""
        displaced = [request for container in containers for request in container.requests]
        for queue in queues:
            displaced += queue.waiting
            del queue.function.queues[queue.invoker]
            self._effects.changed_queues[queue] = None
        for request in displaced:
            self.detach(request)
        for container in containers:
            self._containers.remove(container, reason)
        for request in sorted(displaced, key=by_arrival):
            self.admit(request)

    def _enqueue(self, request: Request, queue: Queue) -> None:
        request.queue = queue
        if queue.waiting and request.arrived_at < queue.waiting[-1].arrived_at:
            insort(queue.waiting, request, key=by_arrival)  # a rerouted request keeps its turn
        else:
            queue.waiting.append(request)
        if queue.invoker:
            queue.invoker.load += 1
        self._effects.changed_queues[queue] = None

    # Answering

    def answer(self, request: Request, run_s: float, failure: Failure | None) -> None:
        record = record_of(request, self._cluster.now, run_s, failure)
        self.detach(request)
        del self._cluster.requests[request.id]
        in_flight = self._cluster.in_flight
        in_flight[request.function] -= 1
        if not in_flight[request.function]:
            del in_flight[request.function]
        self._cluster.queued -= 1
        self._effects.deadlines.clear(request)
        self._effects.record(record)
        self._effects.commands.append(Answer(record))
        if request.lineage is not None:
            self._effects.answered_in_chains.append(request)
            self._effects.have_chains_changed = True

    def fail(self, request: Request, kind: ErrorKind, message: str) -> None:
        run_s = self._cluster.now - request.ran_at if request.start else 0.0
        self.answer(request, run_s, Failure(kind, message))

    def fail_overdue_calls(self, container: Container) -> None:
        """Fail a busy container's calls that have timed out, and let its other calls finish.

        Such a call cannot be stopped and still holds its slot, so the container takes no more.
        """
        now = self._cluster.now
        overdue = [request for request in container.requests if request.times_out_at <= now]
        for request in overdue:
            timeout_s = request.times_out_at - request.ran_at
            message = f"{request.function} ran past its timeout of {timeout_s:g}s"
            self.fail(request, ErrorKind.TIMEOUT, message)
        if overdue:
            for member in [request for request in container.requests if request.awaits_gang]:
                self.detach(member)
            if not container.requests:
                self._containers.remove(container, ColdReason.CRASHED)
                return
            self._containers.evict_after_calls(container, ColdReason.CRASHED)
            self._containers.vacate(container)
        next_timeout_at = min(request.times_out_at for request in container.requests)
        self._effects.deadlines.set(container, next_timeout_at)

    def refuse_as_unplaceable(self, request: Request) -> None:
        """Fail a request whose function is not deployed, or suits no invoker."""
        function = self._cluster.functions.get(request.function)
        if function is None:
            message = f"no function named {request.function!r} is deployed"
            self.fail(request, ErrorKind.UNKNOWN_FUNCTION, message)
        else:
            self.fail(request, ErrorKind.UNSCHEDULABLE, _why_unschedulable(function, self._cluster))

    def refuse_if_throttled(self, request: Request) -> bool:
        """Returns whether the request, which has just arrived, was refused."""
        name = request.function
        reservations = self._cluster.reservations
        reason = None
        if name in reservations and self._cluster.in_flight[name] > reservations[name]:
            # Lambda's API tells this limit from others by the words "reserved concurrency".
            reason = f"{name} is at its reserved concurrency of {reservations[name]:,}"
        elif self._policy_runner.policy.throttle is not None:
            function = self._cluster.functions.get(name)
            # A call that can run nowhere gets a refusal that says so.
            if function and self._cluster.can_run(function) and not self._fits_minimum(function):
                reason = self._policy_runner.throttle(function)
        if reason is None:
            return False
        self.fail(request, ErrorKind.THROTTLED, reason)
        return True

    def _fits_minimum(self, function: Function) -> bool:
        """Whether its minimum has a slot for the call that has just arrived, or soon will."""
        provisioned = function.provisioned
        if provisioned is None:
            return False
        if provisioned.available or provisioned.shareable:
            return True
        calls = self._cluster.in_flight[function.spec.name]
        return calls <= len(provisioned.containers) * function.spec.concurrency

    def refuse_if_queue_is_full(self, request: Request) -> bool:
        """Returns whether the request was refused."""
        if self._cluster.queued <= self._limits.queue_length:
            return False
        message = f"{self._limits.queue_length:,} requests are waiting already"
        self.fail(request, ErrorKind.QUEUE_FULL, message)
        return True


def _why_unschedulable(function: Function, cluster: Cluster) -> str:
    if not cluster.invokers:
        return "no invoker is connected"
    reasons = cluster.placement.why_nowhere(function)
    if reasons:
        return reasons
    count = len(cluster.invokers)
    mebibytes = function.spec.memory / 2**20
    return f"0/{count} invokers are available: {count} Insufficient memory for {mebibytes:.0f}Mi"
