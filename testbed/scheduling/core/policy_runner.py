"""The core's interface to a policy: it asks, checks the answer, and catches the policy's faults."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf

from testbed.scheduling.core import validation
from testbed.scheduling.core.errors import IllegalDecisionError
from testbed.scheduling.core.fault_location import describe_fault
from testbed.scheduling.core.model import (
    Cluster,
    Container,
    Function,
    Invoker,
    Plan,
    Queue,
    Request,
)
from testbed.scheduling.core.policy import Action, Policy, Route
from testbed.scheduling.core.records import Record

# An earlier time would be due at once, and a virtual clock would never get past it.
MIN_RESCALE_DELAY_S = 0.001
# A fault's message begins with one of these.
POLICY_FAILED = "the policy failed"
PLUGIN_FAILED = "a placement plug-in failed"


@dataclass(frozen=True)
class PolicyFault:
    message: str
    error: BaseException


class PolicyRunner:
    """Holds the policy and its first fault, with a method for each of the policy's parts.

    After a fault the policy is asked nothing more. Each method then gives an answer that does
    nothing, so that the event being handled still ends in a sound state.
    """

    def __init__(self, policy: Policy, cluster: Cluster) -> None:
        self.policy = policy
        self.policy_routes = policy.route is not None  # if not, queues are cluster-wide
        self.fault: PolicyFault | None = None
        self._cluster = cluster

    def queue_for(self, function: Function, invoker: Invoker) -> Queue:
        """The queue that the function's containers on that invoker serve."""
        return function.queue_at(invoker if self.policy_routes else None)

    def throttle(self, function: Function) -> str | None:
        throttle = self.policy.throttle
        if self.fault is not None or throttle is None:
            return None
        try:
            answer = throttle(function, self._cluster)
            return validation.check_throttle(answer)
        except BaseException as error:
            self.record_fault(throttle, error)
            return None

    def on_arrival(self, request: Request) -> list[Action]:
        if request.function not in self._cluster.functions:
            return []
        return self._actions_from(self.policy.on_arrival, "on_arrival", request)

    def on_tick(self) -> list[Action]:
        return self._actions_from(self.policy.on_tick, "on_tick")

    def _actions_from(
        self, part: Callable[..., object] | None, name: str, *arguments: object
    ) -> list[Action]:
        if self.fault is not None or part is None:
            return []
        try:
            answer = part(*arguments, self._cluster)
            return validation.check_actions(answer, name)
        except BaseException as error:
            self.record_fault(part, error)
            return []

    def route(self, function: Function) -> Route | None:
        route = self.policy.route
        if self.fault is not None or route is None:
            return None
        try:
            answer = route(function, self._cluster)
            return validation.check_route(answer, function, self._cluster)
        except BaseException as error:
            self.record_fault(route, error)
            return None

    def scale(self, queue: Queue) -> int:
        if self.fault is not None:
            return 0
        try:
            answer = self.policy.scale(queue, self._cluster)
            is_usual = type(answer) is int and answer >= 0
            wanted = answer if is_usual else validation.check_scale(answer)
        except BaseException as error:
            self.record_fault(self.policy.scale, error)
            return 0
        if queue.function.spec.concurrency > 1 and not self.policy.counts_slots:
            return _allow_for_slots(wanted, queue)
        return wanted

    def rescale_at(self, queue: Queue) -> float:
        rescale_at = self.policy.rescale_at
        if self.fault is not None or rescale_at is None:
            return inf
        try:
            answer = rescale_at(queue, self._cluster)
            if answer is inf:  # the usual answer after a warm call needs no check
                return inf
            at = validation.check_seconds(answer, "rescale_at")
            return max(at, self._cluster.now + MIN_RESCALE_DELAY_S)
        except BaseException as error:
            self.record_fault(rescale_at, error)
            return inf

    def place(self, queues: Sequence[Queue]) -> Plan:
        if self.fault is not None:
            return []
        try:
            answer = self.policy.place(queues, self._cluster)
            return validation.check_plan(answer, self._cluster)
        except BaseException as error:
            self.record_fault(self.policy.place, error)
            return []

    def most_urgent(self, launches: Iterator[Container]) -> Container | None:
        """The launch to begin next: by priority, then by the policy's `urgency`, then by age."""
        if self._cluster.has_priorities:
            waiting = list(launches)
            highest = max((launch.function.priority for launch in waiting), default=0)
            launches = (launch for launch in waiting if launch.function.priority == highest)
        if self.policy.urgency is None:
            return next(launches, None)
        return max(launches, key=self._urgency, default=None)

    def _urgency(self, launch: Container) -> float:
        urgency = self.policy.urgency
        if self.fault is not None or urgency is None:
            return 0
        try:
            answer = urgency(launch, self._cluster)
            return validation.check_urgency(answer)
        except BaseException as error:
            self.record_fault(urgency, error)
            return 0

    def keep_for_s(self, container: Container) -> float:
        if self.fault is not None:
            return inf
        try:
            answer = self.policy.keep.keep_for_s(container)
            if isinstance(answer, float) and answer >= 0:  # the usual answer needs no more checks
                return float(answer)
            return validation.check_seconds(answer, "keep_for_s")
        except BaseException as error:
            self.record_fault(self.policy.keep.keep_for_s, error)
            return inf

    def removal_reason(self, container: Container) -> str:
        removal_reason = self.policy.removal_reason
        if self.fault is not None or removal_reason is None:
            return ""
        try:
            answer = removal_reason(container, self._cluster)
            return validation.check_removal_reason(answer)
        except BaseException as error:
            self.record_fault(removal_reason, error)
            return ""

    def eviction_order(self, invoker: Invoker) -> Iterator[Container]:
        """The policy's other parts call this, so an error is raised again to stop them too."""
        eviction_order = self.policy.keep.eviction_order
        try:
            for container in eviction_order(invoker):
                if container in invoker.available:
                    yield container
                elif not (container in invoker.containers and container.function.is_provisioned):
                    raise IllegalDecisionError("eviction_order may list only invoker.available")
        except Exception as error:
            self.record_fault(eviction_order, error)
            raise

    def observe(self, record: Record) -> None:
        if self.fault is not None:
            return
        for observer in self.policy.observers:
            try:
                observer(record)
            except BaseException as error:
                self.record_fault(observer, error)

    def record_fault(
        self, part: Callable[..., object], error: BaseException, heading: str = POLICY_FAILED
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            raise error
        if self.fault is None:
            self.fault = PolicyFault(f"{heading} at {describe_fault(error, part)}", error)


def _allow_for_slots(wanted: int, queue: Queue) -> int:
    """Limit the launches of a `scale` that takes each request to need a container of its own.

    What it asks for each request, it gets for each container's worth of requests. So `demand`
    becomes `needed`, and twice `demand` becomes twice `needed`. A fixed pool is launched whole at
    the first call, and the limit never takes a container away.
    """
    if not queue.demand:
        return wanted
    # The answer may be too large for a float, so this rounds up in whole numbers.
    in_proportion = (wanted * queue.needed + queue.demand - 1) // queue.demand
    return min(wanted, max(in_proportion, queue.needed, len(queue.containers)))
