"""Knative's concurrency autoscaler. docs/policies.md has the details.

At each tick, a function wants its mean concurrency over the stable window, divided by the target
for one container, which is the target utilisation of its slots. If the short panic window calls for
far more containers than are ready, the autoscaler panics: it follows the short window too, and does
not scale down.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from math import ceil, inf
from typing import Annotated

from msgspec import Meta

from testbed.scheduling.core.model import Cluster, Container, Invoker, Queue
from testbed.scheduling.core.policy import Binding, Plan, Policy
from testbed.scheduling.policies.parts.place import has_free_memory, random_fit
from testbed.util.quantities import Duration

TICK_S = 2
STABLE_WINDOW_S = 60
PANIC_WINDOW_S = 6
PANIC_RATIO = 2
MAX_SCALE_DOWN_RATIO = 2
SCALE_TO_ZERO_GRACE = Duration(30)
ROUNDING_DIGITS = 9  # This keeps floating-point error from adding a container.


def knative(
    utilisation: Annotated[float, Meta(ge=0.01, le=1)] = 0.7,
    keep_alive: Duration = SCALE_TO_ZERO_GRACE,
) -> Policy:
    """Knative's autoscaler: every 2 s, enough containers for the mean concurrency."""
    scalers: dict[Queue, Autoscaler] = {}  # A queue that is scaled to zero has no entry.

    def scale(queue: Queue, cluster: Cluster) -> int:
        if queue not in scalers:
            adopted = sum(container.is_adopted for container in queue.containers)
            if not queue.demand and not adopted:
                return 0
            forget_retired_functions()
            target = utilisation * queue.function.spec.concurrency
            scalers[queue] = Autoscaler(cluster.now, target, keep_alive)
            if adopted:
                scalers[queue].hold(adopted, cluster.now)
        scaler = scalers[queue]
        ready = len(queue.containers) - len(queue.starting)
        scaler.update(cluster.now, queue.demand, ready)
        if scaler.wanted == 0:
            del scalers[queue]
        return scaler.wanted

    def forget_retired_functions() -> None:
        for queue in list(scalers):
            if queue.function.retired:
                del scalers[queue]

    def rescale_at(queue: Queue, cluster: Cluster) -> float:
        return scalers[queue].next_tick_at if queue in scalers else inf

    return Policy(
        route=None,
        bind=Binding.LATE,
        scale=scale,
        place=place,
        keep=KeepUntilScaledDown(),
        rescale_at=rescale_at,
        shrinks=True,
        counts_slots=True,
    )


def place(queues: Sequence[Queue], cluster: Cluster) -> Plan:
    """Only a waiting request may evict: idle pools would take each other's memory without end."""
    allowed = [queue for queue in queues if queue.waiting or has_free_memory(queue, cluster)]
    return random_fit(allowed, cluster)


class KeepUntilScaledDown:
    def eviction_order(self, invoker: Invoker) -> Iterable[Container]:
        """A container that has just come free is not idle if its own function's requests wait."""
        return (container for container in invoker.available if not container.queue.waiting)

    def keep_for_s(self, container: Container) -> float:
        return inf


class Autoscaler:
    """Holds one function's mean concurrency in each recent tick, and the latest decision."""

    def __init__(self, now: float, target: float, keep_alive_s: float) -> None:
        self.wanted = 1
        self.next_tick_at = now + TICK_S
        self._target = target  # the calls at once that a container should have
        self._keep_alive_s = keep_alive_s  # how long the last container stays once none is needed
        self._samples: deque[float] = deque(maxlen=STABLE_WINDOW_S // TICK_S)
        self._updated_at = now
        self._concurrency = 0
        self._request_seconds = 0.0  # the integral of concurrency over the current tick
        self._panic_until = -inf
        self._last_needed_at = -inf

    def hold(self, containers: int, now: float) -> None:
        """A restart has lost the samples, so this panics, and keeps what it has for a window."""
        self.wanted = containers
        self._panic_until = now + STABLE_WINDOW_S

    def update(self, now: float, concurrency: int, ready: int) -> None:
        self._request_seconds += self._concurrency * (now - self._updated_at)
        self._updated_at = now
        self._concurrency = concurrency
        if now >= self.next_tick_at:
            self._tick(now, ready)

    def _tick(self, now: float, ready: int) -> None:
        since_last_tick_s = now - self.next_tick_at + TICK_S
        self._samples.append(self._request_seconds / since_last_tick_s)
        self._request_seconds = 0.0
        self.next_tick_at = now + TICK_S

        wanted = self._wanted_over(STABLE_WINDOW_S)
        wanted_in_panic = self._wanted_over(PANIC_WINDOW_S)
        if wanted_in_panic >= PANIC_RATIO * max(ready, 1):
            self._panic_until = now + STABLE_WINDOW_S
        if now < self._panic_until:
            wanted = max(wanted, wanted_in_panic, self.wanted)
        wanted = max(wanted, ready // MAX_SCALE_DOWN_RATIO)

        is_needed = wanted > 0 or self._concurrency > 0
        if is_needed:
            self._last_needed_at = now
        if is_needed or now - self._last_needed_at < self._keep_alive_s:
            wanted = max(wanted, 1)
        self.wanted = wanted

    def _wanted_over(self, window_s: int) -> int:
        ticks = window_s // TICK_S
        samples = list(self._samples)[-ticks:]
        mean_concurrency = sum(samples) / len(samples)
        return ceil(round(mean_concurrency / self._target, ROUNDING_DIGITS))
