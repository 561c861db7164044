"""Follows each call back to the first of its chain, and refuses calls that loop without end."""

from collections import OrderedDict

from testbed.scheduling.core.model import Cluster, Lineage, LoopBudget, Request
from testbed.scheduling.core.outcomes import Origin

MAX_DEPTH = 16  # Lambda stops a loop here too.
# A loop in which each call makes two would make 65,535 calls before that depth stopped it.
MAX_CALLS_IN_LOOPS = 1000
# An async child may arrive, and a call may be retried, after the request before it has ended.
ENDED_CALLS_KEPT = 100_000
UNKNOWN_FUNCTION = "?"


class Lineages:
    """Holds the lineages of the latest calls to end. A call in flight holds its own."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._ended: OrderedDict[str, Lineage] = OrderedDict()  # by request, oldest first

    def trace(self, request: Request) -> str | None:
        """Give its lineage to a request that has a parent. Returns why it is refused, if it is."""
        assert request.parent is not None
        if request.origin is Origin.RETRY:
            request.lineage = self._ended.get(request.parent)
            return _why_refused(request.lineage) if _is_too_deep(request.lineage) else None
        parent = self._lineage_of(request.parent)
        is_in_loop = parent.is_in_loop or request.function in _path_to(parent)
        lineage = Lineage(request.function, parent.budget, parent, parent.depth + 1, is_in_loop)
        request.lineage = lineage
        if is_in_loop:
            lineage.budget.spent += 1
        is_over_budget = is_in_loop and lineage.budget.spent > MAX_CALLS_IN_LOOPS
        return _why_refused(lineage) if is_over_budget or _is_too_deep(lineage) else None

    def remember(self, request: str, lineage: Lineage) -> None:
        self._ended[request] = lineage
        if len(self._ended) > ENDED_CALLS_KEPT:
            self._ended.popitem(last=False)

    def _lineage_of(self, request_id: str) -> Lineage:
        request = self._cluster.requests.get(request_id)
        if request is not None:
            return ensure_lineage(request)
        if request_id not in self._ended:  # Nothing is kept of a call that ended outside any chain.
            self.remember(request_id, Lineage(UNKNOWN_FUNCTION, LoopBudget()))
        return self._ended[request_id]


def ensure_lineage(request: Request) -> Lineage:
    """A request with no parent gets a lineage only once it needs one."""
    if request.lineage is None:
        request.lineage = Lineage(request.function, LoopBudget())
    return request.lineage


def _is_too_deep(lineage: Lineage | None) -> bool:
    return lineage is not None and lineage.depth > MAX_DEPTH


def _path_to(lineage: Lineage | None) -> list[str]:
    """The functions that were called, from the chain's first call down to this one."""
    path = []
    while lineage is not None:
        path.append(lineage.function)
        lineage = lineage.parent
    return path[::-1]


def _last_loop_in(path: list[str]) -> list[str]:
    for end in reversed(range(len(path))):
        for start in reversed(range(end)):
            if path[start] == path[end]:
                return path[start : end + 1]
    return []


def _why_refused(lineage: Lineage | None) -> str:
    path = _path_to(lineage)
    loop = " -> ".join(_last_loop_in(path))
    if not loop:
        return f"the chain {' -> '.join(path)} is over {MAX_DEPTH} calls deep; make it shorter"
    if _is_too_deep(lineage):
        limit = f"at a depth of {MAX_DEPTH} calls"
    else:
        limit = f"after {MAX_CALLS_IN_LOOPS:,} calls"
    return f"the loop {loop} was stopped {limit}; make it end sooner"
