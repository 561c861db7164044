"""Chooses the queue that a request joins."""

from itertools import chain
from operator import attrgetter

from testbed.scheduling.core.model import Cluster, Function, Queue, Request
from testbed.scheduling.core.policy import Route
from testbed.scheduling.core.policy_runner import PolicyRunner


class Router:
    """Asks the policy's `route`, and overrides an answer that breaks a constraint."""

    def __init__(self, cluster: Cluster, policy_runner: PolicyRunner) -> None:
        self._cluster = cluster
        self._policy_runner = policy_runner

    def choose_queue(self, request: Request, function: Function) -> Queue:
        """The queue that the policy routes to, or else the cluster-wide queue.

        Even under a policy that routes, a request waits there while no invoker is eligible.
        """
        runner = self._policy_runner
        if not runner.policy_routes:
            return function.queues.get(None) or function.queue_at(None)
        if function.spec.concurrency > 1 and not runner.policy.counts_slots:
            shared = _queue_to_share(function)
            if shared is not None:
                request.route_reason = "has a container with a free slot"
                return shared

        route = None
        if function.available or self._cluster.eligible(function):
            route = runner.route(function)
        if route is None:
            return function.queue_at(None)
        queue = function.queues.get(route.invoker)
        # Constraints decide where a container is created, so they cannot rule out one that exists.
        if queue is None or not (queue.available or queue.can_share):
            route = self._within_constraints(route, function)
            queue = function.queue_at(route.invoker)
        request.route_reason = route.reason
        return queue

    def _within_constraints(self, route: Route, function: Function) -> Route:
        eligible = self._cluster.eligible(function)
        if route.invoker in eligible:
            return route
        return Route(min(eligible, key=attrgetter("load")), "its constraints")


def _queue_to_share(function: Function) -> Queue | None:
    """A queue with a free slot in a busy container, or else in a launch if nothing is idle."""
    launches = () if function.available else reversed(function.starting)
    for container in chain(reversed(function.shareable), launches):
        if container.queue.can_share:
            return container.queue
    return None
