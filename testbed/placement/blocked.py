"""Queues whose constraints allow no launch. They hold up nobody, and are helped if they can be."""

from math import inf

from testbed.core.constraints import Parts
from testbed.core.lifecycle import Phase
from testbed.core.model import Function, OrderedSet, Queue, Request
from testbed.core.outcomes import ColdReason, ErrorKind
from testbed.core.planner import rank_of
from testbed.core.policy import Launch
from testbed.placement.judge import Judge
from testbed.placement.plugins.quotas import Quotas, is_full
from testbed.placement.preemption import is_at_work, ways_to_preempt
from testbed.placement.rooms import Room, Rooms
from testbed.placement.rules import Rules


class Blocked:
    def __init__(self, parts: Parts, rules: Rules, judge: Judge, rooms: Rooms) -> None:
        self._cluster, self._effects, self._containers, self._requests, adviser = parts
        self._routes = adviser.policy.route is not None
        self._judge, self._rooms, self._quotas = judge, rooms, Quotas(rules.namespaces)
        self.watched: OrderedSet[Queue] = {}  # blocked, or wanting a launch that may come to be
        self.spares_wait = False  # or they would take the room that is cleared for a gang
        self._in_vain: set[Function] = set()  # could not preempt, and nothing has changed since

    def blocks(self, queue: Queue) -> bool:
        if queue.wanted > len(queue.containers):
            is_blocked = self._is_blocked(queue)
            if is_blocked or self._judge.is_restricted(queue.function):
                self.watched[queue] = None
                return is_blocked
        self.watched.pop(queue, None)
        return False

    def room_may_have_come(self) -> None:
        self._in_vain.clear()

    def is_outranked(self, priority: int) -> bool:
        """Does a request of higher priority wait for a container?"""
        return any(it.function.priority > priority and it.short_since < inf for it in self.watched)

    def can_launch_above(self, priority: int) -> bool:
        """The same, of those that something other than their constraints keeps waiting."""
        waiting = (it for it in self.watched if not it.blocked and it.short_since < inf)
        return any(queue.function.priority > priority for queue in waiting)

    def help_one(self) -> bool:
        if changed := [it for it in self.watched if self._is_blocked(it) != it.blocked]:
            self._effects.changed_queues.update(dict.fromkeys(changed))
            return True
        stuck = [
            it for it in self.watched if it.blocked and it.short_since < inf and not it.available
        ]
        return any(
            self._reroute(queue) or self.clear_quota(queue.function) or self._preempt(queue)
            for queue in sorted(stuck, key=rank_of)
        )

    def clear_quota(self, function: Function) -> bool:
        """Or one function's idle containers would shut out the rest of its namespace."""
        fleet, namespace = self._judge.fleet, function.spec.needs.namespace
        if not self._quotas.namespace_is_full(function, fleet):
            return False
        rejections = self._judge.current(function).rejections
        if fleet.any_of(it for _, why, it in rejections if why != is_full(namespace)).all():
            return False  # it would still have no place
        peers = [
            it for it in self._cluster.functions.values() if it.spec.needs.namespace == namespace
        ]
        if sum(len(it.containers) for it in peers) < fleet.census.in_namespace[namespace]:
            return False  # one is leaving already
        idle = [it for peer in peers if peer is not function for it in peer.available]
        idle = [container for container in idle if not container.queue.waiting]
        if idle:
            self._containers.remove(min(idle, key=lambda it: it.last_used_at), ColdReason.EVICTED)
        return bool(idle)

    def _is_blocked(self, queue: Queue) -> bool:
        if (self._routes and queue.invoker is None) or (self.spares_wait and not queue.waiting):
            return True
        function, judge = queue.function, self._judge
        if not judge.is_restricted(function):
            suitable = judge.standing(function).invokers
            return queue.invoker not in suitable if queue.invoker else not suitable
        feasible = judge.current(function).feasible
        if not queue.waiting:  # spares that evicted would take each other's room without end
            feasible = feasible & ~judge.fleet.must_evict(function)
        if queue.invoker is None:
            return not feasible.any()
        position = judge.fleet.positions.get(queue.invoker)
        return position is None or not feasible[position]

    def _reroute(self, queue: Queue) -> bool:
        """Admits a request afresh if it has a better place now, or can never have one."""
        function, judge = queue.function, self._judge
        is_hopeless = not function.containers and not judge.standing(function).invokers
        if not is_hopeless:
            if not self._routes:
                return False
            verdict = judge.current if judge.is_restricted(function) else judge.standing
            has_a_place = function.available or verdict(function).feasible.any()
            if not has_a_place and (queue.containers or not (queue.invoker or function.containers)):
                return False
        self._requests.displace(request := _first_unprovided(queue))
        self._requests.admit(request)
        return True

    def _preempt(self, queue: Queue) -> bool:
        function = queue.function
        if not self._cluster.has_priorities or function in self._in_vain or function.failing:
            return False
        if not (ways := ways_to_preempt(function, self._judge)):
            self._in_vain.add(function)
            return False
        self._take(ways[0], _first_unprovided(queue), function)
        return True

    def _take(self, room: Room, request: Request, function: Function) -> None:
        displaced = []
        for victim in filter(is_at_work, room.victims):
            if (call := victim.request) and victim.phase is Phase.BUSY and not call.awaits_gang:
                message = f"its container was taken for {function.spec.name}, of higher priority"
                self._requests.fail(call, ErrorKind.PREEMPTED, message)
            elif call:
                self._requests.displace(call)
                displaced.append(call)
            self._containers.remove(victim, ColdReason.EVICTED)
        victims = self._rooms.victims(function, room.invoker, room.victims)
        if victims is not None:
            queue = function.queue_at(room.invoker if self._routes else None)
            self._requests.move(request, queue)
            self._requests.launch_for(Launch(queue, room.invoker, victims, "room by preemption"))
        else:
            self._in_vain.add(function)
        for call in displaced:
            self._requests.admit(call)


def _first_unprovided(queue: Queue) -> Request:
    return queue.waiting[len(queue.containers) - len(queue.available) - queue.taken]
