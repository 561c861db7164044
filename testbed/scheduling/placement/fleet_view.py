"""The `fleet` that a user's plug-in is given: a read-only view of the `ClusterSnapshot`."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from testbed.scheduling.core.frozen import FrozenList
from testbed.scheduling.core.model import Invoker
from testbed.scheduling.loading.read_only import VIEW_MAKERS, ReadOnlyView, target_of, view_of
from testbed.scheduling.placement.node_table import Mask
from testbed.scheduling.placement.snapshot import ClusterSnapshot

T = TypeVar("T")

# Each of these returns a new mask, which the plug-in may change.
MASK_METHODS = {"all_of", "any_of", "labelled", "must_evict", "with_labels"}


def _read_only_array(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view


VIEW_MAKERS[np.ndarray] = _read_only_array


class FleetView(ReadOnlyView):
    """A view is kept as long as its snapshot, so the invokers' views are made only once."""

    __slots__ = ("invokers",)
    invokers: list[Invoker]

    def __init__(self, snapshot: ClusterSnapshot) -> None:
        object.__setattr__(self, "_target", snapshot)
        object.__setattr__(self, "invokers", FrozenList(map(view_of, snapshot.invokers)))

    def __getattr__(self, name: str) -> Any:
        if name not in MASK_METHODS:
            return super().__getattr__(name)
        method = getattr(self._target, name)
        return lambda *arguments, **keywords: method(*map(target_of, arguments), **keywords)

    def where(self, test: Callable[[Invoker], object]) -> Mask:
        return np.array([bool(test(invoker)) for invoker in self.invokers], np.bool_)

    def remember(self, key: Hashable, work: Callable[[], T]) -> T:
        """The key gets a prefix, so that it cannot collide with a built-in plug-in's."""
        answer: T = self._target.remember((FleetView, key), work)
        return answer


def view_of_fleet(snapshot: ClusterSnapshot) -> Any:
    return snapshot.remember(FleetView, lambda: FleetView(snapshot))
