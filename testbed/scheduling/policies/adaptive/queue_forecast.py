"""How a queue's next seconds will go, with and without one more container.

The forecast works out when each container will be free, and replays the waiting requests on them.
It does so twice, and the difference in total wait is what the extra container saves. Where
a container runs several calls at once, the requests are replayed in batches that fill one.
"""

from bisect import bisect
from dataclasses import dataclass
from math import ceil, inf
from statistics import fmean

from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.model import Container, Function, Invoker, Queue
from testbed.scheduling.policies.adaptive.demand import ARRIVALS_KEPT
from testbed.scheduling.policies.adaptive.estimators import replay
from testbed.scheduling.policies.adaptive.history import UsageHistory
from testbed.scheduling.policies.parts.scale import containers_for

# A burst's rate is measured over its latest half, within these bounds.
MIN_SAMPLE_S = 0.25
MAX_SAMPLE_S = 2.0
# A burst is expected to go on for as long as it has lasted, plus one call's run time and this.
MIN_AHEAD_S = 0.4
MAX_AHEAD_S = 10.0
MAX_REPLAYED_CALLS = 96  # A longer queue is replayed as this many longer calls.
# A function's first start-up may be very slow. So the time that it still needs is assumed to be at
# least this share of the time that it has taken.
FIRST_STARTUP_LEFT_FRACTION = 0.25


@dataclass(frozen=True)
class QueueForecast:
    history: UsageHistory
    look_ahead: bool  # Expect a burst to go on.
    by_age: bool  # Predict a running call from how long it has run, and not from the mean.

    def saved_by_launch_s(self, queue: Queue, invoker: Invoker | None, now: float) -> float:
        """How much less the queue's requests would wait in total, after one more launch.

        Until the invoker is chosen, the launch is taken not to wait for its engine.
        """
        if not queue.containers:
            return inf
        others_free_in_s = [self.free_in_s(container, now) for container in queue.containers]
        if invoker is None:
            ready_in_s = self.history.startup_s(queue.function)
        else:
            ready_in_s = self.ready_in_s(queue.function, invoker)
        if self.history.of(queue.function).init_s is None:
            # No container has initialised yet, and a new one cannot overtake the first.
            ready_in_s = max(ready_in_s, min(others_free_in_s))
        return self._saved_s(queue, others_free_in_s, ready_in_s, now)

    def engine_delay_s(self, invoker: Invoker) -> float:
        """How long a new launch would wait for the invoker's engine."""
        engine = invoker.engine
        launches = len(engine.backlog) + len(engine.launching) + 1
        backlog = max(0, launches - engine.launch_limit)
        return backlog * self.history.launch_s(engine) / engine.launch_limit

    def ready_in_s(self, function: Function, invoker: Invoker) -> float:
        return self.engine_delay_s(invoker) + self.history.startup_s(function, invoker.engine)

    def typical_run_s(self, queue: Queue, now: float) -> float:
        running_for_s = [
            now - request.ran_at
            for container in queue.containers
            if container.calls
            for request in container.requests
        ]
        return self.history.of(queue.function).typical_run_s(running_for_s, now)

    def free_in_s(self, container: Container, now: float) -> float:
        """How long until the container can take a batch of its queue's requests, on average."""
        if container.phase is not Phase.BUSY:
            return self._starts_in_s(container, now)
        concurrency = container.function.spec.concurrency
        if concurrency == 1:
            return self._calls_left_s(container, now)[0]
        batch = min(concurrency, len(container.queue.waiting))
        free_now = [0.0] * container.free_slots
        slots_free_in_s = free_now + sorted(self._calls_left_s(container, now))
        return fmean(slots_free_in_s[:batch])

    def idle_in_s(self, container: Container, now: float) -> float:
        """How long until the container is ready and runs no call, if it is given no more."""
        if container.phase is not Phase.BUSY:
            return self._starts_in_s(container, now)
        return max(self._calls_left_s(container, now))

    def _calls_left_s(self, container: Container, now: float) -> list[float]:
        usage = self.history.of(container.function)
        running_for_s = [now - request.ran_at for request in container.requests]
        if self.by_age:
            return [usage.run_left_s(elapsed_s) for elapsed_s in running_for_s]
        return [max(0, usage.mean_run_s() - elapsed_s) for elapsed_s in running_for_s]

    def _starts_in_s(self, container: Container, now: float) -> float:
        """How long until the container has started up."""
        if container.ready_at < inf:
            return 0
        startup_s = self.history.startup_s(container.function, container.invoker.engine)
        if container.phase is Phase.QUEUED:
            # On average, it is halfway through the engine's backlog.
            return self.engine_delay_s(container.invoker) / 2 + startup_s

        # It is starting or initialising.
        elapsed_s = now - container.launched_at
        is_first = self.history.of(container.function).init_s is None
        at_least_s = FIRST_STARTUP_LEFT_FRACTION * elapsed_s if is_first else 0
        return max(startup_s - elapsed_s, at_least_s)

    def _saved_s(
        self, queue: Queue, others_free_in_s: list[float], extra_free_in_s: float, now: float
    ) -> float:
        concurrency = queue.function.spec.concurrency
        run_s = self.typical_run_s(queue, now)
        calls_per_s, goes_on_s = self._rest_of_burst(queue, run_s, now)
        waiting = containers_for(len(queue.waiting), queue)
        coming = calls_per_s * goes_on_s / concurrency
        # A replayed call stands for `rounds` batches. Times count from now.
        rounds = max(1, (waiting + coming) / MAX_REPLAYED_CALLS)
        run_s *= rounds
        calls = [(0.0, run_s)] * ceil(waiting / rounds)
        count = round(coming / rounds)
        calls += [(goes_on_s * number / count, run_s) for number in range(1, count + 1)]

        without = replay(calls, others_free_in_s)
        with_extra = replay(calls, [*others_free_in_s, extra_free_in_s])
        requests_per_call = (len(queue.waiting) + coming * concurrency) / len(calls)
        return (without.wait_s - with_extra.wait_s) * requests_per_call

    def _rest_of_burst(self, queue: Queue, run_s: float, now: float) -> tuple[float, float]:
        """The latest rate of arrivals, and for how long it is expected to go on."""
        demand = self.history.of(queue.function).demand
        if not self.look_ahead or len(demand.levels) < 2:
            return 0, 0
        # A burst begins when calls overlap.
        lasted_s = now - demand.levels[1].burst_began_at
        sample_s = min(max(MIN_SAMPLE_S, lasted_s / 2), MAX_SAMPLE_S)
        arrivals_at = demand.arrivals_at
        recent = len(arrivals_at) - bisect(arrivals_at, now - sample_s)
        if recent < 2:  # A lone request is no burst.
            return 0, 0
        if recent == ARRIVALS_KEPT:
            sample_s = max(MIN_SAMPLE_S, now - arrivals_at[0])
        goes_on_s = lasted_s + run_s + MIN_AHEAD_S
        return (recent - 1) / sample_s, min(goes_on_s, MAX_AHEAD_S)
