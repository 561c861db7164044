"""The sentences about a request's place in a chain: who made it, and what held the chain up."""

from collections.abc import Iterator, Sequence

from testbed.observability.call_tree import TreeLayout
from testbed.observability.critical_path import is_waited_for, own_wait_s
from testbed.scheduling.core.outcomes import COLD_STARTS, ErrorKind, Origin, Start
from testbed.scheduling.core.records import RequestRecord
from testbed.util.text import format_duration, format_list, plural

READY_STARTS = (Start.WARM, Start.RESUMED)


class ChainWriter:
    """Writes about one request. Each public method writes one part of its explanation."""

    def __init__(self, layout: TreeLayout, request: RequestRecord) -> None:
        self._layout = layout
        self._trees = layout.trees
        self._request = request
        self._lineage = layout.lineage(request)
        self._parent = self._lineage[-2] if len(self._lineage) > 1 else None

    def caller(self) -> Iterator[str]:
        request = self._request
        if request.origin is Origin.TIMER:
            yield f"{request.function}'s timer made this call."
        elif request.origin is Origin.RETRY:
            yield self._describe_retry()
        elif request.origin is Origin.FUNCTION:
            yield self._describe_calling_function()
        elif request.is_async:
            yield "It was an async call, so its caller did not wait."
        missing = self._lineage[0].parent
        if missing is not None:
            yield f"{missing} has not ended, or is not in the records, so the chain is not whole."

    def failure(self) -> Iterator[str]:
        failure = self._request.failure
        if failure is None:
            return
        advice = " ".join(self._describe_cause(failure.kind))
        yield f"{failure.message.rstrip('.')}. {advice}" if advice else failure.message

    def summary(self, parents_of_unanswered: Sequence[str]) -> Iterator[str]:
        root = self._lineage[0]
        counts = self._layout.count_subtree(root)
        if counts["calls"] > 1:
            failed = f", and {counts['failed']:,} failed" if counts["failed"] else ""
            yield (
                f"{_name(root)} began a chain of {plural(counts['calls'], 'call')}: "
                f"{counts['cold']:,} started cold{failed}."
            )
            yield from self._describe_critical_path()
        if parents_of_unanswered:
            ended = {entry.record.request for entry in self._trees.tree(root)}
            unanswered = sum(parent in ended for parent in parents_of_unanswered)
            if unanswered:
                yield f"That leaves out {plural(unanswered, 'call')} with no outcome yet."

    def _describe_calling_function(self) -> str:
        request = self._request
        caller = _name(self._parent) if self._parent else request.parent or "A function"
        if request.is_async:
            return f"{caller} made this call, and did not wait for it."
        return f"{caller} made this call, and waited for it."

    def _describe_retry(self) -> str:
        previous = self._parent
        if previous is None or previous.failure is None:
            return f"It is another attempt at the async call {self._request.parent}."
        delay = format_duration(self._request.arrived_at - previous.at)
        return (
            f"It is another attempt at the async call {previous.request}, "
            f"which had failed with {previous.failure.kind} {delay} earlier."
        )

    def _describe_critical_path(self) -> Iterator[str]:
        head = self._layout.branch_head(self._request)
        path = self._trees.critical_path(head)
        if len(path) == 1:
            yield f"{head.request} waited for no other call."
            return
        wait_s = self._trees.chain_wait_s(head)
        yield (
            f"{head.request}'s critical path is {format_list(map(_name, path))}, "
            f"which waited {format_duration(wait_s)} in all."
        )
        yield _describe_cold_starts(path, wait_s)
        # The last call of a fan-out often takes a container that another call's start made.
        queued = [call for call in path if call.start in READY_STARTS and call.waited_s]
        if queued:
            queued_s = min(wait_s, sum(own_wait_s(call) for call in queued))
            yield (
                f"{format_list(map(_name, queued))} did not start cold, but queued for "
                f"{format_duration(queued_s)}."
            )

    def _describe_cause(self, kind: ErrorKind) -> Iterator[str]:
        if kind is ErrorKind.TOO_DEEP:
            yield "It was refused on arrival, and the tree below shows the calls that led to it."
        elif kind is ErrorKind.DEADLOCK:
            yield from self._describe_waiting_callers()
        elif kind is ErrorKind.ABANDONED and self._parent and self._parent.failure:
            yield f"That was {_name(self._parent)}, which failed with {self._parent.failure.kind}."
        elif kind is ErrorKind.FUNCTION_ERROR:
            yield from self._describe_failed_call()

    def _describe_waiting_callers(self) -> Iterator[str]:
        holders = []
        for caller, call in zip(self._lineage, self._lineage[1:], strict=False):
            if is_waited_for(call):
                holders.append(f"{_name(caller)} held {caller.container}")
            else:
                holders.clear()
        if holders:
            yield f"Of its own callers, {format_list(holders)}."

    def _describe_failed_call(self) -> Iterator[str]:
        """Follow the failures down the tree, to the one that came first."""
        cause = self._request
        while failed := self._failed_children(cause):
            cause = min(failed, key=lambda call: call.at)
        if cause is not self._request and cause.failure:
            yield f"Before that, {_name(cause)} in its chain had failed with {cause.failure.kind}."

    def _failed_children(self, caller: RequestRecord) -> list[RequestRecord]:
        children = filter(is_waited_for, self._trees.children_of(caller))
        return [child for child in children if child.failure and child.at <= caller.at]


def _describe_cold_starts(path: list[RequestRecord], chain_wait_s: float) -> str:
    cold = [call for call in path if call.start in COLD_STARTS]
    if not cold:
        return "It has no cold start."
    # A caller that timed out did not wait out the whole of its child's start.
    cost_s = min(chain_wait_s, sum(own_wait_s(call) for call in cold))
    total = f"It has {plural(len(cold), 'cold start')}, which cost {format_duration(cost_s)}"
    if len(cold) == 1:
        return f"{total}: that of {_name(cold[0])}."
    costs = (f"{format_duration(own_wait_s(call))} for {call.function}" for call in cold)
    return f"{total}: {format_list(costs)}."


def _name(call: RequestRecord) -> str:
    return f"{call.request} ({call.function})"
