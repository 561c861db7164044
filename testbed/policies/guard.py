"""Fences in a user's policy, so that a mistake can neither hang the scheduler nor corrupt it."""

import signal
from collections.abc import Callable, Iterable
from copy import copy
from functools import wraps
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar

from testbed.core.policy import Launch, Policy, Route
from testbed.policies.read_only import target_of, view_of

DECISION_LIMIT_S = 5.0

T = TypeVar("T")
Part = Callable[..., Any]


class TookTooLong(BaseException):
    """Not an `Exception`, so that the policy's own handlers let it pass."""


def guarded(policy: Policy) -> Policy:
    signal.signal(signal.SIGALRM, _interrupt)
    keep = SimpleNamespace(
        eviction_order=_on_views(policy.keep.eviction_order),  # within another part's time
        keep_for_s=_fenced(policy.keep.keep_for_s),
    )
    return policy.replace(
        route=policy.route and _fenced(policy.route),
        scale=_fenced(policy.scale),
        place=_fenced(policy.place),
        keep=keep,
        observers=[_in_time(_on_copies(observer)) for observer in policy.observers],
        rescale_at=policy.rescale_at and _fenced(policy.rescale_at),
    )


def within(limit_s: float, work: Callable[[], T]) -> T:
    signal.signal(signal.SIGALRM, _interrupt)
    return _in_time(work, limit_s)()


def _fenced(part: Part) -> Part:
    return _in_time(_on_views(part))


def _in_time(part: Callable[..., T], limit_s: float | None = None) -> Callable[..., T]:
    @wraps(part)
    def call(*arguments: object) -> T:
        signal.setitimer(signal.ITIMER_REAL, limit_s or DECISION_LIMIT_S, 0.1)
        try:
            return part(*arguments)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    return call


def _interrupt(*_: object) -> NoReturn:
    raise TookTooLong("it was still on this line when its time ran out")


def _on_views(part: Part) -> Part:
    return wraps(part)(lambda *arguments: _without_views(part(*map(view_of, arguments))))


def _on_copies(observer: Part) -> Part:
    return wraps(observer)(lambda record: observer(copy(record)))


def _without_views(answer: Any) -> Any:
    answer = target_of(answer)
    if isinstance(answer, Route):
        return Route(target_of(answer.invoker), answer.reason)
    if isinstance(answer, Launch):
        queue, invoker = target_of(answer.queue), target_of(answer.invoker)
        return Launch(queue, invoker, _without_views(answer.victims), answer.reason)
    if isinstance(answer, Iterable) and not isinstance(answer, str):
        return [_without_views(each) for each in answer]
    return answer
