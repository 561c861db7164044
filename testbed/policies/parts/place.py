"""Placement: where a new container goes, and what makes way for it."""

from collections.abc import Sequence
from itertools import chain

from testbed.core.model import Cluster, Container, Function, Invoker, Queue
from testbed.core.policy import Launch, Plan


def make_room(function: Function, invoker: Invoker, cluster: Cluster) -> list[Container] | None:
    """The containers whose memory a launch would need, or None if all would not be enough."""
    lacking = function.spec.memory - invoker.free
    if lacking <= 0:
        return []
    if not invoker.available and not invoker.leaving:  # as on every invoker, when calls queue up
        return None
    victims: list[Container] = []
    for container in chain(invoker.leaving, cluster.eviction_order(invoker)):
        if container.function is not function or container in invoker.leaving:
            victims.append(container)
            if (lacking := lacking - container.reserved) <= 0:
                return victims
    return None


def first_fit(queues: Sequence[Queue], cluster: Cluster) -> Plan:
    """Launch one container, for the queue that has waited longest among those with room."""
    for queue in queues:
        for invoker in [queue.invoker] if queue.invoker else cluster.eligible(queue.function):
            victims = make_room(queue.function, invoker, cluster)
            if victims is not None:
                reason = "room by eviction" if victims else "free memory"
                return [Launch(queue, invoker, victims, reason)]
    return []


def random_fit(queues: Sequence[Queue], cluster: Cluster) -> Plan:
    """The same, on any invoker with free memory, or else on any that can make room."""
    for queue in queues:
        invokers = [queue.invoker] if queue.invoker else cluster.eligible(queue.function)
        if free := [it for it in invokers if it.free >= queue.function.spec.memory]:
            return [Launch(queue, cluster.random.choice(free), [], "free memory")]
        rooms = [(it, make_room(queue.function, it, cluster)) for it in invokers]
        if possible := [(invoker, victims) for invoker, victims in rooms if victims]:
            return [Launch(queue, *cluster.random.choice(possible), "room by eviction")]
    return []
