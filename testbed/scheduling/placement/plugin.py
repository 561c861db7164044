"""The one interface of filters and scorers. `testbed.plugins` publishes it."""

from collections.abc import Hashable, Iterable

import msgspec
import numpy as np

from testbed.scheduling.core.model import Function
from testbed.scheduling.placement.node_table import IntArray, Mask
from testbed.scheduling.placement.snapshot import ClusterSnapshot

MAX_SCORE = 100

Rejections = Iterable[tuple[str, Mask]]  # pairs of a reason and the invokers that it rules out


class Plugin:
    """Define any of `exclude`, `filter` and `score`. The other members have safe defaults.

    Each method judges many invokers in one call. `fleet` is the cluster's snapshot, and a mask has
    one entry for each of `fleet.invokers`.
    """

    weight = 1
    """What its scores are multiplied by, unless a profile gives another weight."""

    is_about_capacity = False
    """Whether it judges how much may run somewhere, rather than what suits a function.

    The descheduler does not move a container because of such a plug-in: the container had room
    when it was launched. Only a built-in plug-in can set this.
    """

    @property
    def name(self) -> str:
        return type(self).__name__

    def exclude(self, function: Function, fleet: ClusterSnapshot) -> Rejections:
        """Rule out invokers by their own attributes. The answer is kept until invokers change.

        Yield pairs of a reason and a mask. True in a mask rules that invoker out.
        """
        return ()

    def filter(self, function: Function, fleet: ClusterSnapshot) -> Rejections:
        """Rule out invokers by the containers that run now. Yield pairs, as `exclude` does."""
        return ()

    def score(
        self, function: Function, fleet: ClusterSnapshot, candidates: IntArray
    ) -> IntArray | None:
        """Give each candidate from 0 to 100, or return None to have no opinion.

        A candidate is a position in `fleet.invokers`.
        """
        return None

    # The next two methods are only optimisations.

    def restricts(self, function: Function, fleet: ClusterSnapshot) -> bool:
        """Whether `filter` could refuse the function for anything but memory.

        If no plug-in could, the function is placed without running the filters.
        """
        return type(self).filter is not Plugin.filter

    def exclude_key(self, function: Function) -> Hashable:
        """All that `exclude` reads of a function. Functions with equal keys share one answer."""
        has_exclude = type(self).exclude is not Plugin.exclude
        return function if has_exclude else None


def cache_key(*values: object) -> bytes:
    """A hashable key for parts of a spec, which may hold lists and dicts."""
    return msgspec.msgpack.encode(values)


def normalize_score(raw: IntArray) -> IntArray:
    """Scale raw scores so that the largest becomes `MAX_SCORE`."""
    largest = raw.item(raw.argmax())  # several times quicker than `max` for a small array
    if not largest:
        return np.zeros_like(raw)
    scaled: IntArray = MAX_SCORE * raw // largest
    return scaled
