"""Views of the cluster's state that a user's code can read, and cannot change by mistake.

A value gets a view unless its type is known to be safe, so new state is protected from the start.
"""

from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache, partial
from numbers import Number
from random import Random
from types import GeneratorType, NoneType
from typing import Any
from weakref import WeakValueDictionary

from msgspec import Struct

from testbed.scheduling.core import model
from testbed.scheduling.core.frozen import FrozenDict, FrozenList, refuse_change
from testbed.scheduling.core.specs import PoolKey
from testbed.scheduling.core.turns import QueuesInTurn

# A view refuses any other method, since it might change the state.
READ_ONLY_METHODS = {
    # Of the model:
    "best_launch",
    "best_launches",
    "caller_of",
    "complete_victims",
    "eligible",
    "eviction_order",
    "has_container_on",
    "has_stem_cell_for",
    "statically_feasible",
    # Of the `fleet` that plug-ins read:
    "amounts",
    "domains",
    "is_evictable",
    "is_live",
    # Of dicts and deques:
    "count",
    "get",
    "index",
    "items",
    "keys",
    "values",
}
# Policies that were written against an earlier release may still use these names.
RENAMED = {
    (model.Cluster, "complete_room"): "complete_victims",
    (model.Cluster, "line"): "pending_queues",
    (model.Cluster, "suitable"): "statically_feasible",
    (model.Container, "heir"): "claimed_by",
    (model.Container, "must_leave"): "evict_after_call",
    (model.Invoker, "excess"): "overcommit",
    (model.Invoker, "in_use"): "memory_in_use",
    (model.Invoker, "is_at_rest"): "is_idle",
    (model.Invoker, "leaving"): "terminating",
    (model.Invoker, "line"): "pending_queues",
    (model.Queue, "is_in_need"): "is_pending",
    (model.Queue, "short_since"): "uncovered_since",
    (model.Queue, "taken"): "in_use",
    (model.StemCell, "mould"): "pool_key",
}


class ReadOnlyView:
    """Forwards reads to its target and refuses writes. State that it returns is a view too."""

    __slots__ = ("__weakref__", "_target")
    _target: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._target)  # This makes `isinstance` see the target's type.

    def __getattr__(self, name: str) -> Any:
        name = RENAMED.get((type(self._target), name), name)
        value = getattr(self._target, name)
        if not callable(value):
            return view_of(value)
        if name not in READ_ONLY_METHODS:
            refuse_change()
        return partial(_call_on_targets, value)

    def __getitem__(self, key: object) -> Any:
        return view_of(self._target[target_of(key)])

    def __iter__(self) -> Iterator[Any]:
        return map(view_of, self._target)

    def __reversed__(self) -> Iterator[Any]:
        return map(view_of, reversed(self._target))

    def __contains__(self, item: object) -> bool:
        return target_of(item) in self._target

    def __len__(self) -> int:
        return len(self._target)

    def __bool__(self) -> bool:
        return bool(self._target)

    def __repr__(self) -> str:
        return repr(self._target)

    __setattr__ = __delattr__ = __setitem__ = __delitem__ = refuse_change


# A target has one view at a time, so that `is` and hashing work as they do on the state itself.
_views: WeakValueDictionary[int, ReadOnlyView] = WeakValueDictionary()


def _shared_view(target: object) -> ReadOnlyView:
    view = _views.get(id(target))
    if view is None:
        view = ReadOnlyView()
        object.__setattr__(view, "_target", target)
        _views[id(target)] = view
    return view


def _view_of_launch(launch: model.Launch) -> model.Launch:
    victims = view_of(launch.victims)
    return model.Launch(view_of(launch.queue), view_of(launch.invoker), victims, launch.reason)


# These types are copied, with a view of each item. Placement adds numpy's arrays.
VIEW_MAKERS: dict[type, Callable[[Any], Any]] = {
    list: lambda items: list(map(view_of, items)),
    QueuesInTurn: lambda items: list(map(view_of, items)),
    tuple: lambda items: tuple(map(view_of, items)),
    GeneratorType: lambda items: map(view_of, items),
    model.Launch: _view_of_launch,
}


@cache
def _is_safe(kind: type) -> bool:
    if issubclass(kind, Struct):
        return kind.__struct_config__.frozen  # The core has also frozen what a spec holds.
    immutable = (NoneType, Number, str, Enum, FrozenDict, FrozenList, PoolKey, ReadOnlyView)
    return issubclass(kind, (*immutable, Random))  # `cluster.random` is the policy's own.


def view_of(value: Any) -> Any:
    kind: type = type(value)
    if _is_safe(kind):
        return value
    return VIEW_MAKERS.get(kind, _shared_view)(value)


def target_of(value: Any) -> Any:
    if isinstance(value, ReadOnlyView):
        return value._target
    if type(value) is list:
        return list(map(target_of, value))
    if type(value) is tuple:
        return tuple(map(target_of, value))
    return value


def _call_on_targets(method: Callable[..., Any], /, *arguments: object, **keywords: object) -> Any:
    keyword_targets = {name: target_of(value) for name, value in keywords.items()}
    return view_of(method(*map(target_of, arguments), **keyword_targets))
