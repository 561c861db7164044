"""Placement: where a new container goes, and which containers make room for it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from testbed.scheduling.core.model import Cluster, Container, Function, Invoker, Queue
from testbed.scheduling.core.policy import Launch, Plan
from testbed.scheduling.core.turns import worth_trying


@dataclass
class ChosenInvokers:
    """A cached choice, which holds while `cluster.eligible` returns the same object."""

    invokers: Sequence[Invoker] = ()
    among: Collection[Invoker] | None = None


def first_fit(queues: Sequence[Queue], cluster: Cluster) -> Plan:
    """Launches one container for the first queue that fits, on the first invoker with free memory.

    If no invoker has free memory, it takes the first where victims make room.
    """
    for queue in worth_trying(queues):
        with_free_memory = next(_find_free_memory(queue, cluster), None)
        if with_free_memory is not None:
            return [Launch(queue, with_free_memory, [], "free memory")]
        for invoker in candidates(queue, cluster):
            victims = make_room(queue.function, invoker, cluster)
            if victims:
                return [Launch(queue, invoker, victims, "room by eviction")]
    return []


def random_fit(queues: Sequence[Queue], cluster: Cluster) -> Plan:
    """Like `first_fit`, but on a random invoker. It evicts only if no invoker has free memory."""
    for queue in worth_trying(queues):
        invokers = invokers_with_free_memory(queue, cluster)
        if invokers:
            return [Launch(queue, cluster.random.choice(invokers), [], "free memory")]
        launches = evicting_launches(queue, cluster)
        if launches:
            return [cluster.random.choice(launches)]
    return []


def make_room(function: Function, invoker: Invoker, cluster: Cluster) -> list[Container] | None:
    """The victims that a launch on this invoker needs: [] if it fits, and None if it cannot."""
    shortfall = function.spec.memory - invoker.free
    if shortfall <= 0:
        return cluster.complete_victims(function, invoker, [])
    # This shortcut matters under overload, when it holds for every invoker.
    if not invoker.available and not invoker.terminating:
        return None

    victims: list[Container] = []
    for container in chain(invoker.terminating, cluster.eviction_order(invoker)):
        if container.function is function and container not in invoker.terminating:
            continue  # A function gains nothing by evicting its own container.
        victims.append(container)
        shortfall -= container.reserved
        if shortfall <= 0:
            return cluster.complete_victims(function, invoker, victims)
    return None


def invokers_with_free_memory(queue: Queue, cluster: Cluster) -> list[Invoker]:
    """The invokers where a launch for this queue needs no victim."""
    return list(_find_free_memory(queue, cluster))


def has_free_memory(queue: Queue, cluster: Cluster) -> bool:
    """Whether a launch for this queue needs no victim on some invoker."""
    return any(_find_free_memory(queue, cluster))


def evicting_launches(queue: Queue, cluster: Cluster) -> list[Launch]:
    """A possible launch for each invoker where victims would make room."""
    launches = []
    for invoker in candidates(queue, cluster):
        victims = make_room(queue.function, invoker, cluster)
        if victims:
            launches.append(Launch(queue, invoker, victims, "room by eviction"))
    return launches


def _find_free_memory(queue: Queue, cluster: Cluster) -> Iterator[Invoker]:
    function = queue.function
    memory = function.spec.memory
    for invoker in candidates(queue, cluster):
        if invoker.free < memory:
            continue
        # Under constraints, a launch may need victims for something other than memory.
        if not cluster.has_constraints or cluster.complete_victims(function, invoker, []) == []:
            yield invoker


def candidates(queue: Queue, cluster: Cluster) -> Iterable[Invoker]:
    """An invoker's queue launches there. A cluster-wide queue may use any that is eligible."""
    if queue.invoker is not None:
        return [queue.invoker]
    return cluster.eligible(queue.function)
