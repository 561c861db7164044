"""Whether one more container for a queue is worth its cost, and where it should go."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from testbed.scheduling.core.model import Cluster, Container, Function, Invoker, Queue
from testbed.scheduling.core.policy import Launch
from testbed.scheduling.core.turns import worth_trying
from testbed.scheduling.policies.adaptive.cost_model import CostModel
from testbed.scheduling.policies.adaptive.fairness import Claim, Fairness
from testbed.scheduling.policies.adaptive.history import UsageHistory
from testbed.scheduling.policies.adaptive.keep_alive import KeepAlive
from testbed.scheduling.policies.adaptive.queue_forecast import QueueForecast
from testbed.scheduling.policies.parts.place import candidates, invokers_with_free_memory, make_room

MIN_SAVING_S = 0.02  # A smaller saving is not worth a launch, even in free memory.
# For this long after an eviction, free memory is likely to be wanted again. A spare must then be
# worth this share of the eviction penalty.
SHORTAGE_S = 30.0
SPARE_PENALTY_SHARE = 0.5

# These were fitted on generated workloads. The docstrings below give their formulas.
FIXED_PENALTY_SHARE = 0.2  # Any eviction costs the engine a removal and a launch.
PENALTY_SHARE_PER_REQUEST = 0.05  # A launch must also save enough for each request that waits.
CHURN_STARTUPS = 3.5  # Memory that changes hands serves nobody for a start-up, each time.
ACTIVITY_EXPONENT = 2  # A function that is probably quiet should cost next to nothing.
ENGINE_DELAY_WEIGHT = 2.0  # A launch that waits for its engine also holds up the next one.


class Room(NamedTuple):
    invoker: Invoker
    victims: list[Container]
    cost_s: float


@dataclass(frozen=True)
class LaunchFinder:
    history: UsageHistory
    forecast: QueueForecast
    cost_model: CostModel
    keep_alive: KeepAlive
    fairness: Fairness

    def find(self, queue: Queue, cluster: Cluster, claim: Claim | None) -> Launch | None:
        """A launch that pays, if there is one."""
        self.fairness.set_shut_out(queue, False)
        excluded = None
        if claim is not None and claim.queue is not queue:
            excluded = claim.invoker  # Its memory is for the function that claims it.
        invokers = invokers_with_free_memory(queue, cluster)
        if excluded in invokers:
            invokers.remove(excluded)
        if invokers:
            return self._in_free_memory(queue, invokers, cluster.now)
        return self._by_eviction(queue, cluster, excluded)

    def _in_free_memory(self, queue: Queue, invokers: list[Invoker], now: float) -> Launch | None:
        function = queue.function

        def rank(invoker: Invoker) -> tuple[bool, float, int]:
            engine_delay_s = self.forecast.engine_delay_s(invoker)
            return not invoker.has_stem_cell_for(function), engine_delay_s, -invoker.free

        invoker = min(invokers, key=rank)
        if queue.waiting:
            saved_s = self.forecast.saved_by_launch_s(queue, invoker, now)
            if saved_s > MIN_SAVING_S:
                return Launch(queue, invoker, [], _saving_text(saved_s))
        if not self._is_worth_a_spare(queue, now):
            return None
        reason = self.keep_alive.launch_reason(function, len(queue.containers) + 1, now)
        return Launch(queue, invoker, [], reason)

    def _is_worth_a_spare(self, queue: Queue, now: float) -> bool:
        if not queue.containers:
            return True  # `scale` has already judged a prewarm.
        function = queue.function
        nth = len(queue.containers) + 1
        demand = self.history.of(function).demand
        if self.keep_alive.launch_at(function, demand, nth, now) > now:
            return False
        if now - self.history.last_eviction_at > SHORTAGE_S:
            return True
        min_value_s = SPARE_PENALTY_SHARE * self.cost_model.eviction_penalty_s
        return self.cost_model.value_s(function, nth, now) >= min_value_s

    def _by_eviction(
        self, queue: Queue, cluster: Cluster, excluded: Invoker | None
    ) -> Launch | None:
        """The launch is made if its benefit exceeds its penalty and the cost of its room.

        benefit = waiting saved for the queue + the new container's value
        penalty = eviction penalty x (a fixed share + a share for each waiting request)
        """
        now = cluster.now
        function = queue.function
        nth = len(queue.containers) + 1
        saved_s = self.forecast.saved_by_launch_s(queue, None, now) if queue.waiting else 0
        benefit_s = saved_s
        if saved_s < inf:
            benefit_s += self.cost_model.value_s(function, nth, now)
        share = FIXED_PENALTY_SHARE + PENALTY_SHARE_PER_REQUEST * len(queue.waiting)
        penalty_s = share * self.cost_model.eviction_penalty_s
        if benefit_s <= penalty_s:
            return None
        if benefit_s < inf:  # The wait for an engine may rule it out, and is quick to work out.
            engine_delay_s = min(
                map(self.forecast.engine_delay_s, candidates(queue, cluster)), default=0
            )
            if benefit_s <= penalty_s + ENGINE_DELAY_WEIGHT * engine_delay_s:
                return None

        room = self._cheapest_room(queue, cluster, excluded)
        if room is None:
            self.fairness.set_shut_out(queue, benefit_s > self.cost_model.eviction_penalty_s)
            return None
        if benefit_s <= penalty_s + room.cost_s:
            return None
        if queue.waiting:
            reason = _saving_text(saved_s)
        else:
            reason = self.keep_alive.launch_reason(function, nth, now)
        return Launch(queue, room.invoker, room.victims, reason)

    def _cheapest_room(
        self, queue: Queue, cluster: Cluster, excluded: Invoker | None
    ) -> Room | None:
        now = cluster.now
        rooms = []
        for invoker in candidates(queue, cluster):
            victims = None if invoker is excluded else make_room(queue.function, invoker, cluster)
            if not victims:
                continue
            # A victim that is already terminating costs nothing more.
            evicted = [victim for victim in victims if victim in invoker.available]
            if not any(self.fairness.protects(victim, queue, now) for victim in evicted):
                cost_s = self._cost_of_room_s(queue.function, invoker, evicted, now)
                rooms.append(Room(invoker, victims, cost_s))
        return min(rooms, key=lambda room: room.cost_s, default=None)

    def _cost_of_room_s(
        self, function: Function, invoker: Invoker, evicted: list[Container], now: float
    ) -> float:
        """cost = the victims' values + the cost of churn + the wait for the engine

        A function that is still active will take memory back, and so cause another launch. Its
        activity is the chance that it is called soon. Evicting a quiet function costs no churn.
        """
        values_s = sum(self.cost_model.values_s(evicted, now).values())
        chances = [self.cost_model.chance_of_need(victim.function, 1, now) for victim in evicted]
        activity = max(chances, default=0.0)
        unused_s = CHURN_STARTUPS * self.history.startup_s(function)
        churn_s = activity**ACTIVITY_EXPONENT * (self.cost_model.eviction_penalty_s + unused_s)
        return values_s + churn_s + ENGINE_DELAY_WEIGHT * self.forecast.engine_delay_s(invoker)


def any_has_room(queues: Sequence[Queue], cluster: Cluster) -> bool:
    """Whether some queue would fit on an invoker, if all that is idle there were evicted."""
    for queue in worth_trying(queues):
        memory = queue.function.spec.memory
        for invoker in candidates(queue, cluster):
            room = invoker.free
            for container in invoker.terminating:
                room += container.reserved
            for container in invoker.available:
                if not container.queue.waiting:  # Otherwise it is about to serve, and stays.
                    room += container.reserved
            if room >= memory:
                return True
    return False


def _saving_text(saved_s: float) -> str:
    if saved_s == inf:
        return "a request waits, and the function has no container"
    return f"it should save the queue {saved_s * 1e3:,.0f} ms of waiting"
