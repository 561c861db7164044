"""Carries out the plans of calls that make other calls.

A parent holds its container while it waits, and its run time includes that wait, as it does live.
Every step is put on the event queue, since the core may be in the middle of an event.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from testbed.functions.synthetic_calls import CallError, describe_failure
from testbed.scheduling.core import commands, events
from testbed.scheduling.core.outcomes import ErrorKind, Failure, Origin
from testbed.scheduling.core.records import RequestRecord
from testbed.sim.event_queue import EventQueue
from testbed.sim.invokers import SimulatedInvokers
from testbed.workload.call_plans import CallPlan, ChildCall


@dataclass(eq=False)
class _Parent:
    """How far one call has got with its plan."""

    command: commands.Run
    plan: CallPlan
    began_at: float = 0.0
    scheduled: int = 0  # how many of its children have been given a time
    replies: int = 0
    open_calls: dict[str, None] = field(default_factory=dict)  # the children yet to reply
    failure: Failure | None = None  # what a child's failure will end it with


class Chains:
    """Holds the running calls that have a plan."""

    def __init__(
        self,
        event_queue: EventQueue,
        invokers: SimulatedInvokers,
        request_ids: Iterator[str],
        submit: Callable[[events.RequestArrived, CallPlan | None], None],
        tell_core: Callable[[events.Event], None],
    ) -> None:
        self._event_queue = event_queue
        self._invokers = invokers
        self._request_ids = request_ids
        self._submit = submit
        self._tell_core = tell_core
        self.parents: dict[str, _Parent] = {}  # by request

    def run(self, command: commands.Run, plan: CallPlan, compute_s: float) -> None:
        self._stop(command.request)  # It may have been sent to a container that failed.
        parent = _Parent(command, plan)
        self.parents[command.request] = parent
        self._invokers.run(command, compute_s, partial(self._begin, parent))

    def answered(self, record: RequestRecord) -> None:
        """Take note of any request's end, since it may be a parent, a child or both."""
        self._stop(record.request)
        parent = self.parents.get(record.parent or "")
        if parent is not None and record.request in parent.open_calls:
            self._reply(parent, record.request, _failure_caused_by(record))

    def _reply(self, parent: _Parent, child: str, failure: Failure | None) -> None:
        del parent.open_calls[child]
        parent.replies += 1
        if parent.plan.fails_with_children:
            parent.failure = parent.failure or failure
        self._advance(parent)

    def _stop(self, request: str) -> None:
        """A parent that ends early hangs up on the children that it waits for."""
        parent = self.parents.pop(request, None)
        if parent is None:
            return
        for child in parent.open_calls:
            abandoned = events.RequestAbandoned(child)
            self._event_queue.add(self._event_queue.now, self._tell_core, abandoned)

    def _begin(self, parent: _Parent, computed_s: float) -> None:
        parent.began_at = self._event_queue.now - computed_s
        self._advance(parent)

    def _advance(self, parent: _Parent) -> None:
        """Schedule whatever the replies so far allow: more calls, or else the end."""
        if parent.failure is None:
            self._schedule_children(parent)
        if parent.replies == parent.scheduled:
            self._event_queue.add(self._event_queue.now + parent.plan.final_s, self._end, parent)

    def _schedule_children(self, parent: _Parent) -> None:
        children = parent.plan.children
        overhead_s = 0.0
        if not parent.plan.is_measured:
            overhead_s = self._invokers.calling_overhead_s(parent.command.invoker)
        while parent.scheduled < len(children):
            child = children[parent.scheduled]
            if child.after_replies > parent.replies:
                return
            sent_at = self._event_queue.now + child.delay_s + overhead_s
            self._event_queue.add(sent_at, partial(self._send, parent), child)
            parent.scheduled += 1

    def _send(self, parent: _Parent, child: ChildCall) -> None:
        self._invokers.relay(parent.command, partial(self._arrive, parent, child))

    def _arrive(self, parent: _Parent, child: ChildCall) -> None:
        if not self._is_running(parent):
            return
        request = next(self._request_ids)
        parent.open_calls[request] = None
        arrived = events.RequestArrived(
            request,
            child.function,
            origin=Origin.FUNCTION,
            parent=parent.command.request,
            is_async=not child.wait,
        )
        self._submit(arrived, child.plan)
        if not child.wait and request in parent.open_calls:  # The core has not refused it.
            self._reply(parent, request, failure=None)

    def _end(self, parent: _Parent) -> None:
        if self._is_running(parent):
            run_s = self._event_queue.now - parent.began_at
            self._invokers.reply(parent.command, run_s, parent.failure or parent.plan.failure)

    def _is_running(self, parent: _Parent) -> bool:
        return self.parents.get(parent.command.request) is parent


def _failure_caused_by(child: RequestRecord) -> Failure | None:
    """What a synthetic function raises for this reply, in the words that it uses live."""
    if child.failure is None:
        return None
    cause = describe_failure(child.function, child.failure.kind, child.failure.message)
    return Failure(ErrorKind.FUNCTION_ERROR, f"{CallError.__name__}: {cause}")
