"""The default policy: a container is launched or kept for the waiting that it saves.

Each function has one queue for the whole cluster, and a request takes the first container to come
free. Every other decision compares expected costs in one unit, the seconds that callers wait.
`memory_price` converts idle memory into that unit.

1. A function with a waiting request and no container gets one, ahead of any function's second.
2. A container is launched in free memory if that shortens the queue's wait.
3. An idle container is kept while the waiting that it is expected to save exceeds the price of its
   memory. By the same comparison it is removed for a long pause, and launched before the pause
   ends.
4. A call prewarms the functions that it is expected to call.
5. A launch evicts only if it is worth more than its victims, plus `eviction_penalty`. The
   container that is worth least for its memory goes first.
6. Busy containers give way to a function that finds no room, if their own function holds far more
   memory, or if that function has waited too long for its first container.

`rules.py` applies them. The other files, in the order that each builds on those before:

    gaps.py            when a container will next be needed, judged by the past gaps
    keep_plan.py       at which ages of such a gap the container is worth its memory
    demand.py          the gaps of a function's first container, its second, and so on
    estimators.py      distributions, a decaying count, and the replay of calls
    history.py         what has happened to each function: demand, run times and start-up times
    queue_forecast.py  how a queue's next seconds will go, with and without one more container
    cost_model.py      what a function's nth container saves, and what it costs
    keep_alive.py      rule 3
    call_graph.py      rule 4
    fairness.py        rule 6
    launches.py        rules 2 and 5
"""

from typing import Annotated

from msgspec import Meta

from testbed.scheduling.core.policy import Binding, Policy
from testbed.scheduling.policies.adaptive.call_graph import CallGraph
from testbed.scheduling.policies.adaptive.cost_model import CostModel
from testbed.scheduling.policies.adaptive.fairness import Fairness
from testbed.scheduling.policies.adaptive.history import UsageHistory
from testbed.scheduling.policies.adaptive.keep_alive import KeepAlive
from testbed.scheduling.policies.adaptive.launches import LaunchFinder
from testbed.scheduling.policies.adaptive.queue_forecast import QueueForecast
from testbed.scheduling.policies.adaptive.rules import AdaptiveRules
from testbed.util.quantities import Duration

Price = Annotated[float, Meta(ge=0, le=1e9)]


def adaptive(
    eviction_penalty: Duration = Duration(2),
    spares: bool = True,
    look_ahead: bool = True,
    slow_calls: bool = True,
    by_age: bool = True,
    neediest_first: bool = True,
    keep_alive: Duration | None = None,
    *,
    memory_price: Price = 1.0,
    prewarm: bool = True,
    patience: Duration | None = None,
) -> Policy:
    """Ours: launch, keep and evict each container by the waiting that it saves.

    `memory_price` is the milliseconds of waiting that one idle GiB-s is worth. Raise it to hold
    less memory, at the cost of more cold starts. `keep_alive` sets a fixed time in its place, and
    turns prewarming off.

    Set a switch to false to drop one part, and see what that part contributes:

        prewarm          launching a function's first container ahead of its call
        spares           launching its other containers ahead of their calls
        look_ahead       expecting a burst to go on
        by_age           judging a running call's time left by its age
        neediest_first   the order in which an engine starts launches

    `patience` is an alias of `eviction_penalty`. `slow_calls` is accepted, and has no effect.
    """
    if patience is not None:
        eviction_penalty = patience
    prewarm = prewarm and keep_alive is None

    history = UsageHistory()
    forecast = QueueForecast(history, look_ahead, by_age)
    cost_model = CostModel(history, memory_price, eviction_penalty, prewarm, spares)
    keeper = KeepAlive(history, cost_model, keep_alive)
    fairness = Fairness(history, forecast)
    finder = LaunchFinder(history, forecast, cost_model, keeper, fairness)
    call_graph = CallGraph(history, cost_model) if prewarm else None
    rules = AdaptiveRules(history, cost_model, keeper, fairness, finder, call_graph)
    return Policy(
        route=None,
        bind=Binding.LATE,
        scale=rules.scale,
        place=rules.place,
        keep=rules,
        observers=[history.observe],
        on_arrival=rules.on_arrival,
        rescale_at=rules.rescale_at,
        shrinks=True,
        urgency=rules.urgency if neediest_first else None,
        removal_reason=rules.removal_reason,
        counts_slots=True,
    )
