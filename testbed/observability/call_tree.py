"""Lays out a chain of calls as the rows of a tree, and folds what would make it too long.

The request that is being explained and its ancestors always get a row. The other rows go first to
the critical path, then to failures, and then to the longest waits.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from heapq import heappop, heappush

from testbed.api.models import TreeRow
from testbed.observability.critical_path import CallTrees, is_waited_for, own_wait_s
from testbed.scheduling.core.outcomes import COLD_STARTS, Origin
from testbed.scheduling.core.records import RequestRecord
from testbed.util.text import format_list, plural

MAX_CALLS_SHOWN = 30
# A fan-out is a parent's calls to one function. A larger one than this shows only a few calls.
MAX_UNFOLDED_FAN_OUT = 8
SHOWN_OF_FOLDED_FAN_OUT = 3


class TreeLayout:
    """Holds a run's requests as trees, and what it has counted of each subtree so far."""

    def __init__(self, requests: Mapping[str, RequestRecord]) -> None:
        self.trees = CallTrees(requests.values())
        self._requests = requests
        self._counts: dict[str, Counter[str]] = {}  # by request

    def lineage(self, request: RequestRecord) -> list[RequestRecord]:
        """The request's known ancestors from the earliest on, and then the request."""
        lineage = [request]
        while parent := self._requests.get(lineage[-1].parent or ""):
            lineage.append(parent)
        return lineage[::-1]

    def branch_head(self, request: RequestRecord) -> RequestRecord:
        """The furthest caller that a request holds up. An async call or a retry begins a branch."""
        lineage = self.lineage(request)
        for call in reversed(lineage):
            if not is_waited_for(call):
                return call
        return lineage[0]

    def count_subtree(self, request: RequestRecord) -> Counter[str]:
        """How many of a request and its descendants are "calls", "cold" and "failed"."""
        if request.request not in self._counts:
            is_cold = request.start in COLD_STARTS
            counts = Counter(calls=1, cold=int(is_cold), failed=int(request.failure is not None))
            for child in self.trees.children_of(request):
                counts.update(self.count_subtree(child))
            self._counts[request.request] = counts
        return self._counts[request.request]

    def rows(self, request: RequestRecord) -> list[TreeRow]:
        """The tree that the request is in. It has no rows if the request is alone in it."""
        lineage = self.lineage(request)
        root = lineage[0]
        if not self.trees.children_of(root):
            return []
        critical = {call.request for call in self.trees.critical_path(self.branch_head(request))}
        shown = self._choose_calls(lineage, critical)

        def rows_from(call: RequestRecord, depth: int) -> Iterator[TreeRow]:
            yield _row_of(call, depth, root, call.request in critical)
            children = self.trees.children_of(call)
            visible = [child for child in children if child.request in shown]
            # The rest of a fan-out follows its last visible call. Any other calls come last.
            last_visible = {child.function: child.request for child in visible}
            folded: dict[str | None, list[RequestRecord]] = defaultdict(list)
            for child in children:
                if child.request not in shown:
                    folded[last_visible.get(child.function)].append(child)
            for child in visible:
                yield from rows_from(child, depth + 1)
                if child.request in folded:
                    yield self._folded_row(folded[child.request], depth + 1, critical)
            if None in folded:
                yield self._folded_row(folded[None], depth + 1, critical)

        return list(rows_from(root, 0))

    def _choose_calls(self, lineage: list[RequestRecord], critical: set[str]) -> set[str]:
        required = {call.request for call in lineage}

        def rank(call: RequestRecord) -> tuple[bool, bool, bool, float, float, str]:
            return (
                call.request not in required,
                call.request not in critical,
                not self.count_subtree(call)["failed"],
                -own_wait_s(call),
                call.arrived_at,
                call.request,
            )

        shown: set[str] = set()
        candidates = [(rank(lineage[0]), lineage[0])]
        while candidates and (len(shown) < MAX_CALLS_SHOWN or not required <= shown):
            _, call = heappop(candidates)
            shown.add(call.request)
            for child in _trim_fan_outs(sorted(self.trees.children_of(call), key=rank)):
                heappush(candidates, (rank(child), child))
        return shown

    def _folded_row(self, hidden: list[RequestRecord], depth: int, critical: set[str]) -> TreeRow:
        counts: Counter[str] = Counter()
        for call in hidden:
            counts.update(self.count_subtree(call))
        functions = format_list(dict.fromkeys(call.function for call in hidden))
        kind = "more async call" if all(call.is_async for call in hidden) else "more call"
        note = f"{plural(len(hidden), kind)} to {functions}"
        if counts["calls"] > len(hidden):
            note += f", with {counts['calls'] - len(hidden):,} below"
        note += f": {counts['cold']:,} cold"
        if counts["failed"]:
            note += f", {counts['failed']:,} failed"
        critical_count = sum(call.request in critical for call in hidden)
        if critical_count:
            note += f", {critical_count:,} on the critical path"
        return TreeRow(depth, note, counts["calls"])


def _trim_fan_outs(children: list[RequestRecord]) -> Iterator[RequestRecord]:
    """Keeps only the first few calls of each large fan-out."""
    sizes = Counter(child.function for child in children)
    seen: Counter[str] = Counter()
    for child in children:
        seen[child.function] += 1
        is_small = sizes[child.function] <= MAX_UNFOLDED_FAN_OUT
        if is_small or seen[child.function] <= SHOWN_OF_FOLDED_FAN_OUT:
            yield child


def _row_of(call: RequestRecord, depth: int, root: RequestRecord, is_critical: bool) -> TreeRow:
    return TreeRow(
        depth=depth,
        note=", ".join(_notes_on(call)),
        request=call.request,
        function=call.function,
        start=call.start,
        arrived_ms=round((call.arrived_at - root.arrived_at) * 1e3, 3),
        wait_ms=round(own_wait_s(call) * 1e3, 3),
        run_ms=round(call.run_s * 1e3, 3) if call.start else None,
        is_critical=is_critical,
    )


def _notes_on(call: RequestRecord) -> Iterator[str]:
    if call.origin in (Origin.TIMER, Origin.RETRY):
        yield call.origin
    elif call.is_async:
        yield "async"
    if call.is_provisioned:
        yield "min_containers"
    if call.failure:
        yield f"failed: {call.failure.kind}"
