"""Wraps a user's policy, so that a mistake can neither hang the scheduler nor corrupt its state."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import partial, update_wrapper
from types import SimpleNamespace
from typing import Any

from testbed.scheduling.core.policy import KeepFor, Launch, Policy, Prewarm, Rescale, Route
from testbed.scheduling.loading.read_only import target_of, view_of
from testbed.scheduling.loading.watchdog import watchdog

DECISION_LIMIT_S = 5.0

Part = Callable[..., Any]


def guarded(policy: Policy, factory: Part | None = None) -> Policy:
    """The same policy, with each part given read-only views and a time limit.

    `factory` is the user's function that made the policy. A fault in a built-in part is reported
    at the factory, which chose to use that part.
    """
    within_limit = partial(watchdog().within, DECISION_LIMIT_S)

    def report_as(part: Part, wrapper: Part) -> Part:
        """Sets `__wrapped__`, from which a fault's message takes its file and line."""
        is_built_in = str(getattr(part, "__module__", "")).startswith("testbed.")
        return update_wrapper(wrapper, factory if factory and is_built_in else part)

    def guard(part: Part, call: Part = _call_with_views) -> Part:
        return report_as(part, partial(within_limit, call, part))

    def guard_optional(part: Part | None) -> Part | None:
        return None if part is None else guard(part)

    # Only other parts call `eviction_order`, so it runs within their time limit.
    eviction_order = policy.keep.eviction_order
    keep = SimpleNamespace(
        eviction_order=report_as(eviction_order, partial(_call_with_views, eviction_order)),
        keep_for_s=guard(policy.keep.keep_for_s),
    )
    return policy.replace(
        route=guard_optional(policy.route),
        scale=guard(policy.scale),
        place=guard(policy.place),
        keep=keep,
        observers=[guard(observer, _call_with_copy) for observer in policy.observers],
        rescale_at=guard_optional(policy.rescale_at),
        urgency=guard_optional(policy.urgency),
        throttle=guard_optional(policy.throttle),
        on_arrival=guard_optional(policy.on_arrival),
        on_tick=guard_optional(policy.on_tick),
        removal_reason=guard_optional(policy.removal_reason),
        counts_slots=policy.counts_slots,
    )


def _call_with_views(part: Part, *arguments: object) -> Any:
    answer = part(*map(view_of, arguments))
    return _unwrap_views(answer)


def _call_with_copy(observer: Part, record: object) -> None:
    observer(copy(record))


def _unwrap_views(answer: Any) -> Any:
    """Replaces each view in an answer by the real object, which is what the core needs."""
    answer = target_of(answer)
    for kind in (Route, Rescale, Prewarm, KeepFor):
        if isinstance(answer, kind):
            return kind(*(target_of(getattr(answer, name)) for name in kind.__struct_fields__))
    if isinstance(answer, Launch):
        victims = _unwrap_views(answer.victims)
        return Launch(target_of(answer.queue), target_of(answer.invoker), victims, answer.reason)
    if isinstance(answer, Iterable) and not isinstance(answer, str):
        return [_unwrap_views(item) for item in answer]
    return answer
