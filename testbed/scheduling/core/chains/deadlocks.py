"""Keeps parents that wait for queued children from hanging.

A child may be stuck only where its policy put it: on an invoker that parents have filled, or behind
the limit of a `scale`. Such a child is given a container. Only if the whole cluster has none to
give do children fail, one parent's at a time, until the other parents can go on.
"""

from functools import cache
from itertools import islice

from testbed.scheduling.core.chains.gate import ChainGate, is_entry
from testbed.scheduling.core.chains.waits import Waits, will_have_slot
from testbed.scheduling.core.containers import ContainerManager
from testbed.scheduling.core.model import (
    Cluster,
    Container,
    Function,
    Invoker,
    Launch,
    OrderedSet,
    Queue,
    Request,
)
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.scheduling.core.policy_runner import PolicyRunner
from testbed.scheduling.core.requests import RequestManager, by_arrival
from testbed.util.text import format_list, plural

HELP_AFTER_S = 1.0  # The policy has this long to serve a child in its own way.
# Each search scans the cluster, so these bound the time that one check takes.
MAX_PARENTS_TRIED = 8
MAX_PARENTS_FREED = 32
CALLER_WAITS = "its caller waits"  # the reason that is recorded for a launch or a route made here


class DeadlockBreaker:
    def __init__(
        self,
        cluster: Cluster,
        containers: ContainerManager,
        requests: RequestManager,
        policy_runner: PolicyRunner,
        waits: Waits,
        gate: ChainGate,
    ) -> None:
        self._cluster = cluster
        self._containers = containers
        self._requests = requests
        self._policy_runner = policy_runner
        self._waits = waits
        self._gate = gate

    # Serving children that the policy does not

    def help_children(self) -> None:
        """Help the oldest child in each queue that has no slot coming."""
        parents = self._waits.by_parent
        oldest: dict[Queue, Request] = {}
        for child in sorted(self._waits.queued_children(parents), key=by_arrival):
            if child.queue and self._cluster.now - child.arrived_at >= HELP_AFTER_S:
                oldest.setdefault(child.queue, child)

        @cache
        def possible_invokers(function: Function) -> list[Invoker]:
            return self._waits.possible_invokers(function, parents)

        for queue, child in oldest.items():
            function = queue.function
            has_slot_coming = any(will_have_slot(other, parents) for other in queue.containers)
            if function.failing or (has_slot_coming and not queue.can_serve):
                continue
            if self._serve(child, function) or queue.invoker is None:
                continue
            invokers = possible_invokers(function)
            if invokers and queue.invoker not in invokers:
                self._move(child, function, invokers)

    def _serve(self, child: Request, function: Function) -> bool:
        """Give the child a free slot, or a launch of its own. False if neither can be had now."""
        ready = function.shareable or function.available
        if ready:
            self._reassign(child, next(reversed(ready)))
            self._requests.run(child)
            return True
        best = self._cluster.best_launch(Queue(function, None))
        if best is None:
            return False
        queue = self._policy_runner.queue_for(function, best.invoker)
        launch = Launch(queue, best.invoker, best.victims, CALLER_WAITS)
        self._reassign(child, self._containers.queue_launch(launch))
        return True

    def _reassign(self, child: Request, container: Container) -> None:
        self._requests.detach(child)
        self._requests.attach(child, container)
        child.route_reason = CALLER_WAITS

    def _move(self, child: Request, function: Function, invokers: list[Invoker]) -> None:
        # An invoker where the function has only its minimum may allow no on-demand container.
        eligible = self._cluster.eligible(function)
        allowed = [invoker for invoker in invokers if invoker in eligible]
        if allowed:
            invoker = min(allowed, key=lambda invoker: invoker.load)
            self._requests.move(child, function.queue_at(invoker))
            child.route_reason = CALLER_WAITS

    # Failing children that nothing can serve

    def break_deadlocks(self) -> None:
        all_stuck = self._waits.stuck_among(self._waits.past_grace())
        if not all_stuck:
            return
        culprits = self._culprits(all_stuck)
        stuck = all_stuck
        freed: list[Request] = []
        while len(freed) < MAX_PARENTS_FREED and any(self._waits.queued_children(stuck)):
            parent, stuck = self._choose_parent(stuck, freed)
            freed.append(parent)

        at_fault = [parent for parent in all_stuck if parent.function in culprits]
        for child in list(self._waits.queued_children(freed)):
            message = _why_stuck(child.function, culprits, len(at_fault))
            self._requests.fail(child, ErrorKind.DEADLOCK, message)
        entries = sum(is_entry(parent, culprits, self._cluster) for parent in at_fault)
        if entries > 1:  # A chain that does not fit even alone gains nothing from a limit.
            self._gate.limit(culprits, max(1, entries - len(freed)))

    def _choose_parent(
        self, stuck: OrderedSet[Request], freed: list[Request]
    ) -> tuple[Request, OrderedSet[Request]]:
        """The parent whose end frees the most others, and who is stuck after it.

        A tie goes to the invoker of the last choice, so that the freed room adds up, and then to
        the parent that has run for the shortest time.
        """
        last_invoker = _invoker_of(freed[-1]) if freed else None
        parents = [parent for parent in stuck if any(self._waits.queued_children([parent]))]
        parents.sort(key=lambda parent: (_invoker_of(parent) is not last_invoker, -parent.ran_at))
        # Only the first parent of each function on each invoker is tried.
        candidates: dict[tuple[str, Invoker | None], Request] = {}
        for parent in parents:
            candidates.setdefault((parent.function, _invoker_of(parent)), parent)

        outcomes = []
        for parent in islice(candidates.values(), MAX_PARENTS_TRIED):
            rest = self._waits.stuck_among(other for other in stuck if other is not parent)
            outcomes.append((parent, rest))
            if not rest:
                break
        return min(outcomes, key=lambda outcome: len(outcome[1]))

    def _culprits(self, stuck: OrderedSet[Request]) -> list[str]:
        """The functions whose stuck calls hold what a queued child needs."""
        names = dict.fromkeys(child.function for child in self._waits.queued_children(stuck))
        waiting = [self._cluster.functions[name] for name in names]
        by_function: dict[str, list[Request]] = {}
        for parent in stuck:
            by_function.setdefault(parent.function, []).append(parent)
        culprits = [
            name
            for name, parents in by_function.items()
            if any(self._waits.is_kept_out_by(function, stuck, parents) for function in waiting)
        ]
        return culprits or list(by_function)


def _invoker_of(request: Request) -> Invoker | None:
    return request.container.invoker if request.container else None


def _why_stuck(child: str, culprits: list[str], parents: int) -> str:
    names = format_list(culprits)
    cause = f"{plural(parents, 'waiting call')} of {names} took all the room that it could use"
    if child in culprits:
        remedy = f"raise {child}'s concurrency or any max_containers"
    else:
        remedy = f"give {child} min_containers, limit {names} with max_containers"
    return (
        f"{child} can get no container: {cause}, and cannot end before it runs; "
        f"{remedy}, add memory, or make the call async"
    )
