"""Which of a policy's answers the core accepts. Each check returns the answer to act on."""

from collections import defaultdict
from collections.abc import Iterable
from math import isnan
from numbers import Real
from typing import SupportsIndex

from testbed.scheduling.core.errors import IllegalDecisionError
from testbed.scheduling.core.model import Cluster, Container, Function, Invoker, Queue
from testbed.scheduling.core.policy import Action, KeepFor, Launch, Plan, Prewarm, Rescale, Route

NUMBER_TYPES = (float, Real)  # `float` is listed because the test for `Real` is slow
ACTION_SHAPES = (
    "only Rescale(function), Prewarm(function, invoker, reason) "
    "and KeepFor(container, seconds from zero up)"
)


def check_route(route: object, function: Function, cluster: Cluster) -> Route:
    if not (
        isinstance(route, Route)
        and isinstance(route.invoker, Invoker)
        and isinstance(route.reason, str)
    ):
        raise _wrong_type("route", "Route(invoker, reason)", route)
    queue = function.queues.get(route.invoker)
    has_container_there = queue is not None and queue.containers  # true for every warm call
    if not has_container_there and not _may_use(route.invoker, function, cluster):
        raise IllegalDecisionError(
            f"{function.spec.name} cannot be routed to {route.invoker.spec.name}, "
            "which is not in cluster.eligible(function)"
        )
    return route


def check_throttle(reason: object) -> str | None:
    if reason is None or (isinstance(reason, str) and reason):
        return reason
    raise _wrong_type("throttle", "a message or None", reason)


def check_scale(count: object) -> int:
    if type(count) is not int:  # the usual case is spared the slow test for a protocol
        if not isinstance(count, SupportsIndex):
            raise _wrong_type("scale", "a whole number", count)
        count = int(count)
    if count < 0:
        raise IllegalDecisionError(f"scale asked for {count} containers")
    return count


def check_seconds(seconds: object, part: str) -> float:
    if isinstance(seconds, NUMBER_TYPES):
        number = float(seconds)
        if number >= 0:  # this also rules out NaN
            return number
    raise _wrong_type(part, "seconds, from zero up", seconds)


def check_urgency(urgency: object) -> float:
    if isinstance(urgency, NUMBER_TYPES) and not isnan(urgency):
        return float(urgency)
    raise _wrong_type("urgency", "a number", urgency)


def check_removal_reason(reason: object) -> str:
    if isinstance(reason, str):
        return reason
    raise _wrong_type("removal_reason", "a string", reason)


def check_actions(answer: object, part: str) -> list[Action]:
    if answer is None:
        return []
    if not isinstance(answer, Iterable):
        raise _wrong_type(part, "a list of actions, or None", answer)
    actions = list(answer)
    for action in actions:
        if not _is_action(action):
            raise _wrong_type(part, ACTION_SHAPES, action)
    return actions


def _is_action(action: object) -> bool:
    match action:
        case Rescale(Function()) | Prewarm(Function(), Invoker() | None, str()):
            return True
        case KeepFor(Container(), seconds):
            return isinstance(seconds, NUMBER_TYPES) and float(seconds) >= 0
    return False


def check_plan(plan: object, cluster: Cluster) -> Plan:
    if type(plan) is list and not plan:  # the usual answer
        return plan
    if not isinstance(plan, (list, tuple)) or not all(map(_is_launch, plan)):
        raise _wrong_type("place", "a list of Launch(queue, invoker, victims, reason)", plan)
    claimed: set[Container] = set()
    memory_needed: dict[Invoker, int] = defaultdict(int)
    launches: dict[Queue, int] = defaultdict(int)
    for launch in plan:
        queue = launch.queue
        invoker = launch.invoker
        if not _may_use(invoker, queue.function, cluster) or queue.invoker not in (None, invoker):
            raise _refused(launch, "its queue may not use that invoker")
        launches[queue] += 1
        if launches[queue] > queue.missing:
            raise _refused(launch, "its queue has all the containers it asked for")
        for victim in launch.victims:
            is_evictable = victim in invoker.available or victim in invoker.terminating
            # Placement takes other victims in place of a minimum's containers.
            is_replaced = victim in invoker.containers and victim.function.is_provisioned
            if victim in claimed or not (is_evictable or is_replaced):
                raise _refused(launch, f"{victim.id} cannot be evicted")
            claimed.add(victim)
        memory_needed[invoker] += launch.memory_beyond_victims()
        if memory_needed[invoker] > invoker.free:
            raise _refused(launch, "there is not enough memory")
    return plan


def _may_use(invoker: Invoker, function: Function, cluster: Cluster) -> bool:
    """It is no fault to choose an invoker that only other containers rule out.

    The core then reroutes the request, or drops the launch.
    """
    if invoker in cluster.placement.statically_feasible(function):
        return True
    if cluster.invokers.get(invoker.spec.name) is not invoker:  # It has been lost.
        return False
    if invoker.provisioned_memory:
        return True
    return any(container.invoker is invoker for container in function.containers)


def _is_launch(launch: object) -> bool:
    return (
        isinstance(launch, Launch)
        and isinstance(launch.queue, Queue)
        and isinstance(launch.invoker, Invoker)
        and isinstance(launch.victims, (list, tuple))
        and isinstance(launch.reason, str)
    )


def _refused(launch: Launch, why: str) -> IllegalDecisionError:
    function = launch.queue.function.spec.name
    invoker = launch.invoker.spec.name
    return IllegalDecisionError(f"{function} cannot be launched on {invoker}: {why}")


def _wrong_type(part: str, shape: str, answer: object) -> IllegalDecisionError:
    return IllegalDecisionError(f"{part} must return {shape}, not {answer!r:.200}")
