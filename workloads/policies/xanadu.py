"""Speculative prewarming for chains, after Xanadu (Daw et al., Middleware 2020).

When a chain begins, the functions that it is likely to reach are started at once, and not one
after another as their calls arrive. Unlike the paper's, these launches are not staggered.
"""

from collections import Counter
from collections.abc import Iterator

from testbed.policy import (
    KEEP_ALIVE,
    Action,
    Cluster,
    Duration,
    Function,
    KeepFor,
    Policy,
    Prewarm,
    Request,
    cas,
)


def policy(likely: float = 0.5, keep_alive: Duration = KEEP_ALIVE) -> Policy:
    """`cas`, which also prewarms each function that a call is likely to lead to."""
    calls: Counter[str] = Counter()  # by function

    def likely_callees(caller: Function, cluster: Cluster) -> Iterator[Function]:
        name = caller.spec.name
        for function in cluster.functions.values():
            if function.callers.get(name, 0) > likely * calls[name]:
                yield function

    def on_arrival(request: Request, cluster: Cluster) -> Iterator[Action]:
        if cluster.caller_of(request) is None:  # This call begins a chain.
            yield from prepare_chain(cluster.functions[request.function], cluster)
        calls[request.function] += 1

    def prepare_chain(first: Function, cluster: Cluster) -> Iterator[Action]:
        chain = [first]
        for caller in chain:  # The list grows as the chain is followed.
            for callee in likely_callees(caller, cluster):
                if callee in chain:
                    continue
                chain.append(callee)
                if callee.available:
                    yield KeepFor(next(reversed(callee.available)), keep_alive)
                elif not callee.containers:
                    yield Prewarm(callee, reason=f"{caller.spec.name} is likely to call it")

    return cas(keep_alive=keep_alive).replace(on_arrival=on_arrival)
