"""Which containers of lower priority must go for one that has no other place, as in Kubernetes."""

from collections.abc import Iterator
from itertools import islice

from testbed.core.lifecycle import LIVE
from testbed.core.model import Container, Function, Invoker
from testbed.placement.judge import FEWEST_SCORED, Judge
from testbed.placement.rooms import Room

PRIORITY_OFFSET = 2**31  # or two victims of negative priority would seem less than one


def ways_to_preempt(function: Function, judge: Judge) -> list[Room]:
    """The best first. In a large cluster, the search stops at a tenth of it."""
    if function.spec.needs.scheduling.preemption_policy == "Never":
        return []
    enough = max(FEWEST_SCORED, len(judge.fleet.invokers) // 10)
    return sorted(islice(_ways(function, judge), enough), key=_cost)


def is_at_work(container: Container) -> bool:
    return container.phase in LIVE and container not in container.invoker.available


def _ways(function: Function, judge: Judge) -> Iterator[Room]:
    fleet = judge.fleet
    hopeful = judge.standing(function).feasible & (fleet.lowest_priority < function.priority)
    for position in hopeful.nonzero()[0].tolist():
        with fleet.draft():
            victims = _victims_on(fleet.invokers[position], function, judge)
        if victims:
            yield Room(fleet.invokers[position], victims)


def _victims_on(invoker: Invoker, function: Function, judge: Judge) -> list[Container]:
    """All go; then each is put back, the most important first, if there is still a place."""
    fleet = judge.fleet

    def has_a_place() -> bool:
        return bool(judge.current(function).feasible[fleet.positions[invoker]])

    lower = [
        it
        for it in invoker.containers
        if it.phase in LIVE and it.function.priority < function.priority
    ]
    lower.sort(key=lambda it: (not is_at_work(it), -it.function.priority, it.started_at))
    for container in (removable := [*lower, *invoker.leaving]):
        fleet.pretend_gone(container)
    if not has_a_place():
        return []
    victims = []
    for container in removable:
        fleet.pretend_gone(container, is_gone=False)
        if not has_a_place():
            fleet.pretend_gone(container)
            victims.append(container)
    return victims


def _cost(room: Room) -> tuple[float, ...]:
    if not (at_work := list(filter(is_at_work, room.victims))):
        return (-PRIORITY_OFFSET - 1, len(room.victims))
    top = max(it.function.priority for it in at_work)
    oldest = min(it.started_at for it in at_work if it.function.priority == top)
    return top, sum(it.function.priority + PRIORITY_OFFSET for it in at_work), len(at_work), -oldest
